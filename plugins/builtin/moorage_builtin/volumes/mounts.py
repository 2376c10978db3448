"""What pods mount, and which placed pods use each claim or disk."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from moorage import NodeInfo, Placement, Pod, Store
from moorage_builtin.indexes import discard
from moorage_builtin.volumes.in_tree import (
    IN_TREE_FIELDS,
    Attachable,
    in_tree_type,
    migrated_volume,
)

_RELEVANT = IN_TREE_FIELDS | {"persistentVolumeClaim", "ephemeral", "iscsi", "rbd"}


class Disk(NamedTuple):
    """An inline disk that two pods on a node may share only if both mounts are `shareable`."""

    identity: tuple[str, ...]
    shareable: bool


class Mounts(NamedTuple):
    """A pod's volumes. `claims` are keys, and `generated` those of its ephemeral volumes."""

    claims: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()
    inline: tuple[Attachable, ...] = ()
    disks: tuple[Disk, ...] = ()

    @property
    def named_claims(self) -> list[str]:
        return [key for key in self.claims if key not in self.generated]


NO_MOUNTS = Mounts()


def read_mounts(pod: Pod) -> Mounts:
    for volume in pod.spec.get("volumes") or ():
        if not _RELEVANT.isdisjoint(volume):
            break
    else:
        return NO_MOUNTS
    claims, generated, inline = [], [], []
    disks: list[Disk] = []
    for volume in pod.spec["volumes"]:
        if (source := volume.get("persistentVolumeClaim")) is not None:
            claims.append(f"{pod.namespace}/{source.get('claimName') or ''}")
        elif volume.get("ephemeral") is not None:
            # No claim is ever made for a placeholder. The pod that takes its room brings one.
            if not pod.placeholder:
                generated.append(f"{pod.key}-{volume.get('name')}")
                claims.append(generated[-1])
        elif kind := in_tree_type(volume):
            inline.append(migrated_volume(kind, volume, {}))
        disks += _disks(volume)
    return Mounts(tuple(dict.fromkeys(claims)), tuple(generated), tuple(inline), tuple(disks))


def _disks(volume: Mapping[str, Any]) -> list[Disk]:
    if source := volume.get("awsElasticBlockStore"):
        return [Disk(("ebs", source.get("volumeID")), shareable=False)]
    identities: list[tuple[str, ...]]
    if source := volume.get("gcePersistentDisk"):
        identities = [("gce", source.get("pdName"))]
    elif source := volume.get("iscsi"):
        identities = [("iscsi", source.get("iqn"))]
    elif source := volume.get("rbd"):
        image = ("rbd", source.get("pool") or "rbd", source.get("image"))
        identities = [(*image, monitor) for monitor in source.get("monitors") or ()]
    else:
        return []
    return [Disk(identity, bool(source.get("readOnly"))) for identity in identities]


class Users:
    """The placed pods that mount anything, by node and by what they mount."""

    def __init__(self, ledger: Store[Placement]) -> None:
        self._by_node: dict[str, dict[str, Mounts]] = {}
        self._by_use: dict[Hashable, dict[str, str]] = {}
        ledger.subscribe(self._placement_changed)

    def of(self, used: str | Attachable) -> Mapping[str, str]:
        """By UID, the node of each pod that mounts this claim or inline volume."""
        return self._by_use.get(used) or {}

    def mounts_on(self, node: NodeInfo) -> Iterable[Mounts]:
        """What the pods on a node or view mount."""
        placed = self._by_node.get(node.name) or {}
        if not node.is_view:
            return placed.values()
        gone = {pod.uid for pod in node.removed}
        staying = [mounts for uid, mounts in placed.items() if uid not in gone]
        return staying + [pod.derived(read_mounts) for pod in node.added]

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        if old is not None:
            # A real pod's volumes never change.
            if new and new.pod.node_name == old.pod.node_name and not new.pod.placeholder:
                return
            if old.pod.uid in self._by_node.get(old.pod.node_name, ()):
                self._remove(old.pod)
        if new is not None and (mounts := read_mounts(new.pod)) is not NO_MOUNTS:
            self._add(new.pod, mounts)

    def _add(self, pod: Pod, mounts: Mounts) -> None:
        self._by_node.setdefault(pod.node_name, {})[pod.uid] = mounts
        for used in (*mounts.claims, *mounts.inline):
            self._by_use.setdefault(used, {})[pod.uid] = pod.node_name

    def _remove(self, pod: Pod) -> None:
        mounts = self._by_node[pod.node_name][pod.uid]
        discard(self._by_node, pod.node_name, pod.uid)
        for used in (*mounts.claims, *mounts.inline):
            discard(self._by_use, used, pod.uid)
