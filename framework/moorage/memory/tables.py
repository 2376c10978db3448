"""Stored objects by kind, and the watches on them."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.backend.cluster import Sink
from moorage.model.objects import Kind, Obj, key_of

GroupKind = tuple[str, str]

_CLUSTER_SCOPED = {
    "": "Node Namespace PersistentVolume",
    "apiextensions.k8s.io": "CustomResourceDefinition",
    "node.k8s.io": "RuntimeClass",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding",
    "resource.k8s.io": "DeviceClass DeviceTaintRule ResourceSlice",
    "scheduling.k8s.io": "PriorityClass",
    "storage.k8s.io": "StorageClass CSINode CSIDriver VolumeAttachment VolumeAttributesClass",
}


def group_kind(obj: Mapping[str, Any]) -> GroupKind:
    return obj["apiVersion"].rpartition("/")[0], obj["kind"]


def is_built_in(group: str) -> bool:
    return "." not in group or group in _CLUSTER_SCOPED or group == "coordination.k8s.io"


@dataclass
class Table:
    """One kind's objects by `key_of`, in all of its versions.

    There are no CRDs here, so `namespaced` is None for a custom kind until a caller names it.
    """

    group: str
    name: str
    namespaced: bool | None
    objects: dict[str, Obj] = field(default_factory=dict)
    sinks: list[Sink] = field(default_factory=list)

    def scoped(self, metadata: Obj) -> Obj:
        """`metadata`, with a namespace if and only if this kind has one."""
        if self.namespaced and not metadata.get("namespace"):
            return metadata | {"namespace": "default"}
        if self.namespaced is False and "namespace" in metadata:
            return {name: value for name, value in metadata.items() if name != "namespace"}
        return metadata

    def get(self, name: str, namespace: str = "") -> Obj | None:
        if self.namespaced is not None:
            namespace = (namespace or "default") if self.namespaced else ""
        return self.objects.get(f"{namespace}/{name}" if namespace else name)


class Narrowed:
    """Passes on to `sink` only the objects that match."""

    def __init__(self, sink: Sink, matches: Callable[[Obj], bool]) -> None:
        self.relisting, self.listed, self.forbidden = sink.relisting, sink.listed, sink.forbidden
        self._sink, self._matches = sink, matches
        self._shown: set[str] = set()

    def put(self, obj: Obj) -> None:
        if self._matches(obj):
            self._shown.add(key_of(obj))
            self._sink.put(obj)
        else:
            self.drop(obj)

    def drop(self, obj: Obj) -> None:
        if key_of(obj) in self._shown:
            self._shown.remove(key_of(obj))
            self._sink.drop(obj)


class Tables:
    """A stored object is never changed: a write stores a new one, with the next version."""

    def __init__(self) -> None:
        self._tables: dict[GroupKind, Table] = {}
        self._by_name: dict[str, list[Table]] = {}
        self._version = 0
        self._undelivered: deque[tuple[Callable[[Obj], None], Obj]] = deque()
        self._delivering = False

    def __getitem__(self, kind: GroupKind) -> Table:
        if kind not in self._tables:
            group, name = kind
            namespaced = name not in _CLUSTER_SCOPED.get(group, "").split()
            self._tables[kind] = Table(group, name, namespaced if is_built_in(group) else None)
            self._by_name[name] = [*self._by_name.get(name, ()), self._tables[kind]]
        return self._tables[kind]

    def of(self, kind: Kind) -> Table:
        table = self[kind.group, kind.name]
        if table.namespaced is None:
            table.namespaced = kind.namespaced
            scoped = [o | {"metadata": table.scoped(o["metadata"])} for o in table.objects.values()]
            table.objects = {key_of(obj): obj for obj in scoped}
        return table

    def named(self, kind: Kind | str) -> list[Table]:
        if isinstance(kind, Kind):
            return [self.of(kind)]
        return self._by_name.get(kind, [])

    def watch(self, kind: Kind, sink: Sink) -> None:
        table = self.of(kind)
        table.sinks.append(sink)
        for key in list(table.objects):
            if obj := table.objects.get(key):
                sink.put(obj)
        sink.listed(set(table.objects), served=True)

    def put(self, table: Table, obj: Obj) -> Obj:
        obj = table.objects[key_of(obj)] = self._versioned(obj)
        for sink in table.sinks:
            self._undelivered.append((sink.put, obj))
        self._deliver()
        return obj

    def drop(self, table: Table, obj: Obj) -> Obj:
        del table.objects[key_of(obj)]
        obj = self._versioned(obj)
        for sink in table.sinks:
            self._undelivered.append((sink.drop, obj))
        self._deliver()
        return obj

    def disconnect(self) -> None:
        self._undelivered.clear()
        for table in self._tables.values():
            table.sinks.clear()

    def _versioned(self, obj: Obj) -> Obj:
        self._version += 1
        return obj | {"metadata": obj["metadata"] | {"resourceVersion": str(self._version)}}

    def _deliver(self) -> None:
        # A sink may write in turn. That is queued, so that all sinks see changes in one order.
        if self._delivering:
            return
        self._delivering = True
        try:
            while self._undelivered:
                receive, changed = self._undelivered.popleft()
                receive(changed)
        finally:
            self._delivering = False
