"""All of one Reservation's writes to the API server, one at a time."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from moorage import ApiError, Obj, Timer
from moorage_reservation.names import RESERVATION
from moorage_reservation.status import holds_to_record, overrun_message, render, summary_of
from moorage_reservation.stored import AVAILABLE, FAILED, SUCCEEDED

if TYPE_CHECKING:
    from moorage_reservation.booking import Booking
    from moorage_reservation.hold import Hold

log = logging.getLogger("moorage.reservation")

_MAX_RETRY_SECONDS = 30
_CONFLICTS_IN_A_ROW = 5
_LARGE = 32
_SECONDS_PER_HOLD = 0.002


class Writer:
    """Woken by any change, it writes the status and then sees to the pause pods."""

    def __init__(self, booking: Booking) -> None:
        self._booking = booking
        self._latest: Obj = {}
        self._written: Obj | None = None
        self._dirty = self._running = self._stopped = False
        self._retry_seconds = 1
        self._failing_until = 0.0
        self._alarm: tuple[float, Timer] | None = None
        self._reported_overruns: set[str] = set()

    def saw(self, reservation: Obj) -> None:
        self._latest = reservation
        status, generation = reservation.get("status"), reservation["metadata"].get("generation")
        is_echo = status and status == self._written and generation == status["observedGeneration"]
        if not is_echo:
            self.wake()

    def stop(self) -> None:
        self._stopped = True
        if self._alarm:
            self._alarm[1].cancel()

    def wake(self) -> None:
        self._dirty = True
        if self._booking.book.leading and not (self._running or self._stopped):
            self._running = True
            self._booking.handle.spawn(self._run)

    def wake_for_consumer(self) -> None:
        """Each write carries every hold, so a large Reservation gathers news that can wait."""
        booking = self._booking
        if len(booking.holds) <= _LARGE or booking.spec.with_pods or booking.ended:
            self.wake()
        elif booking.book.leading and not self._stopped:
            self.wake_at(booking.handle.now() + len(booking.holds) * _SECONDS_PER_HOLD)

    def wake_at(self, moment: float) -> None:
        if self._alarm:
            if self._alarm[0] <= moment:
                return
            self._alarm[1].cancel()
        handle = self._booking.handle
        self._alarm = moment, handle.call_later(max(moment - handle.now(), 0), self._ring)

    def _ring(self) -> None:
        self._alarm = None
        self.wake()

    async def _run(self) -> None:
        try:
            while self._dirty and not self._stopped:
                self._dirty = False
                self._report_overruns()
                await self._write()
        finally:
            self._running = False

    async def _write(self) -> None:
        booking = self._booking
        try:
            claims = await self._write_status()
        except ApiError as error:
            if error.status not in (404, 410):  # The watch is about to say that it is gone.
                log.warning("%s: cannot write its status: %s", booking, error)
            for hold in booking.holds.values():
                hold.pause.refuse_hand_overs(f"cannot record the claim on {booking}: {error}")
            self._back_off()
            return
        may_retry = booking.handle.now() >= self._failing_until
        failed = False
        for hold in list(booking.holds.values()):
            if hold.pause.problem and not (may_retry or hold.pause.hand_overs):
                self.wake_at(self._failing_until)
            elif hold.pause.has_work and not await self._reconcile_pause(hold, claims):
                failed = True
        if failed:
            self._back_off()
        elif may_retry:
            self._retry_seconds = 1

    async def _reconcile_pause(self, hold: Hold, claims: set[str]) -> bool:
        problem = ""
        try:
            await hold.pause.reconcile(claims)
        except ApiError as error:
            problem = f'pause pod "{hold.name}": {error}'
            hold.pause.refuse_hand_overs(problem)
        self._dirty |= problem != hold.pause.problem
        hold.pause.problem = problem
        return not problem

    def _back_off(self) -> None:
        self._failing_until = self._booking.handle.now() + self._retry_seconds
        self._retry_seconds = min(self._retry_seconds * 2, _MAX_RETRY_SECONDS)
        self.wake_at(self._failing_until)

    async def _write_status(self) -> set[str]:
        """Returns the UIDs of the pods whose claims are stored."""
        api, stored = self._booking.handle.api, self._booking.stored
        for _ in range(_CONFLICTS_IN_A_ROW):
            try:
                return await self._replace_status()
            except ApiError as error:
                if error.status != 409:
                    raise
            latest = await api.get(RESERVATION, stored.name, stored.namespace)
            if latest["metadata"]["uid"] != stored.uid:
                raise ApiError(410, "it was deleted and created again")
            self._latest = latest
        raise ApiError(409, "something else keeps changing it")

    async def _replace_status(self) -> set[str]:
        booking, before = self._booking, self._latest
        previous = before.get("status") or {}
        if previous.get("phase") in (SUCCEEDED, FAILED):
            return set()
        summary, records = summary_of(booking), holds_to_record(booking)
        status = render(booking, summary, list(records.values()), previous)
        if status != previous:
            # The resourceVersion in it keeps this from landing on a namesake.
            changed, self._written = before | {"status": status}, status
            reply = await booking.handle.api.update(RESERVATION, changed, subresource="status")
            if self._latest is before:
                self._latest = reply
            fields = ("reason", "message") if summary.warning else ("reason",)
            if any(status[field] != previous.get(field) for field in fields):
                self._tell(summary.reason, summary.message, warning=summary.warning)
        booking.was_available = summary.phase == AVAILABLE
        fresh = [
            h for h, record in records.items() if not h.recorded and h.node == record.node_name
        ]
        for hold in fresh:
            hold.recorded = True
            hold.refresh()
        if fresh:
            booking.progressed()
            booking.book.wake_owners(booking)
        return {claim.uid for record in records.values() for claim in record.claimed_by}

    def _report_overruns(self) -> None:
        nodes = {hold.node for hold in self._booking.holds.values() if hold.overrun}
        if new := nodes - self._reported_overruns:
            self._tell("HoldOverrun", overrun_message(list(new)), warning=True)
        self._reported_overruns = nodes

    def _tell(self, reason: str, note: str, *, warning: bool) -> None:
        self._booking.handle.record_event(self._latest, reason, note, warning=warning)
