"""What the debug routes show. Only names, numbers and messages: never a pod's spec or a secret."""

from moorage.model.objects import Obj, format_time
from moorage.runtime import Scheduler
from moorage.telemetry.recorder import Recorder

_ORIGINS = ("own", "foreign", "static", "placeholder")


def queue(scheduler: Scheduler) -> Obj:
    pods = []
    for pod, message, _ in scheduler.pending():
        entry = scheduler.queue.entries[pod.uid]
        pods.append(
            {
                "pod": pod.key,
                "queue": entry.queue.value,
                "profile": entry.profile,
                "priority": pod.priority,
                "attempts": entry.attempts,
                "since": format_time(entry.first_queued_at),
                "waitsFor": sorted(filter(None, entry.retry.plugins)),
                "nominatedNode": scheduler.cache.nominations.node_of(pod.uid),
                "message": message,
            }
        )
    return {"leading": scheduler.background.leading, "pods": pods}


def nodes(scheduler: Scheduler, only: str | None = None) -> Obj | None:
    """Each node's allocations, by whose they are. Orphans are pods whose node is unknown."""
    table = scheduler.cache.table
    if only is not None:
        return _node(scheduler, only) if only in table.row_of else None
    placed = (placement.pod for placement in scheduler.ledger.values())
    orphans = [
        {"pod": p.key, "node": p.node_name} for p in placed if p.node_name not in table.row_of
    ]
    return {"nodes": [_node(scheduler, name) for name in sorted(table.row_of)], "orphans": orphans}


def last_decision(recorder: Recorder, key: str) -> Obj | None:
    decision = recorder.decisions.get(key)
    if decision is None:
        return None
    return {
        "pod": key,
        "uid": decision.uid,
        "profile": decision.profile,
        "result": decision.result,
        "node": decision.node_name or None,
        "message": decision.message,
        "plugins": decision.plugins,
        "attempts": decision.attempts,
        "time": format_time(decision.end / 1e9),
        "seconds": (decision.end - decision.start) / 1e9,
    }


def _node(scheduler: Scheduler, name: str) -> Obj:
    table = scheduler.cache.table
    node = table.nodes[table.row_of[name]]
    allocations: dict[str, list[Obj]] = {origin: [] for origin in _ORIGINS}
    for pod in node.pods:
        placement = scheduler.ledger[pod.uid]
        allocations[placement.origin].append(
            {"pod": pod.key, "uid": pod.uid, "requests": pod.requests, "assumed": placement.assumed}
        )
    requested = {resource: amount for resource, amount in node.requested.items() if amount}
    return {
        "name": name,
        "allocatable": node.allocatable,
        "requested": requested,
        "overcommitted": sorted(resource for resource in requested if node.free(resource) < 0),
        **allocations,
    }
