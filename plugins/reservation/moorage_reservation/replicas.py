"""One Reservation's holds, kept in line with its spec, its nodes and the time."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from moorage import Handle, Index, Placement, Pod, Quorum, Timer, WorkQueue
from moorage_reservation.args import ReservationArgs
from moorage_reservation.drain import Drain
from moorage_reservation.hold import Hold, Phase
from moorage_reservation.holds import Holds
from moorage_reservation.lending import Lending
from moorage_reservation.pause import PausePods, Wish
from moorage_reservation.pause_pod import pause_pod
from moorage_reservation.placing import Placing
from moorage_reservation.stored import FAILED, FINAL, PENDING, SUCCEEDED, HoldRecord, Slot, Stored
from moorage_reservation.template import Classes, Template

# Each status carries every hold, so a large Reservation gathers the news that can wait.
_LARGE = 32
_SECONDS_PER_HOLD = 0.002


class Profile(NamedTuple):
    handle: Handle
    args: ReservationArgs


class Shared(NamedTuple):
    """What all Reservations have in common. `statuses` takes their keys."""

    holds: Holds
    pause_pods: PausePods
    lending: Lending
    statuses: WorkQueue[str]
    drains: WorkQueue[Drain]
    classes: Classes
    pending_by_namespace: Index[str, Pod]


class Replicas:
    """A standby follows the stored status. The leader knows better, and the status follows it."""

    def __init__(self, stored: Stored, profile: Profile, shared: Shared) -> None:
        self.stored, self.spec = stored, stored.spec
        self.handle, self._args = profile
        self._all_holds, self.pause_pods, self._lending = shared[:3]
        self._statuses, drains, self._classes, self._pending = shared[3:]
        self.phase = PENDING
        """As last stored, or final as soon as that is known."""
        self.holds: dict[Slot, Hold] = {}
        self.problem = ""
        """Why no replica can be placed: the spec is wrong, or names a class that is missing."""
        self.placing = Placing(self.handle, stored, self.holds.values(), self._wake_owners)
        self._drain = Drain(self.handle, self.holds, self._lending, drains, self._write_status)
        self.is_dormant = False
        """Its drain has yet to begin, so it takes no room."""
        self.is_early = False
        """Its `startTime` has yet to come, so it offers owners nothing."""
        self._alarm: Timer | None = None

    def __str__(self) -> str:
        return str(self.stored)

    @property
    def has_quorum(self) -> bool:
        return self.placing.placed >= self.spec.min_available

    # The stored object

    def update(self, stored: Stored, profile: Profile, *, is_new: bool) -> None:
        is_edited = stored.spec != self.spec
        self.stored, self.spec = stored, stored.spec
        self.handle, self._args = profile
        has_ended = stored.phase in FINAL and self.phase not in FINAL
        if is_new or has_ended or not self.handle.leading:
            self.phase = stored.phase
            self.apply_spec({record.slot: record for record in stored.holds if record.node_name})
        elif is_edited:
            self.apply_spec()

    def apply_spec(self, records: Mapping[Slot, HoldRecord] | None = None) -> None:
        """With `records`, the holds go where those say."""
        self._read_the_clock()
        if self.phase == FAILED:
            self.close(f"{self} has expired")
        elif self.stored.phase == SUCCEEDED:
            self.close(f"{self} has been used")
        elif self.phase != SUCCEEDED:
            self._match_holds(records)
            for hold in list(self.holds.values()):
                self.refresh(hold)
                self.check_room(hold, may_move=True)
            if self.handle.leading:
                self.placing.start()
                self._wake_owners()
        self._write_status()

    def close(self, why: str) -> None:
        """Let go of all the room. Consumers that are bound keep running."""
        if self._alarm:
            self._alarm.cancel()
        self.placing.stop()
        self._drain.stop()
        while self.holds:
            self._drop(next(reversed(self.holds)), why)
        self._wake_owners()

    def status_stored(self, phase: str, records: list[HoldRecord]) -> None:
        if self.phase not in FINAL:
            self.phase = phase
        named = ((self.holds.get(record.slot), record.node_name) for record in records)
        stored = [hold for hold, node_name in named if hold and hold.node == node_name]
        fresh = [hold for hold in stored if hold.phase is Phase.LANDED]
        for hold in fresh:
            hold.note_recorded()
            self._show(hold)
        self.placing.decided(stored)
        if fresh:
            self._wake_owners()

    def _read_the_clock(self) -> None:
        spec, now = self.spec, self.handle.now()
        self.is_dormant, self.is_early = now < spec.drain_start, now < spec.start
        if self._alarm:
            self._alarm.cancel()
        deadline = inf if spec.deadline is None else spec.deadline
        if deadline <= now and self.phase not in FINAL:
            self.phase = FAILED
        ahead = [
            moment for moment in (spec.drain_start, spec.start, deadline) if now < moment < inf
        ]
        if ahead and self.phase not in FINAL:
            self._alarm = self.handle.call_later(min(ahead) - now, self.apply_spec)

    def _match_holds(self, records: Mapping[Slot, HoldRecord] | None) -> None:
        templates = self._read_templates()
        slots = [(task.name, index) for task in self.spec.tasks for index in range(task.replicas)]
        if self.spec.problem:  # It keeps what it has promised.
            promised = (Phase.RECORDED, Phase.USED)
            kept = [slot for slot, hold in self.holds.items() if hold.phase in promised]
            slots = kept if records is None else list(records)
        for slot in sorted(self.holds.keys() - set(slots)):
            self._drop(slot, f"{self} no longer has that replica")
        for slot in slots:
            if (hold := self.holds.get(slot)) is None:
                hold = self.holds[slot] = Hold(self.stored, slot)
                self._all_holds.add(hold)
            template = templates.get(hold.task)
            hold.configure(self.stored, self.handle.profile, template, is_early=self.is_early)
            if records and slot in records:
                former_node = hold.node
                hold.restore(records[slot])
                self._moved(hold, former_node)
            elif records is not None and hold.node:
                self._vacate(hold, f"{self} has moved")
            self._lending.note(hold)
        if records is not None:
            self._drain.restore({record.slot: record.node_name for record in self.stored.draining})
        if self.spec.is_timed and not (self.is_dormant or self.problem):
            self._drain.allow(self.spec.min_available)
        else:
            self._drain.stop()

    def _read_templates(self) -> dict[str, Template]:
        self.problem, templates = self.spec.problem, {}
        for position, task in enumerate(self.spec.tasks):
            try:
                templates[task.name] = Template(task.template, self._classes)
            except ValueError as error:
                self.problem = self.problem or f"spec.tasks[{position}].template: {error}"
                templates[task.name] = Template(task.template)
        return templates

    def _drop(self, slot: Slot, why: str) -> None:
        hold = self.holds.pop(slot)
        self._all_holds.remove(hold)
        self.pause_pods.forget(hold.key)
        self._vacate(hold, why)

    # Placing

    def quorum(self) -> Quorum:
        return self.placing.quorum(self.spec.min_available)

    def landed(self, hold: Hold, placeholder: Pod) -> None:
        hold.land(placeholder)
        self._moved(hold, "")
        self.refresh(hold)
        self._give_back_if_too_few()

    def failed(self, hold: Hold, placeholder: Pod, message: str) -> None:
        self.placing.failed(hold, placeholder, message)
        self._drain.review()
        self._give_back_if_too_few()

    def _give_back_if_too_few(self) -> None:
        """A pod cannot be unbound when a sibling fails after Permit, but a placeholder can."""
        if self.placing.in_sight < self.spec.min_available:
            self.placing.give_up()
            for hold in self.holds.values() if self.placing.placed else ():
                if hold.phase is Phase.LANDED:
                    self._vacate(hold, f"{self} has too few replicas")
                    self._show(hold)
        self._write_status()

    def _wake_owners(self) -> None:
        """No trigger covers this: an owner may have been turned away by any other plugin."""
        if not self.handle.leading:
            return
        pods = list(filter(self.stored.concerns, self._pending[self.stored.namespace]))
        if self.is_early and self.placing.placed:  # Nor does one cover those that may now borrow.
            everyone = (pod for namespace in self._pending for pod in self._pending[namespace])
            now = self.handle.now()
            pods += [pod for pod in everyone if pod.declared_end(now) <= self.spec.start]
        self.handle.activate(pods)

    # Keeping each hold

    def refresh(self, hold: Hold) -> None:
        """Act on a change to the hold's consumers, node, template or pause pod."""
        if why := self._reason_to_move(hold):
            self._vacate(hold, f"{self} {why}")
            self._write_status()
        self._show(hold)
        may_succeed = hold.phase is Phase.USED and self.phase not in FINAL and not self.spec.problem
        if may_succeed and all(other.phase is Phase.USED for other in self.holds.values()):
            self.phase = SUCCEEDED
        can_wait = len(self.holds) > _LARGE and not (self.spec.with_pods or self.phase in FINAL)
        self._write_status(len(self.holds) * _SECONDS_PER_HOLD if can_wait else 0)

    def check_room(self, hold: Hold, *, may_move: bool) -> None:
        """Act on a change to the other pods on the hold's node."""
        loan = self._lending.loan_of(hold)
        may_move = may_move and self.handle.leading and not (hold.consumers or self.problem)
        if loan.is_overbooked and may_move:
            node_name = hold.node
            self._vacate(hold, f"{self} would not have its room in time")
            hold.note_draining(node_name)  # Until it has a better one.
            self.refresh(hold)
        elif loan != hold.loan:
            self._show(hold)
        self._check_overrun(hold)

    def _check_overrun(self, hold: Hold) -> None:
        """Note whether the node has been given more than it has, in something held here."""
        node, overrun = self.handle.node(hold.node), False
        at_risk = hold.phase is not Phase.USED or any(map(_may_be_refused, hold.consumers.values()))
        if node and at_risk and any(node.free(name) < 0 for name in hold.capacity):
            node = node.view(remove=self.pause_pods.counted_twice.values())
            overrun = any(node.free(name) < 0 for name in hold.capacity)
        if overrun != hold.overrun:
            hold.note_overrun(overrun)
            self._ask_for_pause_pod(hold)
            self._write_status()

    def move_if_possible(self, hold: Hold) -> None:
        """Its kubelet has refused the pause pod, but room in memory is better than none."""
        may_move = hold.phase is Phase.RECORDED and not (hold.consumers or self.problem)
        if may_move and (node := hold.find_other_node(self.handle)):
            self._vacate(hold, f"{self} was refused by its node")
            self.refresh(hold)
            self.handle.nominate(self.handle.pods[hold.uid], node)

    def _reason_to_move(self, hold: Hold) -> str | None:
        if hold.phase in (Phase.UNPLACED, Phase.USED) or not self.handle.leading:
            return None
        node, template = self.handle.node(hold.node), hold.template
        if node is None:
            return "has lost its node"
        # A claimant may be bound at any moment, and would then have used a hold that has moved.
        if self.problem or hold.claimants or template is None:
            return None
        if self.is_dormant:
            return "was postponed"
        if node.is_closed_to(template.tolerations):
            return "was drained from its node"
        return "has a new template" if hold.is_outdated and not hold.consumers else None

    def _vacate(self, hold: Hold, why: str) -> None:
        """Give up the node, and turn away whoever was about to use it."""
        claimants, former_node = hold.claimants, hold.node
        hold.vacate()
        self._moved(hold, former_node)
        self._lending.note(hold)
        hold.withdraw(self.handle)
        for pod in claimants:
            self.handle.reject(pod, why)

    def _moved(self, hold: Hold, former_node: str) -> None:
        self._all_holds.moved(hold, former_node)
        self.placing.moved(hold)
        for placement in filter(hold.owes_room_to, self._all_holds.takers_of(hold)):
            hold.add_consumer(placement)

    def _show(self, hold: Hold) -> None:
        self._lending.note(hold)
        hold.note_loan(self._lending.loan_of(hold))
        self._ask_for_pause_pod(hold)
        if (self.problem or self.is_dormant) and not hold.node:
            hold.withdraw(self.handle)
        else:
            hold.show(self.handle, self.pause_pods.standing_for(hold.key))
        self._all_holds.changed_on(hold.node)

    def _ask_for_pause_pod(self, hold: Hold) -> None:
        is_claimed = bool(hold.claimants) or hold.loan.is_claimed
        is_idle = self.spec.with_pods and hold.phase is Phase.RECORDED and not is_claimed
        is_all_lent = hold.loan.amounts and not hold.whole.less(hold.loan.amounts).left
        is_wanted = is_idle and hold.has_room_to_keep(hold.consuming_pods) and not is_all_lent
        manifest = pause_pod(hold, self._args) if is_wanted else None
        self.pause_pods.ask(hold.key, Wish(hold.node, manifest, is_claimed, hold.overrun))

    def _write_status(self, after: float = 0) -> None:
        self._statuses.add(self.stored.key, after)


def _may_be_refused(consumer: Placement) -> bool:
    """Until a pod has started, its kubelet can still refuse it."""
    return consumer.pod.phase == "Pending"
