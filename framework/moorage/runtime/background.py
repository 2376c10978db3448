"""Tasks and timers. They run on the injected clock, and as a rule only while this process leads."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from moorage.backend.clock import Clock, Timer, WallClock
from moorage.model.errors import PLUGIN_FAULTS, is_being_cancelled
from moorage.runtime.threads import use_daemon_threads

T = TypeVar("T")

log = logging.getLogger("moorage")

Work = Callable[[], Awaitable[object]]

_CANCEL_SECONDS = 5


@dataclass(eq=False, slots=True)
class Job:
    """A task's record. While `waits` is above 0, only the scheduler or its clock can move it."""

    plugin: str = ""
    """The plugin that spawned it, if one did."""
    is_hook: bool = False
    """It awaits a hook that is there to ask the world outside, and has a time limit."""
    waits: int = 0
    wakes_at: float | None = None
    work: Work | None = None


_current_job: ContextVar[Job] = ContextVar("job")


@dataclass(eq=False, slots=True)
class _Alarm:
    due: float
    callback: Callable[[], object]
    plugin: str
    alarms: dict["_Alarm", None]
    timer: Timer | None = None

    def cancel(self) -> None:
        self.alarms.pop(self, None)
        if self.timer:
            self.timer.cancel()

    def ring(self) -> None:
        self.timer = None  # The two refer to each other, which only the collector would undo.
        if self.alarms.pop(self, self) is None:
            try:
                self.callback()
            except PLUGIN_FAULTS:
                owner = f'plugin "{self.plugin}"' if self.plugin else "the scheduler"
                log.exception("A timer of %s failed", owner)


class Background:
    def __init__(self, clock: Clock) -> None:
        self.leading = False
        self.jobs: dict[asyncio.Task[Any], Job] = {}
        self.activity = 0
        """Grows whenever a job starts, waits, resumes or ends."""
        self._clock = clock
        self._alarms: dict[_Alarm, None] = {}
        self._deferred: list[tuple[Work, Job]] = []

    def now(self) -> float:
        return self._clock.now()

    @property
    def awaits_outside(self) -> bool:
        """Whether a hook is busy with I/O, which its time limit will end."""
        return any(job.is_hook and not job.waits for job in self.jobs.values())

    def plugin_timers(self) -> list[tuple[float, str]]:
        """When each timer or sleeping task of a plugin is due, and whose it is."""
        timers = [(alarm.due, alarm.plugin) for alarm in self._alarms]
        timers += [(j.wakes_at, j.plugin) for j in self.jobs.values() if j.waits and j.wakes_at]
        return [(due, plugin) for due, plugin in timers if plugin]

    def lead(self) -> None:
        self.leading = True
        for alarm in sorted(self._alarms, key=lambda alarm: alarm.due):
            if alarm.due <= self._clock.now():
                alarm.ring()
            elif alarm in self._alarms:
                alarm.timer = self._clock.call_later(alarm.due - self._clock.now(), alarm.ring)
        deferred, self._deferred = self._deferred, []
        for work, job in deferred:
            self.start(work, job)

    async def stop(self) -> None:
        self.leading = False
        for alarm in list(self._alarms):
            alarm.cancel()
        for task in self.jobs:
            task.cancel()
        if self.jobs:
            await asyncio.wait(self.jobs, timeout=_CANCEL_SECONDS)

    async def leave_loop(self) -> None:
        """Cancel this event loop's tasks, and start them again on the one that leads next."""
        loop = asyncio.get_running_loop()
        leaving = {task: job for task, job in self.jobs.items() if task.get_loop() is loop}
        for task, job in leaving.items():
            task.cancel()
            if job.work:
                self.call_later(0, partial(self.start, job.work, Job(job.plugin)))
        if leaving:
            await asyncio.wait(leaving, timeout=_CANCEL_SECONDS)

    def call_later(self, seconds: float, callback: Callable[[], object], plugin: str = "") -> Timer:
        alarm = _Alarm(self._clock.now() + seconds, callback, plugin, self._alarms)
        self._alarms[alarm] = None
        if self.leading:
            alarm.timer = self._clock.call_later(seconds, alarm.ring)
        return alarm

    def spawn(self, work: Work, job: Job | None = None, *, on_standby: bool = False) -> None:
        """`start`, once this process leads."""
        if self.leading or on_standby:
            self.start(work, job)
        else:
            self._deferred.append((work, job or Job()))

    def has_deferred(self, plugin: str) -> bool:
        return any(job.plugin == plugin for _, job in self._deferred)

    def start(self, work: Work, job: Job | None = None) -> asyncio.Task[None]:
        job = job or Job()
        job.work = work
        return self._track(self._run(work, job), job)

    async def run_hook(self, call: Callable[[], Awaitable[T]], timeout: float) -> T:
        """Raises TimeoutError on time, even if the hook ignores that it is cancelled."""
        use_daemon_threads()
        caller = _current_job.get(Job())
        job = caller if caller.is_hook else Job(is_hook=True)

        async def run() -> T:
            _current_job.set(job)
            return await call()

        task = self._track(run(), job)
        try:
            return await self._wait(asyncio.shield(task), timeout, outside=True)
        finally:
            if task.cancel():  # Should it go on regardless, nobody need wait for it.
                self.jobs[task] = Job(waits=1)

    async def sleep(self, seconds: float) -> None:
        try:
            await self._wait(asyncio.get_running_loop().create_future(), seconds)
        except TimeoutError:
            return

    async def wait_for(self, awaitable: Awaitable[T], timeout: float | None) -> T:
        if _current_job.get(Job()).is_hook:  # A virtual clock must not run ahead of its I/O.
            return await asyncio.wait_for(awaitable, timeout)
        return await self._wait(awaitable, timeout)

    async def _wait(
        self, awaitable: Awaitable[T], timeout: float | None, *, outside: bool = False
    ) -> T:
        """With `outside`, real time counts too, since a virtual clock stands still during I/O."""
        awaited = asyncio.ensure_future(awaitable)
        expired = False

        def expire() -> None:
            nonlocal expired
            expired = awaited.cancel() or expired

        clocks = (self._clock, WallClock()) if outside else (self._clock,)
        timers = [] if timeout is None else [clock.call_later(timeout, expire) for clock in clocks]
        job = Job() if outside else _current_job.get(Job())
        job.waits += 1
        job.wakes_at = None if timeout is None else self._clock.now() + timeout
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
            for timer in timers:
                timer.cancel()

    async def _run(self, work: Work, job: Job) -> None:
        _current_job.set(job)
        try:
            await work()
        except PLUGIN_FAULTS:
            if is_being_cancelled():
                raise
            log.exception("A background task of the scheduler failed")

    def _track(self, coroutine: Coroutine[Any, Any, T], job: Job) -> asyncio.Task[T]:
        task = asyncio.get_running_loop().create_task(coroutine)
        self.jobs[task] = job
        task.add_done_callback(self._forget)
        self.activity += 1
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self.jobs[task]
        self.activity += 1
