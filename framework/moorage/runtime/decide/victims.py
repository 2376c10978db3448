"""The victim search: who would have to leave each of some nodes for a pod to fit there."""

from collections import Counter
from functools import partial
from itertools import compress
from random import Random

import numpy as np

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.diagnosis import counted, none_available
from moorage.runtime.decide.eligibility import importance, outranked
from moorage.runtime.decide.filter import filter_with_nominees, without_holds
from moorage.runtime.decide.reprieve import reprieve
from moorage.table.arrays import Rows
from moorage.table.nodes import Nodes, rows_of, with_layers
from moorage.table.views import REMOVE, Layer

_NO_VICTIMS = "No preemption victims found for incoming pod"
_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_ABOVE_ANY_PRIORITY = 2**31
_SHARE = 60_000
"""How many pods a search looks at before it settles for the plans that it has.

The default sample of 5,000 nodes with 110 pods each just fits.
"""


def find_victims(
    cycle: Cycle, nodes: Nodes, enough: int, random: Random
) -> list[Preemption] | Status:
    """Search until there are `enough` plans, of which one breaks no disruption budget.

    A search that has used its share stops as soon as it has any plan.
    """
    nodes = without_holds(cycle, rows_of(cycle.table, nodes))
    occupied = np.arange(len(nodes))
    if not cycle.hooks.rank_victim:
        has_victims = nodes.column(_lowest_priority, reads_pods=True) < cycle.pod.priority
        if offered := {pod.node_name for pod in cycle.offered_pods()}:
            has_victims |= np.array([name in offered for name in nodes.names], bool)
        occupied = occupied[has_victims]
    if len(occupied):
        # From a random start, so that a sample does not always cost the same nodes their pods.
        occupied = np.roll(occupied, random.randrange(len(occupied)))
    search = _VictimSearch(cycle)
    pods_before = np.concatenate(([0], nodes.requested("pods")[occupied].cumsum()))
    plans: list[Preemption] = []
    start = 0
    while start < len(occupied):
        if len(plans) >= enough and not all(plan.budget_violations for plan in plans):
            break
        shares_used = pods_before[start] // _SHARE
        if plans and shares_used:
            break
        # Where few nodes give a plan, longer strides keep the number of rounds down.
        stop = start + max(enough - len(plans), start // 4, 1)
        stop = min(stop, int(pods_before.searchsorted((shares_used + 1) * _SHARE)))
        plans += search.plans(nodes.take(occupied[start:stop]))
        start = stop
    if plans:
        return plans
    total = len(nodes.cluster)
    unsearched = {_NO_VICTIMS: len(nodes) - len(occupied), _NOT_HELPFUL: total - len(nodes)}
    why = counted(search.refusals + Counter(unsearched))
    return Status.unschedulable(f"preemption: {none_available(total, why)}")


def _lowest_priority(node: NodeInfo) -> int:
    return min([pod.priority for pod in node.pods if not pod.static], default=_ABOVE_ANY_PRIORITY)


class _VictimSearch:
    """Takes every possible victim off a node, then puts back each that the pod can live with.

    `refusals` counts, by reason, the nodes that gave no plan.
    """

    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._importance = partial(importance, cycle)
        self.refusals: Counter[str] = Counter()

    def plans(self, nodes: Nodes) -> list[Preemption]:
        nodes, removed = self._candidates(nodes)
        removed, protected = self._in_order(removed)
        is_victim = reprieve(nodes, removed, self._fitting).tolist()
        plans = []
        for at, name in enumerate(nodes.names):
            victims = list(compress(removed.pods_at(at), is_victim[removed.span(at)]))
            if not victims:
                # No filter minds these pods, so an extender must have refused the node.
                self.refusals[_NO_VICTIMS] += 1
                continue
            if violations := len(protected[at].intersection(victims)):
                victims.sort(key=self._importance)
            plans.append(Preemption(name, tuple(victims), violations))
        return plans

    def _candidates(self, nodes: Nodes) -> tuple[Nodes, Layer]:
        """The nodes where the pod fits once all that it may evict are gone, and those pods."""
        cycle = self._cycle
        pods = {at: outranked(cycle, node.pods) for at, node in enumerate(nodes)}
        removed = Layer.of(REMOVE, pods, len(nodes))
        kept = (removed.start != removed.stop).nonzero()[0]
        if len(kept) < len(nodes):
            self.refusals[_NO_VICTIMS] += len(nodes) - len(kept)
        filtered = filter_with_nominees(cycle, with_layers(nodes, [removed]).take(kept))
        for plugin, status, rows in filtered.rejected():
            cycle.still_rejected.add((plugin, status))
            self.refusals.update(dict.fromkeys(status.reasons, len(rows)))
        if filtered.positions is not None:
            kept = kept[filtered.positions]
        return nodes.take(kept), removed.take(kept)

    def _in_order(self, removed: Layer) -> tuple[Layer, list[set[Pod]]]:
        """Pods that a budget protects get the first chance to stay, then the more important."""
        cycle, ordered, protected = self._cycle, [], []
        for at in range(len(removed.start)):
            pods = sorted(removed.pods_at(at), key=self._importance)
            breaking = cycle.cache.budgets.charge(pods, dict(cycle.shown.spent))
            if breaking:
                pods.sort(key=breaking.__contains__, reverse=True)
            ordered.append(pods)
            protected.append(breaking)
        return Layer.of(REMOVE, dict(enumerate(ordered)), len(ordered)), protected

    def _fitting(self, nodes: Nodes) -> Rows | None:
        return filter_with_nominees(self._cycle, nodes).positions
