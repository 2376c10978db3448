# Two racks of two GPU servers, and three teams with a guarantee each.
#
# 1. `research` finds the cluster idle, and borrows all of it for two long sweeps.
# 2. After an hour `product` needs one server, which is its guarantee. It takes that back at once.
# 3. After two, `vision` wants a whole rack, which is twice its guarantee. It evicts nobody, but
#    claims the rack that will empty first.
#
# First come, first served, `product` waits two hours and `vision` fifteen.

apiVersion: v1
kind: Node
metadata: {name: gpu-1, labels: {rack: a}}
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2, labels: {rack: a}}
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-3, labels: {rack: b}}
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-4, labels: {rack: b}}
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: research, namespace: research}
spec:
  min: {nvidia.com/gpu: "16"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: product, namespace: product}
spec:
  min: {nvidia.com/gpu: "8"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: ElasticQuota
metadata: {name: vision, namespace: vision}
spec:
  min: {nvidia.com/gpu: "8"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: sweep-a, namespace: research}
spec:
  parallelism: 12
  completions: 60
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata:
      annotations:
        scheduling.moorage.dev/runs-for: 170m
    spec:
      schedulerName: moorage
      restartPolicy: Never
      activeDeadlineSeconds: 14400
      containers:
        - {name: main, image: sweep-a:1, resources: {limits: {nvidia.com/gpu: "2"}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: sweep-b, namespace: research}
spec:
  parallelism: 16
  completions: 96
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata:
      annotations:
        scheduling.moorage.dev/runs-for: 110m
    spec:
      schedulerName: moorage
      restartPolicy: Never
      activeDeadlineSeconds: 7200
      containers:
        - {name: main, image: sweep-b:1, resources: {limits: {nvidia.com/gpu: "1"}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: retrain, namespace: product}
spec:
  parallelism: 1
  completions: 1
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata:
      annotations:
        scheduling.moorage.dev/arrives-after: 1h
        scheduling.moorage.dev/runs-for: 2h
    spec:
      schedulerName: moorage
      restartPolicy: Never
      activeDeadlineSeconds: 10800
      containers:
        - {name: main, image: retrain:1, resources: {limits: {nvidia.com/gpu: "8"}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: pretrain, namespace: vision}
spec:
  parallelism: 2
  completions: 2
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}]
  template:
    metadata:
      annotations:
        scheduling.moorage.dev/arrives-after: 2h
        scheduling.moorage.dev/runs-for: 3h
        scheduling.moorage.dev/gang: pretrain
        scheduling.moorage.dev/gang-min-members: "2"
        kueue.x-k8s.io/podset-required-topology: rack
    spec:
      schedulerName: moorage
      restartPolicy: Never
      activeDeadlineSeconds: 14400
      containers:
        - {name: main, image: pretrain:1, resources: {limits: {nvidia.com/gpu: "8"}}}
