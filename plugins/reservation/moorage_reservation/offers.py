"""Which holds a pod may take, and which it should prefer. Nothing here changes anything."""

from dataclasses import dataclass, field
from typing import Self

from moorage import NodeInfo, Pod, Status
from moorage_reservation.controller import Controller
from moorage_reservation.hold import Hold, Phase, Usage
from moorage_reservation.names import REQUIRES
from moorage_reservation.replicas import Replicas
from moorage_reservation.room import Room
from moorage_reservation.status import summary_of
from moorage_reservation.what_if import Changes

Rank = tuple[float, ...]


@dataclass
class Options:
    """Where one attempt's pod may go, by node name. The lowest rank is preferred."""

    ranks: dict[str, Rank] = field(default_factory=dict)
    holds: dict[str, Hold] = field(default_factory=dict)
    crowded: dict[str, Hold] = field(default_factory=dict)
    """Holds that the pod could take only if consumers were evicted."""
    only: set[str] | None = None

    def clone(self) -> Self:
        return self


def options_for_placeholder(hold: Hold) -> Options:
    task = next(task for task in hold.spec.tasks if task.name == hold.task)
    ranks: dict[str, Rank] = {name: (at,) for at, name in enumerate(task.preferred_nodes)}
    pinned = task.template["spec"].get("nodeName")
    return Options(ranks, only={pinned} if pinned else None)


def options_for_pod(controller: Controller, pod: Pod, changes: Changes) -> Options | Status | None:
    """None if no Reservation has anything for the pod, nor the pod any need of one."""
    if name := pod.annotations.get(REQUIRES):
        required = controller.named(f"{pod.namespace}/{name}")
        return _within(required, pod, changes) if required else _missing(controller, pod, name)
    options = Options()
    for replicas in controller.owned_by(pod):
        if replicas.placing.is_undecided:
            return _being_placed(replicas)
        _add_holds(options, replicas, pod, changes)
    return options if options.holds else None


def could_take_if_empty(hold: Hold, pod: Pod) -> bool:
    return hold.stored.concerns(pod) and hold.stored.is_for(pod) and _admits(hold, hold.whole, pod)


def has_room_on(node: NodeInfo, hold: Hold, usage: Usage, pod: Pod) -> bool:
    """Whether the hold would admit the pod on this view, which may lack some of its consumers."""
    staying = [other for other in node.pods if other.uid in usage.consumers]
    return len(staying) < len(usage.consumers) and _admits(hold, hold.whole.without(staying), pod)


def _missing(controller: Controller, pod: Pod, name: str) -> Status:
    key, subject = f"{pod.namespace}/{name}", f'reservation "{name}"'
    reservations = controller.reservations
    if not reservations.served:
        return Status.pending(f"{subject} was not found: the Reservation CRD is not installed")
    if problem := reservations.malformed.get(key):
        return Status.pending(f"{subject} is invalid: {problem}")
    stored = reservations.get(key)
    if stored and not stored.terminating:
        return Status.pending(f'{subject} is for the scheduler "{stored.spec.scheduler_name}"')
    return Status.pending(f'{subject} was not found in namespace "{pod.namespace}"')


def _being_placed(replicas: Replicas) -> Status:
    return Status.pending(f"{replicas} is being placed")


def _within(replicas: Replicas, pod: Pod, changes: Changes) -> Options | Status:
    if replicas.spec.problem:
        return Status.pending(f"{replicas} is invalid: {replicas.spec.problem}")
    if not replicas.stored.is_for(pod):
        return Status.pending(f"{replicas} does not list this pod among its owners")
    if replicas.placing.is_undecided:
        return _being_placed(replicas)
    recorded = [hold for hold in replicas.holds.values() if hold.phase is Phase.RECORDED]
    if not recorded:
        summary = summary_of(replicas)
        return Status.pending(f"{replicas} holds no room ({summary.phase}: {summary.message})")
    options = Options()
    _add_holds(options, replicas, pod, changes)
    for hold in recorded:
        # A consumer that only a what-if has placed is never a victim.
        if hold.consumers and hold.node not in options.holds and could_take_if_empty(hold, pod):
            options.crowded.setdefault(hold.node, hold)
    options.only = options.holds.keys() | options.crowded.keys()
    if not options.only:
        return Status.unresolvable(f"{replicas} has no hold that fits this pod")
    return options


def _add_holds(options: Options, replicas: Replicas, pod: Pod, changes: Changes) -> None:
    """One hold a node: a pod that drew on several would leave their other owners short."""
    ranks = options.ranks
    rank_of: dict[Room, Rank | None] = {}
    for hold in replicas.holds.values():
        _, room, _, is_on_offer = changes.get(hold) or hold.usage
        if is_on_offer:
            if room not in rank_of:
                rank_of[room] = room.misfit(pod) if _admits(hold, room, pod) else None
            if (rank := rank_of[room]) and (hold.node not in ranks or rank < ranks[hold.node]):
                ranks[hold.node], options.holds[hold.node] = rank, hold


def _admits(hold: Hold, room: Room, pod: Pod) -> bool:
    required = bool(pod.annotations.get(REQUIRES))
    return room.admits(pod, restricted=hold.spec.restricted, required=required)
