"""Room that looks free to a user, but is held or nominated, and for whom."""

import numpy as np

from moorage.cache.cache import Cache
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.diagnosis import Diagnosis
from moorage.runtime.decide.filter import filter_once
from moorage.table.nodes import rows_of
from moorage.wording import some_of

# A few holders make the point, and each node costs a view.
_MOST_NODES = 64


def kept_room(cycle: Cycle, diagnosis: Diagnosis) -> str:
    """A sentence that names those for whom room is kept that the pod would fit in, or nothing."""
    cache, table, nominees = cycle.cache, cycle.table, cycle.cache.nominations
    if not (cache.ledger.holds or cache.waiting or nominees.nodes) or diagnosis.pre_filter:
        return ""
    names = {*nominees.nodes, *cache.ledger.holds}
    names.update(cache.ledger.placements[uid].pod.node_name for uid in cache.waiting)
    rows = np.intersect1d(table.rows_named(names), diagnosis.open_to_preemption(table))
    nodes = [table.nodes[row] for row in rows[:_MOST_NODES].tolist()]
    views = [node.view(remove=_held_on(cache, node)) for node in nodes]
    statuses = filter_once(cycle, rows_of(table, views)).statuses(len(views))
    held: set[str] = set()
    nominated: set[str] = set()
    for node in (node for node, status in zip(nodes, statuses, strict=True) if status is None):
        offered = {hold.uid for hold in cycle.holds.get(node.name, ())}
        others = (pod for pod in _held_on(cache, node) if pod.uid not in offered)
        held.update(_holder(cache, pod) for pod in others if not _is_own(cycle, pod))
        ahead = (pod for pod in nominees.on_node(node.name) if cycle.must_yield_to(pod))
        nominated.update(_holder(cache, pod) for pod in ahead if not _is_own(cycle, pod))
    ways = {"held by": held, "nominated for": nominated}
    kept = ", and ".join(f"{way} {some_of(holders)}" for way, holders in ways.items() if holders)
    return kept and f"Room that it would fit in is {kept}"


def _held_on(cache: Cache, node: NodeInfo) -> list[Pod]:
    """Placeholders that a what-if is placing are its own group's, and no obstacle."""
    placements = cache.ledger.placements
    return [
        pod
        for pod in node.pods
        if pod.uid in cache.waiting or (pod.is_hold and not placements[pod.uid].assumed)
    ]


def _is_own(cycle: Cycle, pod: Pod) -> bool:
    return pod.uid == cycle.pod.uid or (cycle.group is not None and pod.uid in cycle.group.members)


def _holder(cache: Cache, pod: Pod) -> str:
    if pod.is_hold and (owner := pod.controller):
        return f"{owner['kind']} {pod.namespace}/{owner['name']}"
    if group := cache.groups.by_member.get(pod.uid):
        return group.title
    return f"{'placeholder' if pod.placeholder else 'pod'} {pod.key}"
