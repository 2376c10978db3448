"""The least room that a rejected pod or group needs before another try could succeed."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from moorage.config.defaults import DEFAULT_NAMES, RESOURCE_FIT
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod, amount_of
from moorage.model.status import Status
from moorage.runtime.decide.cycle import Cycle
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes
from moorage.table.table import NodeTable

_MOST = 2**63 - 1


class Room(NamedTuple):
    """Places for this many `pods`, each of these `amounts`, among what they could not evict."""

    table: NodeTable
    pods: int
    amounts: tuple[tuple[str, int], ...]
    priority: int

    def is_met(self) -> bool:
        places = places_for(Nodes(self.table), self.amounts, self.priority, self.pods)
        return bool(places.sum() >= self.pods)


def room_needed(
    cycle: Cycle, pods: Collection[Pod], count: int, objections: Iterable[tuple[str, Status]]
) -> Room | None:
    """For any `count` of `pods`. None if none was short, or a plugin may evict by other rules."""
    hooks = cycle.hooks
    if hooks.rank_victim or any(plugin not in DEFAULT_NAMES for plugin, _ in hooks.post_filter):
        return None
    short = {name for plugin, why in objections if plugin == RESOURCE_FIT for name in why.lacks}
    least = ((name, min(amount_of(pod, name) for pod in pods)) for name in sorted(short))
    amounts = tuple((name, amount) for name, amount in least if amount)
    priority = max(pod.priority for pod in pods)
    return Room(cycle.cache.table, count, amounts, priority) if amounts and count > 0 else None


def places_for(nodes: Nodes, amounts: Iterable[tuple[str, int]], floor: float, most: int) -> Column:
    """How many pods each node could take, were holds and priorities below `floor` gone."""
    places = np.full(len(nodes), most)
    for resource, amount in amounts:
        left = nodes.column(_left, resource, floor, reads_pods=True)
        places = np.minimum(places, left // min(amount, _MOST))
    return places


def _left(node: NodeInfo, resource: str, floor: float) -> int:
    kept = [amount_of(p, resource) for p in node.pods if p.priority >= floor and not p.is_hold]
    return min(max(node.allocatable.get(resource, 0) - sum(kept), 0), _MOST)
