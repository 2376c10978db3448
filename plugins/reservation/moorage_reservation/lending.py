"""Room that is needed from a `startTime`, and until then is for pods that will have ended.

A hold's ledger entry shrinks by what those pods request, so a node's totals are the most that it
will ever carry. What the ledger cannot show is judged here: that their room goes to the hold as
they leave, and the room that is still being drained for a hold.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from math import inf
from typing import NamedTuple

import numpy as np

from moorage import Handle, NodeInfo, Nodes, Pod, Rejections, Status, format_time
from moorage_reservation.hold import NO_LOAN, Hold, Loan, Phase
from moorage_reservation.holds import Holds
from moorage_reservation.pause import PausePods
from moorage_reservation.room import Amounts, positive

_PLENTY = 2**62
# The declared end of a pod that has yet to start moves with the clock.
_FRESH_SECONDS = 1


class _Start(NamedTuple):
    time: float
    reservation: str


class _Booking(NamedTuple):
    start: _Start
    node: str
    room: Amounts
    is_placed: bool
    """Else the node is only being drained."""


class _Leaving(NamedTuple):
    as_of: float
    by_node: dict[str, tuple[Pod, ...]]
    stale_nodes: set[str]


class Lending:
    """False while no Reservation is in its `drainFor`, and then it costs nothing."""

    def __init__(self, handle: Handle, holds: Holds, pause_pods: PausePods) -> None:
        self._handle, self._holds, self._pause_pods = handle, holds, pause_pods
        self._bookings: dict[Hold, _Booking] = {}
        self._by_node: dict[str, dict[Hold, _Booking]] = {}
        self._starts: Counter[_Start] = Counter()
        self._loans: dict[str, dict[Hold, Loan]] = {}
        self._leaving: dict[float, _Leaving] = {}

    def __bool__(self) -> bool:
        return bool(self._bookings)

    def holds_on(self, node_name: str) -> Collection[Hold]:
        """Those that may be lent there, or for which the node is being drained."""
        return self._by_node.get(node_name, ())

    def note(self, hold: Hold) -> None:
        """Follow a change to the hold's node, size or start."""
        old, new = self._bookings.get(hold), None
        if node := hold.draining or (hold.is_early and hold.phase is not Phase.USED and hold.node):
            room = hold.whole.without(hold.consuming_pods.values()).left
            new = _Booking(_Start(hold.spec.start, hold.stored.key), node, room, bool(hold.node))
        if old and new != old:
            del self._bookings[hold], self._by_node[old.node][hold]
            if not self._by_node[old.node]:
                del self._by_node[old.node]
            self._starts -= Counter([old.start])
            self._rebooked(old.node)
        if new and new != old:
            self._bookings[hold] = self._by_node.setdefault(new.node, {})[hold] = new
            self._starts[new.start] += 1
            self._rebooked(new.node)

    def _rebooked(self, name: str) -> None:
        self._loans.pop(name, None)
        self._handle.invalidate(name)

    # Who will have left

    def leaving_by(self, moment: float) -> Mapping[str, tuple[Pod, ...]]:
        """By node, the real pods whose room a hold that starts then may count on."""
        now, nodes = self._handle.now(), self._handle.node_store
        self._leaving = {
            at: kept for at, kept in self._leaving.items() if now - kept.as_of < _FRESH_SECONDS
        }
        if moment not in self._leaving:
            self._leaving[moment] = _Leaving(now, {}, set(nodes))
        _, by_node, stale_nodes = self._leaving[moment]
        while stale_nodes:
            by_node.pop(name := stale_nodes.pop(), None)
            if pods := self._those_leaving(nodes.get(name), moment):
                by_node[name] = tuple(pods)
        return by_node

    def node_changed(self, name: str) -> None:
        self._loans.pop(name, None)
        for kept in self._leaving.values():
            kept.stale_nodes.add(name)

    def loan_of(self, hold: Hold) -> Loan:
        node = self._handle.node(hold.node) if hold in self._bookings else None
        if node and node.name not in self._loans:
            self._loans[node.name] = dict(self._loans_on(node))
        return self._loans[node.name][hold] if node else NO_LOAN

    def _loans_on(self, node: NodeInfo) -> Iterator[tuple[Hold, Loan]]:
        """What borrowers request covers the holds that start first, and then the next."""
        bookings, lent = self._minded(node, False, ""), Counter[str]()
        in_order = sorted(bookings, key=lambda hold: (bookings[hold].start, hold.key))
        for start, holds in groupby(in_order, key=lambda hold: bookings[hold].start):
            borrowers = self._those_leaving(node, start.time)
            is_awaited = any(self._handle.ledger[pod.uid].assumed for pod in borrowers)
            leaving, needed = _total(borrowers), self._amounts(node, bookings, start.time)
            short = {name for name, amount in node.allocatable.items() if needed[name] > amount}
            for hold in holds:
                room = bookings[hold].room
                amounts = positive({n: min(room[n], leaving[n] - lent[n]) for n in room})
                lent.update(amounts)
                # With NUMA zones, a borrower may need a hold's room that the totals do not show.
                is_claimed = is_awaited and bool(amounts or hold.annotations)
                yield hold, Loan(amounts, is_claimed, not short.isdisjoint(room))

    def open_to(self, end: float) -> Iterator[Pod]:
        """The entries of the holds that a pod with this declared end may borrow."""
        for hold, booking in self._bookings.items() if end < inf else ():
            if end <= booking.start.time and (entry := hold.usage.entry):
                yield entry

    def _those_leaving(self, node: NodeInfo | None, moment: float) -> list[Pod]:
        return [pod for pod in node.pods if self._leaves_by(pod, moment)] if node else []

    def _leaves_by(self, pod: Pod, moment: float) -> bool:
        """Whether a placed pod's room will be free. A reusable hold takes its consumers' back."""
        if pod.is_hold or pod.declared_end(self._handle.now()) > moment:
            return False
        hold = self._holds.used_by(pod)
        return hold is None or hold.spec.single_use

    # What a node must have room for

    def reject(
        self, rejections: Rejections, pod: Pod, end: float, nodes: Nodes, *, minds_drains: bool
    ) -> None:
        """Add the rows where the pod, if it stays until `end`, would leave a hold short."""
        # A Reservation's placeholders are what its drains are for.
        own = hold.stored.key if (hold := self._holds.of_placeholder(pod)) else ""
        for start in sorted(start for start in self._starts if start.time < end):
            is_short = nodes.column(self._is_booked, start, dtype=bool).copy()
            booked = nodes.take(is_short)
            lacks = np.zeros(len(booked), bool)
            for name, amount in pod.requests.items() if len(booked) else ():
                free = booked.column(self._free, name, start, minds_drains, own, reads_pods=True)
                lacks |= free < amount if amount else False
            is_short[is_short.nonzero()] = lacks
            rejections.otherwise(is_short, _kept_for(start))

    def needed(self, node: NodeInfo, hold: Hold) -> Counter[str]:
        """What others will have of the node when this unplaced hold starts."""
        return self._amounts(node, self._minded(node, True, hold.stored.key), hold.spec.start)

    # These two are columns, which `_rebooked` invalidates.

    def _is_booked(self, node: NodeInfo, start: _Start) -> bool:
        return any(booking.start == start for booking in self._by_node.get(node.name, {}).values())

    def _free(self, node: NodeInfo, resource: str, start: _Start, drains: bool, own: str) -> int:
        """What will be left at that start; plenty unless the Reservation needs some of it."""
        bookings = self._minded(node, drains, own)
        is_wanted = any(each.start == start and resource in each.room for each in bookings.values())
        if not (is_wanted and resource in node.allocatable):
            return _PLENTY
        free = node.allocatable[resource] - self._amounts(node, bookings, start.time)[resource]
        return max(min(free, _PLENTY), -1)

    def _minded(self, node: NodeInfo, drains: bool, own: str) -> dict[Hold, _Booking]:
        """Not the holds that a view is without, since it asks what would fit were they gone."""
        whole = self._handle.node(node.name) if any(pod.is_hold for pod in node.removed) else None
        gone = {pod.key for pod in whole.pods} - {pod.key for pod in node.pods} if whole else ()
        return {
            hold: booking
            for hold, booking in self._by_node.get(node.name, {}).items()
            if hold.key not in gone and (booking.is_placed or (drains and hold.stored.key != own))
        }

    def _amounts(
        self, node: NodeInfo, bookings: Mapping[Hold, _Booking], moment: float
    ) -> Counter[str]:
        """What the node will carry then: the pods that stay, and the holds that have started."""
        keys, twice = {hold.key for hold in bookings}, self._pause_pods.counted_twice
        amounts = _total(
            pod
            for pod in node.pods
            if not (pod.is_hold and (pod.key in keys or twice.get(pod.key) is pod))
            and not self._leaves_by(pod, moment)
        )
        for booking in bookings.values():
            if booking.start.time <= moment:
                amounts.update(booking.room)
        return amounts


def _total(pods: Iterable[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        total.update(pod.requests)
    return total


def _kept_for(start: _Start) -> Status:
    welcome = f"pods whose activeDeadlineSeconds end them by {format_time(start.time)}"
    return Status.unschedulable(
        f"node(s) were kept for Reservation {start.reservation} (open to {welcome})"
    )
