"""One replica's room, and the single ledger entry that stands for what is left of it."""

from __future__ import annotations

from typing import TYPE_CHECKING
from uuid import NAMESPACE_URL, uuid5

from moorage import HostPort, Obj, Placement, Pod, parse_resources
from moorage_reservation.amounts import Amounts, left_by
from moorage_reservation.names import REMAINDER, TOOK, hold_name
from moorage_reservation.pause import PauseKeeper
from moorage_reservation.shapes import Shape, container_for
from moorage_reservation.stored import HoldRecord

if TYPE_CHECKING:
    from moorage_reservation.booking import Booking


class Hold:
    """Unplaced (no `node`), then landed, then `recorded` in the status, and perhaps `used`.

    Nothing is counted up or down: `room` and `entry` are derived from the consumers that are in
    the ledger now, so a rollback, a deletion and a restart all take the one path of `refresh`.
    """

    def __init__(self, booking: Booking, task: str, index: int) -> None:
        stored = booking.stored
        self.booking, self.task, self.index = booking, task, index
        self.name = hold_name(stored.name, stored.uid, task, index)
        self.key = f"{stored.namespace}/{self.name}"
        self.uid = str(uuid5(NAMESPACE_URL, self.key))
        self.node = ""
        self.recorded = False
        self.used = False
        self.overrun = False
        self.capacity: Amounts = {}
        self.template_hash = ""
        self.annotations: dict[str, str] = {}
        self.consumers: dict[str, Placement] = {}
        self.room: Amounts = {}
        self.entry: Pod | None = None
        self.pause = PauseKeeper(self)
        self._listed: set[str] = set()
        self._placeholder: Obj | None = None

    @property
    def shape(self) -> Shape | None:
        return self.booking.shapes.get(self.task)

    @property
    def is_open(self) -> bool:
        """Whether owners may count on it: a restart would bring it back on the same node."""
        return self.recorded and not self.used

    @property
    def is_on_offer(self) -> bool:
        taken = self.consumers and self.booking.spec.single_use
        return self.is_open and self.entry is not None and not taken

    @property
    def claimants(self) -> list[Pod]:
        """The consumers whose attempt may still be rolled back."""
        return [placement.pod for placement in self.consumers.values() if placement.assumed]

    @property
    def needs_entry(self) -> bool:
        """Whether anything is left to keep."""
        if self.used:
            return False
        lasts = not self.capacity and not self.booking.spec.single_use
        return bool(self.room or not self.consumers or lasts or self.spare_ports())

    def spare_ports(self) -> list[HostPort]:
        if not (self.shape and self.shape.pod.host_ports and self._is_of_the_current_template()):
            return []
        in_use = {port for taken in self.consumers.values() for port in taken.pod.host_ports}
        return [port for port in self.shape.pod.host_ports if port not in in_use]

    # Getting and losing a node

    def land(self, placeholder: Pod) -> None:
        """Its placeholder has been through the whole cycle."""
        shape = self.booking.shapes[self.task]
        self.capacity = shape.requests
        self.template_hash = self.booking.tasks[self.task].template_hash
        self.annotations = dict(placeholder.annotations.items() - shape.annotations.items())
        self._move_to(placeholder.node_name)
        self.entry, self._placeholder = placeholder, self._whole(shape)
        self.refresh()

    def restore(self, record: HoldRecord) -> None:
        if record.node_name != self.node:
            self.consumers = {}
            self._move_to(record.node_name)
        if record.allocatable is not None:
            self.capacity = left_by((), parse_resources(record.allocatable))
        elif self.shape:
            self.capacity = self.shape.requests
        self.template_hash, self.annotations = record.template_hash, record.annotations
        self.recorded, self.used = True, self.used or record.used
        self._listed = {consumer.uid for consumer in record.consumers}
        book = self.booking.book
        for uid in (*self._listed, *book.marked.get(self.key, ())):
            placement = book.handle.ledger.get(uid)
            if placement and placement.pod.node_name == self.node and self.owes_room_to(placement):
                self.consumers[uid] = placement

    def vacate(self, why: str) -> None:
        """Give up the node, and turn away whoever was about to use it. `refresh` queues it anew."""
        claimants, handle = self.claimants, self.booking.handle
        self.recorded = self.overrun = False
        self.consumers, self._listed, self.annotations, self.room = {}, set(), {}, {}
        self._move_to("")
        self.entry = None
        self._put(None)
        self.pause.let_go(why)
        for pod in claimants:
            if pod.uid in handle.waiting_pods:
                handle.reject(pod, why)

    def _move_to(self, node: str) -> None:
        self.booking.book.file_under(self, node)
        self.node = node
        self.booking.assembly.moved(self)

    # Consumers

    def owes_room_to(self, placement: Placement) -> bool:
        """Whether this pod, which is on the hold's node, is one of its consumers."""
        pod = placement.pod
        if pod.uid in self.consumers or pod.uid in self._listed:
            return True
        if not placement.assumed:
            # Anyone can write an annotation, so it counts only on an owner.
            return pod.annotations.get(TOOK) == self.name and self.booking.is_for(pod)
        entry = self.entry
        taken = entry is not None and any(held.uid == entry.uid for held in placement.holds)
        return taken and self.is_on_offer and self.booking.is_for(pod)

    def refresh(self) -> None:
        """Make the ledger show what is left of the hold."""
        booking = self.booking
        if booking.spec.single_use and len(self.consumers) > len(self.claimants):
            self.used = True
        if self.node and self._is_outdated():
            self.vacate(f"{booking} has a new template")
        if not self.node:
            shape = None if self.used or booking.problem else self.shape
            self._put(self._whole(shape) if shape else None)
            return
        self.room = left_by([taken.pod for taken in self.consumers.values()], self.capacity)
        if pause := self.pause.review():
            self._put(None)
            self.entry = pause
        elif self.used or not (self.needs_entry or self.annotations):
            # With annotations, it keeps what another plugin gave it, which is not in `room`.
            self._put(None)
            self.entry = None
        elif self.shape and not self.consumers and self._is_of_the_current_template():
            self._put(self._whole(self.shape))
        else:
            self._put(self._remainder())

    def check_overrun(self) -> None:
        """Note whether the node has been given more than it has, in something held here."""
        node = self.booking.handle.node(self.node)
        # Until a consumer has started, its kubelet can still refuse it.
        at_risk = not self.used or any(c.pod.phase == "Pending" for c in self.consumers.values())
        overrun = False
        if node and at_risk and any(node.free(name) < 0 for name in self.capacity):
            node = node.view(remove=self.booking.book.covered.values())
            overrun = any(node.free(name) < 0 for name in self.capacity)
        if overrun != self.overrun:
            self.overrun = overrun
            self.booking.writer.wake()

    def _is_outdated(self) -> bool:
        task = self.booking.tasks.get(self.task)
        if not task or self.used or self.consumers or not self.booking.book.leading:
            return False
        return self.template_hash not in ("", task.template_hash)

    def _is_of_the_current_template(self) -> bool:
        same_text = self.template_hash in ("", self.booking.tasks[self.task].template_hash)
        return same_text and self.booking.shapes[self.task].requests == self.capacity

    # Placeholders

    def _put(self, placeholder: Obj | None) -> None:
        previous, self._placeholder = self._placeholder, placeholder
        if placeholder == previous:
            return
        handle = self.booking.handle
        if previous and not (placeholder and self.node and previous["spec"].get("nodeName")):
            handle.withdraw_placeholder(self.uid)
            self.booking.assembly.withdrawn(self)
        if placeholder:
            pod = handle.put_placeholder(placeholder)
            self.entry = pod if self.node else None

    def _whole(self, shape: Shape) -> Obj:
        pod = self._pod(shape.spec, shape.labels, shape.annotations | self.annotations)
        return pod | {"status": shape.status}

    def _remainder(self) -> Obj:
        # No labels or terms of the template's: they now belong to the consumers.
        container = container_for(self.room, self.shape, self.spare_ports())
        annotations = (self.shape.annotations if self.shape else {}) | self.annotations
        return self._pod({"containers": [container]}, {}, annotations | {REMAINDER: "true"})

    def _pod(self, spec: Obj, labels: Obj, annotations: Obj) -> Obj:
        # With no creationTimestamp it is queued ahead of the pods that are listed with it.
        metadata = {
            "name": self.name,
            "namespace": self.booking.stored.namespace,
            "uid": self.uid,
            "labels": labels,
            "annotations": annotations,
        }
        spec = spec | {"schedulerName": self.booking.handle.profile}
        if self.node:
            spec["nodeName"] = self.node
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
