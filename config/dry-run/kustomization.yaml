# One read-only replica that shadows default-scheduler. It shares no object with ../deploy, so
# either can be applied or deleted while the other runs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moorage-dry-run
resources:
  - ../deploy
  - rbac.yaml
patches:
  # Of ../deploy, only the Deployment, its ConfigMap and its Service are kept.
  - target:
      kind: Namespace|ServiceAccount|.*Role.*|PriorityClass|PodDisruptionBudget|FlowSchema
      name: moorage(-system|-leader-election|-.*-reader)?
    patch: "{$patch: delete, kind: Any, metadata: {name: any}}"
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/replicas, value: 1}
      - {op: replace, path: /spec/template/spec/serviceAccountName, value: moorage-dry-run}
      - {op: remove, path: /spec/template/spec/priorityClassName}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --dry-run}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --shadow=default-scheduler}
