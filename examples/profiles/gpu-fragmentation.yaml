# Use with --plugin examples/gpu_fragmentation.py. The weight outvotes the scores that spread pods.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: moorage
    plugins:
      multiPoint:
        enabled:
          - name: GpuFragmentation
            weight: 20
