"""Starting groups: each is planned whole, then assembled, or else sleeps until it may fit."""

from collections import OrderedDict
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial

from moorage.backend.extenders import Extenders
from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo
from moorage.model.preemption import Preemption
from moorage.model.status import Code, Status
from moorage.plugin.groups import Quorum
from moorage.plugin.records import Placement
from moorage.queue.entry import ASLEEP, ERROR, Retry
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.assembly import Assembly
from moorage.runtime.commit.attempt import Attempt
from moorage.runtime.commit.attempts import Attempts
from moorage.runtime.commit.eviction import Evictor
from moorage.runtime.commit.members import Members
from moorage.runtime.commit.waiting_group import GroupPhase, WaitingGroup
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.extender_review import refused_nodes
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.group_diagnosis import group_failure, obstacle
from moorage.runtime.decide.group_plan import GroupPlanner, what_if
from moorage.runtime.decide.packing import Candidates
from moorage.runtime.decide.post_filter import comes_true
from moorage.runtime.decide.what_if import ForkedCluster
from moorage.runtime.profile.faults import log_fault
from moorage.runtime.profile.profile import Profiles
from moorage.telemetry.observer import Observer

_UNPROMPTED_RETRIES = 3
# Telling each pod of a large group that the rest are not there yet costs as much as binding it.
_LARGE = 16
_QUIET_SECONDS = 2


class GroupStarter:
    """Members reach it one at a time from the queue, and any one stands for all."""

    def __init__(
        self,
        cache: Cache,
        profiles: Profiles,
        queue: SchedulingQueue,
        attempts: Attempts,
        members: Members,
        evictor: Evictor,
        extenders: Extenders | None,
        observer: Observer,
        background: Background,
        on_work: Callable[[], None],
    ) -> None:
        self._cache = cache
        self._profiles = profiles
        self._queue = queue
        self._attempts = attempts
        self._members = members
        self._evictor = evictor
        self._extenders = extenders
        self._observer = observer
        self._background = background
        self._on_work = on_work
        self._waiting: dict[GroupInfo, WaitingGroup] = {}
        self._to_review: OrderedDict[WaitingGroup, None] = OrderedDict()
        self._with_victims: dict[WaitingGroup, None] = {}
        cache.groups.store.subscribe(self._on_group)
        cache.ledger.placements.subscribe(self._on_placement)

    def assembly_of(self, group: GroupInfo) -> Assembly | None:
        waiting = self._waiting.get(group)
        return waiting.assembly if waiting else None

    def consider(self, attempt: Attempt, group: GroupInfo) -> Generator[int, None, None]:
        """Take a member in place of its cycle. Yields the steps of the search, if there is one."""
        if group not in self._waiting:
            self._waiting[group] = WaitingGroup(group, self._background)
        waiting = self._waiting[group]
        if waiting.phase is not GroupPhase.ASLEEP:
            self._queue.put_back(attempt.entry)
        elif status := obstacle(group):
            self._turn_away(attempt, waiting, status)
        elif waiting.failure and waiting.backoff_left:
            self._queue.put_back(attempt.entry)
            self._members.tell([attempt.pod], waiting.failure)
            self._wake_after_backoff(waiting)
        else:
            yield from self._plan(attempt, waiting)

    def review(self) -> None:
        """Between cycles: act on the groups that have changed, or are due another try."""
        while self._to_review:
            waiting, _ = self._to_review.popitem(last=False)
            group = waiting.group
            if waiting.assembly:
                waiting.assembly.review()
            elif waiting.phase is not GroupPhase.ASLEEP:
                continue  # It is reviewed when that phase ends.
            elif group.pending and group.needs_a_plan:
                self._members.activate_one(group)
            else:
                self._release(waiting)

    # Planning

    def _turn_away(self, attempt: Attempt, waiting: WaitingGroup, status: Status) -> None:
        """The group has too few members or no quorum, so no search is worth making."""
        group, is_error = waiting.group, status.code is Code.ERROR
        failure = Failure(status) if is_error else group_failure(self._cache, status.message)
        self._note(waiting, failure)
        self._members.withdraw(group, waiting.planned or [attempt.pod.uid])
        waiting.planned = []
        if not isinstance(group.quorum, Quorum):
            retry = ERROR if is_error else Retry(pending_plugins={group.plugin})
            self._attempts.fail(attempt, replace(failure, retry=retry))
        elif attempt.entry.message or len(group.members) > _LARGE:
            self._queue.put_back(attempt.entry)
        else:
            self._attempts.fail(attempt, failure)
        # The others hear once no more come.
        waiting.set_alarm(_QUIET_SECONDS, partial(self._tell_all, waiting, failure))

    def _plan(self, attempt: Attempt, waiting: WaitingGroup) -> Generator[int, None, None]:
        group, quorum, revision = waiting.group, waiting.group.quorum, waiting.group.revision
        assert isinstance(quorum, Quorum)
        waiting.phase = GroupPhase.PLANNING
        waiting.cancel_alarm()
        members, gated = self._members.unplaced(group, first=waiting.planned)
        candidates = Candidates(members, gated, waiting.failed_late, waiting.refused_nodes)
        cluster = self._fork(attempt.cycle)
        try:
            planner = GroupPlanner(self._cache, cluster, group, quorum, candidates)
            plan, failure, leaving = yield from planner.search()
        except Exception as error:
            plan, failure, leaving = None, Failure.from_error(error), ()
        waiting.phase = GroupPhase.ASLEEP
        if group.revision != revision:
            self._review_soon(waiting)
            if plan and not _still_holds(plan, group, quorum):
                self._queue.put_back(attempt.entry)
                return
        if plan and failure:
            self._evict(attempt, waiting, plan, failure)
        elif plan:
            self._assemble(attempt, waiting, plan, quorum)
        elif failure:
            self._wait_for_room(attempt, waiting, failure, {pod.uid for pod in leaving})

    def _fork(self, cycle: Cycle) -> ForkedCluster:
        return what_if(self._cache, self._profiles, cycle.profile)

    def _wait_for_room(
        self, attempt: Attempt, waiting: WaitingGroup, failure: Failure, leaving: set[str]
    ) -> None:
        group = waiting.group
        if leaving:
            self._await_victims(waiting, (waiting.victims & leaving) or leaving)
        else:
            self._members.withdraw(group, group.members)
            waiting.planned, waiting.victims, waiting.refused_nodes = [], set(), set()
        # A running group that has lost a member must not miss the next room.
        waiting.back_off(doubling=not group.placed)
        self._fail(attempt, waiting, replace(failure, keeps_nomination=bool(leaving)))

    def _fail(self, attempt: Attempt, waiting: WaitingGroup, failure: Failure) -> None:
        """The member that was popped stands watch for the group, and the rest sleep."""
        self._note(waiting, failure)
        self._attempts.fail(attempt, failure)
        self._members.put_to_sleep(waiting.group, but=attempt.entry)
        self._tell_all(waiting, failure)

    def _adopt(self, waiting: WaitingGroup, plan: Preemption) -> None:
        waiting.planned = [pod.uid for pod, _ in plan.nominations]
        self._members.withdraw(waiting.group, waiting.group.members.keys() - waiting.planned)

    # Evicting

    def _evict(
        self, attempt: Attempt, waiting: WaitingGroup, plan: Preemption, why: Failure
    ) -> None:
        waiting.phase, waiting.failures = GroupPhase.EVICTING, 0
        self._adopt(waiting, plan)
        if self._extenders and any(self._extenders.manage(pod) for pod, _ in plan.nominations):
            self._background.spawn(partial(self._ask_first, attempt.cycle, waiting, plan))
        else:
            self._carry_out(attempt.cycle, waiting, plan)
        self._fail(attempt, waiting, replace(why, retry=ASLEEP, keeps_nomination=True))

    async def _ask_first(self, cycle: Cycle, waiting: WaitingGroup, plan: Preemption) -> None:
        """Unless the extenders agree and the plan still works, the group is planned again."""
        assert self._extenders
        revision, cluster = waiting.group.revision, self._fork(cycle)
        try:
            refused = await refused_nodes(self._extenders, self._cache.table, plan)
            works = not refused and waiting.group.revision == revision and comes_true(plan, cluster)
        except Exception as error:
            failure = Failure.from_error(error)
            log_fault(cycle.pod.key, failure.status.message, error, pod=cycle.pod.key)
            self._note(waiting, failure)
            self._tell_all(waiting, failure)
            self._evicted(waiting, failed=True)
            return
        waiting.refused_nodes |= refused
        if works:
            self._carry_out(cycle, waiting, plan)
        else:
            self._evicted(waiting, failed=False)

    def _carry_out(self, cycle: Cycle, waiting: WaitingGroup, plan: Preemption) -> None:
        self._await_victims(waiting, {victim.uid for victim in plan.victims})
        self._observer.preemption_attempted(len(plan.victims))
        self._evictor.carry_out(cycle, plan, partial(self._evicted, waiting))

    def _evicted(self, waiting: WaitingGroup, failed: bool) -> None:
        waiting.phase = GroupPhase.ASLEEP
        if failed:
            waiting.back_off_fully()
        self._review_soon(waiting)

    def _await_victims(self, waiting: WaitingGroup, uids: set[str]) -> None:
        waiting.victims = uids
        self._with_victims[waiting] = None

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        if not (self._with_victims and old and new is None):
            return
        for waiting in list(self._with_victims):
            if waiting.victims == {old.pod.uid}:
                waiting.end_backoff()
                self._review_soon(waiting)
            waiting.victims.discard(old.pod.uid)
            if not waiting.victims:
                del self._with_victims[waiting]

    # Assembling

    def _assemble(
        self, attempt: Attempt, waiting: WaitingGroup, plan: Preemption, quorum: Quorum
    ) -> None:
        waiting.phase, waiting.victims = GroupPhase.ASSEMBLING, set()
        self._adopt(waiting, plan)
        waiting.assembly = Assembly(
            waiting.group,
            waiting.planned,
            quorum.timeout,
            self._cache,
            self._attempts,
            self._background,
            partial(self._release, waiting),
            partial(self._gave_up, waiting),
        )
        self._queue.put_back(attempt.entry)
        self._members.call(waiting.group, plan)

    def _gave_up(
        self, waiting: WaitingGroup, failure: Failure, at_fault: str, timed_out: bool
    ) -> None:
        """The plan met something that a what-if does not ask: Reserve, Permit or an extender."""
        waiting.phase, waiting.assembly, waiting.planned = GroupPhase.ASLEEP, None, []
        waiting.failed_late.add(at_fault)
        is_news = not waiting.refused_nodes.issuperset(failure.refused_by_extenders)
        waiting.refused_nodes.update(failure.refused_by_extenders)
        waiting.back_off()
        self._note(waiting, failure)
        self._members.withdraw(waiting.group, waiting.group.members)
        self._members.put_to_sleep(waiting.group)
        self._tell_all(waiting, failure)
        # No trigger will say that another plan would do, or that a fault has passed.
        is_early = waiting.failures <= _UNPROMPTED_RETRIES
        if not timed_out and (is_early or is_news or failure.error or not at_fault):
            self._wake_after_backoff(waiting)

    def _release(self, waiting: WaitingGroup) -> None:
        """The group has started, or has nobody left to start. Its other members go alone."""
        waiting.cancel_alarm()
        del self._waiting[waiting.group]
        self._with_victims.pop(waiting, None)
        self._to_review.pop(waiting, None)
        self._cache.groups.set_message(waiting.group, "")
        self._members.activate(waiting.group)

    # Sleeping and waking

    def _note(self, waiting: WaitingGroup, failure: Failure) -> None:
        waiting.failure = failure
        self._cache.groups.set_message(waiting.group, failure.cause, failure.misfit)

    def _tell_all(self, waiting: WaitingGroup, failure: Failure) -> None:
        self._members.tell(waiting.group.pending, failure)
        if waiting.owners_were_told != failure.status.message:
            waiting.owners_were_told = failure.status.message
            self._members.tell_owners(waiting.group, failure)

    def _wake_after_backoff(self, waiting: WaitingGroup) -> None:
        def wake() -> None:
            waiting.end_backoff()  # The wall clock may have been set back.
            self._review_soon(waiting)

        waiting.set_alarm(waiting.backoff_left, wake)

    def _on_group(self, old: GroupInfo | None, new: GroupInfo | None) -> None:
        group = new or old
        waiting = self._waiting.get(group) if group else None
        if waiting and waiting.seen_revision != waiting.group.revision:
            waiting.seen_revision = waiting.group.revision
            self._review_soon(waiting)

    def _review_soon(self, waiting: WaitingGroup) -> None:
        """Not now: the caller may be in the middle of a hook, or of taking in a pod."""
        self._to_review[waiting] = None
        self._on_work()


def _still_holds(plan: Preemption, group: GroupInfo, quorum: Quorum) -> bool:
    return group.quorum == quorum and all(group.is_pending(pod.uid) for pod, _ in plan.nominations)
