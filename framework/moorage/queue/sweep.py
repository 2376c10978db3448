"""The safety net for a change that no hint caught: no pod stays parked for more than minutes."""

from collections.abc import Callable

from moorage.backend.clock import Clock, Timer
from moorage.queue.entry import Entry, seniority
from moorage.queue.parked import Parked

_MAX_PARKED_SECONDS = 300
_EVERY_SECONDS = 30


class Sweep:
    """`on_overdue` gets each pod that has been parked too long. With none parked, no timer runs."""

    def __init__(self, parked: Parked, clock: Clock, on_overdue: Callable[[Entry], None]) -> None:
        self._parked = parked
        self._clock = clock
        self._on_overdue = on_overdue
        self._timer: Timer | None = None
        self._closed = False

    def arm(self) -> None:
        if self._timer is None and self._parked and not self._closed:
            self._timer = self._clock.call_later(_EVERY_SECONDS, self._run)

    def postpone(self, seconds: float) -> None:
        """For a replay in which nothing can happen before then. 0 restores the usual pace."""
        if self._timer:
            self._timer.cancel()
            self._timer = self._clock.call_later(max(seconds, _EVERY_SECONDS), self._run)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._closed = None, True

    def _run(self) -> None:
        deadline = self._clock.now() - _MAX_PARKED_SECONDS
        for entry in sorted(self._parked, key=seniority):
            if entry in self._parked and entry.queued_at <= deadline:
                self._on_overdue(entry)
        self._timer = None
        self.arm()
