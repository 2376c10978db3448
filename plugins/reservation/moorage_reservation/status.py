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
    spec, total, placing = replicas.spec, len(replicas.holds), replicas.placing
    if replicas.is_dormant:
        start, drain_start = format_time(spec.start), format_time(spec.drain_start)
        return Summary(
            PENDING, "Waiting", f"it starts at {start}, and takes no room until {drain_start}"
        )
    failure = placing.failure
    if drained := {hold.draining for hold in replicas.holds.values() if hold.draining}:
        failure = f"draining {_listed(drained)}; {failure}".removesuffix("; ")
    if not replicas.has_quorum:
        wanted = f"{spec.min_available} of {total} replicas must be placed at once"
        if placing.failure:
            return Summary(PENDING, "Unschedulable", f"{wanted}; {failure}", warning=True)
        return Summary(PENDING, "Placing", wanted)
    problems = (replicas.pause_pods.problem_of(hold.key) for hold in replicas.holds.values())
    if refusal := next(filter(None, problems), ""):
        return Summary(PENDING, "PausePodFailed", refusal, warning=True)
    placed = f"{placing.placed} of {total} replicas are placed"
    obstacle = "" if placing.placed == total else replicas.problem or failure
    if replicas.is_early:
        lent = f"{placed}, and lent until {format_time(spec.start)} to pods that will have ended"
        return Summary(PENDING, "Lending", f"{lent}; {obstacle}" if obstacle else lent)
    if replicas.phase != AVAILABLE and _lacks_pause_pods(replicas):
        return Summary(PENDING, "CreatingPausePods", "its pause pods are being created")
    reason = "AllPlaced" if placing.placed == total else "PartlyPlaced"
    return Summary(AVAILABLE, reason, f"{placed}; {obstacle}" if obstacle else placed)


def _lacks_pause_pods(replicas: Replicas) -> bool:
    return replicas.spec.with_pods and not all(
        hold.consumers or replicas.pause_pods.get(hold.key)
        for hold in replicas.holds.values()
        if hold.phase in (Phase.LANDED, Phase.RECORDED)
    )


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
    if draining := [hold for hold in replicas.holds.values() if hold.draining]:
        status["draining"] = [
            {"task": hold.task, "index": hold.index, "nodeName": hold.draining} for hold in draining
        ]
    if replicas.spec.deadline is not None:
        status["expiresAt"] = format_time(replicas.spec.deadline)
    crowded = {record.node_name for record in records if record.overrun}
    overrun = ("HoldOverrun", overrun_message(replicas, crowded)) if crowded else ("Intact", "")
    now = format_time(replicas.handle.now())
    status["conditions"] = [
        _condition("Available", summary.phase == AVAILABLE, summary[1:3], previous, now),
        _condition("Overrun", bool(crowded), overrun, previous, now),
    ]
    return status


def overrun_message(replicas: Replicas, nodes: set[str]) -> str:
    by = "did not end in time, or that " if replicas.spec.is_timed else ""
    return (
        f"held room was overrun by pods that {by}this scheduler did not place, on {_listed(nodes)}"
    )


def _listed(nodes: set[str]) -> str:
    more = f" and {len(nodes) - _NODES_NAMED} more" if len(nodes) > _NODES_NAMED else ""
    return ", ".join(sorted(nodes)[:_NODES_NAMED]) + more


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
