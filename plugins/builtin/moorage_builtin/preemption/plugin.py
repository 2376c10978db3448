"""DefaultPreemption."""

from collections.abc import Mapping

from moorage import (
    Args,
    Code,
    CycleState,
    Nodes,
    Plugin,
    Pod,
    Preemption,
    Status,
    Trigger,
    hookimpl,
)
from moorage_builtin.validation import check_range

NEVER = "preemption: not eligible due to preemptionPolicy=Never."
VICTIMS_LEAVING = "preemption: not eligible due to a terminating pod on the nominated node."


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

    The framework searches for the victims, picks the least harmful plan and carries it out.
    """

    args: DefaultPreemptionArgs
    also_listed_at = ("preEnqueue",)

    @hookimpl
    def post_filter(
        self, state: CycleState, pod: Pod, nodes: Nodes, rejections: Mapping[str, Status]
    ) -> Status | list[Preemption]:
        if refusal := self._ineligible(pod, rejections):
            return refusal
        share = len(nodes) * self.args.min_candidate_nodes_percentage // 100
        enough = max(share, self.args.min_candidate_nodes_absolute, 1)
        return self.handle.find_victims(state, pod, nodes, enough)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        """None of its own: the plugins that rejected the pod wake it when the victims go."""
        return []

    def _ineligible(self, pod: Pod, rejections: Mapping[str, Status]) -> Status | None:
        """Why the pod may not preempt now. Pending lets it keep its nomination."""
        nominated = self.handle.nominated_node(pod)
        node = self.handle.node(nominated) if nominated else None
        if pod.spec.get("preemptionPolicy") == "Never":
            # Its nomination may be all that is left of a wait at Permit, before a restart.
            is_clearing = node and any(other.terminating for other in node.pods)
            return Status.pending(NEVER) if is_clearing else Status.unschedulable(NEVER)
        if node is None:
            return None
        if (status := rejections.get(node.name)) and status.code is Code.UNRESOLVABLE:
            return None
        if any(other.priority < pod.priority and _is_being_preempted(other) for other in node.pods):
            return Status.pending(VICTIMS_LEAVING)
        return None


def _is_being_preempted(pod: Pod) -> bool:
    return pod.terminating and any(
        (condition.get("type"), condition.get("status"), condition.get("reason"))
        == ("DisruptionTarget", "True", "PreemptionByScheduler")
        for condition in pod.status.get("conditions") or ()
    )
