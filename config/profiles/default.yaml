# What runs without --config: kube-scheduler's default plugins, for pods that
# set `schedulerName: moorage`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: moorage
