"""What pods mount, and which placed pods use each claim or disk."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

from moorage import Mask, NodeInfo, Nodes, NodeSelector, Placement, Pod, Store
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


def _mounts_anything(pod: Pod) -> bool:
    return not all(map(_RELEVANT.isdisjoint, pod.spec.get("volumes") or ()))


def read_mounts(pod: Pod) -> Mounts:
    if not _mounts_anything(pod):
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


class _OnNode(NamedTuple):
    name: str


class Users:
    """The placed pods that mount anything, by node and by what they mount."""

    def __init__(self, ledger: Store[Placement]) -> None:
        # One index for both, since it is asked about every pod in the cluster.
        self._placements = ledger.index(_node_and_volumes)

    def of(self, used: str | Attachable) -> Collection[Placement]:
        """The pods that mount this claim or inline volume."""
        return self._placements[used]

    def mounts_on(self, node: NodeInfo) -> Iterable[Mounts]:
        """What the pods on a node or view mount."""
        if node.is_view:
            return [
                mounts for pod in node.pods if (mounts := pod.derived(read_mounts)) is not NO_MOUNTS
            ]
        return [user.pod.derived(read_mounts) for user in self._placements[_OnNode(node.name)]]


def _node_and_volumes(placement: Placement) -> Iterable[Hashable]:
    pod = placement.pod
    if not _mounts_anything(pod):
        return ()
    mounts = pod.derived(read_mounts)
    return _OnNode(pod.node_name), *mounts.claims, *mounts.inline


def is_named(nodes: Nodes, node_name: str) -> Mask:
    name = {"key": "metadata.name", "operator": "In", "values": [node_name]}
    return nodes.matching(NodeSelector.parse({"nodeSelectorTerms": [{"matchFields": [name]}]}))
