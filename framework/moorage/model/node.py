"""A node with the pods on it, and what-if views of one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from moorage.model.objects import EMPTY, ApiObject, Obj
from moorage.model.pod import Pod
from moorage.model.quantity import parse_resources
from moorage.model.taints import Taint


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
    `Pod.requests`, and the resource `pods` is the number of pods.
    """

    __slots__ = (
        "_load",
        "added",
        "allocatable",
        "labels",
        "name",
        "raw",
        "removed",
        "requested",
        "taints",
        "unschedulable",
    )

    def __init__(self, raw: Obj) -> None:
        metadata, spec = raw["metadata"], raw.get("spec") or EMPTY
        self.raw: Obj = raw
        self.name: str = metadata["name"]
        self.labels: Mapping[str, str] = metadata.get("labels") or {}
        self.unschedulable = bool(spec.get("unschedulable"))
        self.taints = tuple(
            Taint(taint["key"], taint.get("value") or "", taint.get("effect") or "")
            for taint in spec.get("taints") or ()
        )
        self.allocatable: Mapping[str, int] = parse_resources(self.status.get("allocatable"))
        self.removed: tuple[Pod, ...] = ()
        self.added: tuple[Pod, ...] = ()
        self._load = Load()
        self.requested: Mapping[str, int] = self._load.requested

    @property
    def pods(self) -> Collection[Pod]:
        placed = self._load.pods.values()
        if not (self.removed or self.added):
            return placed
        removed = set(self.removed)
        return [*(pod for pod in placed if pod not in removed), *self.added]

    @property
    def nonzero_requested(self) -> Mapping[str, int]:
        if not self.is_view:
            return self._load.nonzero
        totals = self._load.nonzero.copy()
        for pods, sign in ((self.removed, -1), (self.added, 1)):
            for pod in pods:
                _charge(totals, pod.nonzero_requests, sign)
        return totals

    @property
    def is_view(self) -> bool:
        return bool(self.removed or self.added)

    def free(self, resource: str) -> int:
        """Allocatable minus requested; negative on an overcommitted node."""
        return self.allocatable.get(resource, 0) - self.requested.get(resource, 0)

    def view(self, *, remove: Iterable[Pod] = (), add: Iterable[Pod] = ()) -> NodeInfo:
        """This node with some pods taken off, then some put on. The node itself is unchanged."""
        # Preemption makes thousands of views for one pod, so only what filters read is worked out.
        placed, requested = self._load.pods, {**self.requested}
        removed, added = self.removed, self.added
        for pod in remove:
            if added and (extra := _find(pod.uid, added)):
                added = _without(extra, added)
                _charge(requested, extra.requests, -1)
            elif (real := placed.get(pod.uid)) and real not in removed:
                removed += (real,)
                _charge(requested, real.requests, -1)
        for pod in add:
            real = placed.get(pod.uid)
            if (real and real not in removed) or (added and _find(pod.uid, added)):
                continue
            if real is pod:
                removed = _without(pod, removed)
            else:
                added += (pod,)
            _charge(requested, pod.requests, 1)
        view = object.__new__(NodeInfo)
        view.raw, view.name, view.labels = self.raw, self.name, self.labels
        view.unschedulable, view.taints = self.unschedulable, self.taints
        view.allocatable, view._load = self.allocatable, self._load
        view.requested, view.removed, view.added = requested, removed, added
        return view

    def __deepcopy__(self, _: object) -> NodeInfo:
        return self

    def __repr__(self) -> str:
        change = f" -{len(self.removed)} +{len(self.added)}" if self.is_view else ""
        return f"<NodeInfo {self.name}{change}>"


def carry(node: NodeInfo, load: Load) -> None:
    """Make `load` the node's pods."""
    node._load, node.requested = load, load.requested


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


def _find(uid: str, pods: tuple[Pod, ...]) -> Pod | None:
    return next((pod for pod in pods if pod.uid == uid), None)


def _without(pod: Pod, pods: tuple[Pod, ...]) -> tuple[Pod, ...]:
    at = pods.index(pod)
    return pods[:at] + pods[at + 1 :]
