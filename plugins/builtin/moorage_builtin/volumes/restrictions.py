"""VolumeRestrictions: volumes that pods may not share."""

import numpy as np

from moorage import (
    Change,
    Mask,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_builtin.volumes.mounts import NO_MOUNTS, Disk, Mounts, read_mounts
from moorage_builtin.volumes.storage import Storage, UnusableError, is_own_claim

DISK_IN_USE = Status.unschedulable("node(s) had no available disk")
CLAIM_IN_USE = Status.unschedulable(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)
_SKIP = Status.skip()


class VolumeRestrictions(Plugin):
    """One writer per node for an inline disk, and one pod in all for a ReadWriteOncePod claim."""

    def __init__(self) -> None:
        self._storage = self.handle.shared(Storage)

    @hookimpl
    def pre_filter(self, pod: Pod) -> Status | None:
        mounts = pod.derived(read_mounts)
        if mounts is NO_MOUNTS:
            return _SKIP
        try:
            return None if self._exclusive_claims(mounts) or mounts.disks else _SKIP
        except UnusableError as problem:
            return Status.unresolvable(str(problem))

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections | Status:
        mounts = pod.derived(read_mounts)
        try:
            exclusive = self._exclusive_claims(mounts)
        except UnusableError as problem:
            return Status.unresolvable(str(problem))
        rejections = Rejections()
        if mounts.disks:
            clash = nodes.column(self._disks_clash, mounts.disks, dtype=bool, reads_pods=True)
            rejections.otherwise(clash, DISK_IN_USE)
        if exclusive:
            rejections.otherwise(self._claims_in_use(exclusive, nodes), CLAIM_IN_USE)
        return rejections

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(Source.NODE, Change.ADD),
            Trigger(Source.PLACED_POD, Change.DELETE, _shared_a_volume),
            Trigger(self._storage.claims, Change.ADD, is_own_claim),
        ]

    def _exclusive_claims(self, mounts: Mounts) -> set[str]:
        claims = map(self._storage.claim, mounts.named_claims)
        return {claim.key for claim in claims if "ReadWriteOncePod" in claim.access_modes}

    def _disks_clash(self, node: NodeInfo, disks: tuple[Disk, ...]) -> bool:
        for mounts in self._storage.users.mounts_on(node):
            if mounts.disks and _clash(disks, mounts.disks):
                return True
        return False

    def _claims_in_use(self, claims: set[str], nodes: Nodes) -> Mask:
        users = {user.pod.uid for key in claims for user in self._storage.users.of(key)}
        in_use = np.full(len(nodes), bool(users))
        for row in nodes.column(_is_view, dtype=bool, reads_pods=True).nonzero()[0].tolist():
            view = nodes[row]
            in_use[row] = bool(users.difference(pod.uid for pod in view.removed)) or any(
                claims.intersection(pod.derived(read_mounts).claims) for pod in view.added
            )
        return in_use


def _is_view(node: NodeInfo) -> bool:
    return node.is_view


def _clash(ours: tuple[Disk, ...], theirs: tuple[Disk, ...]) -> bool:
    return any(
        disk.identity == other.identity and not (disk.shareable and other.shareable)
        for disk in ours
        for other in theirs
    )


def _shared_a_volume(pod: Pod, gone: Pod, _: None) -> bool:
    ours, theirs = pod.derived(read_mounts), gone.derived(read_mounts)
    return not set(ours.claims).isdisjoint(theirs.claims) or _clash(ours.disks, theirs.disks)
