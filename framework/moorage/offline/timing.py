"""When an object of a replay comes and goes, by its annotations."""

from math import inf

from moorage.model.objects import POD, Obj, parse_time
from moorage.model.pod import is_finished
from moorage.model.quantity import parse_duration
from moorage.offline.controllers.templates import annotations_of
from moorage.offline.controllers.workloads import is_workload
from moorage.offline.manifests import Manifests
from moorage.offline.manifests.annotations import ARRIVES_AFTER, LEAVES_AFTER, RUNS_FOR


def stay_of(obj: Obj, start: float) -> tuple[float, float]:
    """The moments of its arrival and its removal. `runs-for` ends a pod or a Job's pods instead."""
    own = annotations_of(obj)
    times = {**annotations_of(obj["spec"]["template"]), **own} if is_workload(obj) else own
    arrives = max(start, _pending_since(obj))
    if delay := times.get(ARRIVES_AFTER):
        arrives = start + parse_duration(delay)
    leaves = start + parse_duration(times[LEAVES_AFTER]) if LEAVES_AFTER in times else inf
    runs = _is_pod(obj) or (is_workload(obj) and obj["kind"] == "Job")
    if RUNS_FOR in own and not runs:
        leaves = min(leaves, arrives + parse_duration(own[RUNS_FOR]))
    return arrives, leaves


def start_of(manifests: Manifests, *, replay: bool) -> float:
    """When a dump was taken, as far as that shows, or a replay's first pod came; else 0."""
    first = [_pending_since(m.obj) for m in manifests.of(POD)] if replay else []
    return min(filter(None, first), default=0) or manifests.latest_creation()


def _is_pod(obj: Obj) -> bool:
    return (obj["apiVersion"], obj["kind"]) == ("v1", "Pod")


def _pending_since(obj: Obj) -> float:
    stamp = obj["metadata"].get("creationTimestamp")
    is_pending = stamp and _is_pod(obj) and not is_finished(obj) and not obj["spec"].get("nodeName")
    return parse_time(stamp) if is_pending else 0
