# `research` borrows the whole node. After an hour `product` takes its guarantee back, and the two
# pods that were evicted start again when it is done.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: research, namespace: research}
spec:
  min: {nvidia.com/gpu: "4"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: product, namespace: product}
spec:
  min: {nvidia.com/gpu: "4"}
  max: {nvidia.com/gpu: "6"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: sweep, namespace: research}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations: {scheduling.moorage.dev/runs-for: 4h}
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers:
        - {name: main, image: sweep:1, resources: {limits: {nvidia.com/gpu: "2"}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: retrain
  namespace: product
  annotations: {scheduling.moorage.dev/arrives-after: 1h, scheduling.moorage.dev/runs-for: 1h}
spec:
  schedulerName: moorage
  restartPolicy: Never
  containers:
    - {name: main, image: retrain:1, resources: {limits: {nvidia.com/gpu: "4"}}}
