"""Coscheduling: the hooks."""

from typing import Any

from moorage import (
    Change,
    CycleState,
    Plugin,
    Pod,
    Preemption,
    QueuedPod,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_gang.args import CoschedulingArgs
from moorage_gang.arrivals import Arrivals
from moorage_gang.assembly import Assembly, Note
from moorage_gang.evictions import watch_budgets
from moorage_gang.gang import Gang, Standing, shape_of
from moorage_gang.groups import PodGroup, membership_of
from moorage_gang.preemption import Planner
from moorage_gang.resources import lacking
from moorage_gang.status import StatusWriter

_SKIP = Status.skip()


class Coscheduling(Plugin):
    """Bind the pods of a gang together or not at all."""

    args: CoschedulingArgs
    also_listed_at = ("postFilter", "reserve", "postBind")

    def __init__(self) -> None:
        status = self.handle.shared(StatusWriter)
        status.enabled |= self.args.write_status
        status.enqueue_volcano_groups |= self.args.enqueue_volcano_groups
        self.handle.shared(watch_budgets)
        self._assembly = self.handle.shared(Assembly)
        self._arrivals = self.handle.shared(Arrivals)
        self._gang_of = self._assembly.directory.by_member

    @hookimpl
    def pre_enqueue(self, pod: Pod) -> Status | None:
        gang = self._gang_of.get(pod.uid)
        reason = gang and self._arrivals.hold(gang, pod)
        return Status.pending(reason) if reason else None

    @hookimpl
    def queue_sort(self, pod: QueuedPod) -> tuple[int, bool, float, str, bool]:
        """By priority; then a gang that has begun to assemble; then by age or last failure."""
        gang = self._gang_of.get(pod.uid)
        if gang is None:
            return -pod.priority, True, pod.first_queued_at, "", True
        since = gang.created if gang.failed_at is None else gang.failed_at
        is_easy = gang.awkward_shape is None or pod.derived(shape_of) != gang.awkward_shape
        return -pod.priority, gang.attempt is None, since, gang.id.key, is_easy

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status:
        # Pending, not unschedulable: no node is at fault, so nobody must be evicted.
        return self._check(state, pod) or _SKIP

    @hookimpl
    def permit(self, state: CycleState, pod: Pod) -> Status | None:
        gang = self._gang_of.get(pod.uid)
        if Note.CHECKED not in state and (refusal := self._check(state, pod)):
            return refusal
        if gang is None or pod.uid in gang.admitted:
            return None
        if not gang.waiters and gang.has_quorum():
            return None
        return Status.wait(self._assembly.arrive(gang, state, pod, self.args))

    @hookimpl
    def attempt_failed(self, state: CycleState, pod: Pod, status: Status) -> None:
        if gang := self._gang_of.get(pod.uid):
            self._assembly.failed(gang, state, pod, status, self.args)

    @hookimpl
    def spare_victim(self, pod: Pod, victim: Pod) -> bool:
        gang = self._gang_of.get(victim.uid)
        return gang is not None and pod.uid in gang.members

    @hookimpl
    def review_preemption(
        self, state: CycleState, pod: Pod, plan: Preemption
    ) -> Status | Preemption | None:
        gang = self._gang_of.get(pod.uid)
        if gang is None and not any(victim.uid in self._gang_of for victim in plan.victims):
            return None
        planner = Planner(self.handle, state, pod, whole_gangs=self.args.evict_whole_gangs)
        with self._assembly.imagining():
            if gang is None or _has_started(gang, pod):
                return planner.for_one_pod(plan)
            return self._plan_for_gang(state, pod, gang, planner, plan)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        """Members are woken together, by their gang. Placed pods reach it through the ledger."""
        sources = (Source.NODE, Source.NAMESPACE, Source.WATCHED)
        own = Trigger(Source.OWN_POD, Change.LABELS | Change.ANNOTATIONS)
        return [own, *[Trigger(source, hint=self._tell_gang) for source in sources]]

    def _tell_gang(self, pod: Pod, old: Any, new: Any) -> bool:
        gang = self._gang_of.get(pod.uid)
        if gang and not isinstance(old if new is None else new, PodGroup):
            self._assembly.changes.stir(gang)
        return False

    def _check(self, state: CycleState, pod: Pod) -> Status | None:
        gang = self._gang_of.get(pod.uid)
        if gang is None:
            membership = membership_of(pod)
            return Status.pending(membership.problem) if membership and membership.problem else None
        state[Note.CHECKED] = True
        if self._assembly.is_imagining or _has_started(gang, pod):
            return None
        if reason := self._assembly.refusal(gang, pod):
            state[Note.TURNED_AWAY] = True
        elif gang.attempt is None:
            with self._assembly.imagining():
                reason = state[Note.SHORT_OF] = lacking(self.handle, gang, pod)
        return Status.pending(reason) if reason else None

    def _plan_for_gang(
        self, state: CycleState, pod: Pod, gang: Gang, planner: Planner, plan: Preemption
    ) -> Status | Preemption:
        if gang.victims:
            return Status.unresolvable(f"preemption: the victims of {gang.name} are still leaving.")
        refusal = Status.unresolvable(f"preemption: evictions would not let {gang.name} start.")
        if gang.attempt and gang.attempt.round.planned:
            return refusal
        state[Note.PLAN] = None, {}
        if planner.can_start_without_it(gang):
            return Status.unresolvable(f"preemption: {gang.name} can start without this pod.")
        if gang.has_quorum(Standing.WAITING, plus=gang.members[pod.uid].membership.task):
            plan = planner.for_one_pod(plan)
            state[Note.PLAN] = plan, {pod.uid: plan.node_name}
            return plan
        if found := planner.for_gang(gang):
            state[Note.PLAN] = found
            return found[0]
        return refusal


def _has_started(gang: Gang, pod: Pod) -> bool:
    return pod.uid in gang.admitted or gang.has_quorum(Standing.WAITING)
