# The default profile, plus three plugins that are packages of their own:
#   pip install ./plugins/gang ./plugins/numa ./plugins/reservation
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: moorage
    plugins:
      multiPoint:
        enabled:
          - name: Coscheduling
          - name: NodeResourceTopologyMatch
          - name: Reservation
    pluginConfig:
      - name: NodeResourceTopologyMatch
        args:
          alignedResources: [cpu, memory, nvidia.com/gpu]
