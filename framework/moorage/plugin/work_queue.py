"""A controller's queue: keys go in, and the work for each is done in the background."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Protocol, TypeVar

from moorage.backend.clock import Timer
from moorage.model.errors import PLUGIN_FAULTS, ApiError, is_being_cancelled
from moorage.plugin.retry import backoff

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

log = logging.getLogger("moorage")


class Runner(Protocol):
    """The part of a Handle that keeps time and runs tasks, once this process leads."""

    @property
    def leading(self) -> bool: ...

    def now(self) -> float: ...

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer: ...

    def spawn(self, work: Callable[[], Awaitable[object]]) -> None: ...

    async def wait_for(self, awaitable: Awaitable[T], timeout: float | None) -> T: ...


class _Alarms(Generic[K]):
    """At most one timer for each key: the earliest that was asked for."""

    def __init__(self, background: Runner, on_due: Callable[[K], None]) -> None:
        self._background = background
        self._on_due = on_due
        self._timers: dict[K, tuple[float, Timer]] = {}

    def set(self, key: K, seconds: float) -> None:
        due = self._background.now() + seconds
        if key not in self._timers or due < self._timers[key][0]:
            self.cancel(key)
            self._timers[key] = due, self._background.call_later(seconds, partial(self._ring, key))

    def cancel(self, key: K) -> None:
        if key in self._timers:
            self._timers.pop(key)[1].cancel()

    def _ring(self, key: K) -> None:
        del self._timers[key]
        self._on_due(key)


@dataclass(slots=True)
class _Run:
    again: bool = False
    discarded: bool = False
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class WorkQueue(Generic[K]):
    """Awaits `work(key)` for each key that is added, while this process leads.

    `background` is the plugin's handle. Keys run in the order in which they came due, `workers`
    at a time, and never one key twice at once. Adds that come before a run starts share that
    run, so `work` should look up what is true now and act on that.

    If `work` raises, that is logged and the key runs again after `first_backoff` seconds,
    doubling to `longest_backoff` until a run succeeds. At least `interval` seconds pass between
    the end of one run and the start of the same key's next.
    """

    def __init__(
        self,
        background: Runner,
        work: Callable[[K], Awaitable[object]],
        *,
        workers: int = 1,
        interval: float = 0,
        first_backoff: float = 1,
        longest_backoff: float = 60,
    ) -> None:
        if workers < 1 or not 0 < first_backoff <= longest_backoff:
            raise ValueError(
                "a WorkQueue needs workers >= 1 and 0 < first_backoff <= longest_backoff"
            )
        self._background = background
        self._work = work
        self._workers = workers
        self._interval = interval
        self._backoff = partial(backoff, first=first_backoff, longest=longest_backoff)
        self._alarms = _Alarms(background, self.add)
        self._delayed = _Alarms(background, self._make_ready)
        self._ready: OrderedDict[K, None] = OrderedDict()
        self._starting = 0
        self._running: dict[K, _Run] = {}
        self._failures: dict[K, int] = {}
        self._last_ended: OrderedDict[K, float] = OrderedDict()

    def add(self, key: K, after: float = 0) -> None:
        """Have the key run, but never within this call. If it is running, it will run again.

        This cuts a back-off short, though not the `interval`. With `after`, set an alarm that
        adds the key in so many seconds. A key has one alarm, which only moves earlier, and which
        other runs leave set.
        """
        if after > 0:
            self._alarms.set(key, after)
        elif run := self._running.get(key):
            run.again = True
        elif key not in self._ready:
            if (wait := self._interval_left(key)) > 0:
                self._delayed.set(key, wait)
            else:
                self._make_ready(key)

    def discard(self, key: K) -> None:
        """Forget the key's adds, alarm and failures. A run in progress goes on, with no retry."""
        self._alarms.cancel(key)
        self._delayed.cancel(key)
        self._ready.pop(key, None)
        self._failures.pop(key, None)
        if run := self._running.get(key):
            run.again, run.discarded = False, True

    async def wait_for_run(self, key: K) -> None:
        """Return when the key's run in progress has ended, however it ends. At once if none is."""
        if run := self._running.get(key):
            await self._background.wait_for(run.ended.wait(), None)

    def _interval_left(self, key: K) -> float:
        if key not in self._last_ended:
            return 0
        # A wall clock may be set back.
        return self._interval - max(self._background.now() - self._last_ended[key], 0)

    def _make_ready(self, key: K) -> None:
        self._delayed.cancel(key)
        self._ready[key] = None
        self._start_worker()

    def _start_worker(self) -> None:
        # A task for each run, so that work which never waits cannot keep the loop to itself.
        if self._starting < min(len(self._ready), self._workers - len(self._running)):
            self._starting += 1
            if self._background.leading:
                self._background.spawn(self._run_next)
            else:  # What a `start` hook spawns would run on a standby.
                self._background.call_later(0, partial(self._background.spawn, self._run_next))

    async def _run_next(self) -> None:
        self._starting -= 1
        if not self._ready:
            return
        key, _ = self._ready.popitem(last=False)
        run = self._running[key] = _Run()
        try:
            succeeded = await self._try(key)
        finally:
            del self._running[key]
            run.ended.set()
        self._note_end(key)
        if succeeded or run.discarded:
            self._failures.pop(key, None)
        else:
            self._failures[key] = failures = self._failures.get(key, 0) + 1
            self._delayed.set(key, max(self._backoff(failures), self._interval))
        if run.again:
            self.add(key)
        self._start_worker()

    async def _try(self, key: K) -> bool:
        try:
            await self._work(key)
        except PLUGIN_FAULTS as fault:
            if is_being_cancelled():
                raise
            name = getattr(self._work, "__qualname__", "Work")
            if isinstance(fault, ApiError):
                log.warning("%s failed for %s: %s", name, key, fault)
            else:
                log.exception("%s failed for %s", name, key)
            return False
        return True

    def _note_end(self, key: K) -> None:
        """Old ends are dropped as new ones come, so that an idle queue needs no timer."""
        if self._interval > 0:
            ended, now = self._last_ended, self._background.now()
            ended.pop(key, None)
            while ended and next(iter(ended.values())) + self._interval <= now:
                ended.popitem(last=False)
            ended[key] = now
