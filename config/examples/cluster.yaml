# A small cluster to try moorage on:
#
#   moorage simulate -f config/examples/cluster.yaml
#   moorage explain -f config/examples/cluster.yaml --pod default/train
#
# The web pods spread over the zones. `train` evicts a batch pod to get its GPUs.
# `warehouse` fits nowhere: lower its memory to 48Gi and run again.
apiVersion: v1
kind: Node
metadata:
  name: small-a
  labels: {kubernetes.io/hostname: small-a, topology.kubernetes.io/zone: a}
status:
  allocatable: {cpu: 8, memory: 32Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: large-b
  labels: {kubernetes.io/hostname: large-b, topology.kubernetes.io/zone: b}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-b
  labels: {kubernetes.io/hostname: gpu-b, topology.kubernetes.io/zone: b}
spec:
  taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
status:
  allocatable: {cpu: 32, memory: 128Gi, pods: 110, nvidia.com/gpu: 4}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
apiVersion: v1
kind: Pod
metadata: {name: batch}
spec:
  nodeName: gpu-b
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers:
    - name: main
      image: batch:1
      resources:
        limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 2}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: main
          image: web:1
          resources:
            requests: {cpu: 1500m, memory: 4Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: train}
spec:
  priorityClassName: urgent
  tolerations: [{key: nvidia.com/gpu, operator: Exists}]
  containers:
    - name: main
      image: train:1
      resources:
        limits: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 3}
---
apiVersion: v1
kind: Pod
metadata: {name: warehouse}
spec:
  containers:
    - name: main
      image: warehouse:1
      resources:
        requests: {cpu: 4, memory: 96Gi}
