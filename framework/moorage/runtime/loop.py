"""The scheduling loop: pop a pod, decide, and commit to the decision."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, replace

from moorage.backend.clock import Clock, Timer
from moorage.cache.cache import Cache
from moorage.model.pod import Pod
from moorage.queue.entry import Entry, QueueName
from moorage.queue.queue import SchedulingQueue
from moorage.queue.turns import DEAR_SECONDS, Turns
from moorage.runtime.background import Background
from moorage.runtime.commit.attempt import Attempt
from moorage.runtime.commit.attempts import Attempts
from moorage.runtime.commit.eviction import Evictor
from moorage.runtime.commit.groups import GroupStarter
from moorage.runtime.commit.pacing import Pacing
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.decider import Decider
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.post_filter import nominations_of
from moorage.runtime.profile.profile import Profiles
from moorage.telemetry.observer import Observer

# A group's search gives the event loop a turn after this many steps, or once it has been dear.
# Placing a member is one step.
_STEPS_PER_TURN = 64
# Until it has had this many, only pods that go ahead as cheaper can take the room it is finding.
_STEPS_ALONE = 2048
# After that, this many cycles run between two of its turns.
_CYCLES_BETWEEN = 32
_IDLE_COUNT_SECONDS = 300


@dataclass(slots=True)
class _Search:
    pod: Pod
    steps: Iterator[int]
    taken: int = 0


class Loop:
    def __init__(
        self,
        cache: Cache,
        profiles: Profiles,
        queue: SchedulingQueue,
        decider: Decider,
        attempts: Attempts,
        groups: GroupStarter,
        evictor: Evictor,
        observer: Observer,
        background: Background,
        clock: Clock,
    ) -> None:
        self._cache = cache
        self._profiles = profiles
        self._queue = queue
        self._decider = decider
        self._attempts = attempts
        self._groups = groups
        self._evictor = evictor
        self._observer = observer
        self._background = background
        self._clock = clock
        self._turns = Turns(queue, clock)
        self._count_sweep: Timer | None = None
        self._searches: deque[_Search] = deque()
        self._cycles_until_search = 0

    async def run(
        self, work: asyncio.Event, pacing: Pacing, synced: Callable[[], Awaitable[None]]
    ) -> None:
        """Schedule until cancelled. `work` is set when there may be something to do."""
        while True:
            # Halfway through a relist, a later page may hold the pod that filled a node.
            await synced()
            work.clear()
            slice_end = time.perf_counter() + pacing.slice_seconds
            while not pacing.paused and await self.schedule_one():
                if (rest := self._turns.take_rest()) or time.perf_counter() >= slice_end:
                    await asyncio.sleep(rest)
                    break
            else:
                await work.wait()

    async def schedule_one(self) -> bool:
        """Run one cycle, or one turn of a group's search. False if there is nothing to do."""
        self._attempts.roll_back_rejected()
        self._groups.review()
        self._attempts.roll_back_rejected()  # A review may have turned a group's waiters away.
        is_a_searchs_turn = self._searches and self._cycles_until_search <= 0
        began, goes_ahead = self._clock.now(), self._turns.is_cheaper_pods_turn
        if goes_ahead:
            if not (entry := self._turns.pop_cheaper()):
                return True
        else:
            entry = None if is_a_searchs_turn else self._queue.pop()
        in_vain = False
        if entry:
            pod = entry.pod
            failure = await self._schedule(entry, goes_ahead=goes_ahead)
            in_vain = bool(failure and not failure.preemption)
        elif self._searches:
            self._cycles_until_search, pod = _CYCLES_BETWEEN, self._searches[0].pod
            self._give_turn(self._searches.popleft())
        else:
            self._turns.idle()
            return False
        self._turns.note(pod, self._clock.now() - began, went_ahead=goes_ahead, in_vain=in_vain)
        self._attempts.roll_back_rejected()
        self._arm_count_sweep()
        return True

    async def _schedule(self, entry: Entry, *, goes_ahead: bool) -> Failure | None:
        cache, timed = self._cache, self._observer.should_time()
        cycle = Cycle(cache, cache.real, self._profiles[entry.profile], entry.pod, timed=timed)
        assembly = self._groups.assembly_of(cycle.group) if cycle.group else None
        attempt = Attempt(entry, cycle, assembly)
        if cycle.group and not assembly:
            search = _Search(entry.pod, self._groups.consider(attempt, cycle.group))
            self._give_turn(search, behind_others=goes_ahead and bool(self._searches))
            if search.taken:  # Else the member was only put back, which is no cycle's worth.
                self._cycles_until_search -= 1
            return None
        self._cycles_until_search -= 1
        try:
            outcome = await self._decider.decide(cycle)
        except Exception as error:
            outcome = Failure.from_error(error)
        if isinstance(outcome, str):
            self._attempts.assume(attempt, outcome)
            return None
        self._fail(attempt, outcome)
        return outcome

    def _fail(self, attempt: Attempt, failure: Failure) -> None:
        entry, plan = attempt.entry, failure.preemption
        if failure.ran_post_filter:
            self._observer.preemption_attempted(len(plan.victims) if plan else None)
        if plan and entry.queue is QueueName.IN_FLIGHT:
            self._queue.begin_preemption(entry)
            plan = replace(plan, nominations=nominations_of(attempt.pod, plan))
            self._evictor.carry_out(
                attempt.cycle, plan, lambda failed: self._queue.end_preemption(entry, failed=failed)
            )
        self._attempts.fail(attempt, failure)

    def _give_turn(self, search: _Search, *, behind_others: bool = False) -> None:
        """Give a search one turn, and put it in line for another unless it has ended."""
        turn_ends, dear_at = search.taken + _STEPS_PER_TURN, self._clock.now() + DEAR_SECONDS
        for steps in search.steps:
            search.taken += steps
            if search.taken >= turn_ends or self._clock.now() > dear_at:
                if search.taken < _STEPS_ALONE and not behind_others:
                    self._searches.appendleft(search)
                    self._cycles_until_search = 0
                else:
                    self._searches.append(search)
                return

    def _arm_count_sweep(self) -> None:
        """Only while there are counts to drop, so that an idle scheduler has no timers."""
        if self._count_sweep is None and self._cache.table.pod_counts.counts_for_selectors:
            self._count_sweep = self._background.call_later(_IDLE_COUNT_SECONDS, self._sweep_counts)

    def _sweep_counts(self) -> None:
        self._count_sweep = None
        self._cache.table.drop_unused_counts()
        self._arm_count_sweep()
