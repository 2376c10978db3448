# A GPU cluster that teams share: quotas, gangs in racks, and backfill. It needs
#   pip install ./plugins/gang ./plugins/quota
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: moorage
    plugins:
      multiPoint:
        enabled:
          - name: Coscheduling
          - name: CapacityScheduling
          - name: Backfill
      score:
        disabled:
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      # Packing keeps whole nodes free for large jobs.
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
            resources:
              - {name: nvidia.com/gpu, weight: 1}
