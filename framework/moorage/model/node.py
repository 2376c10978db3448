"""A node with the pods on it, and what-if views of one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from moorage.model.objects import EMPTY, ApiObject, Obj, parse_time
from moorage.model.pod import Pod
from moorage.model.quantity import parse_resources
from moorage.model.taints import Taint, Toleration

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class Load:
    """Pods by UID, and their totals. `pods` is counted as one more resource."""

    __slots__ = ("nonzero", "pods", "requested")

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self.requested: dict[str, int] = {}
        self.nonzero: dict[str, int] = {}

    def add(self, pod: Pod) -> None:
        self.pods[pod.uid] = pod
        _charge(self.requested, pod.requests, 1)
        _charge(self.nonzero, pod.nonzero_requests, 1)

    def remove(self, uid: str) -> None:
        pod = self.pods.pop(uid)
        _charge(self.requested, pod.requests, -1)
        _charge(self.nonzero, pod.nonzero_requests, -1)


def _charge(totals: dict[str, int], requests: Mapping[str, int], sign: int) -> None:
    for name, amount in requests.items():
        totals[name] = totals.get(name, 0) + sign * amount
    totals["pods"] = totals.get("pods", 0) + sign


class NodeInfo(ApiObject):
    """A node and the pods that hold room on it. Read it, never change it.

    It may be a view: the node as it would be with the pods in `removed` gone and those in
    `added` there. `pods` and the totals already include that. Amounts are in the units of
    `Pod.requests`, the resource `pods` is the number of pods, and an absent resource has no key.
    """

    def __init__(self, raw: Obj) -> None:
        metadata, spec = raw["metadata"], raw.get("spec") or EMPTY
        self.raw: Obj = raw
        self.name: str = metadata["name"]
        self.labels: Mapping[str, str] = metadata.get("labels") or {}
        self.unschedulable: bool = bool(spec.get("unschedulable"))
        self.taints: tuple[Taint, ...] = tuple(
            Taint(taint["key"], taint.get("value") or "", taint.get("effect") or "")
            for taint in spec.get("taints") or ()
        )
        self.allocatable: Mapping[str, int] = parse_resources(self.status.get("allocatable"))
        self.removed: tuple[Pod, ...] = ()
        self.added: tuple[Pod, ...] = ()
        self._load = Load()

    @property
    def created_at(self) -> float | None:
        """`creationTimestamp`, in seconds since the epoch like `handle.now`."""
        stamp = self.metadata.get("creationTimestamp")
        return parse_time(stamp) if stamp else None

    @property
    def pods(self) -> Collection[Pod]:
        """Those that hold room here, assumed pods and placeholders included."""
        return self._load.pods.values()

    @property
    def requested(self) -> Mapping[str, int]:
        return self._load.requested

    @property
    def nonzero_requested(self) -> Mapping[str, int]:
        return self._load.nonzero

    @property
    def is_view(self) -> bool:
        return bool(self.removed or self.added)

    def free(self, resource: str) -> int:
        """Allocatable minus requested; negative on an overcommitted node."""
        return self.allocatable.get(resource, 0) - self.requested.get(resource, 0)

    def is_closed_to(self, tolerations: Collection[Toleration]) -> bool:
        """Whether a cordon or a taint keeps off a new pod that has these tolerations."""
        taints = (*self.taints, _CORDON) if self.unschedulable else self.taints
        return not all(
            any(toleration.tolerates(taint) for toleration in tolerations)
            for taint in taints
            if taint.effect in ("NoSchedule", "NoExecute")
        )

    def view(self, *, remove: Iterable[Pod] = (), add: Iterable[Pod] = ()) -> NodeInfo:
        """This node with some pods taken off, then some put on. The node itself is unchanged."""
        placed = self._load.pods
        removed, added = {p.uid: p for p in self.removed}, {p.uid: p for p in self.added}
        for pod in remove:
            if added.pop(pod.uid, None) is None and pod.uid in placed:
                removed[pod.uid] = placed[pod.uid]
        for pod in add:
            if pod.uid in added or (pod.uid in placed and pod.uid not in removed):
                continue
            if placed.get(pod.uid) is pod:
                del removed[pod.uid]
            else:
                added[pod.uid] = pod
        return _View(self, tuple(removed.values()), tuple(added.values()))

    def __deepcopy__(self, _: object) -> NodeInfo:
        return self

    def __repr__(self) -> str:
        change = f" -{len(self.removed)} +{len(self.added)}" if self.is_view else ""
        return f"<NodeInfo {self.name}{change}>"


class _View(NodeInfo):
    """Shares its node's fields. Totals that were not given wait until they are read."""

    def __init__(
        self,
        node: NodeInfo,
        removed: tuple[Pod, ...],
        added: tuple[Pod, ...],
        requested: Mapping[str, int] | None = None,
    ) -> None:
        self.__dict__ = vars(node).copy()
        self.removed, self.added, self._requested = removed, added, requested

    @property
    def pods(self) -> Collection[Pod]:
        removed = set(self.removed)
        return [pod for pod in self._load.pods.values() if pod not in removed] + [*self.added]

    @property
    def requested(self) -> Mapping[str, int]:
        if self._requested is None:
            self._requested = self._corrected(self._load.requested, "requests")
        return self._requested

    @property
    def nonzero_requested(self) -> Mapping[str, int]:
        return self._corrected(self._load.nonzero, "nonzero_requests")

    def _corrected(self, real: dict[str, int], field: str) -> dict[str, int]:
        totals = real.copy()
        for pods, sign in ((self.removed, -1), (self.added, 1)):
            for pod in pods:
                _charge(totals, getattr(pod, field), sign)
        return totals


def carry(node: NodeInfo, load: Load) -> None:
    """Make `load` the node's pods."""
    node._load = load


def without_pods(node: NodeInfo, pods: Sequence[Pod], freed: Mapping[str, int]) -> NodeInfo:
    """`node.view(remove=pods)`, but quicker, given some of `node.pods` and what they request."""
    if node.added:
        return node.view(remove=pods)
    requested = {name: n - freed.get(name, 0) for name, n in node.requested.items()}
    return _View(node, (*node.removed, *pods), (), requested)


def is_same_node(one: NodeInfo, other: NodeInfo) -> bool:
    """Whether both are versions or views of one node of one table."""
    return one._load is other._load


def difference(before: NodeInfo, after: NodeInfo) -> tuple[Sequence[Pod], Sequence[Pod]]:
    """The pods to remove from one view of a node, and those to add, to get another."""
    if not before.is_view:
        return after.removed, after.added
    return (
        _except(after.removed, before.removed) + _except(before.added, after.added),
        _except(before.removed, after.removed) + _except(after.added, before.added),
    )


def _except(pods: Iterable[Pod], others: Iterable[Pod]) -> list[Pod]:
    unwanted = set(others)
    return [pod for pod in pods if pod not in unwanted]
