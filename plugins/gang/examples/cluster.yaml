# Eight GPUs. `large` needs twelve and takes none, which leaves room for `small`.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "4"}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "4"}
---
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata: {name: large}
spec: {minMember: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: large-0
  labels: {scheduling.x-k8s.io/pod-group: large}
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/trainer:1
      resources: {limits: {nvidia.com/gpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: large-1
  labels: {scheduling.x-k8s.io/pod-group: large}
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/trainer:1
      resources: {limits: {nvidia.com/gpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: large-2
  labels: {scheduling.x-k8s.io/pod-group: large}
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/trainer:1
      resources: {limits: {nvidia.com/gpu: "4"}}
---
# This gang needs no CRD.
apiVersion: v1
kind: Pod
metadata:
  name: small-0
  annotations:
    scheduling.moorage.dev/gang: small
    scheduling.moorage.dev/gang-min-members: "2"
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/trainer:1
      resources: {limits: {nvidia.com/gpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: small-1
  annotations:
    scheduling.moorage.dev/gang: small
    scheduling.moorage.dev/gang-min-members: "2"
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/trainer:1
      resources: {limits: {nvidia.com/gpu: "4"}}
