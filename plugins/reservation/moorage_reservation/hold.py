"""One replica's room, and the single ledger entry that stands for what is left of it."""

import json
from collections.abc import Mapping
from enum import Enum, auto
from itertools import count
from typing import NamedTuple
from uuid import NAMESPACE_URL, uuid5

from moorage import Handle, Obj, Placement, Pod, format_time, parse_resources
from moorage_reservation.names import LENT, REMAINDER, STARTS, TOOK, hold_name
from moorage_reservation.room import Amounts, Room, as_quantities, positive
from moorage_reservation.stored import HoldRecord, Slot, Stored
from moorage_reservation.template import Template, container_for

_SERIALS = count()
# A borrower does not stand in for these, as an owner does.
_KEPT_WHILE_LENT = ("affinity", "volumes")


class Phase(Enum):
    UNPLACED = auto()  # Its placeholder is in the queue.
    LANDED = auto()  # It has a node, of which a restart would know nothing.
    RECORDED = auto()  # It is in the status, so owners may count on it.
    USED = auto()  # It was for one pod, which is bound.


class Usage(NamedTuple):
    """A hold with some consumers, in the cluster or in a what-if. `entry` keeps the `room`."""

    consumers: Mapping[str, Pod]
    room: Room
    entry: Pod | None = None
    is_on_offer: bool = False


class Loan(NamedTuple):
    """The `amounts` of a hold that pods have which will end before it starts."""

    amounts: Amounts
    is_claimed: bool = False
    """A pod that is yet to be bound needs the pause pod gone."""
    is_overbooked: bool = False
    """The pods that will stay leave the hold too little."""

    @property
    def annotations(self) -> dict[str, str]:
        return {LENT: json.dumps(as_quantities(self.amounts))} if self.amounts else {}


NO_LOAN = Loan({})


class Hold:
    """Nothing is counted up or down. `show` derives the `usage` from the consumers that are in
    the ledger now, so a rollback, a deletion and a restart all take one path.
    """

    def __init__(self, stored: Stored, slot: Slot) -> None:
        self.task, self.index = slot
        self.order = stored.name, next(_SERIALS)
        """Of two holds that suit a pod equally, it takes the first."""
        self.name = hold_name(stored.name, stored.uid, *slot)
        self.key = f"{stored.namespace}/{self.name}"
        self.uid = str(uuid5(NAMESPACE_URL, self.key))
        self.configure(stored, "", None, is_early=False)
        self._placeholder: Obj | None = None
        self._refused_by: set[str] = set()
        self.vacate()
        self.usage = Usage({}, self.whole)

    def configure(
        self, stored: Stored, profile: str, template: Template | None, *, is_early: bool
    ) -> None:
        """There is no template while the spec is invalid. It `is_early` before its `startTime`."""
        self.stored, self.spec, self.is_early = stored, stored.spec, is_early
        self.profile, self.template = profile, template
        self._stand_in: Pod | None = None

    # Getting and losing a node

    def vacate(self) -> None:
        self.phase, self.node, self.overrun = Phase.UNPLACED, "", False
        self._stand_in = None
        self.draining = ""
        """While it has no node, the one that is being drained for it."""
        self.capacity: Amounts = {}
        self.loan = NO_LOAN
        self.template_hash = ""
        self.annotations: dict[str, str] = {}
        """What other plugins gave it as it landed, such as NUMA zones."""
        self.consumers: dict[str, Placement] = {}
        self.listed: set[str] = set()
        """The consumers that a stored status named."""
        self.handing_over: set[str] = set()
        """The consumers whose claims belong in the status before they are bound."""

    def land(self, placeholder: Pod) -> None:
        template = self.template
        assert template
        self.phase, self.node, self.draining = Phase.LANDED, placeholder.node_name, ""
        self.capacity, self.template_hash = template.room.capacity, template.hash
        self.annotations = dict(placeholder.annotations.items() - template.annotations.items())
        self.annotations.pop(STARTS, None)
        self._placeholder = self.placeholder({})

    def restore(self, record: HoldRecord) -> None:
        if record.node_name != self.node:
            self.vacate()
        is_used = record.used or self.phase is Phase.USED
        self.phase, self.node = Phase.USED if is_used else Phase.RECORDED, record.node_name
        if record.allocatable is not None:
            self.capacity = positive(parse_resources(record.allocatable))
        elif self.template:
            self.capacity = self.template.room.capacity
        self.template_hash, self.annotations = record.template_hash, record.annotations
        self.listed = {consumer.uid for consumer in record.consumers}

    def find_other_node(self, handle: Handle) -> str | None:
        """One whose kubelet has yet to refuse its pause pod. Once none is left, all are again."""
        self._refused_by.add(self.node)
        trial = handle.what_if()
        trial.remove(filter(None, [self.usage.entry]))
        others = set(handle.nodes.names) - self._refused_by
        if not (node := trial.place(Pod(self.queued(), placeholder=True), within=others)):
            self._refused_by.clear()
        return node

    def note_recorded(self) -> None:
        self.phase = Phase.RECORDED

    def note_draining(self, node: str) -> None:
        self.draining = "" if self.node else node

    def note_loan(self, loan: Loan) -> None:
        self.loan = loan

    def note_overrun(self, overrun: bool) -> None:
        self.overrun = overrun

    @property
    def is_outdated(self) -> bool:
        return bool(self.template and self.template_hash not in ("", self.template.hash))

    # Consumers

    def owes_room_to(self, placement: Placement) -> bool:
        pod, usage = placement.pod, self.usage
        if pod.node_name != self.node:
            return False
        if pod.uid in self.consumers or pod.uid in self.listed:
            return True
        if not placement.assumed:
            return self.was_taken_by(pod)
        took_it = usage.entry and usage.entry.uid in [held.uid for held in placement.holds]
        return bool(took_it) and usage.is_on_offer and self.stored.is_for(pod)

    def was_taken_by(self, pod: Pod) -> bool:
        """Anyone can write an annotation, so it counts only on an owner."""
        return pod.annotations.get(TOOK) == self.name and self.stored.is_for(pod)

    def add_consumer(self, placement: Placement) -> None:
        self.consumers[placement.pod.uid] = placement
        if not placement.assumed:
            self.note_bound_consumer()

    def note_bound_consumer(self) -> None:
        if self.spec.single_use:
            self.phase = Phase.USED

    def remove_consumer(self, uid: str) -> None:
        del self.consumers[uid]
        self.handing_over.discard(uid)

    def begin_hand_over(self, pod: Pod) -> None:
        self.handing_over.add(pod.uid)

    @property
    def consuming_pods(self) -> dict[str, Pod]:
        return {uid: placement.pod for uid, placement in self.consumers.items()}

    @property
    def claimants(self) -> list[Pod]:
        """The consumers whose attempt may still be rolled back."""
        return [placement.pod for placement in self.consumers.values() if placement.assumed]

    # What is left of it

    @property
    def whole(self) -> Room:
        template = self.current_template if self.node else self.template
        return template.room if template else Room(self.capacity, self.capacity)

    def has_room_to_keep(self, consumers: Mapping[str, Pod]) -> bool:
        room = self.whole.without(consumers.values())
        lasts = not self.capacity and not self.spec.single_use
        return bool(room.left or room.ports or lasts or not consumers)

    def usage_with(self, consumers: Mapping[str, Pod], entry: Pod | None) -> Usage:
        is_closed = self.is_early or (consumers and self.spec.single_use)
        is_on_offer = self.phase is Phase.RECORDED and entry is not None and not is_closed
        return Usage(consumers, self.whole.without(consumers.values()), entry, is_on_offer)

    def placeholder(self, consumers: Mapping[str, Pod], uid: str = "") -> Obj | None:
        """The pod that keeps what these consumers leave, if anything."""
        # With annotations, it keeps what another plugin gave it, which is no part of its room.
        if self.phase is Phase.USED or not (self.annotations or self.has_room_to_keep(consumers)):
            return None
        template = self.template
        if template and not self.node:
            return self.queued()
        annotations = (template.annotations if template else {}) | self.annotations
        if template and not (consumers or self.loan.amounts) and self.current_template:
            labels, spec, status = template.labels, template.spec, template.status
        else:
            # No labels or terms of the template's: they now belong to the consumers.
            room = self.whole.without(consumers.values()).less(self.loan.amounts)
            labels, status = {}, {}
            spec = {"containers": [container_for(room.left, template, room.ports)]}
            annotations |= {REMAINDER: "true"} | self.loan.annotations
            if template and not consumers and self.loan.amounts:
                labels = template.labels
                spec |= {field: template.spec.get(field) for field in _KEPT_WHILE_LENT}
        metadata = {"uid": uid or self.uid, "labels": labels, "annotations": annotations}
        return self._as_pod(metadata, spec | {"nodeName": self.node}, status)

    def queued(self) -> Obj:
        """The placeholder that looks for a node."""
        template = self.template
        assert template
        starts = {STARTS: format_time(self.spec.start)} if self.spec.is_timed else {}
        annotations = template.annotations | starts
        metadata = {"uid": self.uid, "labels": template.labels, "annotations": annotations}
        return self._as_pod(metadata, template.spec, template.status)

    def stand_in(self) -> Pod | None:
        """The template on its node, whoever has the room now. The other holds keep close to it."""
        if self.template and not self._stand_in:
            raw = self.queued()
            raw["spec"]["nodeName"] = self.node
            self._stand_in = Pod(raw, placeholder=True)
        return self._stand_in

    def _as_pod(self, metadata: Obj, spec: Obj, status: Obj) -> Obj:
        own = {
            "name": self.name,
            "namespace": self.stored.namespace,
            "creationTimestamp": self.stored.wanted_since,
            "ownerReferences": [self.stored.reference],
        }
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": own | metadata,
            "spec": spec | {"schedulerName": self.profile},
            "status": status,
        }

    def show(self, handle: Handle, pause_pod: Pod | None) -> None:
        """Put a placeholder in the ledger or the queue, unless a pause pod stands for the hold."""
        consumers = self.consuming_pods
        placeholder = None if pause_pod else self.placeholder(consumers)
        if placeholder != self._placeholder:
            if not (placeholder and self.node and self.usage.entry):
                self.withdraw(handle)
            self._placeholder = placeholder
            if placeholder:
                handle.put_placeholder(placeholder)
        entry = pause_pod or (handle.pods.get(self.uid) if self.node else None)
        self.usage = self.usage_with(self.consuming_pods, entry)

    def withdraw(self, handle: Handle) -> None:
        self._placeholder, self.usage = None, self.usage_with(self.consuming_pods, None)
        handle.withdraw_placeholder(self.uid)

    @property
    def current_template(self) -> Template | None:
        """The template, if the hold is what it would make now."""
        template = self.template
        is_same = template and not self.is_outdated and template.room.capacity == self.capacity
        return template if is_same else None
