"""The status that a Reservation should have."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import msgspec

from moorage import Obj, format_time
from moorage_reservation.amounts import as_quantities
from moorage_reservation.stored import AVAILABLE, FAILED, PENDING, SUCCEEDED, HoldRecord, PodRecord

if TYPE_CHECKING:
    from moorage_reservation.booking import Booking
    from moorage_reservation.hold import Hold

_NODES_NAMED = 5


class Summary(NamedTuple):
    phase: str
    reason: str
    message: str
    warning: bool = False


def summary_of(booking: Booking) -> Summary:
    if booking.ended == FAILED:
        return Summary(FAILED, "Expired", "its time ran out, and its room was released")
    if booking.ended == SUCCEEDED:
        return Summary(SUCCEEDED, "AllUsed", "every replica was taken by an owner")
    assembly, holds = booking.assembly, booking.holds.values()
    if booking.spec.problem or (booking.problem and not assembly.has_quorum):
        return Summary(PENDING, "Invalid", booking.problem, warning=True)
    if not assembly.has_quorum:
        wanted = f"{booking.spec.min_available} of {len(holds)} replicas must be placed at once"
        if assembly.failure:
            return Summary(PENDING, "Unschedulable", f"{wanted}; {assembly.failure}", warning=True)
        return Summary(PENDING, "Placing", wanted)
    phase = AVAILABLE if booking.was_available else PENDING
    if refusal := next((hold.pause.problem for hold in holds if hold.pause.problem), ""):
        return Summary(phase, "PausePodFailed", refusal, warning=True)
    if phase == PENDING and booking.spec.with_pods and not all(map(_is_kept_by_a_pod, holds)):
        return Summary(PENDING, "CreatingPausePods", "its pause pods are being created")
    placed = f"{len(holds) - len(assembly.unplaced)} of {len(holds)} replicas are placed"
    if not assembly.unplaced:
        return Summary(AVAILABLE, "AllPlaced", placed)
    obstacle = booking.problem or assembly.failure
    return Summary(AVAILABLE, "PartlyPlaced", f"{placed}; {obstacle}" if obstacle else placed)


def holds_to_record(booking: Booking) -> dict[Hold, HoldRecord]:
    """Short of a quorum nothing new is promised, so a restart finds all of them or none."""
    complete = booking.assembly.has_quorum
    holds = [hold for hold in booking.holds.values() if hold.node and (hold.recorded or complete)]
    return {hold: _record(hold) for hold in holds}


def render(booking: Booking, summary: Summary, records: list[HoldRecord], previous: Obj) -> Obj:
    used = sum(record.used for record in records)
    status = {
        "phase": summary.phase,
        "reason": summary.reason,
        "message": summary.message,
        "observedGeneration": booking.stored.raw["metadata"].get("generation") or 1,
        "replicas": sum(task.replicas for task in booking.spec.tasks),
        "held": len(records) - used,
        "used": used,
        "holds": msgspec.to_builtins(records),
    }
    if booking.spec.deadline is not None:
        status["expiresAt"] = format_time(booking.spec.deadline)
    crowded = [record.node_name for record in records if record.overrun]
    overrun = ("HoldOverrun", overrun_message(crowded)) if crowded else ("Intact", "")
    now = format_time(booking.handle.now())
    status["conditions"] = [
        _condition("Available", summary.phase == AVAILABLE, summary[1:3], previous, now),
        _condition("Overrun", bool(crowded), overrun, previous, now),
    ]
    return status


def overrun_message(nodes: list[str]) -> str:
    names = sorted(set(nodes))
    more = f" and {len(names) - _NODES_NAMED} more" if len(names) > _NODES_NAMED else ""
    listed = ", ".join(names[:_NODES_NAMED])
    return f"held room was overrun by pods that this scheduler did not place, on {listed}{more}"


def _is_kept_by_a_pod(hold: Hold) -> bool:
    return not hold.node or hold.used or bool(hold.consumers or hold.pause.pod)


def _record(hold: Hold) -> HoldRecord:
    bound: list[PodRecord] = []
    claims: list[PodRecord] = []
    allocated = dict.fromkeys(hold.capacity, 0)
    for uid, (pod, _, assumed, _) in hold.consumers.items():
        if not assumed:
            bound.append(PodRecord(pod.name, uid))
            for name in allocated:
                allocated[name] += pod.requests.get(name, 0)
        elif uid in hold.pause.hand_overs:
            claims.append(PodRecord(pod.name, uid))
    return HoldRecord(
        name=hold.name,
        task=hold.task,
        index=hold.index,
        node_name=hold.node,
        used=hold.used,
        overrun=hold.overrun,
        template_hash=hold.template_hash,
        allocatable={**as_quantities(hold.capacity)},
        allocated=as_quantities(allocated) if bound else {},
        annotations=hold.annotations,
        consumers=sorted(bound, key=lambda consumer: consumer.name),
        claimed_by=claims,
    )


def _condition(kind: str, holds: bool, why: tuple[str, str], previous: Obj, now: str) -> Obj:
    condition = {"type": kind, "status": str(holds)}
    for old in previous.get("conditions") or ():
        if condition.items() <= old.items():
            now = old.get("lastTransitionTime") or now
    return condition | {"reason": why[0], "message": why[1], "lastTransitionTime": now}
