"""Reads NodeResourceTopology and CustomNodeResource objects.

Neither reader raises. An unreadable report must close its node to pods that need alignment,
whereas one that was left out of the store would open it to all of them.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import msgspec

from moorage import Kind, Obj, parse_resources
from moorage_numa.zones import DEFAULT_MAX_ZONES, Free, Layout, Policy, Report, Zone, take, total

NODE_RESOURCE_TOPOLOGY = Kind(
    "topology.node.k8s.io/v1alpha2", "NodeResourceTopology", namespaced=False
)
CUSTOM_NODE_RESOURCE = Kind(
    "node.katalyst.kubewharf.io/v1alpha1", "CustomNodeResource", namespaced=False
)

_OLD_FINGERPRINT = "topology.node.k8s.io/fingerprint"
_POLICY_AND_SCOPE = re.compile(
    r"(None|SingleNUMANode|Restricted|BestEffort|Numeric)(?:(Container|Pod)Level)?"
)
_POLICIES = {
    "SingleNUMANode": Policy.SINGLE,
    "Restricted": Policy.RESTRICTED,
    "Numeric": Policy.NUMERIC,
}
_KUBELET_POLICIES = {
    "none": Policy.OTHER,
    "best-effort": Policy.OTHER,
    "restricted": Policy.RESTRICTED,
    "single-numa-node": Policy.SINGLE,
}
_Column = Literal["capacity", "allocatable", "available"]
_Quantity = str | int | float
_Resources = dict[str, _Quantity] | None


class _Part(msgspec.Struct, rename="camel"):
    pass


class _Attribute(_Part):
    name: str
    value: str | int


class _Cost(_Part):
    name: str
    value: int


class _Resource(_Part):
    name: str
    available: _Quantity
    allocatable: _Quantity | None = None
    capacity: _Quantity | None = None


class _ListedZone(_Part):
    name: str
    type: str
    parent: str = ""
    resources: list[_Resource] | None = None
    costs: list[_Cost] | None = None


class _Settings(_Part):
    attributes: list[_Attribute] | None = None
    topology_policies: list[str] | None = None


class _Listing(_Part):
    zones: list[_ListedZone]


class _Allocation(_Part):
    consumer: str
    requests: _Resources = None


class _Sizes(_Part):
    capacity: _Resources = None
    allocatable: _Resources = None


class _Branch(_Part):
    name: str | int
    type: str
    resources: _Sizes | None = None
    allocations: list[_Allocation] | None = None
    children: list["_Branch"] | None = None


class _Tree(_Part):
    topology_zone: list[_Branch] | None = None


class _TreeHolder(_Part):
    status: _Tree | None = None


def read_node_resource_topology(obj: Obj) -> Report:
    metadata = obj["metadata"]
    layout = Layout(katalyst=False)
    try:
        settings = msgspec.convert(obj, _Settings)
        attributes = {entry.name: str(entry.value) for entry in settings.attributes or ()}
        layout = _kubelet_layout(attributes, settings.topology_policies or ())
        listed = [
            _listed_zone(zone)
            for zone in msgspec.convert(obj, _Listing).zones
            if zone.type == "Node"
        ]
        layout = _with_zones(layout, [zone for zone, _ in listed])
    except (ValueError, msgspec.ValidationError) as error:
        return _report(obj, layout, problem=str(error))
    annotated = (metadata.get("annotations") or {}).get(_OLD_FINGERPRINT, "")
    return _report(
        obj,
        layout,
        available=dict(sorted((zone.id, available) for zone, available in listed)),
        version=str(metadata.get("resourceVersion", "")),
        fingerprint=attributes.get("nodeTopologyPodsFingerprint") or annotated,
    )


def read_custom_node_resource(obj: Obj) -> Report:
    layout = Layout(katalyst=True)
    try:
        tree = obj.get("status")
        named = tree.get("topologyPolicy") if isinstance(tree, dict) else None
        layout = Layout(True, *_policy_and_scope(str(named or "None"), "status.topologyPolicy"))
        branches = [
            (_zone_number(str(branch.name), prefix=""), str(socket.name), branch)
            for socket in (msgspec.convert(obj, _TreeHolder).status or _Tree()).topology_zone or ()
            if socket.type == "Socket"
            for branch in socket.children or ()
            if branch.type == "Numa"
        ]
        filled = _with_zones(layout, [_branch_zone(*branch) for branch in branches])
        available = {zone.id: dict(zone.allocatable) for zone in filled.zones}
        allocations: dict[str, Free] = {}
        for number, _, branch in branches:
            for allocation in branch.allocations or ():
                amounts = _amounts(allocation.requests, f"zone {number}, {allocation.consumer!r}")
                match allocation.consumer.split("/"):
                    case [_, _, uid]:
                        given = allocations.setdefault(uid, {})
                        given[number] = total([given.get(number, {}), amounts])
                    case _:  # Nobody we can follow, so it counts for as long as it is listed.
                        take(available, [number], amounts)
    except (ValueError, msgspec.ValidationError) as error:
        return _report(obj, layout, problem=str(error))
    return _report(obj, filled, available=available, allocations=allocations)


def _report(obj: Obj, layout: Layout, **fields: Any) -> Report:
    metadata = {name: obj["metadata"].get(name, "") for name in ("name", "uid")}
    reference = {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
    return Report(metadata["name"], reference, layout.interned(), **fields)


def _kubelet_layout(attributes: Mapping[str, str], deprecated: Sequence[str]) -> Layout:
    def one_of(name: str, choices: Collection[str]) -> str:
        value = attributes.get(name, "")
        if value and value not in choices:
            raise ValueError(f"attribute {name} is {value!r}; use one of {', '.join(choices)}")
        return value

    named = one_of("topologyManagerPolicy", _KUBELET_POLICIES)
    scope = one_of("topologyManagerScope", ("container", "pod"))
    old = deprecated[0] if deprecated else "None"
    if named and not _POLICY_AND_SCOPE.fullmatch(old):
        old = "None"
    policy, pod_scope = _policy_and_scope(old, "topologyPolicies[0]")
    if named or policy is Policy.NUMERIC:
        policy = _KUBELET_POLICIES[named or "none"]
    limit = attributes.get("topologyManagerMaxNUMANodes", "")
    return Layout(
        katalyst=False,
        policy=policy,
        pod_scope=scope == "pod" if scope else pod_scope,
        max_zones=int(limit)
        if re.fullmatch(r"[2-9]|[1-9][0-9]{1,3}", limit)
        else DEFAULT_MAX_ZONES,
    )


def _policy_and_scope(text: str, field: str) -> tuple[Policy, bool]:
    match = _POLICY_AND_SCOPE.fullmatch(text)
    if not match:
        raise ValueError(
            f"{field} is {text!r}; use None, or a policy and scope such as "
            "SingleNUMANodeContainerLevel"
        )
    return _POLICIES.get(match[1], Policy.OTHER), match[2] == "Pod"


def _listed_zone(zone: _ListedZone) -> tuple[Zone, dict[str, int]]:
    capacity, allocatable, available = (
        _amounts(
            {row.name: getattr(row, column) or 0 for row in zone.resources or ()},
            f"zone {zone.name!r}, {column}",
        )
        for column in get_args(_Column)
    )
    allocatable |= {r.name: capacity[r.name] for r in zone.resources or () if r.allocatable is None}
    allocatable = {name: max(amount, available[name]) for name, amount in allocatable.items()}
    capacity = {name: max(amount, allocatable[name]) for name, amount in capacity.items()}
    costs = {_zone_number(cost.name, prefix="node-"): cost.value for cost in zone.costs or ()}
    number = _zone_number(zone.name, prefix="node-")
    return Zone(number, zone.parent, capacity, allocatable, costs), available


def _branch_zone(number: int, socket: str, branch: _Branch) -> Zone:
    sizes = branch.resources or _Sizes()
    allocatable = _amounts(sizes.allocatable, f"zone {number}, allocatable")
    capacity = allocatable | _amounts(sizes.capacity, f"zone {number}, capacity")
    return Zone(number, socket, capacity, allocatable, {})


def _with_zones(layout: Layout, zones: list[Zone]) -> Layout:
    numbers = [zone.id for zone in zones]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"zone {max(numbers, key=numbers.count)} is listed twice; list it once")
    return replace(layout, zones=tuple(sorted(zones, key=lambda zone: zone.id)))


def _zone_number(name: str, *, prefix: str) -> int:
    match = re.fullmatch(prefix + "([0-9]{1,4})", name)
    if not match:
        raise ValueError(f"zone {name!r} has no NUMA number; name it like '{prefix}0'")
    return int(match[1])


def _amounts(resources: Mapping[str, _Quantity] | None, where: str) -> dict[str, int]:
    try:
        amounts = parse_resources(resources)
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
    for name, amount in amounts.items():
        if amount < 0:
            raise ValueError(f"{where}: {name!r} is negative; report 0 or more")
    return amounts
