"""Placing a Reservation's replicas, all or nothing up to `minAvailable`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from moorage import Pod, Status, Timer

if TYPE_CHECKING:
    from moorage_reservation.booking import Booking
    from moorage_reservation.hold import Hold

_PERMIT_SECONDS = 30
_MAX_RETRY_SECONDS = 30


class Assembly:
    """Placeholders wait at Permit for one another, and all give way once too many have failed.

    The room that they give back would wake the one that did not fit, and so on for ever. It is
    therefore *stalled* until a timer ends or a sibling, woken by a real change, finds a node.
    """

    def __init__(self, booking: Booking) -> None:
        self._booking = booking
        self.unplaced: dict[Hold, None] = {}
        self.failure = ""
        self._waiting: dict[Hold, None] = {}
        self._permitted: set[Hold] = set()
        self._failed: set[Hold] = set()
        self._rolled_back: set[Hold] = set()
        self._stalled: set[Hold] = set()
        self._gave_up = False
        self._retry: Timer | None = None
        self._retry_seconds = 1

    @property
    def has_quorum(self) -> bool:
        return self._missing() <= 0

    @property
    def is_undecided(self) -> bool:
        """Whether some replica has yet to land or fail."""
        return not self._gave_up and len(self._failed) < len(self.unplaced)

    def restart(self) -> None:
        """The spec has changed, so earlier failures say nothing."""
        self.failure, self._gave_up, self._retry_seconds = "", False, 1
        self._open_round()
        self._allow_if_complete()

    def stop(self) -> None:
        if self._retry:
            self._retry.cancel()
        self._retry = None

    def moved(self, hold: Hold) -> None:
        self.withdrawn(hold)
        if hold.node:
            self.unplaced.pop(hold, None)
        else:
            self.unplaced[hold] = None

    def withdrawn(self, hold: Hold) -> None:
        self._waiting.pop(hold, None)
        for group in (self._permitted, self._failed, self._rolled_back):
            group.discard(hold)

    def forget(self, hold: Hold) -> None:
        self.unplaced.pop(hold, None)
        self._stalled.discard(hold)

    def stall(self, hold: Hold) -> Status | None:
        if hold in self._stalled:
            return Status.pending(self._too_few())
        return None

    def permit(self, hold: Hold) -> Status | None:
        self._failed.discard(hold)
        opens_round = not self._waiting and self._missing() > len(self._permitted) + 1
        self._waiting[hold] = None
        if opens_round:
            self._open_round()
        return None if self._allow_if_complete(hold) else Status.wait(_PERMIT_SECONDS)

    def landed(self, hold: Hold) -> None:
        if hold in self._stalled:  # It was past Permit when its siblings gave way.
            self._give_back(hold)
            return
        self._allow_if_complete()
        if not self.unplaced:
            self.failure, self._gave_up, self._retry_seconds = "", False, 1

    def failed(self, hold: Hold, status: Status) -> None:
        if hold in self._rolled_back or hold in self._stalled or hold not in self.unplaced:
            self._rolled_back.discard(hold)
            return
        self.withdrawn(hold)
        self._failed.add(hold)
        self.failure = f'task "{hold.task}": {status.message}'
        if len(self.unplaced) - len(self._failed) < self._missing():
            self._give_way()

    def _missing(self) -> int:
        booking = self._booking
        return booking.spec.min_available - (len(booking.holds) - len(self.unplaced))

    def _allow_if_complete(self, at_permit: Hold | None = None) -> bool:
        if len(self._waiting) + len(self._permitted) < self._missing():
            return False
        allowed, self._waiting = self._waiting, {}
        self._permitted.update(allowed)
        for pod in self._placeholders(hold for hold in allowed if hold is not at_permit):
            self._booking.handle.allow(pod)
        return True

    def _open_round(self) -> None:
        self.stop()
        self._failed, self._stalled = set(), set()
        busy = self._waiting.keys() | self._permitted
        self._booking.handle.activate(self._placeholders(h for h in self.unplaced if h not in busy))

    def _give_way(self) -> None:
        self._gave_up = True
        booking = self._booking
        landed = [hold for hold in booking.holds.values() if hold.node and not hold.recorded]
        waiting, self._waiting = self._waiting, {}
        if not (waiting or landed or self._permitted):
            return
        self._permitted = set()
        self._rolled_back.update(waiting)
        self._stalled = {*self.unplaced, *landed}.difference(waiting)
        for pod in self._placeholders(waiting):
            booking.handle.reject(pod, self._too_few())
        for hold in landed:
            self._give_back(hold)
        self.stop()
        self._retry = booking.handle.call_later(self._retry_seconds, self._open_round)
        self._retry_seconds = min(self._retry_seconds * 2, _MAX_RETRY_SECONDS)

    def _give_back(self, hold: Hold) -> None:
        hold.vacate(self._too_few())
        hold.refresh()

    def _too_few(self) -> str:
        booking = self._booking
        return f"{booking} has no room for {booking.spec.min_available} replicas at once"

    def _placeholders(self, holds: Iterable[Hold]) -> list[Pod]:
        pods = self._booking.handle.pods
        return [pod for hold in holds if (pod := pods.get(hold.uid))]
