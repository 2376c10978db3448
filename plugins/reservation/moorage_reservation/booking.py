"""One Reservation, as this process knows it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from moorage import Handle, Pod, Timer
from moorage_reservation.args import ReservationArgs
from moorage_reservation.assembly import Assembly
from moorage_reservation.hold import Hold
from moorage_reservation.shapes import Shape
from moorage_reservation.spec import Spec, Task
from moorage_reservation.stored import AVAILABLE, FAILED, SUCCEEDED, Stored
from moorage_reservation.writer import Writer

if TYPE_CHECKING:
    from moorage_reservation.book import Book

_OWNERS_WAIT_SECONDS = 30


class Booking:
    """A standby follows the stored status. The leader knows better, and the status follows it."""

    stored: Stored
    handle: Handle
    args: ReservationArgs

    def __init__(self, book: Book) -> None:
        self.book = book
        self.holds: dict[tuple[str, int], Hold] = {}
        self.tasks: dict[str, Task] = {}
        self.shapes: dict[str, Shape] = {}
        self.problem = ""
        self.ended = ""
        self.was_available = False
        self.assembly = Assembly(self)
        self.writer = Writer(self)
        # An owner that ran ahead of placement would leave its hold idle, or take that room.
        self.keeps_owners_waiting = False
        self._timers: list[Timer] = []

    def __str__(self) -> str:
        return f'reservation "{self.stored.name}"'

    @property
    def spec(self) -> Spec:
        return self.stored.spec

    def is_for(self, pod: Pod) -> bool:
        if pod.namespace != self.stored.namespace or pod.placeholder:
            return False
        return any(owner.matches(pod) for owner in self.spec.owners)

    # The stored object

    def update(self, stored: Stored, profile: str, *, is_new: bool) -> None:
        edited = is_new or stored.spec != self.spec
        self.stored = stored
        self.handle, self.args = self.book.profiles[profile]
        self.writer.saw(stored.raw)
        is_over = stored.phase in (SUCCEEDED, FAILED)
        follows_status = is_new or not self.book.leading or (is_over and not self.ended)
        if follows_status:
            self.ended = stored.phase if is_over else ""
            self.was_available = stored.phase == AVAILABLE
        if edited or follows_status:
            self.apply_spec(follow_status=follows_status)

    def apply_spec(self, *, follow_status: bool = False) -> None:
        """Bring the holds into line with the spec, the classes that it names and the time."""
        deadline = self.spec.deadline
        if not self.ended and deadline is not None and deadline <= self.handle.now():
            self.ended = FAILED
        if self.ended == FAILED or self.stored.phase == SUCCEEDED:
            self.close(f"{self} has {'expired' if self.ended == FAILED else 'been used'}")
        if self.ended:
            self.writer.wake()
            return
        self._shape_tasks()
        self._match_replicas(follow_status)
        for hold in list(self.holds.values()):
            if self.book.leading and hold.node and hold.node not in self.book.node_names:
                self.lose_node(hold)
            self.refresh(hold)
        self.book.check_overruns({hold.node for hold in self.holds.values()})
        if self.book.leading:
            self._lead()

    def close(self, why: str) -> None:
        """Let go of all the room. Consumers that are bound keep running."""
        self._cancel_timers()
        self.assembly.stop()
        self.keeps_owners_waiting = False
        for slot in list(self.holds):
            self._drop(slot, why)
        self.writer.wake()
        self.book.wake_owners(self)

    def _shape_tasks(self) -> None:
        self.tasks = {task.name: task for task in self.spec.tasks}
        self.problem, self.shapes = self.spec.problem, {}
        for position, task in enumerate(self.spec.tasks):
            try:
                self.shapes[task.name] = Shape(task.template, self.book.classes)
            except ValueError as error:
                self.problem = self.problem or f"spec.tasks[{position}].template: {error}"
                self.shapes[task.name] = Shape(task.template)

    def _match_replicas(self, follow_status: bool) -> None:
        records = {record.slot: record for record in self.stored.holds if record.node_name}
        slots = [(task.name, index) for task in self.spec.tasks for index in range(task.replicas)]
        if self.spec.problem:
            kept = [slot for slot, hold in self.holds.items() if hold.recorded]
            slots = list(records) if follow_status else kept
        for slot in self.holds.keys() - set(slots):
            self._drop(slot, f"{self} no longer has that replica")
        for slot in slots:
            if (hold := self.holds.get(slot)) is None:
                hold = self.holds[slot] = Hold(self, *slot)
                self.book.holds[hold.key] = hold
                self.assembly.moved(hold)
            if follow_status and slot in records:
                hold.restore(records[slot])
            elif follow_status and hold.node:
                hold.vacate(f"{self} has moved")

    def _drop(self, slot: tuple[str, int], why: str) -> None:
        hold = self.holds.pop(slot)
        del self.book.holds[hold.key]
        hold.used = True  # So that nothing still in flight can queue it again.
        hold.vacate(why)
        self.assembly.forget(hold)
        self.book.discard_if_stray(hold.key)

    # Leading

    def _lead(self) -> None:
        self._cancel_timers()
        call_later = self.handle.call_later
        if (deadline := self.spec.deadline) is not None:
            self._timers.append(call_later(deadline - self.handle.now(), self._expire))
        self.assembly.restart()
        self.keeps_owners_waiting = bool(self.assembly.unplaced) and not self.problem
        if self.keeps_owners_waiting:
            self._timers.append(call_later(_OWNERS_WAIT_SECONDS, self._stop_owners_waiting))
        self.writer.wake()
        self.book.wake_owners(self)

    def _expire(self) -> None:
        self.ended = self.ended or FAILED
        self.apply_spec()

    def _cancel_timers(self) -> None:
        for timer in self._timers:
            timer.cancel()
        self._timers = []

    def lose_node(self, hold: Hold) -> None:
        if not hold.used:
            hold.vacate(f"{self} has lost its node")
            hold.refresh()
            self.writer.wake()

    def refresh(self, hold: Hold) -> None:
        hold.refresh()
        if hold.used and not self.spec.problem and all(h.used for h in self.holds.values()):
            self.ended = self.ended or SUCCEEDED
        self.writer.wake_for_consumer()

    # Owners that arrive together with their Reservation

    def progressed(self) -> None:
        """A replica has landed, failed or been recorded."""
        self.writer.wake()
        if self.keeps_owners_waiting and not self.assembly.is_undecided:
            unrecorded = any(hold.node and not hold.recorded for hold in self.holds.values())
            if not (unrecorded and self.assembly.has_quorum):
                self._stop_owners_waiting()

    def _stop_owners_waiting(self) -> None:
        if self.keeps_owners_waiting:
            self.keeps_owners_waiting = False
            self.book.wake_owners(self)
