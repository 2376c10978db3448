"""A Reservation's spec, checked."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf
from typing import Annotated, Any, Literal, Required, TypedDict

import msgspec

from moorage import Obj, Selector, check_pod, is_dns_label, parse_duration, parse_time
from moorage_reservation.owners import Owner, Reference
from moorage_reservation.template import Template

DEFAULT_SCHEDULER = "moorage"
MAX_REPLICAS = 2000  # Each is listed in the status, and etcd stores 1.5 MiB an object.
_DRAIN_FOR = "24h"
_LONGEST_SECONDS = 2**63 / 1e9  # Go's longest duration.

# What is checked in each part of a template. A slip elsewhere must not cost a hold its room.
_CHECKED = {
    "template": "metadata spec",
    "metadata": "labels annotations",
    "spec": "containers initContainers resources overhead nodeName nodeSelector affinity "
    "tolerations topologySpreadConstraints volumes schedulerName priorityClassName "
    "runtimeClassName",
    "containers": "name image resources ports",
    "initContainers": "name image resources ports",
    "tolerations": "key operator value effect",
    "topologySpreadConstraints": "maxSkew topologyKey whenUnsatisfiable labelSelector "
    "matchLabelKeys",
    "volumes": "name persistentVolumeClaim",
    "persistentVolumeClaim": "claimName",
}

_Count = Annotated[int, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class Task:
    name: str
    replicas: int
    template: Obj
    preferred_nodes: tuple[str, ...]


@dataclass(frozen=True)
class Spec:
    """With a `problem`, it has no tasks and no owners."""

    scheduler_name: str
    single_use: bool
    with_pods: bool
    restricted: bool = False
    tasks: tuple[Task, ...] = ()
    min_available: int = 0
    owners: tuple[Owner, ...] = ()
    drain_start: float = -inf
    start: float = -inf
    deadline: float | None = None
    problem: str = ""

    @property
    def is_timed(self) -> bool:
        return self.start > -inf


class _Written(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A part of the spec as its author wrote it."""


class _WrittenTask(_Written):
    template: dict[str, Any]
    name: str = ""
    replicas: _Count = 1
    reservation_node_names: list[str] | None = None


class _Expression(TypedDict, total=False):
    key: Required[str]
    operator: Required[Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]]
    values: list[str] | None


class _LabelSelector(TypedDict, total=False):
    matchLabels: dict[str, str] | None
    matchExpressions: list[_Expression] | None


class _WrittenOwner(_Written):
    object: Reference | None = None
    controller: Reference | None = None
    label_selector: dict[Literal["matchLabels", "matchExpressions"], Any] | None = None


class _WrittenSpec(_Written):
    tasks: list[_WrittenTask]
    scheduler_name: str = ""
    min_available: _Count | None = None
    owners: list[_WrittenOwner] | None = None
    start_time: str | None = None
    drain_for: str | int | None = None
    ttl: str | int | None = None
    expires: str | None = None
    allocate_once: bool = True
    allocate_policy: Literal["", "Aligned", "Restricted"] = "Aligned"
    hold_with: Literal["", "Memory", "Pod"] = "Memory"


def parse_spec(reservation: Obj) -> Spec:
    """Never raises: a bad edit must not cost a Reservation the room that it already holds."""
    raw = reservation.get("spec")
    try:
        return _checked(raw, reservation["metadata"].get("creationTimestamp"))
    except ValueError as error:
        fields = raw if isinstance(raw, dict) else {}
        return Spec(
            scheduler_name=_scheduler_name(fields),
            single_use=fields.get("allocateOnce") is not False,
            with_pods=fields.get("holdWith") == "Pod",
            problem=str(error),
        )


def _checked(raw: Any, created: str | None) -> Spec:
    with _field("spec"):
        written = msgspec.convert(raw, _WrittenSpec)
    tasks = tuple(_task(task, position) for position, task in enumerate(written.tasks))
    if len({task.name for task in tasks}) < len(tasks):
        raise ValueError("spec.tasks: two tasks have one name; give each its own")
    replicas = sum(task.replicas for task in tasks)
    if not 1 <= replicas <= MAX_REPLICAS:
        raise ValueError(f"spec.tasks: {replicas} replicas in all; ask for 1 to {MAX_REPLICAS}")
    if (written.min_available or 0) > replicas:
        raise ValueError(
            f"spec.minAvailable: {written.min_available} is more than the {replicas} replicas; "
            "lower it or add replicas"
        )
    drain_start, start = _drain(written)
    return Spec(
        scheduler_name=_scheduler_name(raw),
        single_use=written.allocate_once,
        with_pods=written.hold_with == "Pod",
        restricted=written.allocate_policy == "Restricted",
        tasks=tasks,
        min_available=written.min_available or replicas,
        owners=tuple(_owner(owner, at) for at, owner in enumerate(written.owners or ())),
        drain_start=drain_start,
        start=start,
        deadline=_deadline(written, created, start),
    )


def _scheduler_name(raw: Obj) -> str:
    name = raw.get("schedulerName")
    with suppress(LookupError, TypeError):
        name = name or raw["tasks"][0]["template"]["spec"]["schedulerName"]
    return name if name and isinstance(name, str) else DEFAULT_SCHEDULER


def _task(written: _WrittenTask, position: int) -> Task:
    path, name = f"spec.tasks[{position}]", written.name or f"task{position}"
    if not is_dns_label(name):
        raise ValueError(f"{path}.name: use up to 63 lower-case letters, digits and inner dashes")
    _check_template(written.template, f"{path}.template")
    with _field(f"{path}.template"):
        if written.template["spec"].get("resourceClaims"):
            raise ValueError("spec.resourceClaims: claimed devices cannot be held; leave them out")
        Template(written.template)
    preferred = tuple(dict.fromkeys(written.reservation_node_names or ()))
    return Task(name, written.replicas, written.template, preferred)


def _check_template(template: Obj, path: str) -> None:
    """No API server has, and a landed placeholder is read in every other pod's cycle."""
    try:
        check_pod(_checked_part(template, "template"))
    except ValueError as error:
        raise ValueError(f"{path}.{error}") from None


def _checked_part(value: Any, name: str) -> Any:
    if name in _CHECKED and isinstance(value, list):
        return [_checked_part(item, name) for item in value]
    if name in _CHECKED and isinstance(value, dict):
        return {field: _checked_part(value.get(field), field) for field in _CHECKED[name].split()}
    return value


def _owner(written: _WrittenOwner, position: int) -> Owner:
    with _field(f"spec.owners[{position}].labelSelector"):
        selector = msgspec.convert(written.label_selector or {}, _LabelSelector)
        return Owner(written.object, written.controller, Selector.parse(selector))


def _drain(written: _WrittenSpec) -> tuple[float, float]:
    """When it begins and when it ends."""
    if not written.start_time:
        if written.drain_for is not None:
            raise ValueError("spec.drainFor: it counts back from startTime; set that too")
        return -inf, -inf
    start = _time(written.start_time, "spec.startTime")
    if not 0 <= start < _LONGEST_SECONDS:
        raise ValueError(f"spec.startTime: {written.start_time} is not between 1970 and 2262")
    drain_for = _DRAIN_FOR if written.drain_for is None else written.drain_for
    return start - _duration(drain_for, "spec.drainFor", "no drain"), start


def _deadline(written: _WrittenSpec, created: str | None, start: float) -> float | None:
    deadlines = []
    since = written.start_time or created
    if (ttl := _duration(written.ttl or 0, "spec.ttl", "no limit")) and since:
        deadlines.append(parse_time(since) + ttl)
    if written.expires:
        deadlines.append(_time(written.expires, "spec.expires"))
        if deadlines[-1] <= start:
            raise ValueError(f"spec.expires: {written.expires} is not after startTime; move either")
    return min(deadlines, default=None)


def _duration(written: str | int, path: str, zero_means: str) -> float:
    with _field(path):
        seconds = parse_duration(str(written))
        if not 0 <= seconds < _LONGEST_SECONDS:
            raise ValueError(f"{written} is out of range; write 0 for {zero_means}")
    return seconds


def _time(written: str, path: str) -> float:
    try:
        return parse_time(written)
    except ValueError:
        advice = "write it as 2030-01-31T12:00:00Z"
        raise ValueError(f"{path}: {written!r} is not a time; {advice}") from None


@contextmanager
def _field(path: str) -> Iterator[None]:
    """Put the field's whole path in front of an error's message."""
    try:
        yield
    except (ValueError, msgspec.ValidationError) as error:
        what, _, where = str(error).partition(" - at `$")
        raise ValueError(f"{path}{where.rstrip('`')}: {what}") from None
