"""Runs a Scheduler on a virtual clock, step by step and the same way every time."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from inspect import iscoroutine
from math import inf
from typing import Any
from weakref import WeakSet

from moorage.backend.clock import VirtualClock
from moorage.model.pod import Pod
from moorage.runtime.scheduler import Scheduler

# Turns of the loop without news after which nothing that is merely scheduled can be left.
_QUIET_TURNS = 12
_POLL_SECONDS = 0.002
_QUIET_SECONDS = 60
# A shorter asyncio.sleep is taken for a stand-in for I/O, and a longer one for a mistake.
_REAL_SLEEP_SECONDS = 1.5
_SLEPT = "uses asyncio.sleep, which takes real time. Use self.handle.sleep"
_LONGEST_WAIT_SECONDS = 16 * 60


class Driver:
    """`patience` is the real time that a task may spend on outside I/O before it is left behind."""

    def __init__(self, scheduler: Scheduler, clock: VirtualClock, patience: float = 10) -> None:
        self.notes = list(scheduler.lifecycle.notes())
        """Where the run may not have waited for a plugin as its author expects."""
        self._scheduler = scheduler
        self._background = scheduler.background
        self._clock = clock
        self._patience = patience
        self._left_behind: WeakSet[asyncio.Task[None]] = WeakSet()
        self._started = False

    async def start(self) -> None:
        """Start the plugins, and schedule nothing. Raises InputError."""
        self._scheduler.start()
        if self._scheduler.lifecycle.is_due:
            await self.see_through(self._scheduler.lifecycle.start())

    async def prefetch(self, pods: Sequence[Pod], others: Sequence[Pod] = ()) -> None:
        """Get all that it takes to explain `pods`. `others` may share their batches."""
        await self.start()
        if self._scheduler.prefetches:
            await self.see_through(self._scheduler.prefetches.fetch(pods, others))

    async def see_through(self, hooks: Coroutine[Any, Any, None]) -> None:
        """Await hooks that have a time limit. The clock moves only while they all sleep."""
        task = asyncio.create_task(hooks)
        try:
            while not task.done():
                await asyncio.wait([task], timeout=_POLL_SECONDS)
                sleeps = any(job.is_hook for job in self._background.jobs.values())
                if sleeps and not self._background.awaits_outside:
                    self._clock.move_to(self._clock.next_due() or self._clock.now())
            task.result()
        finally:
            task.cancel()

    async def settle(self) -> None:
        """Do everything that can be done without moving the clock."""
        if not self._started:
            await self.start()
            self._started = True
            self._scheduler.lead()
        while True:
            await self._drain()
            if not await self._wait_for_outside():
                return

    async def advance(self, seconds: float) -> None:
        await self.settle()
        end = self._clock.now() + seconds
        while (due := self._clock.next_due()) is not None and due <= end:
            self._clock.move_to(due)
            await self.settle()
        self._clock.move_to(end)

    async def run_while(self, goes_on: Callable[[], bool]) -> None:
        """Move the clock from timer to timer. No task but the scheduler's own is waited for."""
        await self.settle()
        while goes_on() and (due := self._clock.next_due()) is not None:
            self._clock.move_to(due)
            await self._drain(turns_without_jobs=1)
            if self._background.jobs and await self._wait_for_outside():
                await self.settle()

    async def run_until(self, moment: float, goes_on: Callable[[], bool]) -> None:
        """`run_while`, but no further than `moment`."""
        end = self._clock.call_later(moment - self._clock.now(), lambda: None)
        due = self._clock.next_due
        await self.run_while(lambda: (due() or inf) <= moment and goes_on())
        end.cancel()

    async def refresh_messages(self) -> None:
        """Try once more the pods that slept through changes which could not help them."""
        self._scheduler.queue.retry_those_short_of_room()
        await self.settle()

    async def run_to_rest(self) -> None:
        """Move the clock until no pod is pending, or none has been placed or evicted for a minute.

        A pod that waits at Permit or PreBind is given the longest time that it may wait.
        """
        scheduler = self._scheduler
        await self.settle()
        progress, progressed_at = self._progress(), self._clock.now()
        while scheduler.queue.entries and (due := self._clock.next_due()) is not None:
            if due > progressed_at + (
                _LONGEST_WAIT_SECONDS if scheduler.assumed else _QUIET_SECONDS
            ):
                return
            await self.advance(due - self._clock.now())
            if progress != (progress := self._progress()):
                progressed_at = self._clock.now()

    async def stop(self) -> None:
        shutdown = self._scheduler.shutdown(0)
        await (self.see_through(shutdown) if self._scheduler.lifecycle.has_stops else shutdown)

    def _progress(self) -> tuple[int, int]:
        return len(self._scheduler.queue.entries), len(self._scheduler.pods)

    async def _drain(self, turns_without_jobs: int = _QUIET_TURNS) -> None:
        quiet_turns = 0
        while quiet_turns < (_QUIET_TURNS if self._background.jobs else turns_without_jobs):
            activity = self._background.activity
            if self._scheduler.prefetches:
                await self._wait_for_answers()
            due = self._clock.next_due()
            if timer_is_due := due is not None and due <= self._clock.now():
                self._clock.move_to(self._clock.now())
            scheduled = await self._scheduler.schedule_one()
            await asyncio.sleep(0)
            busy = scheduled or timer_is_due or activity != self._background.activity
            quiet_turns = 0 if busy else quiet_turns + 1

    async def _wait_for_answers(self) -> None:
        """Nothing moves meanwhile, so a run is the same whichever answer comes first."""
        turns = 0
        while self._background.awaits_outside:
            turns += 1
            await asyncio.sleep(0 if turns < _QUIET_TURNS else _POLL_SECONDS)

    async def _wait_for_outside(self) -> bool:
        """Wait for the tasks that wait for neither the scheduler nor its clock; False if none."""
        began, activity = time.monotonic(), self._background.activity
        jobs = self._background.jobs
        outside = [t for t, job in jobs.items() if not job.waits and t not in self._left_behind]
        while outside and activity == self._background.activity:
            waited = time.monotonic() - began
            if waited >= self._patience or (
                waited >= _REAL_SLEEP_SECONDS
                and all(jobs[task].plugin and _is_in_asyncio_sleep(task) for task in outside)
            ):
                self._leave_behind(outside)
                break
            await asyncio.sleep(_POLL_SECONDS)
        return bool(outside)

    def _leave_behind(self, tasks: list[asyncio.Task[None]]) -> None:
        self._left_behind.update(tasks)
        for task in tasks:
            if plugin := self._background.jobs[task].plugin:
                why = _SLEPT if _is_in_asyncio_sleep(task) else f"was busy for {self._patience}s"
                self.notes.append(f'a task of plugin "{plugin}" was not waited for: it {why}')


def _is_in_asyncio_sleep(task: asyncio.Task[None]) -> bool:
    innermost: Any = task.get_coro()
    while iscoroutine(innermost) and iscoroutine(innermost.cr_await):
        innermost = innermost.cr_await
    return iscoroutine(innermost) and innermost.cr_code is asyncio.sleep.__code__
