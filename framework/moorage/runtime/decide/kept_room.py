"""Room that looks free to a user, but is held or nominated, and for whom."""

import numpy as np

from moorage.cache.cache import Cache
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.diagnosis import Diagnosis
from moorage.runtime.decide.filter import filter_once
from moorage.table.nodes import Nodes, with_pods
from moorage.table.pods_by_node import PodsByNode
from moorage.table.views import REMOVE
from moorage.wording import some_of

# A few holders make the point.
_MOST_NODES = 64


def kept_room(cycle: Cycle, diagnosis: Diagnosis) -> str:
    """A sentence that names those for whom room is kept that the pod would fit in, or nothing."""
    cache, table, nominees = cycle.cache, cycle.table, cycle.cache.nominations
    if not (cache.ledger.holds or cache.waiting or nominees.nodes) or diagnosis.pre_filter:
        return ""
    holding = {cache.ledger.placements[uid].pod.node_name for uid in cache.waiting}
    holding.update(cache.ledger.holds)
    is_kept = np.zeros(len(table.row_of), bool)
    is_kept[table.rows_named(holding)] = True
    if rivals := cycle.nominees_ahead():
        is_kept |= with_pods(Nodes(table), rivals)[1]
    rows = diagnosis.open_to_preemption(table)
    nodes = Nodes(table, rows[is_kept[rows]][:_MOST_NODES])
    held_on = {
        name: _held_on(cache, table.nodes[table.row_of[name]])
        for name in holding.intersection(nodes.names)
    }
    freed, _ = with_pods(nodes, PodsByNode(REMOVE, held_on, held_on.__getitem__))
    names = filter_once(cycle, freed).feasible.names
    offered = {hold.uid for name in names for hold in cycle.holds.get(name, ())}
    holds = [pod for name in names for pod in held_on.get(name, ()) if pod.uid not in offered]
    ahead = [pod for name in names for pod in nominees.on_node(name) if cycle.must_yield_to(pod)]
    held, nominated = (
        {_holder(cache, pod) for pod in pods if not _is_own(cycle, pod)} for pods in (holds, ahead)
    )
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
