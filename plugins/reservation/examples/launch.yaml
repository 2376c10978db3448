# Run with --replay, whose clock starts at 2026-01-01T00:00:00Z. Both nodes are booked from 12:00,
# and drained from 06:00. `tuning` will have ended by then, so it borrows a node. `notebook`
# declares no end, so it waits until the launch is over.
apiVersion: v1
kind: Node
metadata: {name: gpu-a, labels: {kubernetes.io/hostname: gpu-a}}
status: {allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-b, labels: {kubernetes.io/hostname: gpu-b}}
status: {allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}}
---
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata: {name: launch}
spec:
  startTime: "2026-01-01T12:00:00Z"
  drainFor: 6h
  ttl: 1h
  owners:
    - controller: {kind: Job, name: launch}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              resources: {limits: {nvidia.com/gpu: "8"}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: launch}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        scheduling.moorage.dev/reservation: launch
        scheduling.moorage.dev/runs-for: 2h
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers:
        - name: worker
          image: example.com/train
          resources: {limits: {nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: tuning
  annotations: {scheduling.moorage.dev/arrives-after: 7h, scheduling.moorage.dev/runs-for: 3h}
spec:
  schedulerName: moorage
  activeDeadlineSeconds: 14400
  containers:
    - name: main
      image: example.com/tune
      resources: {limits: {nvidia.com/gpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  annotations: {scheduling.moorage.dev/arrives-after: 8h, scheduling.moorage.dev/runs-for: 1h}
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/notebook
      resources: {limits: {nvidia.com/gpu: "1"}}
