"""Room that is needed from a `startTime`, and until then is for pods that will have ended.

A hold's ledger entry shrinks by what those pods request, so a node's totals are the most that it
will ever carry. What the ledger cannot show is judged here: that their room goes to the hold as
they leave, and the room that is still being drained for a hold.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from math import inf
from typing import NamedTuple

from moorage import Handle, NodeInfo, Placement, Pod, WhatIf
from moorage_reservation.hold import Hold, Phase
from moorage_reservation.holds import Holds
from moorage_reservation.pause import PausePods
from moorage_reservation.room import Amounts


class _Booking(NamedTuple):
    start: float
    node: str
    room: Amounts
    is_placed: bool


class _Need(NamedTuple):
    """All that a node must have room for when this hold starts."""

    hold: Hold
    amounts: Counter[str]


class Lending:
    """False while no Reservation is in its `drainFor`, and then it costs nothing."""

    def __init__(self, handle: Handle, holds: Holds, pause_pods: PausePods) -> None:
        self._handle, self._holds, self._pause_pods = handle, holds, pause_pods
        self._bookings: dict[Hold, _Booking] = {}
        self._by_node: dict[str, dict[Hold, _Booking]] = {}
        self._needs: dict[str, dict[tuple[Hold, ...], list[_Need]]] = {}

    def __bool__(self) -> bool:
        return bool(self._bookings)

    @property
    def nodes(self) -> Mapping[str, Collection[Hold]]:
        """The holds that are lent on each node, or for which it is being drained."""
        return self._by_node

    def note(self, hold: Hold) -> None:
        """Follow a change to the hold's node, size or start."""
        old, new = self._bookings.get(hold), None
        if node := hold.draining or (hold.is_early and hold.phase is not Phase.USED and hold.node):
            room = hold.whole.without(hold.consuming_pods.values()).left
            new = _Booking(hold.spec.start, node, room, bool(hold.node))
        if old and new != old:
            self.node_changed(old.node)
            del self._bookings[hold], self._by_node[old.node][hold]
            if not self._by_node[old.node]:
                del self._by_node[old.node]
        if new and new != old:
            self.node_changed(new.node)
            self._bookings[hold] = self._by_node.setdefault(new.node, {})[hold] = new

    def node_changed(self, name: str) -> None:
        self._needs.pop(name, None)

    # Who will have left

    def leaves_by(self, pod: Pod, moment: float) -> bool:
        """Whether a placed pod's room will be free. A reusable hold takes its consumers' back."""
        if pod.is_hold or pod.declared_end(self._handle.now()) > moment:
            return False
        hold = self._holds.used_by(pod)
        return hold is None or hold.spec.single_use

    def leaving_by(self, moment: float, what_if: WhatIf | None) -> Iterator[Pod]:
        """The pods whose room a hold that starts then may count on."""
        ending = [placement.pod for placement in self._handle.ledger.index(_ends)[True]]
        # What an earlier replica has left of such a pod has its UID, but no deadline.
        drawn_on = what_if.removed.values() if what_if else ()
        return (pod for pod in (*ending, *drawn_on) if self.leaves_by(pod, moment))

    def borrowers(self, hold: Hold) -> list[Pod]:
        node = self._handle.node(hold.node) if hold in self._bookings else None
        return [pod for pod in node.pods if self.leaves_by(pod, hold.spec.start)] if node else []

    def lent_by(self, hold: Hold) -> Amounts:
        """The part of the hold that its borrowers cover. The holds that start first go first."""
        lent: Counter[str] = Counter()
        if not (borrowers := self.borrowers(hold)):
            return lent
        taken: Counter[str] = Counter()
        for other, booking in self._in_order(hold.node):
            if booking.is_placed:
                leaving = _total([pod for pod in borrowers if self.leaves_by(pod, booking.start)])
                lent = (leaving - taken) & Counter(booking.room)
                taken += lent
            if other is hold:
                break
        return lent

    def open_to(self, end: float) -> Iterator[Pod]:
        """The entries of the holds that a pod with this declared end may borrow."""
        for hold, booking in self._bookings.items() if end < inf else ():
            if end <= booking.start and (entry := hold.usage.entry):
                yield entry

    # What a node must have room for

    def obstacle(
        self, pod: Pod, end: float, node: NodeInfo, *, yields_to_drains: bool
    ) -> Hold | None:
        """A hold that would lack room at its start, were the pod on this node or view."""
        # A Reservation's placeholders are what its drains are for.
        own = placeholder.stored.uid if (placeholder := self._holds.of_placeholder(pod)) else None
        set_aside = self._set_aside(node)
        holds = tuple(
            hold
            for hold, booking in self._in_order(node.name)
            if hold.key not in set_aside
            and (booking.is_placed or (yields_to_drains and hold.stored.uid != own))
        )
        for hold, amounts in self._needs_of(node, holds):
            if hold.spec.start < end and _lacks(node, hold, amounts, pod.requests):
                return hold
        return None

    def is_overbooked(self, hold: Hold) -> bool:
        """Whether the pods that will stay on a placed hold's node leave it too little."""
        node = self._handle.node(hold.node) if hold in self._bookings else None
        if node is None:
            return False
        placed = tuple(other for other, booking in self._in_order(node.name) if booking.is_placed)
        needs = self._needs_of(node, placed)
        return any(other is hold and _lacks(node, hold, amounts) for other, amounts in needs)

    def needed(self, node: NodeInfo, hold: Hold) -> Counter[str]:
        """What others will have of the node when this unplaced hold starts."""
        others = [
            other
            for other, booking in self._in_order(node.name)
            if booking.is_placed or other.stored.uid != hold.stored.uid
        ]
        return self._amounts(node, others, hold.spec.start, until=inf)

    def _set_aside(self, view: NodeInfo) -> set[str]:
        """The holds that a view is without, by key: it asks what would fit were they gone."""
        node = self._handle.node(view.name) if any(pod.is_hold for pod in view.removed) else None
        return {pod.key for pod in node.pods} - {pod.key for pod in view.pods} if node else set()

    def _in_order(self, name: str) -> list[tuple[Hold, _Booking]]:
        bookings = self._by_node.get(name, {}).items()
        return sorted(bookings, key=lambda pair: (pair[1].start, pair[0].key))

    def _needs_of(self, node: NodeInfo, holds: tuple[Hold, ...]) -> list[_Need]:
        kept = {} if node.is_view else self._needs.setdefault(node.name, {})
        if holds not in kept:
            starts = {hold.spec.start for hold in holds}
            at = {start: self._amounts(node, holds, start, until=start) for start in starts}
            kept[holds] = [_Need(hold, at[hold.spec.start]) for hold in holds]
        return kept[holds]

    def _amounts(
        self, node: NodeInfo, holds: Collection[Hold], moment: float, until: float
    ) -> Counter[str]:
        """The pods that stay past `moment`, and those of the holds that have started `until`."""
        keys, twice = {hold.key for hold in holds}, self._pause_pods.counted_twice
        staying = [pod for pod in node.pods if not self.leaves_by(pod, moment)]
        amounts = _total(
            [
                pod
                for pod in staying
                if not (pod.is_hold and (pod.key in keys or twice.get(pod.key) is pod))
            ]
        )
        for booking in map(self._bookings.__getitem__, holds):
            if booking.start <= until:
                amounts.update(booking.room)
        return amounts


def stays_with_its_node(pod: Pod) -> bool:
    """Whether it is a DaemonSet's or a static pod, which no drain gets rid of."""
    return pod.static or pod.derived(_is_daemon)


def _is_daemon(pod: Pod) -> bool:
    return (pod.controller or {}).get("kind") == "DaemonSet"


def _ends(placement: Placement) -> list[bool]:
    return [True] if placement.pod.declared_end(0) < inf else []


def _total(pods: Collection[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(pod.requests)
    return total


def _lacks(node: NodeInfo, hold: Hold, needed: Amounts, plus: Amounts | None = None) -> bool:
    """In a resource of the hold's that the node counts and, given `plus`, that it adds to."""
    return any(
        needed.get(name, 0) + (plus or {}).get(name, 0) > node.allocatable[name]
        for name in hold.whole.capacity
        if name in node.allocatable and (plus is None or plus.get(name))
    )
