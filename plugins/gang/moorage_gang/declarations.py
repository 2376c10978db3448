"""The three ways to declare a gang: two PodGroup APIs, and annotations on its pods."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec

from moorage import Kind, Membership, Obj, Pod, key_of, parse_resources, parse_time

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_TASK = "volcano.sh/task-spec"
GANG = "scheduling.moorage.dev/gang"
MIN_MEMBERS = "scheduling.moorage.dev/gang-min-members"

# The kinds of group. A pod with a malformed annotation is alone in one, which never starts.
SIG = "podgroup.scheduling.x-k8s.io"
VOLCANO = "podgroup.scheduling.volcano.sh"
ANNOTATED = "gang"
MALFORMED = "malformed-gang"

POD_GROUPS = {
    SIG: Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup"),
    VOLCANO: Kind("scheduling.volcano.sh/v1beta1", "PodGroup"),
}

_POSITIVE = re.compile(r"0*[1-9][0-9]{0,8}")


class Rules(NamedTuple):
    """What a gang needs before any member may bind."""

    min_members: int
    min_per_task: Mapping[str, int] = {}
    min_resources: Mapping[str, int] = {}
    timeout: int = 0
    unsupported: str = ""


class PodGroup(NamedTuple):
    """A PodGroup of either API. `id` is its group's key in `handle.groups`."""

    id: str
    uid: str
    created: float | None
    rules: Rules
    status: Mapping[str, Any]


_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Spec(msgspec.Struct, rename="camel"):
    min_member: _Count | None = None
    min_task_member: dict[str, _Count] | None = None
    min_resources: dict[str, str | int | float] | None = None
    schedule_timeout_seconds: _Count | None = None
    sub_group_policy: list[Any] | None = None
    network_topology: dict[str, Any] | None = None


class _Object(msgspec.Struct):
    spec: _Spec | None = None
    status: dict[str, Any] | None = None


def membership_of(pod: Pod) -> Membership | None:
    if pod.placeholder:
        return None
    if name := pod.labels.get(GROUP_LABEL):
        return Membership(SIG, f"{pod.namespace}/{name}")
    annotations = pod.annotations
    if name := annotations.get(VOLCANO_GROUP):
        task = annotations.get(VOLCANO_TASK) or pod.labels.get(VOLCANO_TASK, "")
        return Membership(VOLCANO, f"{pod.namespace}/{name}", task)
    if GANG not in annotations and MIN_MEMBERS not in annotations:
        return None
    if isinstance(pod.derived(declared_size), str):
        return Membership(MALFORMED, pod.key)
    return Membership(ANNOTATED, f"{pod.namespace}/{annotations[GANG]}")


def declared_size(pod: Pod) -> int | str:
    """The size that the pod's annotations give its gang, 0 for none; or what is wrong with them."""
    if not pod.annotations.get(GANG):
        return f"annotation {GANG} is missing or empty; name the gang"
    size = pod.annotations.get(MIN_MEMBERS)
    if size is None or _POSITIVE.fullmatch(str(size).strip()):
        return int(size or 0)
    return f'annotation {MIN_MEMBERS} is {size!r:.40}; write a whole number above zero, such as "4"'


def parse_pod_group(obj: Obj) -> PodGroup:
    """Raises ValueError, naming the field."""
    parsed = msgspec.convert(obj, _Object)
    spec, metadata = parsed.spec or _Spec(), obj["metadata"]
    is_volcano = obj["apiVersion"] == POD_GROUPS[VOLCANO].api_version
    min_members, per_task = spec.min_member or 0, spec.min_task_member or {}
    rules = Rules(
        max(min_members, 1),
        # As in Volcano, a minMember below their sum overrules the tasks' minimums.
        per_task if is_volcano and sum(per_task.values()) <= min_members else {},
        _resources(spec.min_resources or {}),
        spec.schedule_timeout_seconds or 0,
        _unsupported(spec),
    )
    created = metadata.get("creationTimestamp")
    return PodGroup(
        f"{VOLCANO if is_volcano else SIG}/{key_of(obj)}",
        metadata.get("uid", ""),
        parse_time(created) if created else None,
        rules,
        parsed.status or {},
    )


def _resources(listed: Mapping[str, Any]) -> dict[str, int]:
    wanted: dict[str, int] = {}
    for key, quantity in listed.items():
        # Volcano's job controller writes these in a ResourceQuota's terms.
        if key.startswith(("limits.", "count/")):
            continue
        name = key.removeprefix("requests.")
        try:
            amount = parse_resources({name: quantity})[name]
        except ValueError as error:
            raise ValueError(f"spec.minResources[{key!r}]: {error}") from None
        if amount < 0:
            raise ValueError(f"spec.minResources[{key!r}] is {quantity}; it cannot be negative")
        wanted[name] = max(amount, wanted.get(name, 0))
    return wanted


def _unsupported(spec: _Spec) -> str:
    if spec.sub_group_policy:
        return "spec.subGroupPolicy"
    if spec.network_topology and spec.network_topology.get("mode") != "soft":
        return "a hard spec.networkTopology"
    return ""
