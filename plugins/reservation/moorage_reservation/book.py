"""Every Reservation of this process, kept in step with the cluster and the ledger."""

import logging
from collections.abc import Iterable
from functools import partial

from moorage import ApiError, Handle, Kind, Obj, Placement, Pod
from moorage_reservation.args import ReservationArgs
from moorage_reservation.booking import Booking
from moorage_reservation.hold import Hold
from moorage_reservation.names import PAUSE_FOR, REQUIRES, RESERVATION, TOOK
from moorage_reservation.pause import delete_now
from moorage_reservation.pause_pod import is_pause_pod
from moorage_reservation.stored import Stored, parse_reservation

log = logging.getLogger("moorage.reservation")

_NODE = Kind("v1", "Node", namespaced=False)
_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", namespaced=False)
_RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", namespaced=False)
_RETRY_SECONDS = 10


class Book:
    """Shared by all profiles. Pods and Reservations may be listed in either order.

    `holds`, `marked`, `pause_pods` and `covered` are keyed by a hold's `namespace/name`.
    """

    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.leading = False
        self.profiles: dict[str, tuple[Handle, ReservationArgs]] = {}
        self.bookings: dict[str, dict[str, Booking]] = {}
        """By namespace, then by name."""
        self.holds: dict[str, Hold] = {}
        self.on_node: dict[str, dict[Hold, None]] = {}
        self.marked: dict[str, set[str]] = {}
        """The UIDs of the bound pods whose annotation names the hold."""
        self.pause_pods: dict[str, Pod] = {}
        self.covered: dict[str, Pod] = {}
        """Pause pods whose room is in the ledger a second time, as consumers or a placeholder."""
        self._marks: dict[str, str] = {}
        self._to_wake: dict[Booking, None] = {}

        self.classes = (handle.watch(_PRIORITY_CLASS), handle.watch(_RUNTIME_CLASS))
        self.node_names = handle.watch(_NODE, _name_of)
        self.reservations = handle.watch(RESERVATION, parse_reservation)
        for classes in self.classes:
            classes.subscribe(self._class_changed)
        self.node_names.subscribe(self._node_changed)
        self.reservations.subscribe(self._reservation_changed)
        handle.ledger.subscribe(self._placement_changed)
        handle.call_later(0, self._lead)

    def hold_of(self, placeholder: Pod) -> Hold | None:
        hold = self.holds.get(placeholder.key)
        return hold if hold and hold.uid == placeholder.uid else None

    def hold_used_by(self, pod: Pod, node_name: str) -> Hold | None:
        for hold in self.on_node.get(node_name, ()):
            if pod.uid in hold.consumers:
                return hold
        return None

    def file_under(self, hold: Hold, node_name: str) -> None:
        if neighbours := self.on_node.get(hold.node):
            del neighbours[hold]
            if not neighbours:
                del self.on_node[hold.node]
        if node_name:
            self.on_node.setdefault(node_name, {})[hold] = None

    def check_overruns(self, node_names: Iterable[str]) -> None:
        for name in node_names:
            for hold in self.on_node.get(name, ()):
                hold.check_overrun()

    # Reservations, classes and nodes

    def _all_bookings(self) -> list[Booking]:
        return [booking for named in self.bookings.values() for booking in named.values()]

    def _reservation_changed(self, old: Stored | None, new: Stored | None) -> None:
        stored = new or old
        assert stored
        profile = new and self._profile_for(new)
        named = self.bookings.setdefault(stored.namespace, {})
        booking = named.get(stored.name)
        if booking and not (profile and stored.uid == booking.stored.uid):
            del named[stored.name]
            booking.writer.stop()
            booking.close(f"{booking} was deleted")
            booking = None
        if profile:
            named[stored.name] = booking or Booking(self)
            named[stored.name].update(stored, profile, is_new=booking is None)
        elif not named:
            del self.bookings[stored.namespace]

    def _profile_for(self, stored: Stored) -> str | None:
        if stored.raw["metadata"].get("deletionTimestamp"):
            return None
        spec = {"schedulerName": stored.spec.scheduler_name}
        profile = self.handle.profile_of(Pod({"metadata": {"name": stored.name}, "spec": spec}))
        if profile is None or profile in self.profiles:
            return profile
        note = f'profile "{profile}" does not enable Reservation; enable it or name another profile'
        warn = partial(self.handle.record_event, stored.raw, "Invalid", note, warning=True)
        self.handle.call_later(0, warn)
        return None

    def _class_changed(self, old: Obj | None, new: Obj | None) -> None:
        for booking in self._all_bookings():
            if not booking.ended:
                booking.apply_spec()

    def _node_changed(self, old: str | None, new: str | None) -> None:
        if old and not new and self.leading:
            for hold in list(self.on_node.get(old, ())):
                hold.booking.lose_node(hold)

    def _lead(self) -> None:
        self.leading = True
        if self.holds:
            self._note_finished_consumers()
        for booking in self._all_bookings():
            booking.apply_spec()
        for key in list(self.pause_pods):
            self.discard_if_stray(key)

    def _note_finished_consumers(self) -> None:
        """A pod may have used its hold and finished before any leader wrote that down."""
        for pod in self.handle.pods.values():
            if pod.finished and pod.namespace in self.bookings:
                hold = self.holds.get(f"{pod.namespace}/{pod.annotations.get(TOOK)}")
                if hold and hold.node and hold.node == pod.node_name:
                    hold.used |= hold.booking.spec.single_use and hold.booking.is_for(pod)

    # The ledger

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        placement = new or old
        assert placement
        pod = placement.pod
        if pod.placeholder:
            self._placeholder_changed(new)
        elif not placement.assumed:
            self._note_mark(pod, present=new is not None)
            if PAUSE_FOR in pod.labels or pod.key in self.pause_pods:
                self._pause_pod_changed(pod, present=new is not None)
        if not self.holds:
            return
        if old and (not new or old.pod.node_name != pod.node_name):
            self._left(old.pod)
        if new and not pod.placeholder and pod.node_name in self.on_node:
            self._arrived(new)
        if placement.holds or (old and old.holds):
            self._note_discounts(old, new)
        self.check_overruns((pod.node_name,))

    def _note_discounts(self, old: Placement | None, new: Placement | None) -> None:
        affected: dict[Hold, None] = {}
        for placement, update in ((old, set.discard), (new, set.add)):
            for held in placement.holds if placement else ():
                if placement and not held.placeholder and (hold := self.holds.get(held.key)):
                    update(hold.pause.discounted_by, placement.pod.uid)
                    affected[hold] = None
        for hold in affected:
            hold.booking.refresh(hold)

    def _placeholder_changed(self, new: Placement | None) -> None:
        hold = new and not new.assumed and self.hold_of(new.pod)
        # Changes are announced in order, so this one may have been overtaken already.
        if new and hold and not hold.node and self.handle.ledger.get(hold.uid) is new:
            hold.land(new.pod)
            hold.booking.assembly.landed(hold)
            hold.booking.progressed()

    def _note_mark(self, pod: Pod, *, present: bool) -> None:
        if key := self._marks.pop(pod.uid, None):
            self.marked[key].discard(pod.uid)
            if not self.marked[key]:
                del self.marked[key]
        if present and (name := pod.annotations.get(TOOK)):
            key = self._marks[pod.uid] = f"{pod.namespace}/{name}"
            self.marked.setdefault(key, set()).add(pod.uid)

    def _arrived(self, placement: Placement) -> None:
        pod = placement.pod
        hold = self.hold_used_by(pod, pod.node_name)
        hold = hold or next(
            (h for h in self.on_node[pod.node_name] if h.owes_room_to(placement)), None
        )
        if hold:
            hold.consumers[pod.uid] = placement
            hold.booking.refresh(hold)

    def _left(self, pod: Pod) -> None:
        if hold := self.hold_used_by(pod, pod.node_name):
            del hold.consumers[pod.uid]
            hold.booking.refresh(hold)
        if pod.node_name in self.on_node:
            self.check_overruns((pod.node_name,))

    # Pause pods

    def _pause_pod_changed(self, pod: Pod, *, present: bool) -> None:
        hold, known = self.holds.get(pod.key), self.pause_pods.get(pod.key)
        if present and is_pause_pod(pod.metadata):
            self.pause_pods[pod.key] = pod
            self.discard_if_stray(pod.key)
            if hold:
                hold.pause.seen()
        elif known and known.uid == pod.uid:
            del self.pause_pods[pod.key]
            if hold:
                hold.pause.gone(known)
        if hold:
            hold.booking.refresh(hold)

    def discard_if_stray(self, key: str) -> None:
        """Delete a pause pod whose hold is no more, without waiting for the garbage collector."""
        pod = self.pause_pods.get(key)
        if not (pod and self.leading) or key in self.holds or pod.terminating:
            return
        owners = [f"{pod.namespace}/{o.get('name')}" for o in pod.metadata["ownerReferences"]]
        unreadable = any(owner in self.reservations.malformed for owner in owners)
        if self.handle.profile_of(pod) in self.profiles and not unreadable:
            self.handle.spawn(partial(self._discard, pod))

    async def _discard(self, pod: Pod) -> None:
        try:
            await delete_now(self.handle.api, pod.namespace, pod.name, pod.uid)
        except ApiError as error:
            log.warning("cannot delete the pause pod %s: %s", pod.key, error)
            self.handle.call_later(_RETRY_SECONDS, partial(self.discard_if_stray, pod.key))

    # Waking owners

    def wake_owners(self, booking: Booking) -> None:
        """No trigger covers this: an owner may have been turned away by any other plugin."""
        if self.leading:
            if not self._to_wake:
                self.handle.call_later(0, self._wake)
            self._to_wake[booking] = None

    def _wake(self) -> None:
        bookings, self._to_wake = self._to_wake, {}
        namespaces = {booking.stored.namespace for booking in bookings}
        self.handle.activate(
            pod
            for pod in list(self.handle.pods.values())
            if not pod.node_name
            and pod.namespace in namespaces
            and any(concerns(booking.stored, pod) for booking in bookings)
        )


def concerns(stored: Stored, pod: Pod) -> bool:
    """Whether a pending pod names the Reservation or is one of its owners."""
    if pod.namespace != stored.namespace or pod.placeholder:
        return False
    required = pod.annotations.get(REQUIRES)
    return required == stored.name if required else any(o.matches(pod) for o in stored.spec.owners)


def _name_of(node: Obj) -> str:
    name: str = node["metadata"]["name"]
    return name
