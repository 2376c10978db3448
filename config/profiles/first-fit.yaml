# With nothing to rank nodes by, the first one that fits wins: the least work
# for each pod, but preferences such as preferred affinity are ignored.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: moorage
    plugins:
      preScore:
        disabled:
          - name: "*"
      score:
        disabled:
          - name: "*"
