"""The objects of resource.k8s.io/v1, reduced to what allocation reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from moorage import Kind, NodeSelector, Obj, key_of, parse_quantity
from moorage_builtin.ownership import controller_uid

API = "resource.k8s.io/v1"
CLAIM = Kind(API, "ResourceClaim")
DEVICE_CLASS = Kind(API, "DeviceClass", namespaced=False)
SLICE = Kind(API, "ResourceSlice", namespaced=False)

_ALPHA_DEVICE_FIELDS = (
    "consumesCounters",
    "bindsToNode",
    "bindingConditions",
    "allowMultipleAllocations",
)
_ATTRIBUTE_TYPES = ("int", "bool", "string", "version")


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Device(NamedTuple):
    """Attributes, as (type, value), and capacities are under their fully qualified names.

    `unsupported` names an alpha field without which the device cannot be allocated safely.
    """

    id: DeviceId
    attributes: Mapping[str, tuple[str, Any]]
    capacity: Mapping[str, str]
    unsupported: str


@dataclass(frozen=True, slots=True)
class Slice:
    """A ResourceSlice. `selector` is `nodeSelector` as written, and `reach` the same, parsed.

    `verdicts` keeps what CEL expressions said of its devices.
    """

    name: str
    pool: tuple[str, str]
    generation: int
    slice_count: int
    node_name: str
    selector: Obj | None
    reach: NodeSelector
    devices: tuple[Device, ...]
    verdicts: dict[str, list[bool | str | None]] = field(default_factory=dict, compare=False)


def parse_slice(obj: Obj) -> Slice:
    spec = obj["spec"]
    pool = (spec["driver"], spec["pool"]["name"])
    per_device = spec.get("perDeviceNodeSelection")
    if not (spec.get("nodeName") or spec.get("nodeSelector") or spec.get("allNodes") or per_device):
        raise ValueError("spec needs one of nodeName, nodeSelector and allNodes")
    if spec.get("nodeSelector") and len(spec["nodeSelector"].get("nodeSelectorTerms") or ()) != 1:
        raise ValueError("spec.nodeSelector must have exactly one term")
    return Slice(
        name=obj["metadata"]["name"],
        pool=pool,
        generation=int(spec["pool"].get("generation") or 0),
        slice_count=int(spec["pool"].get("resourceSliceCount") or 1),
        node_name=spec.get("nodeName") or "",
        selector=spec.get("nodeSelector"),
        reach=NodeSelector.parse(spec.get("nodeSelector")),
        devices=tuple(_device(pool, one, bool(per_device)) for one in spec.get("devices") or ()),
    )


def _device(pool: tuple[str, str], device: Obj, per_device_nodes: bool) -> Device:
    def qualified(name: str) -> str:
        return name if "/" in name else f"{pool[0]}/{name}"

    attributes = {}
    for name, attribute in (device.get("attributes") or {}).items():
        kinds = [kind for kind in _ATTRIBUTE_TYPES if attribute.get(kind) is not None]
        if len(kinds) != 1:
            raise ValueError(f"attribute {name!r} needs one of {', '.join(_ATTRIBUTE_TYPES)}")
        if isinstance(attribute[kinds[0]], list | dict):
            raise ValueError(f"attribute {name!r} must be a single value")
        attributes[qualified(name)] = (kinds[0], attribute[kinds[0]])
    capacity = {qualified(n): str(c["value"]) for n, c in (device.get("capacity") or {}).items()}
    for amount in capacity.values():
        parse_quantity(amount)
    unsupported = [name for name in _ALPHA_DEVICE_FIELDS if device.get(name)]
    if any(taint.get("effect") != "None" for taint in device.get("taints") or ()):
        unsupported.append("taints")
    if per_device_nodes:
        unsupported.append("perDeviceNodeSelection")
    return Device(DeviceId(*pool, device["name"]), attributes, capacity, "".join(unsupported[:1]))


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]
    config: list[Obj]


def parse_class(obj: Obj) -> DeviceClass:
    spec = obj.get("spec") or {}
    return DeviceClass(_expressions(spec), spec.get("config") or [])


class Option(NamedTuple):
    """One way to meet a request. `name` is `request` or `request/subrequest`; no amount is All."""

    name: str
    class_name: str
    selectors: tuple[str, ...]
    amount: int | None
    admin_access: bool

    def is_among(self, names: tuple[str, ...] | list[str]) -> bool:
        """Whether a list of request names takes in this option. An empty one takes in all."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Constraint(NamedTuple):
    attribute: str
    requests: tuple[str, ...]


class Demand(NamedTuple):
    """What a claim asks for: for each request, its options in order of preference."""

    requests: tuple[tuple[Option, ...], ...] = ()
    constraints: tuple[Constraint, ...] = ()


class Claim(NamedTuple):
    """A ResourceClaim. `unsupported` says why it cannot be allocated here, if it cannot."""

    key: str
    uid: str
    version: int
    owner_uid: str
    terminating: bool
    demand: Demand
    unsupported: str
    allocation: Obj | None
    consumer_uids: tuple[str, ...]
    raw: Obj


class _UnsupportedError(Exception):
    pass


def parse_claim(obj: Obj) -> Claim:
    metadata, status = obj["metadata"], obj.get("status") or {}
    # A claim that we cannot allocate may still have devices, so it must not be left out.
    try:
        demand, unsupported = _demand((obj.get("spec") or {}).get("devices") or {}), ""
    except _UnsupportedError as problem:
        demand, unsupported = Demand(), f"resource claim {key_of(obj)}, {problem}"
    return Claim(
        key=key_of(obj),
        uid=metadata.get("uid") or "",
        version=int(metadata.get("resourceVersion") or 0),
        owner_uid=controller_uid(obj),
        terminating=bool(metadata.get("deletionTimestamp")),
        demand=demand,
        unsupported=unsupported,
        allocation=status.get("allocation"),
        consumer_uids=tuple(one.get("uid") or "" for one in status.get("reservedFor") or ()),
        raw=obj,
    )


def devices_taken(allocation: Obj | None) -> frozenset[DeviceId]:
    """The devices that an allocation keeps from other claims. Admin access keeps none."""
    results = ((allocation or {}).get("devices") or {}).get("results") or ()
    return frozenset(
        DeviceId(result["driver"], result["pool"], result["device"])
        for result in results
        if not result.get("adminAccess")
    )


def _demand(devices: Obj) -> Demand:
    constraints = []
    for number, constraint in enumerate(devices.get("constraints") or ()):
        if not constraint.get("matchAttribute"):
            raise _UnsupportedError(f"constraint #{number}: only matchAttribute is supported")
        requests = tuple(constraint.get("requests") or ())
        constraints.append(Constraint(constraint["matchAttribute"], requests))
    return Demand(tuple(map(_options, devices.get("requests") or ())), tuple(constraints))


def _options(request: Obj) -> tuple[Option, ...]:
    name = request.get("name") or ""
    if request.get("exactly"):
        return (_option(name, request["exactly"]),)
    if not request.get("firstAvailable"):
        raise _UnsupportedError(
            f"request {name}: unknown request type; it needs exactly or firstAvailable"
        )
    return tuple(_option(f"{name}/{one.get('name')}", one) for one in request["firstAvailable"])


def _option(name: str, wish: Obj) -> Option:
    mode, count = wish.get("allocationMode") or "ExactCount", wish.get("count") or 1
    if mode not in ("ExactCount", "All"):
        raise _UnsupportedError(f"request {name}: unsupported count mode {mode}")
    if not isinstance(count, int) or count < 0:
        raise _UnsupportedError(f"request {name}: count must be a positive integer")
    if wish.get("capacity"):
        raise _UnsupportedError(f"request {name}: the alpha field capacity is not supported")
    return Option(
        name=name,
        class_name=wish.get("deviceClassName") or "",
        selectors=_expressions(wish),
        amount=None if mode == "All" else count,
        admin_access=bool(wish.get("adminAccess")),
    )


def _expressions(holder: Obj) -> tuple[str, ...]:
    """A selector of an unknown type reads as the empty expression, which does not compile."""
    selectors = holder.get("selectors") or ()
    return tuple(str((one.get("cel") or {}).get("expression") or "") for one in selectors)
