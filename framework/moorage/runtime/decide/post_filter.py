"""PostFilter: from what the plugins propose for a pod that fits nowhere, to one checked plan."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Code, Status
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.diagnosis import Diagnosis
from moorage.runtime.decide.eligibility import divides_a_group, harm, with_whole_groups
from moorage.runtime.decide.filter import without_holds
from moorage.runtime.decide.what_if import ForkedCluster
from moorage.runtime.profile.calls import Call
from moorage.runtime.profile.faults import PluginError, log_fault
from moorage.table.nodes import Nodes

_STATIC_VICTIM = Status.unschedulable("preemption: static pods cannot be evicted")
_DIVIDES = Status.unschedulable("preemption: a victim's group cannot be evicted whole")
_IN_VAIN = Status.unschedulable("preemption: the evictions would not make room")


@dataclass
class Proposal:
    """The `plans` of one `plugin`, or the reasons why there are none."""

    plans: Sequence[Preemption] = ()
    plugin: str = ""
    reasons: list[str] = field(default_factory=list)
    keeps_nomination: bool = True

    def note_error(self, cycle: Cycle, error: PluginError) -> None:
        """As upstream, the pod is still reported as unschedulable."""
        log_fault(cycle.pod.key, error, error, pod=cycle.pod.key)
        self.reasons.append(str(error))

    def note_refusal(self, status: Status) -> None:
        self.keeps_nomination = False
        self.note_reasons(status)

    def note_reasons(self, status: Status) -> None:
        self.reasons += [reason for reason in status.reasons if reason not in self.reasons]


def propose(cycle: Cycle, diagnosis: Diagnosis) -> Proposal:
    proposal = Proposal()
    if diagnosis.pre_filter and diagnosis.pre_filter.code is Code.PENDING:
        return proposal
    nodes = without_holds(cycle, Nodes(cycle.table, diagnosis.open_to_preemption(cycle.table)))
    for plugin, call in cycle.hooks.post_filter:
        try:
            result = call(cycle, cycle.pod, nodes, diagnosis)
        except PluginError as error:
            proposal.note_error(cycle, error)
            break
        if result is None:
            return Proposal()
        if not isinstance(result, Status):
            if plans := [result] if isinstance(result, Preemption) else list(result):
                return Proposal(plans, plugin)
            result = Status.unschedulable()
        if result.code is not Code.SKIP:
            proposal.note_reasons(result)
            proposal.keeps_nomination = result.code is Code.PENDING
            if result.code is not Code.UNSCHEDULABLE:
                break
    return proposal


def least_harmful_first(cycle: Cycle, plans: Sequence[Preemption]) -> list[Preemption]:
    if cycle.cache.groups.by_member:
        plans = [with_whole_groups(cycle, plan) for plan in plans]
    return sorted(plans, key=partial(harm, cycle))


def review(cycle: Cycle, plan: Preemption) -> Preemption | Status:
    for _, call in cycle.hooks.review_preemption:
        result = call(cycle, cycle.pod, plan)
        if isinstance(result, Status):
            return result
        if result is not None:
            plan = with_whole_groups(cycle, result)
    if divides_a_group(cycle, plan):
        return _DIVIDES
    return _STATIC_VICTIM if any(victim.static for victim in plan.victims) else plan


def choose_plan(cycle: Cycle, proposal: Proposal, cluster: ForkedCluster) -> Preemption | None:
    """The least harmful plan that passes review and works. Refusals join the proposal's reasons."""
    try:
        for plan in least_harmful_first(cycle, proposal.plans):
            verdict = review(cycle, plan)
            if isinstance(verdict, Preemption):
                whole = replace(verdict, nominations=nominations_of(cycle.pod, verdict))
                if not whole.victims or comes_true(whole, cluster.fork(), proposal.plugin):
                    return as_for(cycle.pod, verdict)
                verdict = _IN_VAIN
            proposal.note_refusal(verdict)
            if verdict.code is not Code.UNSCHEDULABLE:
                break
    except PluginError as error:
        proposal.note_error(cycle, error)
    return None


def comes_true(plan: Preemption, cluster: ForkedCluster, trusted: str = "") -> bool:
    """Whether each pod fits on its node, in order, once all the victims are gone.

    A `trusted` plugin is not asked: it vouches for its own plan, and may count in a way that no
    what-if can reach.
    """
    cluster.remove(plan.victims)
    for pod, node_name in plan.nominations:
        cycle = cluster.cycle_for(pod)
        if trusted:
            cycle.hooks = cycle.hooks._replace(
                filter=[
                    (name, call)
                    for name, call in cycle.hooks.filter
                    if name != trusted or call is cycle.topology_filter
                ],
                pre_filter=[
                    (name, partial(_never_rejecting, call) if name == trusted else call)
                    for name, call in cycle.hooks.pre_filter
                ],
            )
        if cluster.schedule(cycle, {node_name}) != node_name:
            return False
    return True


def _never_rejecting(pre_filter: Call, cycle: Cycle, pod: Pod) -> None:
    """It still runs, since it may offer holds."""
    pre_filter(cycle, pod)


def nominations_of(pod: Pod, plan: Preemption) -> tuple[tuple[Pod, str], ...]:
    """All that a plan for one pod nominates: a plain one leaves that pod unsaid."""
    is_listed = any(nominee.uid == pod.uid for nominee, _ in plan.nominations)
    return plan.nominations if is_listed else ((pod, plan.node_name), *plan.nominations)


def as_for(pod: Pod, plan: Preemption) -> Preemption:
    """The plan, with the node that it has for this pod, if any, as its `node_name`."""
    own = [node_name for nominee, node_name in plan.nominations if nominee.uid == pod.uid]
    return replace(plan, node_name=own[0]) if own else plan
