"""Which holds a pod may take, and which it should prefer. Nothing here changes anything."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping
from dataclasses import dataclass, field

from moorage import NodeInfo, Pod, Status
from moorage_reservation.amounts import Amounts, left_by
from moorage_reservation.book import Book
from moorage_reservation.booking import Booking
from moorage_reservation.hold import Hold
from moorage_reservation.names import REQUIRES
from moorage_reservation.status import summary_of

Rank = tuple[float, ...]


@dataclass
class Plan:
    """One attempt's options, by node name. The lowest rank is preferred."""

    ranks: dict[str, Rank] = field(default_factory=dict)
    offers: dict[str, Hold] = field(default_factory=dict)
    crowded: dict[str, Hold] = field(default_factory=dict)
    """Holds that the pod could take only if consumers were evicted."""
    only: set[str] | None = None

    def clone(self) -> Plan:
        return self


def plan_for_placeholder(hold: Hold) -> Plan | Status:
    booking = hold.booking
    if stall := booking.assembly.stall(hold):
        return stall
    preferred = booking.tasks[hold.task].preferred_nodes
    pinned = booking.shapes[hold.task].pinned_to
    ranks: dict[str, Rank] = {name: (position,) for position, name in enumerate(preferred)}
    return Plan(ranks, only={pinned} if pinned else None)


def plan_for_pod(book: Book, pod: Pod, taken: Container[str]) -> Plan | Status | None:
    """None if no Reservation has anything for the pod, nor the pod any need of one.

    `taken` has the UIDs of the holds that a what-if has drawn on.
    """
    named = book.bookings.get(pod.namespace)
    if name := pod.annotations.get(REQUIRES):
        booking = named and named.get(name)
        return _plan_within(booking, pod, taken) if booking else _missing(book, pod, name)
    if not named:
        return None
    plan = Plan()
    for booking in named.values():
        if not booking.ended and booking.is_for(pod):
            if booking.keeps_owners_waiting:
                return _being_placed(booking)
            _add_offers(plan, booking, pod, taken, required=False)
    return plan if plan.offers else None


def could_take_if_empty(hold: Hold, pod: Pod) -> bool:
    required = pod.annotations.get(REQUIRES)
    if required and required != hold.booking.stored.name:
        return False
    return hold.booking.is_for(pod) and _admits(hold, hold.capacity, pod, required=bool(required))


def has_room_on(node: NodeInfo, hold: Hold, pod: Pod) -> bool:
    """Whether the hold would admit the pod on this view, which may lack some of its consumers."""
    staying = [other for other in node.pods if other.uid in hold.consumers]
    evicts = len(staying) < len(hold.consumers)
    return evicts and _admits(hold, left_by(staying, hold.capacity), pod, required=True)


def _missing(book: Book, pod: Pod, name: str) -> Status:
    key, subject = f"{pod.namespace}/{name}", f'reservation "{name}"'
    reservations = book.reservations
    if not reservations.served:
        return Status.pending(f"{subject} was not found: the Reservation CRD is not installed")
    if problem := reservations.malformed.get(key):
        return Status.pending(f"{subject} is invalid: {problem}")
    stored = reservations.get(key)
    if stored and not stored.raw["metadata"].get("deletionTimestamp"):
        return Status.pending(f'{subject} is for the scheduler "{stored.spec.scheduler_name}"')
    return Status.pending(f'{subject} was not found in namespace "{pod.namespace}"')


def _being_placed(booking: Booking) -> Status:
    return Status.pending(f"{booking} is being placed")


def _plan_within(booking: Booking, pod: Pod, taken: Container[str]) -> Plan | Status:
    if booking.spec.problem:
        return Status.pending(f"{booking} is invalid: {booking.spec.problem}")
    if not booking.is_for(pod):
        return Status.pending(f"{booking} does not list this pod among its owners")
    if booking.keeps_owners_waiting:
        return _being_placed(booking)
    open_holds = [hold for hold in booking.holds.values() if hold.is_open]
    if not open_holds:
        summary = summary_of(booking)
        return Status.pending(f"{booking} holds no room ({summary.phase}: {summary.message})")
    plan = Plan()
    _add_offers(plan, booking, pod, taken, required=True)
    for hold in open_holds:
        if hold.consumers and hold.node not in plan.offers and could_take_if_empty(hold, pod):
            plan.crowded.setdefault(hold.node, hold)
    plan.only = plan.offers.keys() | plan.crowded.keys()
    return plan if plan.only else Status.unresolvable(f"{booking} has no hold that fits this pod")


def _add_offers(
    plan: Plan, booking: Booking, pod: Pod, taken: Container[str], *, required: bool
) -> None:
    """One hold a node: a pod that drew on several would leave their other owners short."""
    rank_of: dict[Hashable, Rank | None] = {}
    for hold in booking.holds.values():
        if not hold.is_on_offer or (
            booking.spec.single_use and hold.entry and hold.entry.uid in taken
        ):
            continue
        # Most holds are untouched and alike, so one answer serves for many.
        kind = hold if hold.consumers else (hold.task, hold.template_hash, *hold.room.items())
        if kind not in rank_of:
            fits = _admits(hold, hold.room, pod, required=required)
            rank_of[kind] = _misfit(hold, pod) if fits else None
        rank = rank_of[kind]
        if rank and (hold.node not in plan.ranks or rank < plan.ranks[hold.node]):
            plan.ranks[hold.node], plan.offers[hold.node] = rank, hold


def _admits(hold: Hold, room: Amounts, pod: Pod, *, required: bool) -> bool:
    wanted = {name: amount for name in hold.capacity if (amount := pod.requests.get(name))}
    if not wanted:
        return required or not hold.capacity
    if hold.booking.spec.restricted:
        return all(amount <= room.get(name, 0) for name, amount in wanted.items())
    return any(name in room for name in wanted)


def _misfit(hold: Hold, pod: Pod) -> Rank:
    """What the hold lacks, then what it wastes: a launcher must not use up a worker's hold."""
    lacking = _excess(pod.requests, hold.room)
    if pod.host_ports:
        lacking += len(set(pod.host_ports).difference(hold.spare_ports()))
    return lacking, _excess(hold.room, pod.requests)


def _excess(amounts: Mapping[str, int], other: Mapping[str, int]) -> float:
    """The shares of `amounts` that `other` does not cover, summed."""
    return sum(max(n - other.get(name, 0), 0) / n for name, n in amounts.items() if n)
