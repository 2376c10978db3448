"""The hooks."""

from collections.abc import Mapping, Set
from itertools import repeat
from math import inf

import numpy as np

from moorage import (
    Change,
    CycleState,
    Group,
    Mask,
    Membership,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Quorum,
    Rejections,
    Source,
    Status,
    Trigger,
    WhatIf,
    hookimpl,
)
from moorage_reservation.args import ReservationArgs
from moorage_reservation.controller import Controller
from moorage_reservation.hold import Phase
from moorage_reservation.names import GROUP_KIND, REQUIRES, TOOK
from moorage_reservation.offers import (
    could_take_if_empty,
    has_room_on,
    options_for_placeholder,
    options_for_pod,
)
from moorage_reservation.options import Options
from moorage_reservation.replicas import Profile
from moorage_reservation.stored import Stored
from moorage_reservation.what_if import changes_in, release, take, usage_in

CLOSED = Status.unresolvable("node(s) were cordoned, or tainted against the reservation")
ELSEWHERE = Status.unresolvable("node(s) were not among the reservation's nodes")
HOLD_IS_FULL = Status.unschedulable("node(s) had too little of the reservation left")
HOLD_WENT = Status.unschedulable("the reservation changed while the pod was being scheduled")
TOO_LATE = Status.unschedulable("the pod would no longer end before a reservation starts")
NO_PRE_FILTER = Status.unresolvable("the profile must enable Reservation at preFilter")

_UNRANKED = (float("inf"),)


class Reservation(Plugin):
    """Hold room for a Reservation's replicas, and hand it to the pods that own it."""

    args: ReservationArgs
    also_listed_at = ("postFilter", "preScore", "score", "permit", "bind", "postBind")

    def __init__(self) -> None:
        self._controller = controller = self.handle.shared(Controller)
        self._holds, self._pause_pods = controller.holds, controller.pause_pods
        self._lending = controller.lending
        controller.add_profile(Profile(self.handle, self.args))

    @hookimpl
    def membership(self, pod: Pod) -> Membership | None:
        hold = None if pod.node_name else self._holds.of_placeholder(pod)
        return Membership(GROUP_KIND, hold.stored.key) if hold else None

    @hookimpl
    def quorum(self, group: Group) -> Quorum | Status:
        replicas = self._controller.named(group.key)
        return replicas.quorum() if replicas else HOLD_WENT

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | Set[str] | None:
        for pause_pod in self._pause_pods.counted_twice.values():
            state.offer_hold(pause_pod)  # To everyone, so that its room counts once.
        changes = changes_in(state.what_if)
        options: Options | Status | None = None
        if hold := self._holds.of_placeholder(pod):
            options = options_for_placeholder(hold)
            # Back on a node that it had to leave, it takes in the consumers that stayed.
            for placement in () if hold.spec.single_use else self._holds.takers_of(hold):
                state.offer_hold(placement.pod)
            if hold.is_early:
                _offer_all(state, self._lending.leaving_by(hold.spec.start))
        elif not pod.placeholder:
            options = options_for_pod(self._controller, pod, changes)
        if self._lending and not isinstance(options, Status):
            options = options or Options()
            options.end = self._end_of(pod, options)
            for entry in self._lending.open_to(options.end):
                state.offer_hold(entry)
        if not isinstance(options, Options):
            return options or Status.skip()
        state[self] = options
        _offer_all(state, options.entries)
        for hold in options.crowded.values():
            if crowded := (changes.get(hold) or hold.usage).entry:
                state.offer_hold(crowded)
        return options.only

    @hookimpl
    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | Status | None:
        options: Options | None = state.get(self)
        if options is None:
            # Only PreFilter can offer a hold, and such a pod must not run without one.
            return NO_PRE_FILTER if pod.annotations.get(REQUIRES) else None
        elsewhere, full, closed = np.zeros((3, len(nodes)), bool)
        if pod.placeholder:  # Whatever the profile allows, it would only have to move again.
            closed = nodes.column(NodeInfo.is_closed_to, pod.tolerations, dtype=bool)
        for position, name in enumerate(() if options.only is None else nodes.names):
            if hold := options.crowded.get(name):
                usage = usage_in(state.what_if, hold)
                full[position] = not has_room_on(nodes[position], hold, usage, pod)
            elif options.only and name not in options.only:
                elsewhere[position] = True
        rejections = Rejections.where(elsewhere, ELSEWHERE)
        rejections.otherwise(full, HOLD_IS_FULL).otherwise(closed, CLOSED)
        if self._lending:
            has_a_claim = options.holds or options.crowded or pod.stays_with_node
            self._lending.reject(rejections, pod, options.end, nodes, minds_drains=not has_a_claim)
        return rejections

    @hookimpl
    def choose_nodes(self, state: CycleState, nodes: Nodes) -> Mask | None:
        options: Options | None = state.get(self)
        if not (options and options.ranks):
            return None
        ranks = list(map(options.ranks.get, nodes.names, repeat(_UNRANKED)))
        if not ranks or ranks.count(ranks[0]) == len(ranks):
            return None
        return np.fromiter(map(min(ranks).__eq__, ranks), bool, len(ranks))

    @hookimpl
    def spare_victim(self, pod: Pod, victim: Pod) -> bool | None:
        holds = self._holds
        if not holds:
            return None
        if holds.of_placeholder(pod) or (
            holds.named(victim.key) and self._pause_pods.get(victim.key)
        ):
            return True
        # A consumer's room goes back to its hold, which only another owner can gain from.
        hold = holds.used_by(victim)
        return bool(hold and hold.phase is not Phase.USED and not could_take_if_empty(hold, pod))

    @hookimpl
    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        """The claim itself was made as the pod entered the ledger, and leaves with it."""
        options: Options | None = state.get(self)
        hold = options and (options.holds.get(node_name) or options.crowded.get(node_name))
        return HOLD_WENT if hold and pod.uid not in hold.consumers else None

    @hookimpl
    def try_reserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        options: Options | None = state.get(self)
        if options and state.what_if and (hold := options.holds.get(node_name)):
            take(state.what_if, hold, pod)

    @hookimpl
    def try_release(self, what_if: WhatIf, pod: Pod) -> None:
        for hold in self._holds.on_node(pod.node_name):
            release(what_if, hold, pod)

    @hookimpl
    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if pod.placeholder:
            return Status.skip_bind() if self._holds.of_placeholder(pod) else None
        options: Options | None = state.get(self)
        if options and (status := await self._borrow(pod, options.end, node_name)):
            return status
        hold = options and options.holds.get(node_name)
        if not hold:
            return None
        state.binding_annotations[TOOK] = hold.name
        if not (hold.spec.with_pods or self._pause_pods.may_exist(hold.key)):
            return None
        problem = pod.uid in hold.consumers and await self._controller.hand_over(hold, pod)
        if pod.uid not in hold.consumers:
            return HOLD_WENT
        return Status.error(problem) if problem else None

    @hookimpl
    def attempt_failed(self, pod: Pod, status: Status) -> None:
        hold = self._holds.of_placeholder(pod)
        # One that was withdrawn fails too, perhaps after its successor has been queued.
        if hold and self.handle.pods.get(pod.uid) is pod:
            self._controller.replicas_of(hold).failed(hold, pod, status.message)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(self._controller.reservations, Change.ANY, _is_about),
            Trigger(Source.PLACED_POD, Change.DELETE | Change.SCALE_DOWN, self._was_beside_a_hold),
            Trigger(Source.NODE, Change.ADD | Change.ALLOCATABLE | Change.LABELS | Change.TAINTS),
            Trigger(Source.OWN_POD, Change.LABELS | Change.ANNOTATIONS | Change.OTHER),
        ]

    def _was_beside_a_hold(self, pod: Pod, old: Pod, _: Pod | None) -> bool:
        if self._lending.holds_on(old.node_name):
            return True
        return not pod.placeholder and bool(self._holds.on_node(old.node_name))

    # Before a Reservation starts

    def _end_of(self, pod: Pod, options: Options) -> float:
        """A hold that the pod is, or that would take its room back, does not end with it."""
        end = inf if pod.is_hold else pod.declared_end(self.handle.now())
        return end if end == inf or all(h.spec.single_use for h in options.holds.values()) else inf

    async def _borrow(self, pod: Pod, end: float, node_name: str) -> Status | None:
        """See off the pause pods whose room the pod takes, and check that it is still in time."""
        nearby = dict.fromkeys(
            [*self._holds.on_node(node_name), *self._lending.holds_on(node_name)]
        )
        holds = [hold for hold in nearby if end <= hold.spec.start]
        may_exist = self._pause_pods.may_exist
        while claimed := [hold for hold in holds if hold.loan.is_claimed and may_exist(hold.key)]:
            if problem := await self._controller.see_off(claimed[0]):
                return Status.error(problem)
        # It may have waited long at Permit.
        if any(pod.declared_end(self.handle.now()) > hold.spec.start for hold in holds):
            self.handle.activate([pod])
            return TOO_LATE
        return None


def _offer_all(state: CycleState, holds: Mapping[str, tuple[Pod, ...]]) -> None:
    """`offer_hold` for each, without a call for each."""
    shared = {name: earlier + holds[name] for name, earlier in state.holds.items() if name in holds}
    state.holds.update(holds)
    state.holds.update(shared)


def _is_about(pod: Pod, old: Stored | None, new: Stored | None) -> bool:
    return any(stored.spec.is_timed or stored.concerns(pod) for stored in (old, new) if stored)
