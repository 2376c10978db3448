"""NodeResourcesFit."""

from functools import lru_cache

import numpy as np

from moorage import (
    Change,
    Code,
    Column,
    CycleState,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
    is_extended_resource,
)
from moorage_builtin.left_to_devices import LEFT_TO_DEVICES
from moorage_builtin.resources.args import FitArgs
from moorage_builtin.resources.scored import STANDARD
from moorage_builtin.resources.strategies import Scorer
from moorage_builtin.size_limits import RESOURCES

TOO_MANY_PODS = Status(Code.UNSCHEDULABLE, ("Too many pods",), lacks=("pods",))


class NodeResourcesFit(Plugin):
    """Keep pods off nodes without room for them, and prefer emptier or fuller ones."""

    args: FitArgs
    also_listed_at = ("preFilter", "preScore")

    def __init__(self) -> None:
        self._scorer = Scorer(self.args.scoring_strategy)
        self._ever_left_to_devices: set[str] = set()  # Hints have no state to ask.

    @hookimpl
    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | Status:
        needs = self._needs(pod)
        if refusal := RESOURCES.refusal(len(needs)):
            return refusal
        full = nodes.requested("pods") >= nodes.allocatable("pods")
        rejections = Rejections.where(full, TOO_MANY_PODS)
        for name, amount in needs:
            capacity = nodes.allocatable(name)
            short = nodes.requested(name, amount) > capacity
            if by_devices := name not in STANDARD and name in state.get(LEFT_TO_DEVICES, ()):
                self._ever_left_to_devices.add(name)
                short &= capacity != 0
            if np.count_nonzero(short):
                too_full, too_small = _insufficient(name, by_devices)
                rejections.also(short, too_full).also(short & (capacity < amount), too_small)
        return rejections

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        return self._scorer.score(pod, nodes)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(Source.NODE, Change.ADD | Change.ALLOCATABLE, self._node_grew),
            Trigger(Source.PLACED_POD, Change.DELETE | Change.SCALE_DOWN, self._room_was_freed),
            Trigger(Source.OWN_POD, Change.SCALE_DOWN),
        ]

    def _needs(self, pod: Pod) -> list[tuple[str, int]]:
        """What the pod must find free, in the order in which shortfalls are reported."""
        requests = pod.requests
        needs = [(name, amount) for name in STANDARD if (amount := requests.get(name))]
        if len(needs) < len(requests):
            others = sorted(requests.keys() - STANDARD)
            needs += [(n, requests[n]) for n in others if requests[n] and not self._ignores(n)]
        return needs

    def _ignores(self, resource: str) -> bool:
        args, group = self.args, resource.partition("/")[0]
        listed = resource in args.ignored_resources or group in args.ignored_resource_groups
        return listed and is_extended_resource(resource)

    def _could_hold(self, pod: Pod, node: NodeInfo) -> bool:
        """Whether the node is large enough. What is on it may yet be evicted."""
        allocatable = node.allocatable
        for name, amount in pod.requests.items():
            has = allocatable.get(name, 0)
            is_counted = has or name not in self._ever_left_to_devices
            if amount > has and is_counted and not self._ignores(name):
                return False
        return allocatable.get("pods", 0) > 0

    def _node_grew(self, pod: Pod, old: NodeInfo | None, new: NodeInfo) -> bool:
        if not self._could_hold(pod, new):
            return False
        names = ["pods", *dict(self._needs(pod))]
        if old is None:
            return True
        changes = [(old.allocatable.get(name, 0), new.allocatable.get(name, 0)) for name in names]
        # It could hold the pod, so a resource that it has stopped advertising is left to devices.
        return any(after > before or before > after == 0 for before, after in changes)

    def _room_was_freed(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        node = self.handle.node(old.node_name)
        if node is None or not self._could_hold(pod, node):
            return False
        return new is None or any(
            new.requests.get(name, 0) < old.requests.get(name, 0) for name, _ in self._needs(pod)
        )


@lru_cache(maxsize=256)
def _insufficient(resource: str, by_devices: bool) -> list[Status]:
    """For a node that is too full, and for one that is too small."""
    lacks = () if by_devices else (resource,)  # The nodes' totals say nothing of devices.
    codes = Code.UNSCHEDULABLE, Code.UNRESOLVABLE
    return [Status(code, (f"Insufficient {resource}",), lacks=lacks) for code in codes]
