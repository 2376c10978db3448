apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-reservation
rules:
  - apiGroups: [scheduling.moorage.dev]
    resources: [reservations]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.moorage.dev]
    resources: [reservations/status]
    verbs: [update]
  # Templates get a pod's defaults.
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  # Pause pods. Remove this rule to forbid `holdWith: Pod`.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: moorage-reservation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: moorage-reservation
subjects:
  - kind: ServiceAccount
    name: moorage
    namespace: moorage-system
