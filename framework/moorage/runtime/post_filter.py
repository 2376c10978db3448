"""PostFilter: what the plugins propose for a pod that fits nowhere. Nothing is done here."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption, harm
from moorage.model.status import Code, Status
from moorage.plugin.state import CycleState
from moorage.runtime.diagnosis import Diagnosis
from moorage.runtime.failures import BadResultError, PluginError, is_expected
from moorage.runtime.profile import Profile, Step
from moorage.table.nodes import Nodes

log = logging.getLogger("moorage")


@dataclass
class Proposal:
    plans: Sequence[Preemption] = ()
    reasons: list[str] = field(default_factory=list)
    keeps_nomination: bool = True

    def note_error(self, pod: Pod, error: PluginError) -> None:
        """As upstream, the pod is still reported as unschedulable."""
        log.error("%s: %s", pod.key, error, exc_info=not is_expected(error.cause) and error.cause)
        self.reasons.append(str(error))


def propose(
    steps: Sequence[Step], state: CycleState, pod: Pod, nodes: Nodes, diagnosis: Diagnosis
) -> Proposal:
    proposal = Proposal()
    if diagnosis.pre_filter and diagnosis.pre_filter.code is Code.PENDING:
        return proposal
    for plugin, call in steps:
        try:
            result = call(state, pod, nodes, diagnosis)
            if result is None:
                return Proposal()
            if not isinstance(result, Status):
                plans = list(result) if isinstance(result, list | tuple) else [result]
                if not all(isinstance(plan, Preemption) for plan in plans):
                    raise BadResultError(result)
                if plans:
                    return Proposal(plans)
                result = Status.unschedulable()
            if not (result.is_rejection or result.code is Code.SKIP):
                raise BadResultError(result)
        except PLUGIN_FAULTS as error:
            proposal.note_error(pod, PluginError("PostFilter", plugin, error))
            break
        if result.code is not Code.SKIP:
            proposal.reasons += result.reasons
            proposal.keeps_nomination = result.code is Code.PENDING
            if result.code is not Code.UNSCHEDULABLE:
                break
    return proposal


def settle_on_plan(
    profile: Profile, state: CycleState, pod: Pod, proposal: Proposal
) -> Preemption | None:
    """The least harmful plan that passes review. The refusals join the proposal's reasons."""
    for plan in sorted(proposal.plans, key=harm):
        try:
            verdict = _review(profile, state, pod, plan)
        except PluginError as error:
            proposal.note_error(pod, error)
            break
        if isinstance(verdict, Preemption):
            return verdict
        proposal.keeps_nomination = False
        proposal.reasons += [r for r in verdict.reasons if r not in proposal.reasons]
        if verdict.code is not Code.UNSCHEDULABLE:
            break
    return None


def _review(profile: Profile, state: CycleState, pod: Pod, plan: Preemption) -> Preemption | Status:
    for plugin, call in profile.review_preemption:
        try:
            result = call(state, pod, plan)
            if isinstance(result, Status) and result.is_rejection:
                return result
            if isinstance(result, Preemption):
                plan = result
            elif result is not None:
                raise BadResultError(result)
        except PLUGIN_FAULTS as error:
            raise PluginError("ReviewPreemption", plugin, error) from error
    if any(victim.static for victim in plan.victims):
        return Status.unschedulable("preemption: static pods cannot be evicted")
    return plan


def not_spared(profile: Profile, state: CycleState, pod: Pod, victims: Iterable[Pod]) -> list[Pod]:
    left = list(victims)
    for plugin, call in profile.spare_victim:
        try:
            left = [victim for victim in left if not call(state, pod, victim)]
        except PLUGIN_FAULTS as error:
            raise PluginError("SpareVictim", plugin, error) from error
    return left
