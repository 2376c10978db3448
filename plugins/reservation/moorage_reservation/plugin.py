"""The hooks."""

from collections.abc import Set

import numpy as np

from moorage import (
    Change,
    CycleState,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_reservation.args import ReservationArgs
from moorage_reservation.book import Book, concerns
from moorage_reservation.hold import Hold
from moorage_reservation.names import REQUIRES, TOOK
from moorage_reservation.offers import (
    Plan,
    could_take_if_empty,
    has_room_on,
    plan_for_placeholder,
    plan_for_pod,
)
from moorage_reservation.stored import Stored

ELSEWHERE = Status.unresolvable("node(s) were not among the reservation's nodes")
HOLD_IS_FULL = Status.unschedulable("node(s) had too little of the reservation left")
HOLD_WENT = Status.unschedulable("the reservation changed while the pod was being scheduled")
NO_PRE_FILTER = Status.unresolvable("the profile must enable Reservation at preFilter")

_HAND_OVER_SECONDS = 30
_UNRANKED = (float("inf"),)


class Reservation(Plugin):
    """Hold room for a Reservation's replicas, and hand it to the pods that own it."""

    args: ReservationArgs
    also_listed_at = ("postFilter", "preScore", "score", "bind", "postBind")

    def __init__(self) -> None:
        self._book = self.handle.shared(Book)
        self._book.profiles[self.handle.profile] = (self.handle, self.args)

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | Set[str] | None:
        book = self._book
        for pause_pod in book.covered.values():
            state.offer_hold(pause_pod)  # To everyone, or its room would count twice.
        plan = self._plan(state, pod)
        if not isinstance(plan, Plan):
            return plan or Status.skip()
        state[self] = plan
        for hold in (*plan.offers.values(), *plan.crowded.values()):
            if hold.entry:
                state.offer_hold(hold.entry)
        return plan.only

    def _plan(self, state: CycleState, pod: Pod) -> Plan | Status | None:
        if not pod.placeholder:
            return plan_for_pod(self._book, pod, state.what_if.removed if state.what_if else ())
        hold = self._book.hold_of(pod)
        return plan_for_placeholder(hold) if hold else None

    @hookimpl
    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | Status | None:
        plan: Plan | None = state.get(self)
        if plan is None:
            # Only PreFilter can offer a hold, and such a pod must not run without one.
            return NO_PRE_FILTER if pod.annotations.get(REQUIRES) else None
        if plan.only is None:
            return None
        rows, crowded = list(nodes), plan.crowded
        elsewhere = [node.name not in plan.only for node in rows]
        full = [n.name in crowded and not has_room_on(n, crowded[n.name], pod) for n in rows]
        rejections = Rejections.where(np.array(elsewhere, bool), ELSEWHERE)
        return rejections.otherwise(np.array(full, bool), HOLD_IS_FULL)

    @hookimpl
    def choose_nodes(self, state: CycleState, nodes: Nodes) -> Mask | None:
        plan: Plan | None = state.get(self)
        if not (plan and plan.ranks):
            return None
        ranks = [plan.ranks.get(name, _UNRANKED) for name in nodes.names]
        best = min(ranks, default=_UNRANKED)
        return np.array([rank == best for rank in ranks], bool)

    @hookimpl
    def spare_victim(self, pod: Pod, victim: Pod) -> bool | None:
        book = self._book
        if not book.holds:
            return None
        if pod.placeholder and book.hold_of(pod):
            return True
        if victim.key in book.pause_pods and victim.key in book.holds:
            return True
        # A consumer's room goes back to its hold, which only another owner can gain from.
        hold = book.hold_used_by(victim, victim.node_name)
        return True if hold and not hold.used and not could_take_if_empty(hold, pod) else None

    @hookimpl
    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """The claim itself was made as the pod entered the ledger, and leaves with it."""
        plan: Plan | None = state.get(self)
        hold = plan and (plan.offers.get(node_name) or plan.crowded.get(node_name))
        return HOLD_WENT if hold and pod.uid not in hold.consumers else None

    @hookimpl
    def permit(self, pod: Pod) -> Status | None:
        hold = self._book.hold_of(pod) if pod.placeholder else None
        return hold.booking.assembly.permit(hold) if hold else None

    @hookimpl
    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        plan: Plan | None = state.get(self)
        if pod.placeholder:
            return Status.skip_bind() if self._book.hold_of(pod) else None
        hold = plan and plan.offers.get(node_name)
        if not hold:
            return None
        state.binding_annotations[TOOK] = hold.name
        return await self._hand_over(hold, pod) if hold.pause.is_in_the_way else None

    async def _hand_over(self, hold: Hold, pod: Pod) -> Status | None:
        if pod.uid not in hold.consumers:
            return HOLD_WENT
        try:
            asked = hold.pause.ask_to_hand_over(pod)
            problem = await self.handle.wait_for(asked, _HAND_OVER_SECONDS)
        except TimeoutError:
            problem = f'pause pod "{hold.name}" did not go in {_HAND_OVER_SECONDS} seconds'
        if not problem:
            return None
        return Status.error(problem) if pod.uid in hold.consumers else Status.unschedulable(problem)

    @hookimpl
    def attempt_failed(self, pod: Pod, status: Status) -> None:
        # One that was withdrawn fails too, perhaps after its successor has been queued.
        is_current = pod.placeholder and self.handle.pods.get(pod.uid) is pod
        if is_current and (hold := self._book.hold_of(pod)):
            hold.booking.assembly.failed(hold, status)
            hold.booking.progressed()

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(self._book.reservations, Change.ANY, _is_about),
            Trigger(Source.PLACED_POD, Change.DELETE | Change.SCALE_DOWN, self._frees_room_for),
            Trigger(Source.NODE, Change.ADD | Change.ALLOCATABLE | Change.LABELS | Change.TAINTS),
            Trigger(Source.OWN_POD, Change.LABELS | Change.ANNOTATIONS | Change.OTHER),
        ]

    def _frees_room_for(self, pod: Pod, old: Pod, _: Pod | None) -> bool:
        if not pod.placeholder:
            return old.node_name in self._book.on_node
        # A rollback frees nothing that was not free before; Assembly's timer sees to those.
        watched = self.handle.pods.get(old.uid)
        return watched is None or bool(watched.node_name)


def _is_about(pod: Pod, old: Stored | None, new: Stored | None) -> bool:
    return any(concerns(stored, pod) for stored in (old, new) if stored)
