"""Whose work a pod is."""

from typing import NamedTuple

from moorage.model.objects import Obj, controller_of
from moorage.offline.cluster import OfflineCluster


class JobId(NamedTuple):
    """The kind keeps a Job apart from a pod or a group of the same name."""

    kind: str
    key: str


class Owner(NamedTuple):
    """An object's own owner, and the last above it that can be named.

    `acts` if the owner is a workload whose controller runs here, and so makes pods again.
    """

    direct: JobId
    topmost: JobId
    acts: bool


class Owners:
    def __init__(self, cluster: OfflineCluster) -> None:
        self._cluster = cluster
        self._known: dict[JobId, Owner] = {}

    def of(self, obj: Obj) -> Owner | None:
        metadata = obj["metadata"]
        owner = controller_of(obj) or next(iter(metadata.get("ownerReferences") or ()), None)
        if owner is None or owner.get("kind") == "Node":
            return None
        kind, name = owner.get("kind", ""), owner.get("name", "")
        namespace = metadata.get("namespace", "")
        direct = JobId(kind, f"{namespace}/{name}")
        if direct not in self._known:
            self._known[direct] = Owner(direct, direct, False)  # So that a circle of owners ends.
            if found := self._cluster.find(kind, name, namespace):
                above = self.of(found)
                acts = found["apiVersion"] in ("v1", "apps/v1", "batch/v1")
                self._known[direct] = Owner(direct, above.topmost if above else direct, acts)
        return self._known[direct]
