"""Time, injected: the wall clock in a cluster, a virtual one offline and in tests."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the epoch."""

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer: ...


async def sleep(clock: Clock, seconds: float) -> None:
    woken = asyncio.Event()
    timer = clock.call_later(seconds, woken.set)
    try:
        await woken.wait()
    finally:
        timer.cancel()


class WallClock:
    def now(self) -> float:
        return time.time()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)


@dataclass(eq=False, slots=True)
class _VirtualTimer:
    callback: Callable[[], object] | None

    def cancel(self) -> None:
        self.callback = None


class VirtualClock:
    """Stands still until it is moved. It starts at 2026-01-01T00:00:00Z unless told otherwise."""

    def __init__(self, start: float = 1767225600.0) -> None:
        self._now = start
        self._timers: list[tuple[float, int, _VirtualTimer]] = []
        self._sequence = itertools.count()

    def now(self) -> float:
        return self._now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        timer = _VirtualTimer(callback)
        heapq.heappush(self._timers, (self._now + max(seconds, 0), next(self._sequence), timer))
        return timer

    def next_due(self) -> float | None:
        while self._timers and self._timers[0][2].callback is None:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def move_to(self, moment: float) -> None:
        """Run each timer that is due by `moment`, in order and at its own time."""
        while (due := self.next_due()) is not None and due <= moment:
            self._now = max(self._now, due)
            if callback := heapq.heappop(self._timers)[2].callback:
                callback()
        self._now = max(self._now, moment)
