apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - deployment.yaml
  - availability.yaml
  - monitoring.yaml
# Its name ends in a hash of the file, so a change of config rolls the pods.
configMapGenerator:
  - name: moorage
    namespace: moorage-system
    files: [config.yaml]
