"""The three ways to declare a gang, read into one model."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, NamedTuple

import msgspec

from moorage import Kind, Obj, Pod, key_of, parse_resources, parse_time

GROUP_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
VOLCANO_TASK = "volcano.sh/task-spec"
GANG = "scheduling.moorage.dev/gang"
MIN_MEMBERS = "scheduling.moorage.dev/gang-min-members"

_POSITIVE = re.compile(r"0*[1-9][0-9]{0,8}")


class Dialect(Enum):
    SIG = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup")
    VOLCANO = Kind("scheduling.volcano.sh/v1beta1", "PodGroup")
    ANNOTATIONS = None


class GangId(NamedTuple):
    dialect: Dialect
    key: str


class Membership(NamedTuple):
    """What a pod says of itself. With a `problem` it is nobody's member, and stays pending."""

    gang: GangId
    task: str = ""
    min_members: int = 0
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Rules:
    """What a gang needs before any member may bind."""

    min_members: int
    min_per_task: Mapping[str, int] = field(default_factory=dict)
    min_resources: Mapping[str, int] = field(default_factory=dict)
    timeout: int = 0
    unsupported: str = ""

    def shortfall(self, members: Counter[str]) -> str | None:
        """What these members, counted by task, lack of a quorum."""
        if (total := members.total()) < self.min_members:
            return f"{total} of {self.min_members} members"
        for task, wanted in self.min_per_task.items():
            if members[task] < wanted:
                return f"{members[task]} of {wanted} members of task {task!r}"
        return None

    def wants(self, task: str, members: Counter[str]) -> bool:
        """Whether one more member of `task` would bring `members` nearer to a quorum."""
        owed = Counter(self.min_per_task) - members
        return task in owed or members.total() + owed.total() < self.min_members


class PodGroup(NamedTuple):
    """A PodGroup of either API."""

    gang: GangId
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
        return Membership(GangId(Dialect.SIG, f"{pod.namespace}/{name}"))
    annotations = pod.annotations
    if name := annotations.get(VOLCANO_GROUP):
        task = annotations.get(VOLCANO_TASK) or pod.labels.get(VOLCANO_TASK, "")
        return Membership(GangId(Dialect.VOLCANO, f"{pod.namespace}/{name}"), task)
    if GANG in annotations or MIN_MEMBERS in annotations:
        return _annotated(pod.namespace, annotations.get(GANG), annotations.get(MIN_MEMBERS))
    return None


def _annotated(namespace: str, name: str | None, size: str | None) -> Membership:
    gang = GangId(Dialect.ANNOTATIONS, f"{namespace}/{name}")
    if not name:
        return Membership(gang, problem=f"annotation {GANG} is missing or empty; name the gang")
    if size is None:
        return Membership(gang)
    if not _POSITIVE.fullmatch(str(size).strip()):
        advice = 'write a whole number above zero, such as "4"'
        return Membership(gang, problem=f"annotation {MIN_MEMBERS} is {size!r:.40}; {advice}")
    return Membership(gang, min_members=int(size))


def parse_pod_group(obj: Obj) -> PodGroup:
    """Raises ValueError, naming the field."""
    parsed = msgspec.convert(obj, _Object)
    spec, metadata = parsed.spec or _Spec(), obj["metadata"]
    is_volcano = obj["apiVersion"] == Dialect.VOLCANO.value.api_version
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
        GangId(Dialect.VOLCANO if is_volcano else Dialect.SIG, key_of(obj)),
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
