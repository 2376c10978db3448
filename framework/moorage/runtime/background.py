"""Tasks and timers. They run on the injected clock, and only while this process leads."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from moorage.backend.clock import Clock, Timer
from moorage.model.errors import PLUGIN_FAULTS, is_being_cancelled

T = TypeVar("T")

log = logging.getLogger("moorage")

_ENGINE = "the scheduler"


@dataclass(eq=False, slots=True)
class Job:
    """A task's record. While `waits` is above 0, only the scheduler or its clock can move it."""

    waits: int = 0


_current_job: ContextVar[Job] = ContextVar("job")


@dataclass(eq=False, slots=True)
class _Alarm:
    due: float
    callback: Callable[[], object]
    owner: str
    alarms: dict["_Alarm", None]
    timer: Timer | None = None

    def cancel(self) -> None:
        self.alarms.pop(self, None)
        if self.timer:
            self.timer.cancel()

    def ring(self) -> None:
        if self.alarms.pop(self, self) is None:
            try:
                self.callback()
            except PLUGIN_FAULTS:
                log.exception("A timer of %s failed", self.owner)


class Background:
    def __init__(self, clock: Clock) -> None:
        self.leading = False
        self.jobs: dict[asyncio.Task[None], Job] = {}
        self.activity = 0
        """Grows whenever a job starts, waits, resumes or ends."""
        self._clock = clock
        self._alarms: dict[_Alarm, None] = {}
        self._deferred: list[tuple[Callable[[], Awaitable[object]], str]] = []

    def now(self) -> float:
        return self._clock.now()

    def lead(self) -> None:
        self.leading = True
        for alarm in sorted(self._alarms, key=lambda alarm: alarm.due):
            if alarm.due <= self._clock.now():
                alarm.ring()
            elif alarm in self._alarms:
                alarm.timer = self._clock.call_later(alarm.due - self._clock.now(), alarm.ring)
        deferred, self._deferred = self._deferred, []
        for work, owner in deferred:
            self.spawn(work, owner)

    async def stop(self) -> None:
        self.leading = False
        for alarm in list(self._alarms):
            alarm.cancel()
        for task in self.jobs:
            task.cancel()
        await asyncio.gather(*self.jobs, return_exceptions=True)

    def call_later(
        self, seconds: float, callback: Callable[[], object], owner: str = _ENGINE
    ) -> Timer:
        alarm = _Alarm(self._clock.now() + seconds, callback, owner, self._alarms)
        self._alarms[alarm] = None
        if self.leading:
            alarm.timer = self._clock.call_later(seconds, alarm.ring)
        return alarm

    def spawn(self, work: Callable[[], Awaitable[object]], owner: str = _ENGINE) -> None:
        """`start`, once this process leads."""
        if self.leading:
            self.start(work, owner)
        else:
            self._deferred.append((work, owner))

    def start(
        self, work: Callable[[], Awaitable[object]], owner: str = _ENGINE
    ) -> asyncio.Task[None]:
        job = Job()
        coroutine: Coroutine[Any, Any, None] = self._run(work, owner, job)
        task = asyncio.get_running_loop().create_task(coroutine)
        self.jobs[task] = job
        task.add_done_callback(self._forget)
        self.activity += 1
        return task

    async def sleep(self, seconds: float) -> None:
        try:
            await self.wait_for(asyncio.get_running_loop().create_future(), seconds)
        except TimeoutError:
            return

    async def wait_for(self, awaitable: Awaitable[T], timeout: float | None) -> T:
        awaited = asyncio.ensure_future(awaitable)
        expired = False

        def expire() -> None:
            nonlocal expired
            expired = awaited.cancel()

        timer = None if timeout is None else self._clock.call_later(timeout, expire)
        job = _current_job.get(Job())
        job.waits += 1
        self.activity += 1
        try:
            return await awaited
        except asyncio.CancelledError:
            if expired and not is_being_cancelled():
                raise TimeoutError from None
            raise
        finally:
            job.waits -= 1
            self.activity += 1
            if timer:
                timer.cancel()

    async def _run(self, work: Callable[[], Awaitable[object]], owner: str, job: Job) -> None:
        _current_job.set(job)
        try:
            await work()
        except PLUGIN_FAULTS:
            if is_being_cancelled():
                raise
            log.exception("A background task of %s failed", owner)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self.jobs[task]
        self.activity += 1
