"""NodeVolumeLimits: how many volumes a CSI driver can attach to a node."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import numpy as np

from moorage import (
    Change,
    Column,
    CycleState,
    Handle,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Signature,
    Source,
    Status,
    Store,
    Trigger,
    WhatIf,
    hookimpl,
)
from moorage_builtin.size_limits import VOLUMES
from moorage_builtin.volumes.in_tree import DRIVER_OF_PLUGIN, PORTWORX, Attachable
from moorage_builtin.volumes.mounts import NO_MOUNTS, Mounts, read_mounts
from moorage_builtin.volumes.objects import (
    ATTACHMENT,
    CSI_DRIVER,
    Claim,
    CsiNode,
    Volume,
    must_be_installed,
    parse_attachment,
)
from moorage_builtin.volumes.storage import Storage, UnusableError, check_owner, is_own_claim

T = TypeVar("T")

TOO_MANY_VOLUMES = Status.unschedulable("node(s) exceed max volume count")
_SKIP = Status.skip()
_NO_LIMIT = 2**31
_Needs = tuple[frozenset[Attachable], ...]
"""A pod's volumes on nodes where Portworx ones do not count, and on those where they do."""


class Slots:
    """Which volumes take attachment slots, and on which nodes. One for each process."""

    def __init__(self, handle: Handle) -> None:
        self.storage = storage = handle.shared(Storage)
        self.attachments = handle.watch(ATTACHMENT, parse_attachment)
        self.must_be_installed = handle.watch(CSI_DRIVER, must_be_installed)
        self._attachments_on = self.attachments.index(lambda a: [a.node_name])
        self._attachments_of = self.attachments.index(lambda a: [a.volume_name])
        self._claims_of = storage.claims.index(lambda claim: [claim.volume_name])
        self._volumes_of = storage.volumes.index(lambda volume: [volume.attachable])

    def needed_by(self, mounts: Mounts, portworx: bool, what_if: WhatIf | None) -> set[Attachable]:
        """`portworx` is whether that in-tree type counts; the others do on every node."""
        needed = {one for one in mounts.inline if portworx or one.driver != PORTWORX.driver}
        for key in mounts.claims:
            volume, in_tree_plugin = self._behind(key, what_if)
            if volume and (portworx or in_tree_plugin != PORTWORX.plugin):
                needed.add(volume)
        return needed

    def mounted_on(self, node: NodeInfo, portworx: bool, what_if: WhatIf | None) -> set[Attachable]:
        # Answers about the other nodes are kept for real cycles too, so no plan may enter them.
        what_if = what_if if node.added else None
        everything = self.storage.users.mounts_on(node)
        return {
            volume for mounts in everything for volume in self.needed_by(mounts, portworx, what_if)
        }

    def taken_on(self, node: NodeInfo, mounted: set[Attachable]) -> Counter[str]:
        """By driver. VolumeAttachments count too: a volume keeps its slot a while after its pod."""
        attached = mounted.copy()
        for attachment in self._attachments_on[node.name]:
            volume = self.storage.volumes.get(attachment.volume_name)
            if volume and volume.attachable and not volume.in_tree_plugin:
                attached.add(Attachable(attachment.driver, volume.attachable.handle))
        return Counter(volume.driver for volume in attached)

    def is_mounted(self, volume: Attachable) -> bool:
        """Whether any placed pod may use the volume: inline, unbound, or by any claim to it."""
        users = self.storage.users
        return bool(users.of(volume) or users.of(volume.handle)) or any(
            users.of(claim.key)
            for persistent in self._volumes_of[volume]
            for claim in self._claims_of[persistent.name]
        )

    def subscribe(self, on_change: Callable[[str | None], None]) -> None:
        """Hear of each node whose slots change other than by its pods. None is every node."""

        def follow(store: Store[T], nodes_of: Callable[[T], Iterable[str | None]]) -> None:
            def changed(*versions: T | None) -> None:
                for name in {name for one in versions if one for name in nodes_of(one)}:
                    on_change(name)

            store.subscribe(changed)

        follow(self.storage.claims, self._nodes_using_claim)
        follow(self.storage.volumes, self._nodes_using_volume)
        follow(self.storage.classes, lambda _: [None])
        follow(self.storage.csi_nodes, lambda csi_node: [csi_node.name])
        follow(self.must_be_installed, lambda _: [None])  # False is passed over, like None.
        follow(self.attachments, lambda attachment: [attachment.node_name])

    def _behind(self, claim_key: str, what_if: WhatIf | None) -> tuple[Attachable | None, str]:
        """The claim's volume, and the in-tree plugin that it may belong to."""
        claim = self.storage.planned.get(what_if, claim_key) or self.storage.claims.get(claim_key)
        if claim and (volume := self.storage.volumes.get(claim.volume_name)):
            return volume.attachable, volume.in_tree_plugin
        if claim and (storage_class := self.storage.classes.get(claim.class_name)):
            # The volume is yet to be made, so the claim stands for it.
            maker = storage_class.provisioner
            return Attachable(DRIVER_OF_PLUGIN.get(maker, maker), claim.key), maker
        return None, ""

    def _nodes_using_claim(self, claim: Claim) -> Iterable[str]:
        return [user.pod.node_name for user in self.storage.users.of(claim.key)]

    def _nodes_using_volume(self, volume: Volume) -> Iterable[str]:
        for claim in self._claims_of[volume.name]:
            yield from self._nodes_using_claim(claim)
        for attachment in self._attachments_of[volume.name]:
            yield attachment.node_name


class NodeVolumeLimits(Plugin):
    """Keep each driver's volumes on a node within the count that its CSINode gives."""

    def __init__(self) -> None:
        self._slots = self.handle.shared(Slots)
        self._storage = self._slots.storage
        self._edition = 0
        self._slots.subscribe(self._invalidate)

    @hookimpl
    def pre_filter(self, pod: Pod) -> Status | None:
        mounts = pod.derived(read_mounts)
        count = len(mounts.claims) + len(mounts.inline)
        return VOLUMES.refusal(count) if count else _SKIP

    @hookimpl
    def signature(self, state: CycleState, pod: Pod) -> Signature:
        state.pop(self, None)  # Claims may have changed since it was last filtered with this state.
        needs = self._needs(state, pod)
        if isinstance(needs, Status):
            return Signature(needs, reads_pods=False)
        mounts, what_if = pod.derived(read_mounts), state.what_if
        is_planned = any(self._storage.planned.get(what_if, claim) for claim in mounts.claims)
        key: list[tuple[object, ...]] = []
        for needed in needs:
            # Volumes that no placed pod uses are all alike, so most pods share one signature.
            mounted = frozenset(needed if is_planned else filter(self._slots.is_mounted, needed))
            key.append((mounted, *sorted(volume.driver for volume in needed - mounted)))
        return Signature(
            tuple(key), reads_pods=bool(needed), alike=partial(self._alike, len(needed))
        )

    @hookimpl
    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        needs = self._needs(state, pod)
        if isinstance(needs, Status):
            return needs
        csi_node = self._storage.csi_nodes.get(node.name)
        portworx = _counts_portworx(csi_node)
        needed = needs[portworx]
        missing = {volume.driver for volume in needed}.difference(
            csi_node.drivers if csi_node else ()
        )
        if required := min(filter(self._slots.must_be_installed.get, missing), default=None):
            # No eviction installs a driver, though kube-scheduler tries.
            return Status.unresolvable(f"{required} CSI driver is not installed on the node")
        if not (csi_node and csi_node.limits):
            return None
        mounted = self._slots.mounted_on(node, portworx, state.what_if)
        taken = self._slots.taken_on(node, mounted)
        for driver, count in Counter(volume.driver for volume in needed - mounted).items():
            if driver in csi_node.limits and taken[driver] + count > csi_node.limits[driver]:
                return TOO_MANY_VOLUMES
        return None

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(self._storage.csi_nodes),
            Trigger(self._slots.must_be_installed, Change.UPDATE | Change.DELETE),
            Trigger(Source.PLACED_POD, Change.DELETE, _had_volumes),
            Trigger(self._storage.claims, Change.ADD | Change.UPDATE, is_own_claim),
            Trigger(self._slots.attachments, Change.DELETE),
        ]

    def _needs(self, state: CycleState, pod: Pod) -> _Needs | Status:
        needs: _Needs | Status | None = state.get(self)
        if needs is None:
            mounts, what_if = pod.derived(read_mounts), state.what_if
            needs = state[self] = self._check_claims(pod) or tuple(
                frozenset(self._slots.needed_by(mounts, portworx, what_if))
                for portworx in (False, True)
            )
        return needs

    def _alike(self, needed: int, nodes: Nodes) -> list[Column]:
        """Nodes with slots to spare differ only in their drivers."""
        spare = nodes.column(self._spare_slots, self._edition, reads_pods=True)
        own_row = np.arange(1, len(nodes) + 1)
        return [nodes.column(self._drivers, dtype=object), own_row * (spare < needed)]

    def _spare_slots(self, node: NodeInfo, _edition: int) -> int:
        """For the driver that has fewest."""
        csi_node = self._storage.csi_nodes.get(node.name)
        if not (csi_node and csi_node.limits):
            return _NO_LIMIT
        mounted = self._slots.mounted_on(node, _counts_portworx(csi_node), None)
        taken = self._slots.taken_on(node, mounted)
        return min(_NO_LIMIT, *(limit - taken[name] for name, limit in csi_node.limits.items()))

    def _drivers(self, node: NodeInfo) -> str:
        csi_node = self._storage.csi_nodes.get(node.name)
        return repr(csi_node and (sorted(csi_node.drivers), _counts_portworx(csi_node)))

    def _invalidate(self, node_name: str | None) -> None:
        self._edition += node_name is None  # A column outlasts the answers under a signature.
        self.handle.invalidate(node_name)

    def _check_claims(self, pod: Pod) -> Status | None:
        for key in pod.derived(read_mounts).claims:
            try:
                check_owner(pod, self._storage.claim(key))
            except UnusableError as problem:
                if key in self._storage.claims:
                    return Status.error(str(problem))
                return Status.unresolvable(f"looking up PVC {key}: {problem}")
        return None


def _counts_portworx(csi_node: CsiNode | None) -> bool:
    return bool(csi_node and PORTWORX.plugin in csi_node.migrated_plugins)


def _had_volumes(_: Pod, gone: Pod, __: None) -> bool:
    return gone.derived(read_mounts) is not NO_MOUNTS
