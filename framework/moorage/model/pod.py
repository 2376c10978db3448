"""A pod, decoded as far as scheduling reads it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from math import inf
from sys import intern
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import msgspec

from moorage.model.affinity import REQUIRED, AffinityTerm, affinity_terms
from moorage.model.objects import EMPTY, ApiObject, Obj, controller_of, parse_time
from moorage.model.pod_spec import PodSpec
from moorage.model.requests import is_sidecar, pod_requests
from moorage.model.selectors import ANY_NODE, NodeSelector, Selector
from moorage.model.taints import Taint, Toleration

T = TypeVar("T")

_OF_A_NODE = ("Node", "DaemonSet")
_FINISHED = ("Succeeded", "Failed")
_OUR_GROUP = "scheduling.moorage.dev/"


class HostPort(NamedTuple):
    ip: str
    protocol: str
    port: int


class Pod(ApiObject):
    """One version of a pod. Read it, never change it; compare pods by `uid`.

    `requests` are the effective ones, with init containers and overhead, as integers: millicores
    for cpu, whole units for the rest. `nonzero_requests` charges 100m and 200Mi for each container
    that names no cpu or memory, as scores do; `nonzero_container_requests` is the same with
    pod-level requests left out. Every other field is under `metadata`, `spec` and `status`.
    """

    def __init__(self, raw: Obj, *, placeholder: bool = False) -> None:
        metadata, spec = raw["metadata"], raw.get("spec") or EMPTY
        status = raw.get("status") or EMPTY
        self._raw: Obj | bytes = raw
        self._derived: dict[Callable[[Pod], Any], Any] | None = None
        self.name: str = metadata["name"]
        self.namespace: str = intern(metadata.get("namespace") or "default")
        self.key: str = f"{self.namespace}/{self.name}"
        """`namespace/name`."""
        self.uid: str = metadata.get("uid") or self.key
        self.labels: Mapping[str, str] = metadata.get("labels") or EMPTY
        self._annotations_hash = 0
        """Set by `compact`."""
        self.terminating: bool = bool(metadata.get("deletionTimestamp"))
        self.node_name: str = intern(spec.get("nodeName") or "")
        self.scheduler_name: str = intern(spec.get("schedulerName") or "default-scheduler")
        self.priority: int = spec.get("priority") or 0
        self.phase: str = intern(status.get("phase") or "Pending")
        self.start_time: str = status.get("startTime") or ""
        self._created: str = metadata.get("creationTimestamp") or ""
        self._deadline: float = spec.get("activeDeadlineSeconds") or inf
        self.nominated_node_name: str = status.get("nominatedNodeName") or ""
        self.placeholder: bool = placeholder
        self.static: bool = False
        self.stays_with_node: bool = False
        """It is static or a DaemonSet's, so it does not end and cannot move."""
        self.is_hold: bool = placeholder
        """Whether it only keeps room: a placeholder, or a pod that one of moorage's kinds owns."""
        for owner in metadata.get("ownerReferences") or ():
            self.static |= owner.get("kind") == "Node"
            self.stays_with_node |= owner.get("kind") in _OF_A_NODE
            self.is_hold |= str(owner.get("apiVersion")).startswith(_OUR_GROUP)
        self.requests, self.nonzero_requests, self.nonzero_container_requests = pod_requests(
            spec, status
        )
        self.host_ports: tuple[HostPort, ...] = _host_ports(spec)
        affinity = spec.get("affinity")
        self.affinity_terms: tuple[AffinityTerm, ...] = (
            affinity_terms(affinity, self.namespace) if affinity else ()
        )

    @property
    def raw(self) -> Obj:
        """The whole API object, without `managedFields`.

        A placed pod's is kept as JSON until it is read. So read the `spec` or `annotations` of
        placed pods through `derived` or in a subscriber, and not across all of them in a cycle.
        """
        if isinstance(self._raw, bytes):
            self._raw = cast(Obj, msgspec.json.decode(self._raw))
        return self._raw

    if TYPE_CHECKING:

        @property
        def spec(self) -> PodSpec | Any: ...

    @property
    def finished(self) -> bool:
        return self.phase in _FINISHED

    @property
    def created_at(self) -> float | None:
        """`creationTimestamp`, in seconds since the epoch like `handle.now`."""
        return _seconds(self._created)

    @property
    def started_at(self) -> float | None:
        """When the kubelet took the pod on, or None until it has."""
        return _seconds(self.start_time)

    def declared_end(self, now: float) -> float:
        """When the kubelet will end the pod for its `activeDeadlineSeconds`; infinite without.

        A pod that has not started is taken to start `now`.
        """
        started = self.started_at
        return (now if started is None else started) + self._deadline

    @property
    def size(self) -> tuple[int, int, int]:
        """Its devices, cpu and memory: a key that sorts pods from small to large."""
        requests = self.requests
        devices = sum([amount for name, amount in requests.items() if "/" in name])
        return devices, requests.get("cpu", 0), requests.get("memory", 0)

    @property
    def controller(self) -> Obj | None:
        """The entry of `ownerReferences` that is the pod's controller, if it has one."""
        return controller_of(self.raw)

    @property
    def tolerations(self) -> tuple[Toleration, ...]:
        return self.derived(_tolerations)

    @property
    def node_selector(self) -> NodeSelector:
        """`spec.nodeSelector` and the required node affinity, as one selector."""
        return self.derived(_node_selector)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.tolerates(taint) for toleration in self.tolerations)

    def derived(self, read: Callable[[Pod], T]) -> T:
        """`read(self)`, computed once for this version of the pod. Pass a named function."""
        known = self._derived
        if known is None:
            known = self._derived = {}
        if read not in known:
            known[read] = read(self)
        value: T = known[read]
        return value

    def __copy__(self) -> Pod:
        """Every field but what was derived. Several times as fast as the default copy."""
        copied = Pod.__new__(Pod)
        copied.__dict__ = self.__dict__.copy()
        copied._derived = None
        return copied

    def __deepcopy__(self, _: object) -> Pod:
        return self

    def __repr__(self) -> str:
        return f"<Pod {self.key}>"


def placed_on(pod: Pod, node_name: str) -> Pod:
    """The pod as it will be once bound."""
    placed = pod.__copy__()
    placed.node_name = node_name
    raw = pod.raw
    placed._raw = {**raw, "spec": {**(raw.get("spec") or EMPTY), "nodeName": node_name}}
    return placed


def amount_of(pod: Pod, resource: str) -> int:
    """What the pod takes of a resource, `pods` included."""
    return 1 if resource == "pods" else pod.requests.get(resource, 0)


def compact(pod: Pod) -> None:
    """Keep the API object as JSON until it is next read: a fifth of the size, and no GC work."""
    if not isinstance(pod._raw, bytes):
        pod._annotations_hash = _hash_of_annotations(pod)
        pod._raw = msgspec.json.encode(pod._raw)


def annotations_differ(old: Pod, new: Pod) -> bool:
    """Answered from a hash, so that a compacted pod is not decoded."""
    return _hash_of_annotations(old) != _hash_of_annotations(new)


def is_finished(pod: Mapping[str, Any]) -> bool:
    """`Pod.finished`, for the API object."""
    return (pod.get("status") or EMPTY).get("phase") in _FINISHED


@lru_cache(maxsize=16384)
def _seconds(timestamp: str) -> float | None:
    return parse_time(timestamp) if timestamp else None


def _hash_of_annotations(pod: Pod) -> int:
    if isinstance(pod._raw, bytes):
        return pod._annotations_hash
    return hash(frozenset(pod.annotations.items()))


def _host_ports(spec: Mapping[str, Any]) -> tuple[HostPort, ...]:
    ports = []
    for field in ("initContainers", "containers"):
        for container in spec.get(field) or ():
            if field == "containers" or is_sidecar(container):
                for port in container.get("ports") or ():
                    if number := port.get("hostPort"):
                        address = port.get("hostIP") or "0.0.0.0"
                        ports.append(HostPort(address, port.get("protocol") or "TCP", number))
    return tuple(ports)


def _tolerations(pod: Pod) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(*[toleration.get(field) or "" for field in Toleration._fields])
        for toleration in pod.spec.get("tolerations") or ()
    )


def _node_selector(pod: Pod) -> NodeSelector:
    spec = pod.spec
    affinity = (spec.get("affinity") or EMPTY).get("nodeAffinity")
    selector = NodeSelector.parse(affinity.get(REQUIRED)) if affinity else ANY_NODE
    labels = spec.get("nodeSelector")
    if labels and selector is ANY_NODE:
        return _selector_of(tuple(labels.items()))
    return selector.with_labels(Selector.of(labels)) if labels else selector


@lru_cache(maxsize=256)  # Most pods have one of a few.
def _selector_of(labels: tuple[tuple[str, str], ...]) -> NodeSelector:
    return ANY_NODE.with_labels(Selector.of(dict(labels)))
