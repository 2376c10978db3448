"""The status that a Reservation should have."""

from typing import NamedTuple

import msgspec

from moorage import Obj, format_time
from moorage_reservation.hold import Hold, Phase
from moorage_reservation.replicas import Replicas
from moorage_reservation.room import as_quantities
from moorage_reservation.stored import AVAILABLE, FAILED, PENDING, SUCCEEDED, HoldRecord, PodRecord

_NODES_NAMED = 5


class Summary(NamedTuple):
    phase: str
    reason: str
    message: str
    warning: bool = False


def summary_of(replicas: Replicas) -> Summary:
    if replicas.phase == FAILED:
        return Summary(FAILED, "Expired", "its time ran out, and its room was released")
    if replicas.phase == SUCCEEDED:
        return Summary(SUCCEEDED, "AllUsed", "every replica was taken by an owner")
    if replicas.spec.problem or (replicas.problem and not replicas.has_quorum):
        return Summary(PENDING, "Invalid", replicas.problem, warning=True)
    total, placing = len(replicas.holds), replicas.placing
    if not replicas.has_quorum:
        wanted = f"{replicas.spec.min_available} of {total} replicas must be placed at once"
        if placing.failure:
            return Summary(PENDING, "Unschedulable", f"{wanted}; {placing.failure}", warning=True)
        return Summary(PENDING, "Placing", wanted)
    if refusal := replicas.pause_pod_problem():
        return Summary(PENDING, "PausePodFailed", refusal, warning=True)
    if replicas.phase != AVAILABLE and replicas.lacks_pause_pods():
        return Summary(PENDING, "CreatingPausePods", "its pause pods are being created")
    placed = f"{placing.placed} of {total} replicas are placed"
    if placing.placed == total:
        return Summary(AVAILABLE, "AllPlaced", placed)
    obstacle = replicas.problem or placing.failure
    return Summary(AVAILABLE, "PartlyPlaced", f"{placed}; {obstacle}" if obstacle else placed)


def records_of(replicas: Replicas) -> list[HoldRecord]:
    """Short of a quorum nothing new is promised, so a restart finds all of them or none."""
    left_out = (Phase.UNPLACED,) if replicas.has_quorum else (Phase.UNPLACED, Phase.LANDED)
    return [_record(hold) for hold in replicas.holds.values() if hold.phase not in left_out]


def render(replicas: Replicas, summary: Summary, records: list[HoldRecord], previous: Obj) -> Obj:
    used = sum(record.used for record in records)
    status = {
        "phase": summary.phase,
        "reason": summary.reason,
        "message": summary.message,
        "observedGeneration": replicas.stored.raw["metadata"].get("generation") or 1,
        "replicas": sum(task.replicas for task in replicas.spec.tasks),
        "held": len(records) - used,
        "used": used,
        "holds": msgspec.to_builtins(records),
    }
    if replicas.spec.deadline is not None:
        status["expiresAt"] = format_time(replicas.spec.deadline)
    crowded = {record.node_name for record in records if record.overrun}
    overrun = ("HoldOverrun", overrun_message(crowded)) if crowded else ("Intact", "")
    now = format_time(replicas.handle.now())
    status["conditions"] = [
        _condition("Available", summary.phase == AVAILABLE, summary[1:3], previous, now),
        _condition("Overrun", bool(crowded), overrun, previous, now),
    ]
    return status


def overrun_message(nodes: set[str]) -> str:
    names = sorted(nodes)
    more = f" and {len(names) - _NODES_NAMED} more" if len(names) > _NODES_NAMED else ""
    listed = ", ".join(names[:_NODES_NAMED])
    return f"held room was overrun by pods that this scheduler did not place, on {listed}{more}"


def _record(hold: Hold) -> HoldRecord:
    bound: list[PodRecord] = []
    claims: list[PodRecord] = []
    allocated = dict.fromkeys(hold.capacity, 0)
    for uid, (pod, _, assumed, _) in hold.consumers.items():
        if not assumed:
            bound.append(PodRecord(pod.name, uid))
            for name in allocated:
                allocated[name] += pod.requests.get(name, 0)
        elif uid in hold.handing_over:
            claims.append(PodRecord(pod.name, uid))
    return HoldRecord(
        name=hold.name,
        task=hold.task,
        index=hold.index,
        node_name=hold.node,
        used=hold.phase is Phase.USED,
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
