# Two racks, of three nodes and of two. `pair` takes the tighter, which leaves `trio` the other.
# No rack holds `quartet`, and its message says how near it came.
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: a1, labels: {rack: a}}, status: &gpus {allocatable: {cpu: "64", pods: "110", nvidia.com/gpu: "8"}}}
  - {apiVersion: v1, kind: Node, metadata: {name: a2, labels: {rack: a}}, status: *gpus}
  - {apiVersion: v1, kind: Node, metadata: {name: a3, labels: {rack: a}}, status: *gpus}
  - {apiVersion: v1, kind: Node, metadata: {name: b1, labels: {rack: b}}, status: *gpus}
  - {apiVersion: v1, kind: Node, metadata: {name: b2, labels: {rack: b}}, status: *gpus}
---
apiVersion: batch/v1
kind: Job
metadata: {name: quartet}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations:
        scheduling.moorage.dev/gang: quartet
        scheduling.moorage.dev/gang-min-members: "4"
        kueue.x-k8s.io/podset-required-topology: rack
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers:
        - {name: trainer, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: pair}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      annotations:
        scheduling.moorage.dev/gang: pair
        scheduling.moorage.dev/gang-min-members: "2"
        kueue.x-k8s.io/podset-required-topology: rack
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers:
        - {name: trainer, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: trio}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      annotations:
        scheduling.moorage.dev/gang: trio
        scheduling.moorage.dev/gang-min-members: "3"
        kueue.x-k8s.io/podset-required-topology: rack
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers:
        - {name: trainer, image: "trainer:1", resources: {limits: {nvidia.com/gpu: 8}}}
