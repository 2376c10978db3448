# As the first release stored them. Never edit or regenerate this file.
apiVersion: v1
kind: Node
metadata:
  annotations: {}
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  labels:
    kubernetes.io/hostname: n1
  name: n1
  resourceVersion: '2'
  uid: 00000000-0000-4000-8000-000000000002
spec: {}
status:
  allocatable:
    cpu: '8'
    memory: 32Gi
    pods: '110'
  capacity:
    cpu: '8'
    memory: 32Gi
    pods: '110'
---
apiVersion: v1
kind: Node
metadata:
  annotations: {}
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  labels:
    kubernetes.io/hostname: n2
  name: n2
  resourceVersion: '3'
  uid: 00000000-0000-4000-8000-000000000003
spec: {}
status:
  allocatable:
    cpu: '8'
    memory: 32Gi
    pods: '110'
  capacity:
    cpu: '8'
    memory: 32Gi
    pods: '110'
---
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata:
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  name: once
  namespace: default
  resourceVersion: '29'
  uid: 00000000-0000-4000-8000-000000000004
spec:
  owners:
  - labelSelector:
      matchLabels:
        job: once
  tasks:
  - name: main
    replicas: 2
    template:
      metadata:
        annotations: {}
        labels: {}
      spec:
        containers:
        - image: pause:3
          name: main
          resources:
            limits: {}
            requests:
              cpu: '2'
        schedulerName: moorage
  ttl: 24h
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: 2 of 2 replicas are placed
    reason: AllPlaced
    status: 'True'
    type: Available
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: ''
    reason: Intact
    status: 'False'
    type: Overrun
  expiresAt: '2026-01-02T00:00:00Z'
  held: 1
  holds:
  - allocatable:
      cpu: '2'
    allocated:
      cpu: '1'
    consumers:
    - name: once-0
      uid: 00000000-0000-4000-8000-00000000000c
    index: 0
    name: once-main-0-a4a8051a
    nodeName: n2
    task: main
    templateHash: 41c5537152ed5b72
    used: true
  - allocatable:
      cpu: '2'
    index: 1
    name: once-main-1-a4a8051a
    nodeName: n1
    task: main
    templateHash: 41c5537152ed5b72
  message: 2 of 2 replicas are placed
  observedGeneration: 1
  phase: Available
  reason: AllPlaced
  replicas: 2
  used: 1
---
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata:
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  name: shared
  namespace: default
  resourceVersion: '35'
  uid: 00000000-0000-4000-8000-000000000005
spec:
  allocateOnce: false
  allocatePolicy: Restricted
  holdWith: Pod
  owners:
  - labelSelector:
      matchLabels:
        job: shared
  tasks:
  - name: main
    replicas: 1
    template:
      metadata:
        annotations: {}
        labels: {}
      spec:
        containers:
        - image: pause:3
          name: main
          resources:
            limits: {}
            requests:
              cpu: '3'
        schedulerName: moorage
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: 1 of 1 replicas are placed
    reason: AllPlaced
    status: 'True'
    type: Available
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: ''
    reason: Intact
    status: 'False'
    type: Overrun
  held: 1
  holds:
  - allocatable:
      cpu: '3'
    allocated:
      cpu: '1'
    consumers:
    - name: shared-0
      uid: 00000000-0000-4000-8000-00000000000d
    index: 0
    name: shared-main-0-047d8fb2
    nodeName: n1
    task: main
    templateHash: 33279cb6d5afd280
  message: 1 of 1 replicas are placed
  observedGeneration: 1
  phase: Available
  reason: AllPlaced
  replicas: 1
  used: 0
---
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata:
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  name: paused
  namespace: default
  resourceVersion: '22'
  uid: 00000000-0000-4000-8000-000000000006
spec:
  holdWith: Pod
  owners:
  - labelSelector:
      matchLabels:
        job: paused
  tasks:
  - name: main
    replicas: 1
    template:
      metadata:
        annotations: {}
        labels: {}
      spec:
        containers:
        - image: pause:3
          name: main
          resources:
            limits: {}
            requests:
              cpu: '1'
        schedulerName: moorage
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: 1 of 1 replicas are placed
    reason: AllPlaced
    status: 'True'
    type: Available
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: ''
    reason: Intact
    status: 'False'
    type: Overrun
  held: 1
  holds:
  - allocatable:
      cpu: '1'
    index: 0
    name: paused-main-0-db52f627
    nodeName: n2
    task: main
    templateHash: abc2d6f29a32bd97
  message: 1 of 1 replicas are placed
  observedGeneration: 1
  phase: Available
  reason: AllPlaced
  replicas: 1
  used: 0
---
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata:
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  name: used
  namespace: default
  resourceVersion: '34'
  uid: 00000000-0000-4000-8000-000000000007
spec:
  owners:
  - labelSelector:
      matchLabels:
        job: used
  tasks:
  - name: main
    replicas: 1
    template:
      metadata:
        annotations: {}
        labels: {}
      spec:
        containers:
        - image: pause:3
          name: main
          resources:
            limits: {}
            requests:
              cpu: '1'
        schedulerName: moorage
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: every replica was taken by an owner
    reason: AllUsed
    status: 'False'
    type: Available
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: ''
    reason: Intact
    status: 'False'
    type: Overrun
  held: 0
  holds:
  - allocatable:
      cpu: '1'
    allocated:
      cpu: '1'
    consumers:
    - name: used-0
      uid: 00000000-0000-4000-8000-00000000000e
    index: 0
    name: used-main-0-dd40aec7
    nodeName: n2
    task: main
    templateHash: abc2d6f29a32bd97
    used: true
  message: every replica was taken by an owner
  observedGeneration: 1
  phase: Succeeded
  reason: AllUsed
  replicas: 1
  used: 1
---
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata:
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  name: huge
  namespace: default
  resourceVersion: '24'
  uid: 00000000-0000-4000-8000-000000000008
spec:
  owners:
  - labelSelector:
      matchLabels:
        job: huge
  tasks:
  - name: main
    replicas: 1
    template:
      metadata:
        annotations: {}
        labels: {}
      spec:
        containers:
        - image: pause:3
          name: main
          resources:
            limits: {}
            requests:
              cpu: '64'
        schedulerName: moorage
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: '1 of 1 replicas must be placed at once; task "main": 0/2 nodes are available:
      2 Insufficient cpu. preemption: not eligible due to preemptionPolicy=Never.'
    reason: Unschedulable
    status: 'False'
    type: Available
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: ''
    reason: Intact
    status: 'False'
    type: Overrun
  held: 0
  holds: []
  message: '1 of 1 replicas must be placed at once; task "main": 0/2 nodes are available:
    2 Insufficient cpu. preemption: not eligible due to preemptionPolicy=Never.'
  observedGeneration: 1
  phase: Pending
  reason: Unschedulable
  replicas: 1
  used: 0
---
apiVersion: scheduling.moorage.dev/v1alpha1
kind: Reservation
metadata:
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  name: expired
  namespace: default
  resourceVersion: '15'
  uid: 00000000-0000-4000-8000-000000000009
spec:
  expires: '2020-01-01T00:00:00Z'
  owners:
  - labelSelector:
      matchLabels:
        job: expired
  tasks:
  - name: main
    replicas: 1
    template:
      metadata:
        annotations: {}
        labels: {}
      spec:
        containers:
        - image: pause:3
          name: main
          resources:
            limits: {}
            requests:
              cpu: '4'
        schedulerName: moorage
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: its time ran out, and its room was released
    reason: Expired
    status: 'False'
    type: Available
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    message: ''
    reason: Intact
    status: 'False'
    type: Overrun
  expiresAt: '2020-01-01T00:00:00Z'
  held: 0
  holds: []
  message: its time ran out, and its room was released
  observedGeneration: 1
  phase: Failed
  reason: Expired
  replicas: 1
  used: 0
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    scheduling.moorage.dev/keeps: cpu=1
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  labels:
    scheduling.moorage.dev/reservation-uid: 00000000-0000-4000-8000-000000000006
  name: paused-main-0-db52f627
  namespace: default
  ownerReferences:
  - apiVersion: scheduling.moorage.dev/v1alpha1
    controller: true
    kind: Reservation
    name: paused
    uid: 00000000-0000-4000-8000-000000000006
  resourceVersion: '21'
  uid: 00000000-0000-4000-8000-00000000000b
spec:
  automountServiceAccountToken: false
  containers:
  - image: registry.k8s.io/pause:3.10
    name: hold
    resources:
      limits: {}
      requests:
        cpu: '1'
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  nodeName: n2
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: moorage
  securityContext:
    runAsGroup: 65535
    runAsNonRoot: true
    runAsUser: 65535
    seccompProfile:
      type: RuntimeDefault
  terminationGracePeriodSeconds: 0
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    scheduling.moorage.dev/hold: once-main-0-a4a8051a
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  labels:
    app: db
    job: once
  name: once-0
  namespace: default
  resourceVersion: '28'
  uid: 00000000-0000-4000-8000-00000000000c
spec:
  containers:
  - image: pause:3
    name: main
    resources:
      limits: {}
      requests:
        cpu: '1'
  dnsPolicy: ClusterFirst
  nodeName: n2
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: moorage
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    status: 'True'
    type: PodScheduled
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    scheduling.moorage.dev/hold: shared-main-0-047d8fb2
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  labels:
    app: db
    job: shared
  name: shared-0
  namespace: default
  resourceVersion: '33'
  uid: 00000000-0000-4000-8000-00000000000d
spec:
  containers:
  - image: pause:3
    name: main
    resources:
      limits: {}
      requests:
        cpu: '1'
  dnsPolicy: ClusterFirst
  nodeName: n1
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: moorage
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    status: 'True'
    type: PodScheduled
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    scheduling.moorage.dev/hold: used-main-0-dd40aec7
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  labels:
    app: db
    job: used
  name: used-0
  namespace: default
  resourceVersion: '32'
  uid: 00000000-0000-4000-8000-00000000000e
spec:
  containers:
  - image: pause:3
    name: main
    resources:
      limits: {}
      requests:
        cpu: '1'
  dnsPolicy: ClusterFirst
  nodeName: n2
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: moorage
  terminationGracePeriodSeconds: 30
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  conditions:
  - lastTransitionTime: '2026-01-01T00:00:00Z'
    status: 'True'
    type: PodScheduled
  phase: Pending
  qosClass: Burstable
---
apiVersion: v1
kind: Pod
metadata:
  annotations:
    scheduling.moorage.dev/keeps: cpu=2
  creationTimestamp: '2026-01-01T00:00:00Z'
  generation: 1
  labels:
    scheduling.moorage.dev/reservation-uid: 00000000-0000-4000-8000-000000000005
  name: shared-main-0-047d8fb2
  namespace: default
  ownerReferences:
  - apiVersion: scheduling.moorage.dev/v1alpha1
    controller: true
    kind: Reservation
    name: shared
    uid: 00000000-0000-4000-8000-000000000005
  resourceVersion: '36'
  uid: 00000000-0000-4000-8000-00000000000f
spec:
  automountServiceAccountToken: false
  containers:
  - image: registry.k8s.io/pause:3.10
    name: hold
    resources:
      limits: {}
      requests:
        cpu: '2'
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
  dnsPolicy: ClusterFirst
  enableServiceLinks: false
  nodeName: n1
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: moorage
  securityContext:
    runAsGroup: 65535
    runAsNonRoot: true
    runAsUser: 65535
    seccompProfile:
      type: RuntimeDefault
  terminationGracePeriodSeconds: 0
  tolerations:
  - effect: NoExecute
    key: node.kubernetes.io/not-ready
    operator: Exists
    tolerationSeconds: 300
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    operator: Exists
    tolerationSeconds: 300
status:
  phase: Pending
  qosClass: Burstable
