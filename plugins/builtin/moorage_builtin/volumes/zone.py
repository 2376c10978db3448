"""VolumeZone: keep a pod in the zones and regions that its volumes are labelled with."""

import numpy as np

from moorage import (
    Change,
    CycleState,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Selector,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_builtin.volumes.in_tree import BETA_REGION, BETA_ZONE, REGION, ZONE, ZONE_SEPARATOR
from moorage_builtin.volumes.mounts import read_mounts
from moorage_builtin.volumes.objects import Claim
from moorage_builtin.volumes.storage import Storage, UnusableError, is_own_claim

WRONG_ZONE = Status.unresolvable("node(s) had no available volume zone")
_SKIP = Status.skip()
# Each label that is read from a volume, and the one that stands in on a node that lacks it.
_LABELS = {BETA_ZONE: ZONE, BETA_REGION: REGION, ZONE: ZONE, REGION: REGION}


class VolumeZone(Plugin):
    """Match the topology labels of a pod's bound volumes against the node's."""

    def __init__(self) -> None:
        self._storage = self.handle.shared(Storage)

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        try:
            return None if pod.derived(read_mounts).claims and self._places(state, pod) else _SKIP
        except UnusableError as problem:
            return Status.unresolvable(str(problem))

    @hookimpl
    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | Status | None:
        try:
            places = self._places(state, pod)
        except UnusableError as problem:
            return Status.unresolvable(str(problem))
        if not places:
            return None
        inside = np.ones(len(nodes), bool)
        for key, values in places:
            fallback = ~nodes.has_label(key) & _labelled(nodes, _LABELS[key], values)
            inside &= _labelled(nodes, key, values) | fallback
        # A node with no topology at all is in a single-zone cluster.
        has_topology = np.logical_or.reduce([nodes.has_label(key) for key in _LABELS])
        return Rejections.where(has_topology & ~inside, WRONG_ZONE)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        storage = self._storage
        return [
            Trigger(Source.NODE, Change.ADD | Change.LABELS),
            Trigger(storage.classes, Change.ADD, storage.involves_class),
            Trigger(storage.claims, Change.ADD | Change.UPDATE, is_own_claim),
            Trigger(storage.volumes, Change.ADD | Change.UPDATE, storage.involves_volume),
        ]

    def _places(self, state: CycleState, pod: Pod) -> list[tuple[str, list[str]]]:
        """Each topology label on the pod's volumes, with the values that it allows."""
        places = []
        for claim_key in pod.derived(read_mounts).named_claims:
            claim = self._storage.claim(claim_key, state.what_if)
            if not claim.volume_name:
                self._check_binds_later(claim)
                continue
            labels = self._storage.volume(claim.volume_name).labels
            for key in _LABELS:
                if key in labels and all(values := labels[key].split(ZONE_SEPARATOR)):
                    places.append((key, values))
        return places

    def _check_binds_later(self, claim: Claim) -> None:
        if not claim.class_name:
            raise UnusableError("PersistentVolumeClaim had no pv name and storageClass name")
        if not self._storage.storage_class(claim.class_name).waits_for_consumer:
            raise UnusableError("PersistentVolume had no name")


def _labelled(nodes: Nodes, key: str, values: list[str]) -> Mask:
    expression = {"key": key, "operator": "In", "values": values}
    return nodes.matching(Selector.parse({"matchExpressions": [expression]}))
