"""Starting groups: each is planned whole, then assembled, or else sleeps until it may fit."""

from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from functools import partial

from moorage.backend.clock import Timer
from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo
from moorage.model.preemption import Preemption
from moorage.model.status import Code
from moorage.plugin.groups import Quorum
from moorage.plugin.records import Placement
from moorage.plugin.retry import backoff
from moorage.queue.entry import ASLEEP, ERROR, Retry
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.assembly import Assembly
from moorage.runtime.commit.attempt import Attempt
from moorage.runtime.commit.attempts import Attempts
from moorage.runtime.commit.eviction import Evictor
from moorage.runtime.commit.members import Members
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.group_plan import (
    Candidates,
    GroupPlanner,
    Verdict,
    group_failure,
    obstacle,
)
from moorage.runtime.decide.what_if import ForkedCluster
from moorage.runtime.profile.profile import Profiles
from moorage.telemetry.observer import Observer

_FIRST_BACKOFF_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 10
_UNPROMPTED_RETRIES = 3
# Telling each pod of a large group that the rest are not there yet costs as much as binding it.
_LARGE = 16
_QUIET_SECONDS = 2


@dataclass(eq=False)
class _Waiting:
    """A group that has yet to start. It is asleep unless it is `busy` or has an `assembly`."""

    group: GroupInfo
    revision: int
    busy: bool = False
    """Its plan is being made, or its victims are being evicted."""
    assembly: Assembly | None = None
    failure: Failure | None = None
    failures: int = 0
    not_before: float = 0
    alarm: Timer | None = None
    planned: list[str] = field(default_factory=list)
    victims: set[str] = field(default_factory=set)
    failed_late: set[str] = field(default_factory=set)
    refused_nodes: set[str] = field(default_factory=set)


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
        self._observer = observer
        self._background = background
        self._on_work = on_work
        self._waiting: dict[GroupInfo, _Waiting] = {}
        self._changed: deque[_Waiting] = deque()
        self._evicting: dict[_Waiting, None] = {}
        cache.groups.store.subscribe(self._on_group)
        cache.ledger.placements.subscribe(self._on_placement)

    def assembly_of(self, group: GroupInfo) -> Assembly | None:
        waiting = self._waiting.get(group)
        return waiting.assembly if waiting else None

    def consider(self, attempt: Attempt, group: GroupInfo) -> Generator[int, None, None]:
        """Take a member in place of its cycle. Yields the steps of the search, if there is one."""
        waiting = self._waiting.get(group)
        if waiting is None:
            waiting = self._waiting[group] = _Waiting(group, group.revision)
        if waiting.busy:
            self._queue.put_back(attempt.entry)
        elif obstacle(group):
            self._turn_away(attempt, waiting)
        elif waiting.failure and self._background.now() < waiting.not_before:
            self._queue.put_back(attempt.entry)
            self._members.tell([attempt.pod], waiting.failure)
            self._wake_at(waiting, waiting.not_before)
        else:
            yield from self._plan(attempt, waiting)

    def review(self) -> None:
        """Between cycles: act on the groups that have changed."""
        while self._changed:
            waiting = self._changed.popleft()
            group = waiting.group
            if self._waiting.get(group) is not waiting or waiting.busy:
                continue
            if waiting.assembly:
                waiting.assembly.review()
            elif not (group.pending and group.shortfall()):
                self._release(waiting)
            else:
                self._wake(waiting)

    # Planning

    def _turn_away(self, attempt: Attempt, waiting: _Waiting) -> None:
        """The group has too few members or no quorum, so no search is worth making."""
        group, status = waiting.group, obstacle(waiting.group)
        assert status
        is_error = status.code is Code.ERROR
        failure = Failure(status) if is_error else group_failure(self._cache, status.message)
        self._note(waiting, failure)
        self._members.withdraw(waiting.group, waiting.planned or [attempt.pod.uid])
        waiting.planned = []
        if not isinstance(group.quorum, Quorum):
            retry = ERROR if is_error else Retry(pending_plugins={group.plugin})
            self._attempts.fail(attempt, replace(failure, retry=retry))
        elif attempt.entry.message or len(group.members) > _LARGE:
            self._queue.put_back(attempt.entry)
        else:
            self._attempts.fail(attempt, failure)
        # The others hear once no more come.
        self._set_alarm(waiting, _QUIET_SECONDS, lambda: self._members.tell(group.pending, failure))

    def _plan(self, attempt: Attempt, waiting: _Waiting) -> Generator[int, None, None]:
        group, quorum, revision = waiting.group, waiting.group.quorum, waiting.group.revision
        assert isinstance(quorum, Quorum)
        self._set_alarm(waiting, None)
        members, gated = self._members.unplaced(group, first=waiting.planned)
        candidates = Candidates(members, gated, waiting.failed_late, waiting.refused_nodes)
        cluster = ForkedCluster(self._cache, self._profiles, attempt.cycle.profile)
        waiting.busy = True
        try:
            verdict = yield from GroupPlanner(
                self._cache, cluster, group, quorum, candidates
            ).search()
        except Exception as error:
            verdict = Verdict(None, Failure.from_error(error))
        finally:
            waiting.busy = False
        plan = verdict.plan
        if plan and group.revision != revision and not self._still_holds(plan, group, quorum):
            self._queue.put_back(attempt.entry)
        elif verdict.failure is None:
            assert plan
            self._assemble(attempt, waiting, plan, quorum)
        elif plan:
            self._evict(attempt, waiting, plan, verdict.failure)
        else:
            self._wait_for_room(attempt, waiting, verdict, verdict.failure)
        if group.revision != revision:
            self._changed.append(waiting)

    def _still_holds(self, plan: Preemption, group: GroupInfo, quorum: Quorum) -> bool:
        return group.quorum == quorum and all(group.is_pending(p.uid) for p, _ in plan.nominations)

    def _wait_for_room(
        self, attempt: Attempt, waiting: _Waiting, verdict: Verdict, failure: Failure
    ) -> None:
        group = waiting.group
        if verdict.leaving:
            leaving = {pod.uid for pod in verdict.leaving}
            self._await_victims(waiting, (waiting.victims & leaving) or leaving)
        else:
            self._members.withdraw(group, group.members)
            waiting.planned, waiting.victims, waiting.refused_nodes = [], set(), set()
        # A running group that has lost a member must not miss the next room.
        self._back_off(waiting, failure, doubling=not group.placed)
        self._attempts.fail(attempt, replace(failure, keeps_nomination=bool(verdict.leaving)))
        self._members.put_to_sleep(group, failure, but=attempt.entry)

    # Evicting

    def _evict(self, attempt: Attempt, waiting: _Waiting, plan: Preemption, why: Failure) -> None:
        self._adopt(waiting, plan)
        self._note(waiting, why)
        waiting.busy, waiting.failures = True, 0
        self._await_victims(waiting, {victim.uid for victim in plan.victims})
        self._observer.preemption_attempted(len(plan.victims))
        self._evictor.carry_out(attempt.cycle, plan, partial(self._evicted, waiting))
        self._attempts.fail(attempt, replace(why, retry=ASLEEP, keeps_nomination=True))
        self._members.put_to_sleep(waiting.group, why, but=attempt.entry)

    def _evicted(self, waiting: _Waiting, failed: bool) -> None:
        waiting.busy = False
        if failed:
            waiting.not_before = self._background.now() + _LONGEST_BACKOFF_SECONDS
        self._changed.append(waiting)
        self._on_work()

    def _await_victims(self, waiting: _Waiting, uids: set[str]) -> None:
        waiting.victims = uids
        self._evicting[waiting] = None

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        if self._evicting and old and new is None:
            for waiting in list(self._evicting):
                was_last = waiting.victims == {old.pod.uid}
                waiting.victims.discard(old.pod.uid)
                if not waiting.victims:
                    del self._evicting[waiting]
                if was_last:
                    waiting.not_before = 0
                    self._changed.append(waiting)
                    self._on_work()

    # Assembling

    def _assemble(
        self, attempt: Attempt, waiting: _Waiting, plan: Preemption, quorum: Quorum
    ) -> None:
        self._adopt(waiting, plan)
        waiting.victims = set()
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

    def _adopt(self, waiting: _Waiting, plan: Preemption) -> None:
        waiting.planned = [pod.uid for pod, _ in plan.nominations]
        self._members.withdraw(waiting.group, waiting.group.members.keys() - waiting.planned)

    def _gave_up(self, waiting: _Waiting, failure: Failure, at_fault: str, timed_out: bool) -> None:
        """The plan met something that a what-if does not ask: Reserve, Permit or an extender."""
        waiting.assembly, waiting.planned = None, []
        waiting.failed_late.add(at_fault)
        is_news = not waiting.refused_nodes.issuperset(failure.refused_by_extenders)
        waiting.refused_nodes.update(failure.refused_by_extenders)
        self._back_off(waiting, failure)
        self._members.withdraw(waiting.group, waiting.group.members)
        self._members.put_to_sleep(waiting.group, failure)
        # No trigger will say that another plan would do, or that a fault has passed.
        is_early = waiting.failures <= _UNPROMPTED_RETRIES
        if not timed_out and (is_early or is_news or failure.error or not at_fault):
            self._wake_at(waiting, waiting.not_before)

    def _release(self, waiting: _Waiting) -> None:
        """The group has started, or has nobody left to start. Its other members go alone."""
        self._set_alarm(waiting, None)
        del self._waiting[waiting.group]
        self._evicting.pop(waiting, None)
        self._cache.groups.set_message(waiting.group, "")
        self._members.activate(waiting.group)

    # Sleeping and waking

    def _note(self, waiting: _Waiting, failure: Failure) -> None:
        waiting.failure = failure
        self._cache.groups.set_message(
            waiting.group, ", ".join(failure.reasons) or failure.status.message
        )

    def _back_off(self, waiting: _Waiting, failure: Failure, *, doubling: bool = True) -> None:
        """The first two retries may come at once: one is often spent on our own status write."""
        quorum, failures = waiting.group.quorum, max(waiting.failures - 1, 0) if doubling else 0
        seconds = backoff(failures, _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
        least = quorum.backoff if isinstance(quorum, Quorum) else 0
        waiting.not_before = self._background.now() + max(seconds, least)
        waiting.failures += 1
        self._note(waiting, failure)

    def _wake(self, waiting: _Waiting) -> None:
        self._members.activate_one(waiting.group)

    def _wake_at(self, waiting: _Waiting, moment: float) -> None:
        def wake() -> None:
            waiting.not_before = 0  # The wall clock may have been set back.
            self._wake(waiting)

        self._set_alarm(waiting, max(moment - self._background.now(), 0), wake)

    def _set_alarm(
        self, waiting: _Waiting, seconds: float | None, ring: Callable[[], None] = lambda: None
    ) -> None:
        if waiting.alarm:
            waiting.alarm.cancel()
        waiting.alarm = None if seconds is None else self._background.call_later(seconds, ring)

    def _on_group(self, old: GroupInfo | None, new: GroupInfo | None) -> None:
        group = new or old
        if group and (waiting := self._waiting.get(group)) and waiting.revision != group.revision:
            waiting.revision = group.revision
            if not self._changed or self._changed[-1] is not waiting:
                self._changed.append(waiting)
                self._on_work()
