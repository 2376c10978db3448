# An account for `moorage run --dry-run`: the reads of ../deploy/rbac.yaml, and nothing else.
# `moorage rbac --dry-run` prints what further plugins read.
apiVersion: v1
kind: Namespace
metadata:
  name: moorage-dry-run
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: moorage-dry-run
  namespace: moorage-dry-run
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: moorage-dry-run
rules:
  - apiGroups: [""]
    resources: [pods, nodes, persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: moorage-dry-run
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage-dry-run}
subjects:
  - {kind: ServiceAccount, name: moorage-dry-run, namespace: moorage-dry-run}
