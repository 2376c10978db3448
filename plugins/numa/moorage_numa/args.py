"""The plugin's `pluginConfig`: scheduler-plugins' arguments and Katalyst's, in one type."""

from typing import Literal

from moorage import Args


class ResourceWeight(Args, frozen=True):
    name: str
    weight: int = 1


class ScoringStrategy(Args, frozen=True):
    type: Literal["LeastAllocated", "MostAllocated", "BalancedAllocation", "LeastNUMANodes"] = (
        "LeastAllocated"
    )
    resources: tuple[ResourceWeight, ...] = ()

    def weight_of(self, resource: str) -> int:
        weight = 1
        for entry in self.resources:
            if entry.name == resource:
                weight = max(weight, entry.weight)
        return weight


class Cache(Args, frozen=True):
    """Checked and otherwise unused: charges are always kept, for foreign pods too."""

    foreign_pods_detect: Literal["All", "OnlyExclusiveResources", "None"] = "All"
    resync_method: Literal["Autodetect", "All", "OnlyExclusiveResources"] = "Autodetect"
    informer_mode: Literal["Shared", "Dedicated"] = "Dedicated"
    resync_scope: Literal["All", "OnlyResources"] = "All"


class TopologyArgs(Args, frozen=True):
    scoring_strategy: ScoringStrategy = ScoringStrategy()
    aligned_resources: tuple[str, ...] = ("cpu", "memory")
    resource_plugin_policy: Literal["dynamic", "native"] = "dynamic"
    preemption_mode: Literal["Enabled", "Disabled"] = "Enabled"
    discard_reserved_nodes: bool = False
    cache_resync_period_seconds: int = 0
    cache: Cache | None = None

    def __post_init__(self) -> None:
        if not self.aligned_resources:
            raise ValueError("alignedResources is empty; name a resource, such as cpu, or omit it")
        if self.cache_resync_period_seconds < 0:
            raise ValueError("cacheResyncPeriodSeconds is negative; write 0 or more, or omit it")
