"""How a pod joins a gang, and what scheduler-plugins' and Volcano's PodGroups ask of one."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from moorage import Kind, Membership, Obj, Pod, key_of, parse_resources, parse_time
from moorage_gang.annotations import wish_of, workload_of
from moorage_gang.volcano import NetworkTopology, SubGroupPolicy, levels_of, sub_groups_of
from moorage_gang.wishes import ANYWHERE, Levels, SubGroups

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_TASK = "volcano.sh/task-spec"
GANG = "scheduling.moorage.dev/gang"
MIN_MEMBERS = "scheduling.moorage.dev/gang-min-members"

# The kinds of group. A pod with a malformed annotation is alone in one, which never starts.
SIG = "podgroup.scheduling.x-k8s.io"
VOLCANO = "podgroup.scheduling.volcano.sh"
NATIVE = "podgroup.scheduling.k8s.io"
WORKLOAD = "workload.scheduling.k8s.io"
ANNOTATED = "gang"
MALFORMED = "malformed-gang"
# Pods that ask for a topology and are in no gang. They need no quorum.
POD_SET = "pod-set"
LONE_POD = "lone-pod"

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
    disruption: Literal["single", "all"] | None = None
    """How it is to be evicted, if it says."""
    priority: int | None = None
    never_preempts: bool = False
    queue: str = ""
    levels: Levels = ANYWHERE
    sub_groups: tuple[SubGroups, ...] = ()


class PodGroup(NamedTuple):
    """A PodGroup of any API. `id` is its group's key in `handle.groups`."""

    id: str
    api_version: str
    uid: str
    generation: int
    created: float | None
    rules: Rules
    status: Mapping[str, Any]


_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Spec(msgspec.Struct, rename="camel"):
    min_member: _Count | None = None
    min_task_member: dict[str, _Count] | None = None
    min_resources: dict[str, str | int | float] | None = None
    schedule_timeout_seconds: _Count | None = None
    sub_group_policy: list[SubGroupPolicy] | None = None
    network_topology: NetworkTopology | None = None
    queue: str | None = None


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
        return _native_membership(pod)
    if isinstance(pod.derived(declared_size), str):
        return Membership(MALFORMED, pod.key)
    return Membership(ANNOTATED, f"{pod.namespace}/{annotations[GANG]}")


def topology_membership(pod: Pod) -> Membership | None:
    """For a pod that is in no gang."""
    if pod.placeholder or pod.derived(wish_of) is None:
        return None
    name = workload_of(pod)
    return Membership(POD_SET, f"{pod.namespace}/{name}") if name else Membership(LONE_POD, pod.key)


def _native_membership(pod: Pod) -> Membership | None:
    """It comes last, since the Job controller may give any Job's pods a `basic` group."""
    spec = pod.spec
    if (joins := spec.get("schedulingGroup")) and (name := joins.get("podGroupName")):
        return Membership(NATIVE, f"{pod.namespace}/{name}")
    if joins := spec.get("workloadRef"):
        key = f"{pod.namespace}/{joins.get('name')}/{joins.get('podGroup')}"
        replica = joins.get("podGroupReplicaKey")
        return Membership(WORKLOAD, f"{key}/{replica}" if replica else key)
    return None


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
    spec = parsed.spec or _Spec()
    is_volcano = obj["apiVersion"] == POD_GROUPS[VOLCANO].api_version
    min_members, per_task = spec.min_member or 0, spec.min_task_member or {}
    policies = tuple(map(sub_groups_of, spec.sub_group_policy or ()))
    rules = Rules(
        max(min_members, 1, sum(policy.at_least * policy.size for policy in policies)),
        # As in Volcano, a minMember below their sum overrules the tasks' minimums.
        per_task if is_volcano and sum(per_task.values()) <= min_members else {},
        _resources(spec.min_resources or {}),
        spec.schedule_timeout_seconds or 0,
        queue=(is_volcano and spec.queue) or "",
        levels=levels_of(spec.network_topology),
        sub_groups=policies,
    )
    return pod_group(VOLCANO if is_volcano else SIG, obj, rules, parsed.status)


def pod_group(kind: str, obj: Obj, rules: Rules, status: Obj | None) -> PodGroup:
    metadata = obj["metadata"]
    return PodGroup(
        f"{kind}/{key_of(obj)}",
        obj["apiVersion"],
        metadata.get("uid", ""),
        metadata.get("generation", 1),
        created_at(obj),
        rules,
        status or {},
    )


def created_at(obj: Obj) -> float | None:
    created = obj["metadata"].get("creationTimestamp")
    return parse_time(created) if created else None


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
