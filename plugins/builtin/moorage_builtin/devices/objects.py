"""DeviceClasses and ResourceClaims, reduced to what allocation reads."""

from collections.abc import Set
from typing import NamedTuple

from moorage import Kind, Obj, OptionalKind, Toleration, key_of
from moorage_builtin.devices.capacity import Amounts, parse_amounts
from moorage_builtin.ownership import controller_uid

API = "resource.k8s.io/v1"
CLAIM = Kind(API, "ResourceClaim")
DEVICE_CLASS = Kind(API, "DeviceClass", namespaced=False)
SLICE = Kind(API, "ResourceSlice", namespaced=False)
TAINT_RULES = [
    OptionalKind(API + stage, "DeviceTaintRule", namespaced=False)
    for stage in ("", "beta2", "alpha3")
]
EXTENDED_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"

_IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"
_OPTION_FIELDS = frozenset(
    ["name", "deviceClassName", "selectors", "allocationMode", "count", "adminAccess"]
).union(["tolerations", "capacity"])


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


class Use(NamedTuple):
    """A claim's hold on a device: on all of it, or with a `share` on what that consumes."""

    device: DeviceId
    share: str
    consumed: Amounts


class DeviceClass(NamedTuple):
    """`resources` are the extended resources that it serves, and `created` is RFC 3339."""

    name: str
    selectors: tuple[str, ...]
    config: list[Obj]
    resources: tuple[str, ...]
    created: str


def parse_class(obj: Obj) -> DeviceClass:
    spec, name = obj.get("spec") or {}, obj["metadata"]["name"]
    if unknown := unknown_fields(spec, {"selectors", "config", "extendedResourceName"}):
        raise ValueError(f"the field spec.{unknown[0]} is not supported")
    return DeviceClass(
        name=name,
        selectors=expressions_of(spec),
        config=spec.get("config") or [],
        resources=(_IMPLICIT_RESOURCE + name, *filter(None, [spec.get("extendedResourceName")])),
        created=obj["metadata"].get("creationTimestamp") or "",
    )


class Option(NamedTuple):
    """One way to meet a request. `name` is `request` or `request/subrequest`; no amount is All."""

    name: str
    class_name: str
    selectors: tuple[str, ...]
    amount: int | None
    admin_access: bool
    tolerations: tuple[Toleration, ...]
    capacity: Amounts

    def is_among(self, names: tuple[str, ...] | list[str]) -> bool:
        """Whether a list of request names takes in this option. An empty one takes in all."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Constraint(NamedTuple):
    attribute: str
    distinct: bool
    requests: tuple[str, ...]


class Demand(NamedTuple):
    """What a claim asks for: for each request, its options in order of preference."""

    requests: tuple[tuple[Option, ...], ...] = ()
    constraints: tuple[Constraint, ...] = ()


class Claim(NamedTuple):
    """A ResourceClaim. `unsupported` says why it cannot be allocated here, if it cannot.

    One that we are yet to create for a pod's extended resources has a made-up UID, and in
    `pod_status` what to tell that pod's kubelet.
    """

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
    pod_status: Obj | None = None

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]

    @property
    def is_for_extended_resources(self) -> bool:
        return (self.raw["metadata"].get("annotations") or {}).get(EXTENDED_ANNOTATION) == "true"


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


def results_of(allocation: Obj | None) -> list[Obj]:
    return ((allocation or {}).get("devices") or {}).get("results") or []


def uses_of(allocation: Obj | None) -> frozenset[Use]:
    """What an allocation keeps from other claims. Admin access keeps nothing."""
    return frozenset(
        Use(
            DeviceId(result["driver"], result["pool"], result["device"]),
            result.get("shareID") or "",
            parse_amounts(result.get("consumedCapacity")),
        )
        for result in results_of(allocation)
        if not result.get("adminAccess")
    )


def unknown_fields(holder: Obj | None, known: Set[str]) -> list[str]:
    """Those that are set, and that a newer Kubernetes may have given a meaning."""
    return [field for field, value in (holder or {}).items() if value and field not in known]


def _refuse_unknown(where: str, holder: Obj | None, known: Set[str]) -> None:
    if unknown := unknown_fields(holder, known):
        raise _UnsupportedError(f"{where}: the field {unknown[0]} is not supported")


def _demand(devices: Obj) -> Demand:
    _refuse_unknown("spec.devices", devices, {"requests", "constraints", "config"})
    constraints = []
    for number, one in enumerate(devices.get("constraints") or ()):
        where = f"constraint #{number}"
        _refuse_unknown(where, one, {"requests", "matchAttribute", "distinctAttribute"})
        match, distinct = one.get("matchAttribute"), one.get("distinctAttribute")
        if bool(match) == bool(distinct):
            raise _UnsupportedError(f"{where}: it needs matchAttribute or distinctAttribute")
        requests = tuple(one.get("requests") or ())
        constraints.append(Constraint(match or distinct, bool(distinct), requests))
    return Demand(tuple(map(_options, devices.get("requests") or ())), tuple(constraints))


def _options(request: Obj) -> tuple[Option, ...]:
    name = request.get("name") or ""
    _refuse_unknown(f"request {name}", request, {"name", "exactly", "firstAvailable"})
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
    _refuse_unknown(f"request {name}", wish, _OPTION_FIELDS)
    _refuse_unknown(f"request {name}, capacity", wish.get("capacity"), {"requests"})
    return Option(
        name=name,
        class_name=wish.get("deviceClassName") or "",
        selectors=expressions_of(wish),
        amount=None if mode == "All" else count,
        admin_access=bool(wish.get("adminAccess")),
        tolerations=tuple(
            Toleration(*(one.get(field) or "" for field in Toleration._fields))
            for one in wish.get("tolerations") or ()
        ),
        capacity=parse_amounts((wish.get("capacity") or {}).get("requests")),
    )


def expressions_of(holder: Obj) -> tuple[str, ...]:
    """A selector of an unknown type reads as the empty expression, which does not compile."""
    selectors = holder.get("selectors") or ()
    return tuple(str((one.get("cel") or {}).get("expression") or "") for one in selectors)
