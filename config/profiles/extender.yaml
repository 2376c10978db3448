# An extender in a sidecar decides where pods that ask for example.com/licence
# may run. Nodes do not advertise that resource, so NodeResourcesFit ignores it.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: moorage
extenders:
  - urlPrefix: http://127.0.0.1:8888/scheduler
    filterVerb: filter
    prioritizeVerb: prioritize
    weight: 2
    httpTimeout: 2s
    nodeCacheCapable: true
    managedResources:
      - name: example.com/licence
        ignoredByScheduler: true
