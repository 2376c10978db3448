"""One Reservation's holds, kept in line with its spec, its nodes and the time."""

from collections.abc import Mapping
from typing import NamedTuple

from moorage import Group, Handle, Index, Placement, Pod, Quorum, Timer, WorkQueue
from moorage_reservation.args import ReservationArgs
from moorage_reservation.hold import Hold, Phase
from moorage_reservation.holds import Holds
from moorage_reservation.names import GROUP_KIND
from moorage_reservation.pause import PausePods, Wish
from moorage_reservation.pause_pod import pause_pod
from moorage_reservation.stored import FAILED, FINAL, PENDING, SUCCEEDED, HoldRecord, Slot, Stored
from moorage_reservation.template import Classes, Template, is_closed_to

_PLACING_SECONDS = 30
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
    statuses: WorkQueue[str]
    classes: Classes
    pending_by_namespace: Index[str, Pod]


class Replicas:
    """A standby follows the stored status. The leader knows better, and the status follows it."""

    def __init__(self, stored: Stored, profile: Profile, shared: Shared) -> None:
        self.stored, self.spec = stored, stored.spec
        self.handle, self._args = profile
        self._all_holds, self._pause_pods, self._statuses, self._classes, self._pending = shared
        self.phase = PENDING
        """As last stored, or final as soon as that is known."""
        self.holds: dict[Slot, Hold] = {}
        self.unplaced: set[Hold] = set()
        self.problem = ""
        """Why no replica can be placed: the spec is wrong, or names a class that is missing."""
        self.failure = ""
        """Why a replica last failed to find a node."""
        self._awaited: set[Hold] = set()
        """Those whose first try has yet to fail or be recorded."""
        self._retrying: set[Hold] = set()
        """Those that failed at PreBind. Their group has let them through, and counts them."""
        self._timers: list[Timer] = []

    def __str__(self) -> str:
        return f'reservation "{self.stored.name}"'

    @property
    def placed(self) -> int:
        return len(self.holds) - len(self.unplaced)

    @property
    def has_quorum(self) -> bool:
        return self.placed >= self.spec.min_available

    @property
    def keeps_owners_waiting(self) -> bool:
        """An owner that ran ahead of placement would leave its hold idle, or take that room."""
        return bool(self._awaited)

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
        deadline = self.spec.deadline
        if self.phase not in FINAL and deadline is not None and deadline <= self.handle.now():
            self.phase = FAILED
        if self.phase == FAILED:
            self.close(f"{self} has expired")
        elif self.stored.phase == SUCCEEDED:
            self.close(f"{self} has been used")
        elif self.phase != SUCCEEDED:
            self._match_holds(records)
            for hold in list(self.holds.values()):
                self.refresh(hold)
                self.check_overrun(hold)
            self._start_placing()
        self._write_status()

    def close(self, why: str) -> None:
        """Let go of all the room. Consumers that are bound keep running."""
        self._cancel_timers()
        while self.holds:
            self._drop(next(reversed(self.holds)), why)
        self._wake_owners()

    def status_stored(self, phase: str, records: list[HoldRecord]) -> None:
        if self.phase not in FINAL:
            self.phase = phase
        recorded = [
            hold
            for record in records
            if (hold := self.holds.get(record.slot))
            and (hold.phase, hold.node) == (Phase.LANDED, record.node_name)
        ]
        for hold in recorded:
            hold.note_recorded()
            self._awaited.discard(hold)
            self._show(hold)
        if recorded:
            self._wake_owners()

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
                self.unplaced.add(hold)
            hold.configure(self.stored, self.handle.profile, templates.get(hold.task))
            if records and slot in records:
                former_node = hold.node
                hold.restore(records[slot])
                self._moved(hold, former_node)
            elif records is not None and hold.node:
                self._vacate(hold, f"{self} has moved")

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
        self._pause_pods.forget(hold.key)
        self._vacate(hold, why)
        self.unplaced.discard(hold)
        self._awaited.discard(hold)

    # Placing. The queued placeholders are a group, so the scheduler places all or nothing.

    def quorum(self) -> Quorum:
        return Quorum(
            self.spec.min_available + len(self._retrying),
            done={"": self.placed},
            timeout=_PLACING_SECONDS,
            evict_whole=False,
            title=str(self),
        )

    def landed(self, hold: Hold, placeholder: Pod) -> None:
        hold.land(placeholder)
        self._moved(hold, "")
        self.refresh(hold)
        self._give_back_if_too_few()
        if not self.unplaced:
            self.failure = ""
        self._write_status()

    def failed(self, hold: Hold, placeholder: Pod, message: str) -> None:
        group = self._group()
        if group and placeholder in group.placed:
            self._retrying.add(hold)
            self.handle.regroup(group)
        if hold in self._retrying or not (group and group.message):
            self.failure = f'task "{hold.task}": {message}'
        elif not self._retrying:
            self.failure = self._in_terms_of_tasks(group.message)
        self._give_back_if_too_few()
        self._stop_awaiting({hold} if self._is_quorum_in_sight() else self._awaited)
        self._write_status()

    def _group(self) -> Group | None:
        return self.handle.groups.get(f"{GROUP_KIND}/{self.stored.key}")

    def _in_terms_of_tasks(self, message: str) -> str:
        """A group's message blames a placeholder, which no user can see."""
        name, _, why = message.partition("; pod ")[2].partition(": ")
        hold = self._all_holds.named(f"{self.stored.namespace}/{name}")
        if hold is None:
            return message
        return f'task "{hold.task}": 0/{len(self.handle.nodes)} nodes are available: {why}.'

    def _is_quorum_in_sight(self) -> bool:
        group = self._group()
        about_to_land = len(group.placed) - len(self._retrying) if group else 0
        return self.placed + about_to_land >= self.spec.min_available

    def _give_back_if_too_few(self) -> None:
        """A pod cannot be unbound when a sibling fails after Permit, but a placeholder can."""
        if not self._is_quorum_in_sight():
            for hold in [hold for hold in self.holds.values() if hold.phase is Phase.LANDED]:
                self._vacate(hold, f"{self} has too few replicas")
                self._show(hold)

    def _start_placing(self) -> None:
        if not self.handle.leading:
            return
        self._cancel_timers()
        handle, deadline = self.handle, self.spec.deadline
        if deadline is not None:
            self._timers.append(handle.call_later(deadline - handle.now(), self._expire))
        self.failure, self._awaited = "", set() if self.problem else set(self.unplaced)
        if group := self._group():
            handle.regroup(group)
            handle.activate(group.members.values())
            timer = handle.call_later(_PLACING_SECONDS, lambda: self._stop_awaiting(self._awaited))
            self._timers.append(timer)
        self._wake_owners()

    def _stop_awaiting(self, holds: set[Hold]) -> None:
        if self._awaited:
            self._awaited -= holds
            if not self._awaited:
                self._wake_owners()

    def _wake_owners(self) -> None:
        """No trigger covers this: an owner may have been turned away by any other plugin."""
        if self.handle.leading:
            pending = self._pending[self.stored.namespace]
            self.handle.activate(list(filter(self.stored.concerns, pending)))

    def _expire(self) -> None:
        if self.phase not in FINAL:
            self.phase = FAILED
        self.apply_spec()

    def _cancel_timers(self) -> None:
        while self._timers:
            self._timers.pop().cancel()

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

    def check_overrun(self, hold: Hold) -> None:
        """Note whether the node has been given more than it has, in something held here."""
        node, overrun = self.handle.node(hold.node), False
        at_risk = hold.phase is not Phase.USED or any(map(_may_be_refused, hold.consumers.values()))
        if node and at_risk and any(node.free(name) < 0 for name in hold.capacity):
            node = node.view(remove=self._pause_pods.counted_twice.values())
            overrun = any(node.free(name) < 0 for name in hold.capacity)
        if overrun != hold.overrun:
            hold.note_overrun(overrun)
            self._ask_for_pause_pod(hold)
            self._write_status()

    def _reason_to_move(self, hold: Hold) -> str | None:
        if hold.phase in (Phase.UNPLACED, Phase.USED) or not self.handle.leading:
            return None
        node, template = self.handle.node(hold.node), hold.template
        if node is None:
            return "has lost its node"
        # A claimant may be bound at any moment, and would then have used a hold that has moved.
        if template and not hold.claimants and is_closed_to(node, template.tolerations):
            return "was drained from its node"
        return "has a new template" if hold.is_outdated and not hold.consumers else None

    def _vacate(self, hold: Hold, why: str) -> None:
        """Give up the node, and turn away whoever was about to use it."""
        claimants, former_node = hold.claimants, hold.node
        hold.vacate()
        self._moved(hold, former_node)
        hold.withdraw(self.handle)
        for pod in claimants:
            self.handle.reject(pod, why)

    def _moved(self, hold: Hold, former_node: str) -> None:
        self._all_holds.moved(hold, former_node)
        self._retrying.discard(hold)
        (self.unplaced.discard if hold.node else self.unplaced.add)(hold)
        for placement in filter(hold.owes_room_to, self._all_holds.takers_of(hold)):
            hold.add_consumer(placement)
        if group := self._group():
            self.handle.regroup(group)

    def _show(self, hold: Hold) -> None:
        self._ask_for_pause_pod(hold)
        if self.problem and not hold.node:
            hold.withdraw(self.handle)
        else:
            hold.show(self.handle, self._pause_pods.standing_for(hold.key))
        if hold in self._retrying:
            group, placeholder = self._group(), self.handle.pods.get(hold.uid)
            if not (group and placeholder in group.placed):  # An edit has replaced it.
                self._retrying.discard(hold)

    def _ask_for_pause_pod(self, hold: Hold) -> None:
        is_claimed = bool(hold.claimants)
        is_idle = self.spec.with_pods and hold.phase is Phase.RECORDED and not is_claimed
        is_wanted = is_idle and hold.has_room_to_keep(hold.consuming_pods)
        manifest = pause_pod(hold, self._args) if is_wanted else None
        self._pause_pods.ask(hold.key, Wish(hold.node, manifest, is_claimed, hold.overrun))

    def pause_pod_problem(self) -> str:
        problems = (self._pause_pods.problem_of(hold.key) for hold in self.holds.values())
        return next(filter(None, problems), "")

    def lacks_pause_pods(self) -> bool:
        return self.spec.with_pods and not all(
            hold.consumers or self._pause_pods.get(hold.key)
            for hold in self.holds.values()
            if hold.phase in (Phase.LANDED, Phase.RECORDED)
        )

    def _write_status(self, after: float = 0) -> None:
        self._statuses.add(self.stored.key, after)


def _may_be_refused(consumer: Placement) -> bool:
    """Until a pod has started, its kubelet can still refuse it."""
    return consumer.pod.phase == "Pending"
