# Two nodes with two NUMA zones each. Either has the CPUs for all three of its pods in total,
# and the zones for only two.
apiVersion: v1
kind: Node
metadata: {name: stock, labels: {kubernetes.io/hostname: stock}}
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: topology.node.k8s.io/v1alpha2
kind: NodeResourceTopology
metadata: {name: stock}
attributes:
  - {name: topologyManagerPolicy, value: single-numa-node}
zones:
  - name: node-0
    type: Node
    resources:
      - {name: cpu, capacity: "16", allocatable: "16", available: "16"}
      - {name: memory, capacity: 64Gi, allocatable: 64Gi, available: 64Gi}
  - name: node-1
    type: Node
    resources:
      - {name: cpu, capacity: "16", allocatable: "16", available: "16"}
      - {name: memory, capacity: 64Gi, allocatable: 64Gi, available: 64Gi}
---
apiVersion: v1
kind: Node
metadata: {name: katalyst, labels: {kubernetes.io/hostname: katalyst}}
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: node.katalyst.kubewharf.io/v1alpha1
kind: CustomNodeResource
metadata: {name: katalyst}
status:
  topologyPolicy: NumericContainerLevel
  topologyZone:
    - name: "0"
      type: Socket
      children:
        - name: "0"
          type: Numa
          resources:
            capacity: {cpu: "16", memory: 64Gi}
            allocatable: {cpu: "16", memory: 64Gi}
        - name: "1"
          type: Numa
          resources:
            capacity: {cpu: "16", memory: 64Gi}
            allocatable: {cpu: "16", memory: 64Gi}
---
# Guaranteed pods: each needs its 10 CPUs from one zone.
apiVersion: v1
kind: Pod
metadata: {name: router-1}
spec:
  schedulerName: moorage
  nodeSelector: {kubernetes.io/hostname: stock}
  containers:
    - {name: router, image: router, resources: {limits: {cpu: "10", memory: 8Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: router-2}
spec:
  schedulerName: moorage
  nodeSelector: {kubernetes.io/hostname: stock}
  containers:
    - {name: router, image: router, resources: {limits: {cpu: "10", memory: 8Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: router-3}
spec:
  schedulerName: moorage
  nodeSelector: {kubernetes.io/hostname: stock}
  containers:
    - {name: router, image: router, resources: {limits: {cpu: "10", memory: 8Gi}}}
---
# Exclusive pods: each asks for 4 CPUs and takes a whole zone.
apiVersion: v1
kind: Pod
metadata:
  name: trainer-1
  annotations:
    katalyst.kubewharf.io/qos_level: dedicated_cores
    katalyst.kubewharf.io/memory_enhancement: '{"numa_binding": "true", "numa_exclusive": "true"}'
spec:
  schedulerName: moorage
  nodeSelector: {kubernetes.io/hostname: katalyst}
  containers:
    - {name: trainer, image: trainer, resources: {limits: {cpu: "4", memory: 8Gi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer-2
  annotations:
    katalyst.kubewharf.io/qos_level: dedicated_cores
    katalyst.kubewharf.io/memory_enhancement: '{"numa_binding": "true", "numa_exclusive": "true"}'
spec:
  schedulerName: moorage
  nodeSelector: {kubernetes.io/hostname: katalyst}
  containers:
    - {name: trainer, image: trainer, resources: {limits: {cpu: "4", memory: 8Gi}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: trainer-3
  annotations:
    katalyst.kubewharf.io/qos_level: dedicated_cores
    katalyst.kubewharf.io/memory_enhancement: '{"numa_binding": "true", "numa_exclusive": "true"}'
spec:
  schedulerName: moorage
  nodeSelector: {kubernetes.io/hostname: katalyst}
  containers:
    - {name: trainer, image: trainer, resources: {limits: {cpu: "4", memory: 8Gi}}}
