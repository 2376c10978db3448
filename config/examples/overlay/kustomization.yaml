# moorage with all five plugin packages. To drop one, delete its line here and in config.yaml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../deploy
components:
  - ../../../plugins/gang/deploy
  - ../../../plugins/numa/deploy
  - ../../../plugins/quota/deploy
  - ../../../plugins/reservation/deploy
  - ../../../plugins/sandbox/deploy
configMapGenerator:
  - name: moorage
    namespace: moorage-system
    behavior: replace
    files: [config.yaml]
images:
  - {name: moorage, newName: moorage, newTag: 0.1.0}  # Where you pushed the image.
