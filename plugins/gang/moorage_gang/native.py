"""Kubernetes' own groups: Workload in 1.35, and PodGroup from 1.36."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from moorage import Obj, OptionalKind, is_qualified_name, key_of
from moorage_gang.declarations import NATIVE, PodGroup, Rules, created_at, pod_group
from moorage_gang.wishes import Levels

# Optional, so that a role which lacks them stops no other gang.
WORKLOAD_API = OptionalKind("scheduling.k8s.io/v1alpha1", "Workload")
POD_GROUP_APIS = [
    OptionalKind(f"scheduling.k8s.io/{version}", "PodGroup")
    for version in ("v1beta1", "v1alpha3", "v1alpha2")
]


class Workload(NamedTuple):
    key: str
    created: float | None
    pod_groups: Mapping[str, Rules]


class _Gang(msgspec.Struct, rename="camel"):
    min_count: Annotated[int, msgspec.Meta(ge=1)]


class _Policy(msgspec.Struct):
    basic: dict[str, Any] | None = None
    gang: _Gang | None = None


class _PodGroupSpec(msgspec.Struct, rename="camel"):
    scheduling_policy: _Policy
    disruption_mode: str | dict[str, Any] | None = None
    priority: int | None = None
    preemption_policy: str | None = None
    scheduling_constraints: dict[str, Any] | None = None
    parent_composite_pod_group_name: str | None = None
    resource_claims: list[Any] | None = None


class _PodGroup(msgspec.Struct):
    spec: _PodGroupSpec
    status: dict[str, Any] | None = None


class _Entry(msgspec.Struct):
    name: str
    policy: _Policy


class _WorkloadSpec(msgspec.Struct, rename="camel"):
    pod_groups: list[_Entry] | None = None


class _Workload(msgspec.Struct):
    spec: _WorkloadSpec


def parse_workload(obj: Obj) -> Workload:
    """Later versions have only templates, and so no groups. Raises ValueError, naming the field."""
    entries = msgspec.convert(obj, _Workload).spec.pod_groups or ()
    return Workload(key_of(obj), created_at(obj), {one.name: _rules(one.policy) for one in entries})


def parse_native_pod_group(obj: Obj) -> PodGroup:
    """Of any version. Raises ValueError, naming the field."""
    parsed = msgspec.convert(obj, _PodGroup)
    spec = parsed.spec
    rules = _rules(spec.scheduling_policy)
    rules = rules._replace(
        unsupported=rules.unsupported or _unsupported(spec),
        disruption=_disruption(spec),
        priority=spec.priority,
        never_preempts=spec.preemption_policy == "Never",
        levels=_levels(spec),
    )
    return pod_group(NATIVE, obj, rules, parsed.status)


def _rules(policy: _Policy) -> Rules:
    if policy.gang:
        return Rules(policy.gang.min_count)
    if policy.basic is None:
        return Rules(0, unsupported="a policy that is neither basic nor gang")
    return Rules(0)


def _levels(spec: _PodGroupSpec) -> Levels:
    listed = (spec.scheduling_constraints or {}).get("topology") or []
    keys = [entry.get("key") if isinstance(entry, dict) else None for entry in listed]
    if not all(isinstance(key, str) and is_qualified_name(key) for key in keys):
        raise ValueError("spec.schedulingConstraints.topology: each key must be a node label's")
    return Levels(frozenset(map(str, keys)))


def _disruption(spec: _PodGroupSpec) -> Literal["single", "all"] | None:
    """None for a mode that is not known. 1.36 has a word, and 1.37 a field that is set."""
    mode = spec.disruption_mode or "Pod"
    named = {mode} if isinstance(mode, str) else {key for key in mode if mode[key] is not None}
    if named & {"PodGroup", "all"}:
        return "all"
    return "single" if named & {"Pod", "single"} else None


def _unsupported(spec: _PodGroupSpec) -> str:
    for name, constraint in (spec.scheduling_constraints or {}).items():
        if constraint and name != "topology":
            return f"spec.schedulingConstraints.{name}"
    if spec.parent_composite_pod_group_name:
        return "spec.parentCompositePodGroupName"
    if spec.resource_claims:
        return "spec.resourceClaims"
    return "" if _disruption(spec) else "an unknown spec.disruptionMode"
