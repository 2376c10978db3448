"""The victim search: who would have to leave each of some nodes for a pod to fit there."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from random import Random

import numpy as np

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.diagnosis import counted, none_available
from moorage.runtime.decide.eligibility import by_importance, importance, outranked, ranks_plainly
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
    search = _VictimSearch(cycle, nodes)
    pods_before = np.concatenate(([0], nodes.requested("pods")[occupied].cumsum()))
    start = 0
    while start < len(occupied):
        shares_used = pods_before[start] // _SHARE
        if shares_used and search.plans():
            break
        plans = search.plans() if search.found >= enough else []
        if len(plans) >= enough and not all(plan.budget_violations for plan in plans):
            break
        # Where few nodes give a plan, longer strides keep the number of rounds down.
        stop = start + max(enough - search.found, start // 4, 1)
        stop = min(stop, int(pods_before.searchsorted((shares_used + 1) * _SHARE)))
        search.look_at(occupied[start:stop])
        start = stop
    if plans := search.plans():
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

    def __init__(self, cycle: Cycle, nodes: Nodes) -> None:
        self._cycle, self._nodes = cycle, nodes
        self._importance = partial(importance, cycle)
        self._plans: list[Preemption] = []
        self._candidates: dict[int, Sequence[Pod]] = {}
        """By position, the possible victims on the nodes that are still to be given a plan."""
        self.refusals: Counter[str] = Counter()

    @property
    def found(self) -> int:
        return len(self._plans) + len(self._candidates)

    def look_at(self, positions: Rows) -> None:
        """Find those of these nodes where the pod fits once all that it may evict are gone."""
        cycle, nodes = self._cycle, self._nodes.take(positions)
        residents = nodes.column(by_importance, dtype=object, reads_pods=True).tolist()
        removed = Layer.of_each(REMOVE, residents)
        removed = removed.only(outranked(cycle, removed.columns.pods))
        kept = (removed.start != removed.stop).nonzero()[0]
        if len(kept) < len(nodes):
            self.refusals[_NO_VICTIMS] += len(nodes) - len(kept)
        filtered = filter_with_nominees(cycle, with_layers(nodes, [removed]).take(kept))
        for plugin, status, rows in filtered.rejected():
            cycle.still_rejected.add((plugin, status))
            self.refusals.update(dict.fromkeys(status.reasons, len(rows)))
        if filtered.positions is not None:
            kept = kept[filtered.positions]
        self._candidates.update(
            zip(positions[kept].tolist(), removed.take(kept).pods(), strict=True)
        )

    def plans(self) -> list[Preemption]:
        """For all the nodes that were found so far."""
        if not self._candidates:
            return self._plans
        nodes = self._nodes.take(np.array(list(self._candidates)))
        ordered, protected = self._in_order(list(self._candidates.values()))
        self._candidates.clear()
        removed = Layer.of_each(REMOVE, ordered)
        victims_on = removed.where(reprieve(nodes, removed, self._fitting)).pods()
        for at, (name, victims) in enumerate(zip(nodes.names, victims_on, strict=True)):
            if not victims:
                # No filter minds these pods, so an extender must have refused the node.
                self.refusals[_NO_VICTIMS] += 1
                continue
            if violations := len(protected[at].intersection(victims)) if at in protected else 0:
                victims = sorted(victims, key=self._importance)
            self._plans.append(Preemption(name, tuple(victims), violations))
        return self._plans

    def _in_order(
        self, pods_on: list[Sequence[Pod]]
    ) -> tuple[list[Sequence[Pod]], dict[int, set[Pod]]]:
        """Pods that a budget protects get the first chance to stay, then the more important."""
        cycle, protected = self._cycle, {}
        if not ranks_plainly(cycle):
            pods_on = [sorted(pods, key=self._importance) for pods in pods_on]
        for at, pods in enumerate(pods_on if cycle.cache.budgets else ()):
            if breaking := cycle.cache.budgets.charge(pods, dict(cycle.shown.spent)):
                pods_on[at] = sorted(pods, key=breaking.__contains__, reverse=True)
                protected[at] = breaking
        return pods_on, protected

    def _fitting(self, nodes: Nodes) -> Rows | None:
        return filter_with_nominees(self._cycle, nodes).positions
