"""What in the input had no effect, or not the one that its author may expect."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from moorage.memory.tables import GroupKind, group_kind, is_built_in
from moorage.model.objects import Obj
from moorage.offline.controllers.templates import annotations_of, labels_of
from moorage.offline.controllers.workloads import WORKLOADS, is_workload
from moorage.offline.manifests import Manifest
from moorage.offline.manifests.annotations import ARRIVES_AFTER, LEAVES_AFTER, RUNS_FOR
from moorage.offline.manifests.schema import KNOWN
from moorage.wording import counted, some_of

_TIMES = {ARRIVES_AFTER, RUNS_FOR, LEAVES_AFTER}
_OURS = "scheduling.moorage.dev/"
_OF_PODS = {_OURS + name for name in ("gang", "gang-min-members", "reservation")}
_READ_BY_ADMISSION = ("PriorityClass", "RuntimeClass", "LimitRange", "ResourceClaimTemplate")
_USED = {(KNOWN[name].kind.group, name) for name in (*WORKLOADS, *_READ_BY_ADMISSION)}


def on_manifests(
    manifests: list[Manifest], watched: Collection[GroupKind], *, replay: bool
) -> Iterator[str]:
    others, workloads, is_timed = Counter[str](), Counter[str](), False
    misplaced: dict[str, list[Manifest]] = defaultdict(list)
    for manifest in manifests:
        obj = manifest.obj
        group, name = kind = group_kind(obj)
        if kind in watched or kind in _USED:
            for remark in dict.fromkeys(_misplaced(obj)):
                misplaced[remark].append(manifest)
            is_timed = is_timed or any(_TIMES & annotations_of(o).keys() for o in _timed_parts(obj))
        elif name.endswith("Job") or any("image" in p or "containers" in p for p in _parts(obj)):
            workloads[f"{name}.{group}".rstrip(".")] += 1
        else:
            others[name if is_built_in(group) else f"{name}.{group}"] += 1
    if others:
        yield f"passed over what no enabled plugin watches: {_listed(others)}"
    if workloads:
        yield (
            f"these workloads make no pods here, since their controllers do not run: "
            f"{_listed(workloads)}; add their pods, or a batch/v1 Job in their place"
        )
    for remark, (first, *rest) in misplaced.items():
        yield f"{first}{f' (and {len(rest):,} more)' if rest else ''} {remark}"
    if is_timed and not replay:
        yield "the input has arrival or run times, which only --replay follows"


def on_nodes(nodes: Mapping[str, Obj], pods: Collection[Obj], to_come: set[str]) -> Iterator[str]:
    if not (nodes or to_come):
        yield "the input has no Node"
    elif absent := {pod["spec"].get("nodeName") for pod in pods} - {None, "", *nodes, *to_come}:
        yield f"pods are bound to nodes that are not in the input: {some_of(absent)}"
    if full := [n for n, o in nodes.items() if "pods" not in o["status"].get("allocatable", ())]:
        yield (
            f"no pod fits on {counted(len(full), 'node')} with no status.allocatable.pods "
            f"(110 is usual): {some_of(full)}"
        )


def _timed_parts(obj: Obj) -> list[Obj]:
    return [obj, obj["spec"]["template"]] if is_workload(obj) else [obj]


def _misplaced(obj: Obj) -> Iterator[str]:
    parts = _timed_parts(obj)
    for part in parts:
        for key in sorted((_TIMES | _OF_PODS) & labels_of(part).keys()):
            yield f"has {key} as a label, and it is read only as an annotation"
    if obj["kind"] != "Pod":
        passed_on = [key for template in parts[1:] for key in annotations_of(template)]
        for key in sorted(_OF_PODS.intersection(annotations_of(obj)).difference(passed_on)):
            yield f"has the annotation {key}, which is read only on a pod or its template"
    if obj["kind"] not in KNOWN or obj["kind"] in ("StatefulSet", "ResourceClaimTemplate"):
        for part in _parts(obj.get("spec")):
            if part is not parts[-1] and type(part.get("metadata")) is dict:
                inner = part["metadata"].get("annotations")
                for key in sorted(_TIMES & inner.keys()) if type(inner) is dict else ():
                    yield f"has {key} inside its spec, where it is not read; put it on the object"


def _parts(value: Any) -> Iterator[Obj]:
    """Every mapping in it, at any depth."""
    if type(value) is dict:
        yield value
        value = list(value.values())
    for item in value if type(value) is list else ():
        yield from _parts(item)


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())
