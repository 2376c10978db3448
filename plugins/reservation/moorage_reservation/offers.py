"""Which holds a pod may take, and which it should prefer. Nothing here changes anything."""

from moorage import NodeInfo, Pod, Status, format_time
from moorage_reservation.controller import Controller
from moorage_reservation.hold import Hold, Phase, Usage
from moorage_reservation.names import REQUIRES
from moorage_reservation.options import BestHolds, Options, Rank, admits
from moorage_reservation.replicas import Replicas
from moorage_reservation.status import summary_of
from moorage_reservation.what_if import Changes


def options_for_placeholder(hold: Hold) -> Options:
    task = next(task for task in hold.spec.tasks if task.name == hold.task)
    ranks: dict[str, Rank] = {name: (at,) for at, name in enumerate(task.preferred_nodes)}
    pinned = task.template["spec"].get("nodeName")
    return Options(ranks, only={pinned} if pinned else None)


def options_for_pod(controller: Controller, pod: Pod, changes: Changes) -> Options | Status | None:
    """None if no Reservation has anything for the pod, nor the pod any need of one."""
    if name := pod.annotations.get(REQUIRES):
        if required := controller.named(f"{pod.namespace}/{name}"):
            return _within(required, controller.best_holds, pod, changes)
        return _missing(controller, pod, name)
    if not (owned := controller.owned_by(pod)):
        return None
    for replicas in owned:
        if replicas.placing.is_undecided:
            return _being_placed(replicas)
    options = controller.best_holds.of(owned, pod, changes)
    return options if options.holds else None


def could_take_if_empty(hold: Hold, pod: Pod) -> bool:
    return hold.stored.concerns(pod) and hold.stored.is_for(pod) and admits(hold, hold.whole, pod)


def has_room_on(node: NodeInfo, hold: Hold, usage: Usage, pod: Pod) -> bool:
    """Whether the hold would admit the pod on this view, which may lack some of its consumers."""
    staying = [other for other in node.pods if other.uid in usage.consumers]
    return len(staying) < len(usage.consumers) and admits(hold, hold.whole.without(staying), pod)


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


def _within(replicas: Replicas, best: BestHolds, pod: Pod, changes: Changes) -> Options | Status:
    if replicas.spec.problem:
        return Status.pending(f"{replicas} is invalid: {replicas.spec.problem}")
    if not replicas.stored.is_for(pod):
        return Status.pending(f"{replicas} does not list this pod among its owners")
    if replicas.is_early:
        return Status.pending(f"{replicas} starts at {format_time(replicas.spec.start)}")
    if replicas.placing.is_undecided:
        return _being_placed(replicas)
    if not any(hold.phase is Phase.RECORDED for hold in replicas.holds.values()):
        summary = summary_of(replicas)
        return Status.pending(f"{replicas} holds no room ({summary.phase}: {summary.message})")
    options = best.of([replicas], pod, changes)
    # A consumer that only a what-if has placed is never a victim.
    for hold in [h for h in replicas.holds.values() if h.consumers and h.phase is Phase.RECORDED]:
        if hold.node not in options.holds and could_take_if_empty(hold, pod):
            options.crowded.setdefault(hold.node, hold)
    options.only = options.holds.keys() | options.crowded.keys()
    if not options.only:
        return Status.unresolvable(f"{replicas} has no hold that fits this pod")
    return options
