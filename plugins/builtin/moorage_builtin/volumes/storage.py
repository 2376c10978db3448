"""What the four volume plugins know in common."""

from typing import TypeVar

from moorage import Handle, NodeSelector, Pod, Store, WhatIf
from moorage_builtin.notes import Notes
from moorage_builtin.ownership import not_owner
from moorage_builtin.volumes import objects
from moorage_builtin.volumes.mounts import Users, read_mounts
from moorage_builtin.volumes.objects import Claim, StorageClass, Volume

T = TypeVar("T")


class UnusableError(Exception):
    """One of the pod's volumes cannot be used on any node. The message is the pod's reason."""


class Storage:
    """The watched storage objects, and the placed pods that use them. One for each process."""

    def __init__(self, handle: Handle) -> None:
        self.claims = handle.watch(objects.CLAIM, objects.parse_claim)
        self.volumes = handle.watch(objects.VOLUME, objects.parse_volume)
        self.classes = handle.watch(objects.STORAGE_CLASS, objects.parse_class)
        self.csi_nodes = handle.watch(objects.CSI_NODE, objects.parse_csi_node)
        self.users = Users(handle.ledger)
        self.planned: Notes[Claim] = Notes()
        """By key, unbound claims as they will be once a what-if's pods have bound them."""

    def claim(self, key: str, what_if: WhatIf | None = None) -> Claim:
        return self.planned.get(what_if, key) or _require(self.claims, "persistentvolumeclaim", key)

    def volume(self, name: str) -> Volume:
        return _require(self.volumes, "persistentvolume", name)

    def storage_class(self, name: str) -> StorageClass:
        return _require(self.classes, "storageclass.storage.k8s.io", name)

    def affinity_on(self, volume: Volume, node_name: str) -> NodeSelector:
        """The volume's node affinity, as its CSI driver reads it if that node has migrated."""
        csi_node = self.csi_nodes.get(node_name)
        migrated = csi_node and volume.in_tree_plugin in csi_node.migrated_plugins
        return volume.csi_affinity if migrated else volume.affinity

    def claims_of(self, pod: Pod) -> list[Claim]:
        """Those of the pod's claims that exist."""
        return [self.claims[key] for key in pod.derived(read_mounts).claims if key in self.claims]

    def involves_volume(self, pod: Pod, _: Volume | None, new: Volume) -> bool:
        """A hint: one of the pod's claims names this volume or could come to."""
        return any(
            claim.volume_name == new.name
            or (not claim.volume_name and claim.class_name == new.class_name)
            for claim in self.claims_of(pod)
        )

    def involves_class(self, pod: Pod, _: StorageClass | None, new: StorageClass) -> bool:
        """A hint: one of the pod's unbound claims is of this class."""
        return self.awaits_class(pod, new.name)

    def awaits_class(self, pod: Pod, name: str) -> bool:
        return any(claim.class_name == name and not claim.bound for claim in self.claims_of(pod))


def is_own_claim(pod: Pod, old: Claim | None, new: Claim | None) -> bool:
    """A hint: the claim is one of the pod's."""
    claim = new or old
    return claim is not None and claim.key in pod.derived(read_mounts).claims


def check_owner(pod: Pod, claim: Claim) -> None:
    if claim.owner_uid != pod.uid and claim.key in pod.derived(read_mounts).generated:
        raise UnusableError(not_owner("PVC", claim.key, pod))


def _require(store: Store[T], kind: str, key: str) -> T:
    found = store.get(key)
    if found is None:
        problem = f"is malformed: {store.malformed[key]}" if key in store.malformed else "not found"
        raise UnusableError(f'{kind} "{key.rpartition("/")[2]}" {problem}')
    return found
