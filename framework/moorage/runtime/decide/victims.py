"""The victim search: who would have to leave each of some nodes for a pod to fit there."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from random import Random

import numpy as np

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.diagnosis import counted, none_available
from moorage.runtime.decide.eligibility import importance, outranked
from moorage.runtime.decide.filter import Filtered, filter_nodes
from moorage.table.nodes import Nodes, rows_of

_NO_VICTIMS = "No preemption victims found for incoming pod"
_NOT_HELPFUL = "Preemption is not helpful for scheduling"
_ABOVE_ANY_PRIORITY = 2**31


def find_victims(
    cycle: Cycle, nodes: Nodes, enough: int, random: Random
) -> list[Preemption] | Status:
    """Search until there are `enough` plans, of which one breaks no disruption budget."""
    occupied = np.arange(len(nodes))
    if not cycle.hooks.rank_victim:
        occupied = occupied[nodes.column(_lowest_priority, reads_pods=True) < cycle.pod.priority]
    if len(occupied):
        # From a random start, so that a sample does not always cost the same nodes their pods.
        occupied = np.roll(occupied, random.randrange(len(occupied)))
    search = _Search(cycle)
    plans: list[Preemption] = []
    start = 0
    while start < len(occupied):
        if len(plans) >= enough and not all(plan.budget_violations for plan in plans):
            break
        # Where few nodes give a plan, longer strides keep the number of rounds down.
        stop = start + max(enough - len(plans), start // 4, 1)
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


@dataclass(slots=True)
class _Candidate:
    """One node, with the `undecided` and the `victims` taken off. The next to try is last."""

    view: NodeInfo
    undecided: list[Pod]
    protected: set[Pod] = field(default_factory=set)
    victims: list[Pod] = field(default_factory=list)


class _Search:
    """Takes every possible victim off a node, then puts back each that the pod can live with.

    All nodes advance together, one pod each per round, so a round is one call of each filter.
    `refusals` counts, by reason, the nodes that gave no plan.
    """

    def __init__(self, cycle: Cycle) -> None:
        self._cycle = cycle
        self._importance = partial(importance, cycle)
        self.refusals: Counter[str] = Counter()

    def plans(self, nodes: Iterable[NodeInfo]) -> list[Preemption]:
        candidates = self._emptied(nodes)
        for candidate in candidates:
            self._order(candidate)
        self._reprieve(candidates)
        plans = []
        for candidate in candidates:
            if victims := candidate.victims:
                violations = len(candidate.protected.intersection(victims))
                if violations:
                    victims.sort(key=self._importance)
                plans.append(Preemption(candidate.view.name, tuple(victims), violations))
            else:  # No filter minds these pods, so an extender must have refused the node.
                self.refusals[_NO_VICTIMS] += 1
        return plans

    def _emptied(self, nodes: Iterable[NodeInfo]) -> list[_Candidate]:
        """A candidate for each node where the pod fits once all that it may evict are gone."""
        candidates = []
        for node in nodes:
            if pods := outranked(self._cycle, node.pods):
                candidates.append(_Candidate(node.view(remove=pods), pods))
            else:
                self.refusals[_NO_VICTIMS] += 1
        filtered = self._filter([candidate.view for candidate in candidates])
        for plugin, status, rows in filtered.rejected():
            self._cycle.still_rejected.add((plugin, status))
            self.refusals.update(dict.fromkeys(status.reasons, len(rows)))
        passed = filtered.positions
        return candidates if passed is None else [candidates[at] for at in passed.tolist()]

    def _order(self, candidate: _Candidate) -> None:
        """Pods that a budget protects get the first chance to stay, then the more important."""
        cycle, pods = self._cycle, candidate.undecided
        pods.sort(key=self._importance)
        candidate.protected = cycle.cache.budgets.charge(pods, dict(cycle.shown.spent))
        pods.reverse()
        if candidate.protected:
            pods.sort(key=candidate.protected.__contains__)

    def _reprieve(self, candidates: list[_Candidate]) -> None:
        while candidates:
            views = [each.view.view(add=each.undecided[-1:]) for each in candidates]
            statuses = self._filter(views).statuses(len(views))
            for candidate, view, status in zip(candidates, views, statuses, strict=True):
                returning = candidate.undecided.pop()
                if status is None:
                    candidate.view = view
                else:
                    candidate.victims.append(returning)
            candidates = [candidate for candidate in candidates if candidate.undecided]

    def _filter(self, views: list[NodeInfo]) -> Filtered:
        return filter_nodes(self._cycle, rows_of(self._cycle.table, views))
