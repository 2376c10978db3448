"""Writing one Reservation's status, and the events that go with it."""

import asyncio

from moorage import ApiError, Obj, update_on_conflict
from moorage_reservation.names import RESERVATION
from moorage_reservation.replicas import Replicas
from moorage_reservation.status import overrun_message, records_of, render, summary_of
from moorage_reservation.stored import FINAL
from moorage_reservation.waiters import Waiters


class StatusWriter:
    def __init__(self, replicas: Replicas) -> None:
        self._replicas = replicas
        self._latest = replicas.stored.raw
        self._written: Obj | None = None
        self._overrun_nodes: set[str] = set()
        self._waiters = Waiters()

    def saw(self, reservation: Obj) -> None:
        self._latest = reservation

    def is_echo(self, reservation: Obj) -> bool:
        """Whether this version differs from the one before only by our own write."""
        status, generation = reservation.get("status"), reservation["metadata"].get("generation")
        return bool(
            status and status == self._written and generation == status["observedGeneration"]
        )

    def next_write(self) -> asyncio.Future[str]:
        """It ends once all that is true now is stored, or with why it is not."""
        return self._waiters.add()

    def stop(self) -> None:
        self._waiters.release()

    async def write(self) -> None:
        waiters, self._waiters = self._waiters, Waiters()
        self._report_overruns()
        try:
            await self._replace_status()
        except ApiError as error:
            waiters.release(f"cannot record the claim on {self._replicas}: {error}")
            if error.status != 404:  # Else the watch is about to say that it is gone.
                raise
        waiters.release()

    async def _replace_status(self) -> None:
        replicas, known = self._replicas, self._latest
        summary, records = summary_of(replicas), records_of(replicas)
        previous: Obj = {}

        def with_status(reservation: Obj) -> Obj | None:
            nonlocal previous
            previous = reservation.get("status") or {}
            if previous.get("phase") in FINAL:
                return None
            self._written = status = render(replicas, summary, records, previous)
            return None if status == previous else reservation | {"status": status}

        api, stored = replicas.handle.api, replicas.stored
        reply = await update_on_conflict(
            api,
            RESERVATION,
            stored.name,
            stored.namespace,
            with_status,
            subresource="status",
            known=known,
        )
        if self._latest is known:
            self._latest = reply
        if previous.get("phase") in FINAL:
            return
        has_new_warning = summary.warning and summary.message != previous.get("message")
        if has_new_warning or summary.reason != previous.get("reason"):
            self._tell(summary.reason, summary.message, warning=summary.warning)
        replicas.status_stored(summary.phase, records)

    def _report_overruns(self) -> None:
        nodes = {hold.node for hold in self._replicas.holds.values() if hold.overrun}
        if new := nodes - self._overrun_nodes:
            self._tell("HoldOverrun", overrun_message(self._replicas, new), warning=True)
        self._overrun_nodes = nodes

    def _tell(self, reason: str, note: str, *, warning: bool) -> None:
        self._replicas.handle.record_event(self._latest, reason, note, warning=warning)
