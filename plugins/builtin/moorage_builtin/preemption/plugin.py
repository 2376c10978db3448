"""DefaultPreemption."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from moorage import (
    Args,
    Code,
    CycleState,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Preemption,
    Status,
    Trigger,
    hookimpl,
)
from moorage_builtin.preemption.budgets import Budgets
from moorage_builtin.preemption.victims import NO_VICTIMS, VictimSearch
from moorage_builtin.validation import check_range

NEVER = "preemption: not eligible due to preemptionPolicy=Never."
VICTIMS_LEAVING = "preemption: not eligible due to a terminating pod on the nominated node."
NOT_HELPFUL = "Preemption is not helpful for scheduling"

_ABOVE_ANY_PRIORITY = 2**31


class DefaultPreemptionArgs(Args):
    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100

    def __post_init__(self) -> None:
        percentage, count = self.min_candidate_nodes_percentage, self.min_candidate_nodes_absolute
        check_range("minCandidateNodesPercentage", percentage, 0, 100)
        check_range("minCandidateNodesAbsolute", count, 0, 2**31 - 1)
        if not percentage and not count:
            raise ValueError(
                "minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0"
            )


class DefaultPreemption(Plugin):
    """Plan to evict lower-priority pods for a pod that fits nowhere.

    The framework picks the least harmful plan and carries it out.
    """

    args: DefaultPreemptionArgs
    also_listed_at = ("preEnqueue",)

    def __init__(self) -> None:
        self._budgets = self.handle.shared(Budgets)

    @hookimpl
    def post_filter(
        self, state: CycleState, pod: Pod, nodes: Nodes, rejections: Mapping[str, Status]
    ) -> Status | list[Preemption]:
        if refusal := self._ineligible(pod, rejections):
            return refusal
        occupied = (nodes.column(_lowest_priority, reads_pods=True) < pod.priority).nonzero()[0]
        search = VictimSearch(self.handle, self._budgets, state, pod)
        if len(occupied):
            # From a random start, so that a sample does not always cost the same nodes their pods.
            turned = np.roll(occupied, self.handle.random.randrange(len(occupied)))
            if plans := self._sample(search, nodes.take(turned), self._sample_size(len(nodes))):
                return plans
        total = len(nodes.cluster)
        unsearched = {NO_VICTIMS: len(nodes) - len(occupied), NOT_HELPFUL: total - len(nodes)}
        counts = search.refusals + Counter(unsearched)
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        return Status.unschedulable(f"preemption: 0/{total} nodes are available: {reasons}.")

    @hookimpl
    def triggers(self) -> list[Trigger]:
        """None of its own: the plugins that rejected the pod wake it when the victims go."""
        return []

    def _ineligible(self, pod: Pod, rejections: Mapping[str, Status]) -> Status | None:
        """Why the pod may not preempt now. Pending lets it keep its nomination."""
        nominated = self.handle.nominated_node(pod)
        if pod.spec.get("preemptionPolicy") == "Never":
            return Status.pending(NEVER) if nominated else Status.unschedulable(NEVER)
        node = self.handle.node(nominated) if nominated else None
        if node is None:
            return None
        if (status := rejections.get(node.name)) and status.code is Code.UNRESOLVABLE:
            return None
        if any(other.priority < pod.priority and _is_being_preempted(other) for other in node.pods):
            return Status.pending(VICTIMS_LEAVING)
        return None

    def _sample_size(self, node_count: int) -> int:
        share = node_count * self.args.min_candidate_nodes_percentage // 100
        return max(share, self.args.min_candidate_nodes_absolute, 1)

    def _sample(self, search: VictimSearch, nodes: Nodes, wanted: int) -> list[Preemption]:
        """Search until there are `wanted` plans, of which one breaks no disruption budget."""
        plans: list[Preemption] = []
        start = 0
        while start < len(nodes):
            if len(plans) >= wanted and not all(plan.budget_violations for plan in plans):
                break
            # Where few nodes give a plan, longer strides keep the number of rounds down.
            stop = min(len(nodes), start + max(wanted - len(plans), start // 4, 1))
            plans += search.plans(nodes.take(np.arange(start, stop)))
            start = stop
        return plans


def _lowest_priority(node: NodeInfo) -> int:
    return min([pod.priority for pod in node.pods if not pod.static], default=_ABOVE_ANY_PRIORITY)


def _is_being_preempted(pod: Pod) -> bool:
    return pod.terminating and any(
        (condition.get("type"), condition.get("status"), condition.get("reason"))
        == ("DisruptionTarget", "True", "PreemptionByScheduler")
        for condition in pod.status.get("conditions") or ()
    )
