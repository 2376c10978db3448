"""ElasticQuotas and Volcano Queues, read into one kind of queue."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Annotated, Any, TypeVar

import msgspec

from moorage import (
    Kind,
    Obj,
    Selector,
    is_extended_resource,
    parse_duration,
    parse_quantity,
    parse_resources,
)

T = TypeVar("T")

ELASTIC_QUOTA = Kind("scheduling.x-k8s.io/v1alpha1", "ElasticQuota")
KOORDINATOR_QUOTA = Kind("scheduling.sigs.k8s.io/v1alpha1", "ElasticQuota")
VOLCANO_QUEUE = Kind("scheduling.volcano.sh/v1beta1", "Queue", namespaced=False)
KINDS = (ELASTIC_QUOTA, KOORDINATOR_QUOTA, VOLCANO_QUEUE)

KOORDINATOR = "quota.scheduling.koordinator.sh/"
NAMESPACES = "scheduling.moorage.dev/namespaces"
MIN_RUNTIME = "scheduling.moorage.dev/min-runtime"
_NODE_GROUP = "volcano.sh/nodegroup-name"
ROOTS = ("", "root", "koordinator-root-quota")
# Kubernetes has no larger quantity, and shares and metrics must fit in a float.
_MOST = 2**63 - 1

_Quantities = dict[str, str | int | float]


@dataclass(frozen=True, slots=True)
class Queue:
    """A resource that is missing from `guaranteed` or `held` is 0, and from `limit` unlimited."""

    kind: Kind
    name: str
    namespace: str = ""
    uid: str = ""
    created: str = ""
    parent: str = ""
    guaranteed: Mapping[str, int] = field(default_factory=dict)
    """Lent while idle, and taken back."""
    held: Mapping[str, int] = field(default_factory=dict)
    """The part of the guarantee that is never lent."""
    limit: Mapping[str, int] = field(default_factory=dict)
    weight: Fraction = Fraction(1)
    priority: int = 0
    reclaimable: bool = True
    min_runtime: float | None = None
    is_parent: bool = False
    is_koordinators: bool = False
    covers: frozenset[str] = frozenset()
    """The namespaces, beyond its own, whose pods are in it unless they say otherwise."""
    confined_to: frozenset[str] | None = None
    node_groups: Selector | None = None
    closed: str = ""
    """The state that keeps it from taking new pods."""
    problem: str = ""

    @property
    def title(self) -> str:
        return f"{self.kind.name} {self.namespace}{'/' * bool(self.namespace)}{self.name}"


class _QuotaSpec(msgspec.Struct):
    min: _Quantities | None = None
    max: _Quantities | None = None


class _Quota(msgspec.Struct):
    spec: _QuotaSpec | None = None


class _Guarantee(msgspec.Struct):
    resource: _Quantities | None = None


class _Groups(msgspec.Struct, rename="camel"):
    required_during_scheduling_ignored_during_execution: list[str] | None = None


class _Affinity(msgspec.Struct, rename="camel"):
    node_group_affinity: _Groups | None = None
    node_group_anti_affinity: _Groups | None = None


class _VolcanoSpec(msgspec.Struct):
    capability: _Quantities | None = None
    deserved: _Quantities | None = None
    guarantee: _Guarantee | None = None
    weight: Annotated[int, msgspec.Meta(ge=1)] | None = None
    priority: int | None = None
    reclaimable: bool | None = None
    parent: str | None = None
    affinity: _Affinity | None = None


class _VolcanoStatus(msgspec.Struct):
    state: str | None = None


class _Volcano(msgspec.Struct):
    spec: _VolcanoSpec | None = None
    status: _VolcanoStatus | None = None


def parse_queue(obj: Obj) -> Queue:
    """A malformed one is kept, with its `problem`: its pods must not pass as having no queue."""
    metadata = obj["metadata"]
    kind = next(kind for kind in KINDS if kind.api_version == obj["apiVersion"])
    namespace = (metadata.get("namespace") or "default") if kind.namespaced else ""
    uid, created = metadata.get("uid", ""), metadata.get("creationTimestamp") or ""
    queue = Queue(kind, metadata["name"], namespace, uid, created)
    try:
        for read in (_place, _covers, _volcano if kind == VOLCANO_QUEUE else _elastic_quota, _ours):
            queue = read(queue, obj)
    except ValueError as error:
        return replace(queue, problem=f"{queue.title} is malformed: {error}")
    return queue


def _place(queue: Queue, obj: Obj) -> Queue:
    """Where it is in the tree. That is read first, so that a fault elsewhere stays in its place."""
    if queue.kind == VOLCANO_QUEUE:
        parent = obj["spec"].get("parent") if isinstance(obj.get("spec"), dict) else None
        return replace(queue, parent=str(parent or ""))
    labels = obj["metadata"].get("labels") or {}
    return replace(
        queue,
        parent=labels.get(KOORDINATOR + "parent", ""),
        is_parent=labels.get(KOORDINATOR + "is-parent") == "true",
        is_koordinators=queue.kind == KOORDINATOR_QUOTA or KOORDINATOR + "parent" in labels,
    )


def _covers(queue: Queue, obj: Obj) -> Queue:
    covers = _annotation(obj, KOORDINATOR + "namespaces", _json_names)
    return replace(queue, covers=covers or frozenset())


def _elastic_quota(queue: Queue, obj: Obj) -> Queue:
    spec = msgspec.convert(obj, _Quota).spec or _QuotaSpec()
    guaranteed = _amounts("spec.min", spec.min)
    lends = (obj["metadata"].get("labels") or {}).get(KOORDINATOR + "allow-lent-resource")
    return replace(
        queue,
        guaranteed=guaranteed,
        held=guaranteed if lends == "false" else {},
        limit=_amounts("spec.max", spec.max),
        weight=_annotation(obj, KOORDINATOR + "shared-weight", _weight) or Fraction(1),
    )


def _volcano(queue: Queue, obj: Obj) -> Queue:
    parsed = msgspec.convert(obj, _Volcano)
    spec, state = parsed.spec or _VolcanoSpec(), parsed.status and parsed.status.state
    held = _amounts("spec.guarantee.resource", spec.guarantee.resource if spec.guarantee else None)
    deserved = _amounts("spec.deserved", spec.deserved)
    limit = _amounts("spec.capability", spec.capability)
    return replace(
        queue,
        guaranteed={
            name: max(deserved.get(name, 0), held.get(name, 0)) for name in deserved | held
        },
        held=held,
        limit={name: n for name, n in limit.items() if n or name not in ("cpu", "memory")},
        weight=Fraction(spec.weight or 1),
        priority=spec.priority or 0,
        reclaimable=spec.reclaimable is not False,
        node_groups=_node_groups(spec.affinity or _Affinity()),
        closed=state if state and state != "Open" else "",
    )


def _ours(queue: Queue, obj: Obj) -> Queue:
    return replace(
        queue,
        min_runtime=_annotation(obj, MIN_RUNTIME, parse_duration),
        confined_to=_annotation(obj, NAMESPACES, _names),
    )


def _amounts(path: str, listed: _Quantities | None) -> dict[str, int]:
    amounts: dict[str, int] = {}
    for name, quantity in (listed or {}).items():
        try:
            amounts[name] = min(parse_resources({name: quantity})[name], _MOST)
        except ValueError as error:
            raise ValueError(f"{path}[{name!r}]: {error}") from None
        if amounts[name] < 0:
            raise ValueError(f"{path}[{name!r}] is {quantity}; it cannot be negative")
    return amounts


def _annotation(obj: Obj, key: str, read: Callable[[str], T | None]) -> T | None:
    text = (obj["metadata"].get("annotations") or {}).get(key)
    try:
        return None if text is None else read(str(text).strip())
    except ValueError as error:
        raise ValueError(f"annotation {key}: {error}") from None


def _names(text: str) -> frozenset[str]:
    return frozenset(text.replace(",", " ").split())


def _json_names(text: str) -> frozenset[str]:
    return msgspec.json.decode(text or "[]", type=frozenset[str])


def _weight(text: str) -> Fraction | None:
    """Koordinator has a weight for each resource. A device's is taken, else the CPU's."""
    weights = msgspec.json.decode(text or "{}", type=_Quantities)
    order = sorted(weights, key=lambda name: (not is_extended_resource(name), name != "cpu", name))
    weight = parse_quantity(weights[order[0]]) if order else None
    if weight is not None and weight <= 0:
        raise ValueError(f"{order[0]} is {weight}; a weight must be above zero")
    return weight and min(max(weight, Fraction(1, 1000)), Fraction(_MOST))


def _node_groups(affinity: _Affinity) -> Selector | None:
    rules = {"In": affinity.node_group_affinity, "NotIn": affinity.node_group_anti_affinity}
    expressions: list[dict[str, Any]] = [
        {"key": _NODE_GROUP, "operator": operator, "values": names}
        for operator, groups in rules.items()
        if groups and (names := groups.required_during_scheduling_ignored_during_execution)
    ]
    return Selector.parse({"matchExpressions": expressions}) if expressions else None
