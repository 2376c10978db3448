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
from moorage_builtin.volumes.mounts import NO_MOUNTS, Disk, Mounts, is_named, read_mounts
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
            clash = nodes.column(
                self._disks_clash, pod.derived(_barring), dtype=bool, reads_pods=True
            )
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

    def _disks_clash(self, node: NodeInfo, barring: frozenset[Disk]) -> bool:
        for mounts in self._storage.users.mounts_on(node):
            if not barring.isdisjoint(mounts.disks):
                return True
        return False

    def _claims_in_use(self, claims: set[str], nodes: Nodes) -> Mask:
        users = self._storage.users
        homes = {user.pod.node_name for key in claims for user in users.of(key)}
        in_use = np.full(len(nodes), bool(homes))
        if not homes:
            added = nodes.column(_claims_added, dtype=object, reads_pods=True)
            rows = added.nonzero()[0]
            in_use[rows] = ~np.fromiter(map(claims.isdisjoint, added[rows]), bool)
        elif len(homes) == 1:  # A view of that node may be without them.
            for row in is_named(nodes, homes.pop()).nonzero()[0].tolist():
                in_use[row] = any(claims & set(one.claims) for one in users.mounts_on(nodes[row]))
        return in_use


def _claims_added(node: NodeInfo) -> frozenset[str] | None:
    """Those of the pods that a view adds, such as nominated ones, which the ledger lacks."""
    return frozenset(key for pod in node.added for key in pod.derived(read_mounts).claims) or None


def _barring(pod: Pod) -> frozenset[Disk]:
    """The mounts that the pod cannot share a node with."""
    return frozenset(
        Disk(disk.identity, shareable)
        for disk in pod.derived(read_mounts).disks
        for shareable in (False, not disk.shareable)
    )


def _shared_a_volume(pod: Pod, gone: Pod, _: None) -> bool:
    ours, theirs = pod.derived(read_mounts), gone.derived(read_mounts)
    shares_claim = not set(theirs.claims).isdisjoint(ours.claims)
    return shares_claim or not pod.derived(_barring).isdisjoint(theirs.disks)
