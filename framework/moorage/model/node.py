"""A node with the pods on it, and what-if views of one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from moorage.model.objects import EMPTY, Obj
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
        self._charge(pod, 1)

    def remove(self, uid: str) -> None:
        self._charge(self.pods.pop(uid), -1)

    def copy(self) -> Load:
        twin = object.__new__(Load)
        twin.pods = self.pods.copy()
        twin.requested = self.requested.copy()
        twin.nonzero = self.nonzero.copy()
        return twin

    def _charge(self, pod: Pod, sign: int) -> None:
        requested, nonzero = self.requested, self.nonzero
        for name, amount in pod.requests.items():
            requested[name] = requested.get(name, 0) + sign * amount
        for name, amount in pod.nonzero_requests.items():
            nonzero[name] = nonzero.get(name, 0) + sign * amount
        requested["pods"] = nonzero["pods"] = len(self.pods)


class NodeInfo:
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
        "taints",
        "unschedulable",
    )

    def __init__(self, raw: Obj) -> None:
        metadata, spec = raw["metadata"], raw.get("spec") or EMPTY
        self.raw = raw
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

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self.raw.get("metadata") or EMPTY

    @property
    def spec(self) -> Mapping[str, Any]:
        return self.raw.get("spec") or EMPTY

    @property
    def status(self) -> Mapping[str, Any]:
        return self.raw.get("status") or EMPTY

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.metadata.get("annotations") or EMPTY

    @property
    def pods(self) -> Collection[Pod]:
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
        return self.allocatable.get(resource, 0) - self._load.requested.get(resource, 0)

    def view(self, *, remove: Iterable[Pod] = (), add: Iterable[Pod] = ()) -> NodeInfo:
        """This node with some pods taken off, then some put on. The node itself is unchanged."""
        load = self._load.copy()
        removed, added = list(self.removed), list(self.added)
        for pod in remove:
            if present := load.pods.get(pod.uid):
                load.remove(pod.uid)
                _cancel_or_note(present, added, removed)
        for pod in add:
            if pod.uid not in load.pods:
                load.add(pod)
                _cancel_or_note(pod, removed, added)
        view = object.__new__(NodeInfo)
        view.raw, view.name, view.labels = self.raw, self.name, self.labels
        view.unschedulable, view.taints = self.unschedulable, self.taints
        view.allocatable = self.allocatable
        view._load, view.removed, view.added = load, tuple(removed), tuple(added)
        return view

    def __deepcopy__(self, _: object) -> NodeInfo:
        return self

    def __repr__(self) -> str:
        change = f" -{len(self.removed)} +{len(self.added)}" if self.is_view else ""
        return f"<NodeInfo {self.name}{change}>"


def _cancel_or_note(pod: Pod, opposite: list[Pod], changes: list[Pod]) -> None:
    if pod in opposite:
        opposite.remove(pod)
    else:
        changes.append(pod)
