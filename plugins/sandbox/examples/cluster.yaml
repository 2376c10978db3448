apiVersion: v1
kind: Node
metadata: {name: node-1}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: sandbox.opensandbox.io/v1alpha1
kind: BatchSandbox
metadata:
  name: eval
  uid: 7c1f0b52-3d0e-4a57-9b1c-52f6a0d4e8a1
  annotations:
    scheduling.moorage.dev/task-template: |
      spec:
        process:
          command: [python, evaluate.py]
        timeoutSeconds: 600
spec:
  replicas: 2
  shardTaskPatches:
    - spec: {process: {args: [--shard=0]}}
    - spec: {process: {args: [--shard=1]}}
  template:
    spec:
      schedulerName: moorage
      shareProcessNamespace: true
      containers:
        - name: main
          image: example.com/sandbox:1
          command: [sleep, infinity]
          env: [{name: SANDBOX_MAIN_CONTAINER, value: main}]
          resources: {requests: {cpu: "1"}}
        - name: task-executor
          image: example.com/opensandbox/task-executor:1  # Build it from OpenSandbox's repository.
          env: [{name: ENABLE_SIDECAR_MODE, value: "true"}]
          securityContext: {capabilities: {add: [SYS_PTRACE, SYS_ADMIN]}}
---
# In a cluster, OpenSandbox's controller creates the pods. These leave out the executor.
apiVersion: v1
kind: Pod
metadata:
  name: eval-0
  ownerReferences:
    - apiVersion: sandbox.opensandbox.io/v1alpha1
      kind: BatchSandbox
      name: eval
      uid: 7c1f0b52-3d0e-4a57-9b1c-52f6a0d4e8a1
      controller: true
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/sandbox:1
      resources: {requests: {cpu: "1"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: eval-1
  ownerReferences:
    - apiVersion: sandbox.opensandbox.io/v1alpha1
      kind: BatchSandbox
      name: eval
      uid: 7c1f0b52-3d0e-4a57-9b1c-52f6a0d4e8a1
      controller: true
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/sandbox:1
      resources: {requests: {cpu: "1"}}
---
# One pod too many: there is no task for it, so it stays pending.
apiVersion: v1
kind: Pod
metadata:
  name: eval-2
  ownerReferences:
    - apiVersion: sandbox.opensandbox.io/v1alpha1
      kind: BatchSandbox
      name: eval
      uid: 7c1f0b52-3d0e-4a57-9b1c-52f6a0d4e8a1
      controller: true
spec:
  schedulerName: moorage
  containers:
    - name: main
      image: example.com/sandbox:1
      resources: {requests: {cpu: "1"}}
