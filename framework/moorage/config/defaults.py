"""kube-scheduler 1.34's default profile."""

from moorage.config.schema import PluginEntry

OWN_PROFILE = "moorage"
UPSTREAM_PROFILE = "default-scheduler"
FALLBACK_SORTER = "PrioritySort"
RESOURCE_FIT = "NodeResourcesFit"

DEFAULT_PLUGINS = (
    PluginEntry("SchedulingGates"),
    PluginEntry(FALLBACK_SORTER),
    PluginEntry("NodeUnschedulable"),
    PluginEntry("NodeName"),
    PluginEntry("TaintToleration", weight=3),
    PluginEntry("NodeAffinity", weight=2),
    PluginEntry("NodePorts"),
    PluginEntry(RESOURCE_FIT, weight=1),
    PluginEntry("VolumeRestrictions"),
    PluginEntry("NodeVolumeLimits"),
    PluginEntry("VolumeBinding"),
    PluginEntry("VolumeZone"),
    PluginEntry("PodTopologySpread", weight=2),
    PluginEntry("InterPodAffinity", weight=2),
    PluginEntry("DynamicResources"),
    PluginEntry("DefaultPreemption"),
    PluginEntry("NodeResourcesBalancedAllocation", weight=1),
    PluginEntry("ImageLocality", weight=1),
    PluginEntry("DefaultBinder"),
)
DEFAULT_NAMES = frozenset(entry.name for entry in DEFAULT_PLUGINS)

REPLACED_PLUGINS = {
    "AzureDiskLimits": "NodeVolumeLimits",
    "CinderLimits": "NodeVolumeLimits",
    "EBSLimits": "NodeVolumeLimits",
    "GCEPDLimits": "NodeVolumeLimits",
    "NodeLabel": "NodeAffinity",
    "NodePreferAvoidPods": "TaintToleration",
    "NodeResourcesLeastAllocated": RESOURCE_FIT,
    "NodeResourcesMostAllocated": RESOURCE_FIT,
    "RequestedToCapacityRatio": RESOURCE_FIT,
    "SelectorSpread": "PodTopologySpread",
    "ServiceAffinity": "InterPodAffinity",
}
"""Plugins that Kubernetes has removed, and what does their work now."""

_NO_PLACEMENT = "a group with a topology constraint stays pending. Remove it"
NEWER_PLUGINS = {
    "GangScheduling": "Coscheduling, of the package moorage-gang, reads native gangs. Enable that",
    "TopologyPlacementGenerator": _NO_PLACEMENT,
    "PodGroupPodsCount": _NO_PLACEMENT,
    "DeferredPodScheduling": "nobody is preempted for a resize. Remove it",
}
"""Plugins of Kubernetes 1.35 to 1.37 that moorage lacks, and what to do instead."""

NEWER_POINTS = {
    "placementGenerate": _NO_PLACEMENT,
    "placementScore": _NO_PLACEMENT,
    "podGroupPostFilter": "groups preempt through the plugins at postFilter. Remove it",
}

REFUSED_IN_PLUGIN_CONFIG = frozenset(name for name in REPLACED_PLUGINS if name.endswith("Limits"))
