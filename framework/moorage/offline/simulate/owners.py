"""Whose work a pod is."""

from typing import NamedTuple

from moorage.model.objects import Obj, controller_of
from moorage.offline.cluster import OfflineCluster


class JobId(NamedTuple):
    """The kind keeps a Job apart from a pod or a group of the same name."""

    kind: str
    key: str


class Owners:
    def __init__(self, cluster: OfflineCluster) -> None:
        self._cluster = cluster
        self._topmost: dict[JobId, JobId] = {}

    def topmost(self, obj: Obj) -> JobId | None:
        """The last owner that can be named: it need not be in the input itself."""
        metadata = obj["metadata"]
        owner = controller_of(obj) or next(iter(metadata.get("ownerReferences") or ()), None)
        if owner is None or owner.get("kind") == "Node":
            return None
        kind, name = owner.get("kind", ""), owner.get("name", "")
        namespace = metadata.get("namespace", "")
        direct = JobId(kind, f"{namespace}/{name}")
        if direct not in self._topmost:
            self._topmost[direct] = direct  # First, so that a circle of owners ends.
            if found := self._cluster.find(kind, name, namespace):
                self._topmost[direct] = self.topmost(found) or direct
        return self._topmost[direct]
