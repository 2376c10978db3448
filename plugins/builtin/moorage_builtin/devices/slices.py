"""ResourceSlices and DeviceTaintRules, reduced to what allocation reads."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from moorage import NodeInfo, NodeSelector, Obj, Taint
from moorage_builtin.devices.capacity import Amount, Amounts, Capacity, parse_amount, parse_capacity
from moorage_builtin.devices.objects import DeviceId, expressions_of, unknown_fields

_PLACE_FIELDS = frozenset(["nodeName", "nodeSelector", "allNodes"])
# A field that is not listed may limit who can have the device, so it is never allocated.
_SLICE_FIELDS = _PLACE_FIELDS.union(
    ["driver", "pool", "devices", "perDeviceNodeSelection", "sharedCounters"],
    ["partitionTypeAttribute"],  # Only for reports.
)
_DEVICE_FIELDS = _PLACE_FIELDS.union(
    ["name", "attributes", "capacity", "taints", "consumesCounters", "allowMultipleAllocations"],
    ["bindsToNode", "bindingConditions", "bindingFailureConditions"],
)
_ATTRIBUTE_TYPES = {
    kind + s: kind for kind in ("int", "bool", "string", "version") for s in ("", "s")
}

CounterName = tuple[str, str]
"""A counter set of a pool, and one of its counters."""


class Place(NamedTuple):
    """The nodes that reach a device. `selector` is as written, and `parsed` the same."""

    node_name: str
    selector: Obj | None
    parsed: NodeSelector

    def has(self, node: NodeInfo) -> bool:
        return self.node_name == node.name if self.node_name else self.parsed.matches(node)


class Device(NamedTuple):
    """Attributes, as (type, value), and capacities are under their fully qualified names.

    A list attribute's value is a tuple. `binding` has the binding conditions as a result repeats
    them. `unsupported` names a field without which the device cannot be allocated safely.
    """

    id: DeviceId
    place: Place
    attributes: Mapping[str, tuple[str, Any]]
    capacity: Mapping[str, Capacity]
    is_shared: bool
    counters: tuple[tuple[CounterName, Amount], ...]
    taints: tuple[Taint, ...]
    binds_to_node: bool
    binding: Obj
    unsupported: str


class Slice(NamedTuple):
    """`places` has the slice's own or, with `perDeviceNodeSelection`, its devices'."""

    name: str
    pool: tuple[str, str]
    generation: int
    slice_count: int
    places: tuple[Place, ...]
    devices: tuple[Device, ...]
    counter_sets: tuple[tuple[str, Amounts], ...]


def parse_slice(obj: Obj) -> Slice:
    spec = obj["spec"]
    pool = (spec["driver"], spec["pool"]["name"])
    place = None if spec.get("perDeviceNodeSelection") else _place(spec, "spec")
    unknown = unknown_fields(spec, _SLICE_FIELDS)
    devices = tuple(_device(pool, one, place, unknown) for one in spec.get("devices") or ())
    return Slice(
        name=obj["metadata"]["name"],
        pool=pool,
        generation=int(spec["pool"].get("generation") or 0),
        slice_count=int(spec["pool"].get("resourceSliceCount") or 1),
        places=(place,) if place else tuple(device.place for device in devices),
        devices=devices,
        counter_sets=tuple((s["name"], _counters(s)) for s in spec.get("sharedCounters") or ()),
    )


def _place(holder: Obj, where: str) -> Place:
    if not any(map(holder.get, _PLACE_FIELDS)):
        raise ValueError(f"{where} needs one of nodeName, nodeSelector and allNodes")
    selector = holder.get("nodeSelector")
    if selector and len(selector.get("nodeSelectorTerms") or ()) != 1:
        raise ValueError(f"{where}.nodeSelector must have exactly one term")
    return Place(holder.get("nodeName") or "", selector, NodeSelector.parse(selector))


def _device(pool: tuple[str, str], device: Obj, place: Place | None, of_slice: list[str]) -> Device:
    def qualified(name: str) -> str:
        return name if "/" in name else f"{pool[0]}/{name}"

    unknown = [*of_slice, *unknown_fields(device, _DEVICE_FIELDS)]
    attributes = {}
    for name, attribute in (device.get("attributes") or {}).items():
        given = [field for field in _ATTRIBUTE_TYPES if attribute.get(field) is not None]
        if len(given) != 1:
            unknown.append(f"attributes[{name}]")
            continue
        kind, value = _ATTRIBUTE_TYPES[given[0]], attribute[given[0]]
        attributes[qualified(name)] = kind, tuple(value) if isinstance(value, list) else value
    capacity = device.get("capacity") or {}
    for one in capacity.values():
        unknown += unknown_fields(one, {"value", "requestPolicy"})
        unknown += unknown_fields(
            one.get("requestPolicy"), {"default", "validValues", "validRange"}
        )
    counters = []
    for use in device.get("consumesCounters") or ():
        unknown += unknown_fields(use, {"counterSet", "counters"})
        counters += [((use["counterSet"], name), amount) for name, amount in _counters(use)]
    conditions = ("bindingConditions", "bindingFailureConditions")
    return Device(
        id=DeviceId(*pool, device["name"]),
        place=place or _place(device, f"spec.devices[{device['name']}]"),
        attributes=attributes,
        capacity={qualified(name): parse_capacity(name, one) for name, one in capacity.items()},
        is_shared=bool(device.get("allowMultipleAllocations")),
        counters=tuple(counters),
        taints=_barring(device.get("taints") or ()),
        binds_to_node=bool(device.get("bindsToNode")),
        binding={field: device[field] for field in conditions if device.get(field)},
        unsupported="".join(unknown[:1]),
    )


def _counters(holder: Obj) -> Amounts:
    counters = holder.get("counters") or {}
    return tuple((name, parse_amount(counter["value"])) for name, counter in counters.items())


def _barring(taints: Iterable[Obj]) -> tuple[Taint, ...]:
    """The API says to read any other effect as None."""
    return tuple(
        Taint(taint["key"], taint.get("value") or "", taint["effect"])
        for taint in taints
        if taint.get("effect") in ("NoSchedule", "NoExecute")
    )


class TaintRule(NamedTuple):
    """An empty part of `target` is any. Only Kubernetes 1.33 and 1.34 have the last two."""

    taints: tuple[Taint, ...]
    target: DeviceId
    class_name: str
    selectors: tuple[str, ...]


def parse_taint_rule(obj: Obj) -> TaintRule:
    """An empty selector picks every device, and a missing one none."""
    spec = obj["spec"]
    selector = spec.get("deviceSelector") or {}
    return TaintRule(
        taints=() if spec.get("deviceSelector") is None else _barring([spec["taint"]]),
        target=DeviceId(*(selector.get(field) or "" for field in ("driver", "pool", "device"))),
        class_name=selector.get("deviceClassName") or "",
        selectors=expressions_of(selector),
    )
