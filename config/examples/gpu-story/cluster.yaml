# Three GPU servers of two NUMA zones each, and three teams that want them.
#
# 1. `train` has booked four whole zones with a Reservation. That is all of gpu-1 and gpu-2.
# 2. `notebook` takes one GPU on gpu-3.
# 3. `sweep` is a gang of two that needs four GPUs, and gpu-3 has seven left. But each of its pods
#    wants a zone to itself and only one is idle, so neither starts, and the gang keeps nothing.
# 4. The gang `train` is last in the queue and still gets in. Each pod takes over a hold, and that
#    hold's zone, and all four are bound together.
#
# Remove the notebook and the sweep runs too. Remove the Reservation, and the annotation that
# requires it, and the sweep takes zones that `train` needed.

# The servers. Each one's CustomNodeResource is Katalyst's report of its zones.
apiVersion: v1
kind: Node
metadata: {name: gpu-1, labels: {kubernetes.io/hostname: gpu-1}}
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: node.katalyst.kubewharf.io/v1alpha1
kind: CustomNodeResource
metadata: {name: gpu-1}
status:
  topologyPolicy: SingleNUMANodeContainerLevel
  topologyZone:
    - type: Socket
      name: "0"
      children:
        - type: Numa
          name: "0"
          resources: &zone
            capacity: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4"}
            allocatable: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4"}
    - type: Socket
      name: "1"
      children:
        - {type: Numa, name: "1", resources: *zone}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2, labels: {kubernetes.io/hostname: gpu-2}}
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: node.katalyst.kubewharf.io/v1alpha1
kind: CustomNodeResource
metadata: {name: gpu-2}
status:
  topologyPolicy: SingleNUMANodeContainerLevel
  topologyZone:
    - type: Socket
      name: "0"
      children:
        - type: Numa
          name: "0"
          resources: &zone
            capacity: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4"}
            allocatable: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4"}
    - type: Socket
      name: "1"
      children:
        - {type: Numa, name: "1", resources: *zone}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-3, labels: {kubernetes.io/hostname: gpu-3}}
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: node.katalyst.kubewharf.io/v1alpha1
kind: CustomNodeResource
metadata: {name: gpu-3}
status:
  topologyPolicy: SingleNUMANodeContainerLevel
  topologyZone:
    - type: Socket
      name: "0"
      children:
        - type: Numa
          name: "0"
          resources: &zone
            capacity: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4"}
            allocatable: {cpu: "32", memory: 256Gi, nvidia.com/gpu: "4"}
    - type: Socket
      name: "1"
      children:
        - {type: Numa, name: "1", resources: *zone}
---
# 1. Four holds, all or none. The annotations make each one take a whole zone.
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata: {name: train}
spec:
  ttl: 12h
  owners:
    - labelSelector: {matchLabels: {app: train}}
  tasks:
    - name: worker
      replicas: 4
      reservationNodeNames: [gpu-1, gpu-2]
      template:
        metadata:
          annotations:
            katalyst.kubewharf.io/qos_level: dedicated_cores
            katalyst.kubewharf.io/memory_enhancement: '{"numa_binding": "true", "numa_exclusive": "true"}'
        spec:
          containers:
            - name: worker
              resources:
                limits: {cpu: "24", memory: 192Gi, nvidia.com/gpu: "4"}
---
# 2. Bound to one zone, which it is willing to share.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
  annotations:
    katalyst.kubewharf.io/qos_level: dedicated_cores
    katalyst.kubewharf.io/memory_enhancement: '{"numa_binding": "true"}'
spec:
  schedulerName: moorage
  containers:
    - name: notebook
      image: example.com/notebook
      resources:
        limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
---
# 3. Not an owner, so the held zones are closed to it.
apiVersion: batch/v1
kind: Job
metadata: {name: sweep}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {app: sweep}
      annotations:
        scheduling.moorage.dev/gang: sweep
        scheduling.moorage.dev/gang-min-members: "2"
        katalyst.kubewharf.io/qos_level: dedicated_cores
        katalyst.kubewharf.io/memory_enhancement: '{"numa_binding": "true", "numa_exclusive": "true"}'
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers:
        - name: worker
          image: example.com/sweep
          resources:
            limits: {cpu: "8", memory: 64Gi, nvidia.com/gpu: "2"}
---
# 4. An owner by its label. The `reservation` annotation forbids it to run anywhere else.
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels: {app: train}
      annotations:
        scheduling.moorage.dev/gang: train
        scheduling.moorage.dev/gang-min-members: "4"
        scheduling.moorage.dev/reservation: train
        katalyst.kubewharf.io/qos_level: dedicated_cores
        katalyst.kubewharf.io/memory_enhancement: '{"numa_binding": "true", "numa_exclusive": "true"}'
    spec:
      schedulerName: moorage
      restartPolicy: Never
      containers:
        - name: worker
          image: example.com/train
          resources:
            limits: {cpu: "24", memory: 192Gi, nvidia.com/gpu: "4"}
