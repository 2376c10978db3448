"""The args of NodeResourcesFit and NodeResourcesBalancedAllocation."""

from itertools import pairwise

from moorage import Args
from moorage_builtin.validation import check_choice, check_label_key, check_range

MAX_SHAPE_SCORE = 10


class Resource(Args):
    """A resource to score by. As upstream, a weight of 0 stands for the default, 1."""

    name: str
    weight: int = 1

    def __post_init__(self) -> None:
        check_range(f"the weight of {self.name}", self.weight or 1, 1, 100)


CPU_AND_MEMORY = (Resource("cpu"), Resource("memory"))


class ShapePoint(Args):
    utilization: int = 0
    score: int = 0

    def __post_init__(self) -> None:
        check_range("utilization", self.utilization, 0, 100)
        check_range("score", self.score, 0, MAX_SHAPE_SCORE)


class Ratio(Args):
    shape: tuple[ShapePoint, ...] = ()

    def __post_init__(self) -> None:
        if not self.shape:
            raise ValueError("shape is empty; give at least one point of utilization and score")
        if any(a.utilization >= b.utilization for a, b in pairwise(self.shape)):
            raise ValueError("shape's utilization values must be sorted in increasing order")


class ScoringStrategy(Args):
    type: str = ""
    resources: tuple[Resource, ...] = CPU_AND_MEMORY
    requested_to_capacity_ratio: Ratio | None = None

    def __post_init__(self) -> None:
        types = ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
        check_choice("type", self.type, types)
        if self.type == "RequestedToCapacityRatio" and not self.requested_to_capacity_ratio:
            raise ValueError(f"type {self.type} needs requestedToCapacityRatio.shape")


class FitArgs(Args):
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy("LeastAllocated")

    def __post_init__(self) -> None:
        for name in self.ignored_resources:
            check_label_key("ignoredResources", name)
        for group in self.ignored_resource_groups:
            if "/" in group:
                raise ValueError(f"ignoredResourceGroups has {group!r}; keep the part before '/'")
            check_label_key("ignoredResourceGroups", group)


class BalancedAllocationArgs(Args):
    resources: tuple[Resource, ...] = CPU_AND_MEMORY

    def __post_init__(self) -> None:
        names = [resource.name for resource in self.resources]
        for resource in self.resources:
            if names.count(resource.name) > 1:
                raise ValueError(f"resources lists {resource.name} twice; remove one")
            if resource.weight > 1:
                raise ValueError(f"in resources, the weight of {resource.name} must be 1")
