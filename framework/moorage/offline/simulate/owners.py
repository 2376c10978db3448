"""Whose work a pod is."""

from typing import Any, NamedTuple

from moorage.model.objects import Obj, controller_of
from moorage.offline.cluster import OfflineCluster
from moorage.offline.controllers.workloads import is_workload
from moorage.offline.manifests import Manifests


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
    def __init__(self, cluster: OfflineCluster, manifests: Manifests) -> None:
        self._cluster = cluster
        # The cluster has only the kinds that something watches, and any kind can be an owner.
        self._given = {
            _id_beside(obj, obj["kind"], obj["metadata"].get("name")): obj
            for obj in (manifest.obj for manifest in manifests.all())
            if obj["kind"] != "Pod" and _has_owners(obj.get("metadata"))
        }
        self._known: dict[JobId, Owner] = {}

    def of(self, obj: Obj) -> Owner | None:
        metadata = obj["metadata"]
        owner = controller_of(obj) or next(iter(metadata.get("ownerReferences") or ()), None)
        if owner is None or owner.get("kind") == "Node":
            return None
        kind, name = str(owner.get("kind")), str(owner.get("name"))
        direct = _id_beside(obj, kind, name)
        if direct not in self._known:
            self._known[direct] = Owner(direct, direct, False)  # So that a circle of owners ends.
            namespace = str(metadata.get("namespace") or "default")
            stored = self._cluster.find_stored(kind, name, namespace)
            if found := stored or self._given.get(direct):
                above = self.of(found)
                self._known[direct] = Owner(
                    direct, above.topmost if above else direct, is_workload(found)
                )
        return self._known[direct]


def _id_beside(obj: Obj, kind: str, name: str) -> JobId:
    return JobId(kind, f"{obj['metadata'].get('namespace') or 'default'}/{name}")


def _has_owners(metadata: Any) -> bool:
    """Nothing has checked an object of a kind that is not watched."""
    owners = metadata.get("ownerReferences") if type(metadata) is dict else None
    return type(owners) is list and all(type(owner) is dict for owner in owners)
