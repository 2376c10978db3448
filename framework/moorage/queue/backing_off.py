"""Pods that serve a back-off, and the one timer that ends it."""

from collections.abc import Callable

from moorage.backend.clock import Clock, Timer
from moorage.queue.entry import Entry
from moorage.queue.heap import Heap


class BackingOff:
    """`on_served` gets each pod whose `backoff_until` has come, and must discard it."""

    def __init__(self, sorter: str, clock: Clock, on_served: Callable[[Entry], None]) -> None:
        self._clock = clock
        self._on_served = on_served
        self._by_end = Heap(sorter)
        self._timer: tuple[float, Timer] | None = None
        self._closed = False

    def add(self, entry: Entry) -> None:
        self._by_end.push(entry, entry.backoff_until)
        self._arm()

    def discard(self, entry: Entry) -> None:
        self._by_end.discard(entry)

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer[1].cancel()

    def _arm(self) -> None:
        first = self._by_end.first()
        if first is None or self._closed:
            return
        due = first.backoff_until
        if self._timer:
            if self._timer[0] <= due:
                return
            self._timer[1].cancel()
        self._timer = due, self._clock.call_later(due - self._clock.now(), self._release)

    def _release(self) -> None:
        # Go by the time that the timer was set for: the wall clock may have been set back.
        due = max(self._timer[0] if self._timer else 0, self._clock.now())
        self._timer = None
        while (entry := self._by_end.first()) and entry.backoff_until <= due:
            entry.backoff_until = 0
            self._on_served(entry)
        self._arm()
