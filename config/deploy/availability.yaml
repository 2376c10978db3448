apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: moorage
# The highest that is not a system class. Some clusters keep those for kube-system.
value: 1000000000
description: For the moorage scheduler's own pods.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: moorage
  namespace: moorage-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: moorage
---
# On a busy API server, a renewal must not queue behind moorage's own Bindings.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: moorage-leader-election
spec:
  matchingPrecedence: 200
  priorityLevelConfiguration: {name: leader-election}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: moorage, namespace: moorage-system}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [create, get, update]
          namespaces: [kube-system, moorage-system]
---
# Its other requests get kube-scheduler's level, and not the one that every operator shares.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: moorage
spec:
  matchingPrecedence: 800
  priorityLevelConfiguration: {name: workload-high}
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: moorage, namespace: moorage-system}
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
      nonResourceRules:
        - {nonResourceURLs: ["*"], verbs: ["*"]}
