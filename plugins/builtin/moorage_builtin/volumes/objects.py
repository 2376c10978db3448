"""The storage API's objects, reduced to what scheduling reads."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from moorage import Kind, NodeSelector, Obj, Selector, key_of, parse_quantity
from moorage_builtin.ownership import controller_uid
from moorage_builtin.telltales import Route, route_of
from moorage_builtin.volumes.in_tree import (
    Attachable,
    in_tree_type,
    migrated_affinity,
    migrated_volume,
)

_STORAGE_API = "storage.k8s.io/v1"
CLAIM = Kind("v1", "PersistentVolumeClaim")
VOLUME = Kind("v1", "PersistentVolume", namespaced=False)
STORAGE_CLASS = Kind(_STORAGE_API, "StorageClass", namespaced=False)
CSI_NODE = Kind(_STORAGE_API, "CSINode", namespaced=False)
CSI_DRIVER = Kind(_STORAGE_API, "CSIDriver", namespaced=False)
CAPACITY = Kind(_STORAGE_API, "CSIStorageCapacity")
ATTACHMENT = Kind(_STORAGE_API, "VolumeAttachment", namespaced=False)

SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"


class Claim(NamedTuple):
    """A PersistentVolumeClaim. `key` is `namespace/name`."""

    key: str
    uid: str
    version: str
    owner_uid: str
    class_name: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector
    volume_name: str
    bound: bool
    selected_node: str
    lost: bool
    terminating: bool

    @property
    def request(self) -> Hashable:
        """Equal for claims that the same free volumes would do for."""
        kind = self.class_name, self.volume_mode, self.attributes_class
        return kind, self.size, self.access_modes, self.selector

    @property
    def namespace(self) -> str:
        return self.key.partition("/")[0]

    @property
    def name(self) -> str:
        return self.key.partition("/")[2]


def parse_claim(obj: Obj) -> Claim:
    metadata, spec = obj["metadata"], obj.get("spec") or {}
    annotations = metadata.get("annotations") or {}
    requests = (spec.get("resources") or {}).get("requests") or {}
    return Claim(
        key=key_of(obj),
        uid=metadata.get("uid") or "",
        version=metadata.get("resourceVersion") or "",
        owner_uid=controller_uid(obj),
        class_name=_class_name(annotations, spec),
        size=_bytes(requests.get("storage")),
        access_modes=frozenset(spec.get("accessModes") or ()),
        volume_mode=spec.get("volumeMode") or "Filesystem",
        attributes_class=spec.get("volumeAttributesClassName") or "",
        selector=Selector.parse(spec.get("selector") or {}),
        volume_name=spec.get("volumeName") or "",
        bound=bool(spec.get("volumeName")) and _BIND_COMPLETED in annotations,
        selected_node=annotations.get(SELECTED_NODE) or "",
        lost=(obj.get("status") or {}).get("phase") == "Lost",
        terminating=bool(metadata.get("deletionTimestamp")),
    )


class Volume(NamedTuple):
    """A PersistentVolume. `csi_affinity` holds on nodes that have migrated `in_tree_plugin`."""

    name: str
    version: str
    labels: Mapping[str, str]
    class_name: str
    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    affinity: NodeSelector
    route: Route
    claim_key: str
    claim_uid: str
    available: bool
    terminating: bool
    attachable: Attachable | None
    in_tree_plugin: str
    csi_affinity: NodeSelector

    def is_reserved_for(self, claim: Claim) -> bool:
        return self.claim_key == claim.key and self.claim_uid in ("", claim.uid)


def parse_volume(obj: Obj) -> Volume:
    metadata, spec = obj["metadata"], obj.get("spec") or {}
    labels, claim = metadata.get("labels") or {}, spec.get("claimRef")
    required = NodeSelector.parse((spec.get("nodeAffinity") or {}).get("required"))
    # Kubernetes holds a volume's affinity against labels alone, and passes over matchFields.
    affinity = NodeSelector(tuple(term._replace(fields=Selector()) for term in required.terms))
    attachable = None
    if in_tree := in_tree_type(spec):
        attachable = migrated_volume(in_tree, spec, labels)
    elif csi := spec.get("csi"):
        attachable = Attachable(csi.get("driver") or "", csi.get("volumeHandle") or "")
    return Volume(
        name=metadata["name"],
        version=metadata.get("resourceVersion") or "",
        labels=labels,
        class_name=_class_name(metadata.get("annotations") or {}, spec),
        size=_bytes((spec.get("capacity") or {}).get("storage")),
        access_modes=frozenset(spec.get("accessModes") or ()),
        volume_mode=spec.get("volumeMode") or "Filesystem",
        attributes_class=spec.get("volumeAttributesClassName") or "",
        affinity=affinity,
        route=route_of(affinity),
        claim_key=f"{claim.get('namespace', '')}/{claim.get('name', '')}" if claim else "",
        claim_uid=(claim.get("uid") or "") if claim else "",
        available=(obj.get("status") or {}).get("phase") == "Available",
        terminating=bool(metadata.get("deletionTimestamp")),
        attachable=attachable,
        in_tree_plugin=in_tree.plugin if in_tree else "",
        csi_affinity=migrated_affinity(in_tree, affinity, labels) if in_tree else affinity,
    )


class StorageClass(NamedTuple):
    name: str
    provisioner: str
    waits_for_consumer: bool
    topology: NodeSelector

    @property
    def can_provision(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")


def parse_class(obj: Obj) -> StorageClass:
    terms = [
        {"matchExpressions": [e | {"operator": "In"} for e in t.get("matchLabelExpressions") or ()]}
        for t in obj.get("allowedTopologies") or ()
    ]
    return StorageClass(
        name=obj["metadata"]["name"],
        provisioner=obj.get("provisioner") or "",
        waits_for_consumer=obj.get("volumeBindingMode") == "WaitForFirstConsumer",
        topology=NodeSelector.parse({"nodeSelectorTerms": terms} if terms else None),
    )


class CsiNode(NamedTuple):
    """`limits` has, by driver, how many volumes the node can attach."""

    name: str
    limits: Mapping[str, int]
    migrated_plugins: tuple[str, ...]
    drivers: frozenset[str]


def parse_csi_node(obj: Obj) -> CsiNode:
    metadata, drivers = obj["metadata"], (obj.get("spec") or {}).get("drivers") or ()
    limits = {
        driver["name"]: int(count)
        for driver in drivers
        if (count := (driver.get("allocatable") or {}).get("count")) is not None
    }
    migrated = (metadata.get("annotations") or {}).get(_MIGRATED_PLUGINS)
    plugins = tuple(migrated.split(",")) if migrated else ()
    return CsiNode(metadata["name"], limits, plugins, frozenset(one["name"] for one in drivers))


def must_be_installed(driver: Obj) -> bool:
    return bool((driver.get("spec") or {}).get("preventPodSchedulingIfMissing"))


def tracks_capacity(driver: Obj) -> bool:
    return bool((driver.get("spec") or {}).get("storageCapacity"))


class Capacity(NamedTuple):
    """A CSIStorageCapacity. `size` is the largest volume that can be made, or -1 if unknown."""

    name: str
    class_name: str
    size: int
    affinity: NodeSelector
    route: Route


def parse_capacity(obj: Obj) -> Capacity:
    size = obj.get("maximumVolumeSize", obj.get("capacity"))
    affinity = NodeSelector.parse(None).with_labels(Selector.parse(obj.get("nodeTopology")))
    return Capacity(
        name=key_of(obj),
        class_name=obj.get("storageClassName") or "",
        size=-1 if size is None else _bytes(size),
        affinity=affinity,
        route=route_of(affinity),
    )


class Attachment(NamedTuple):
    name: str
    node_name: str
    driver: str
    volume_name: str


def parse_attachment(obj: Obj) -> Attachment:
    spec = obj.get("spec") or {}
    return Attachment(
        name=obj["metadata"]["name"],
        node_name=spec.get("nodeName") or "",
        driver=spec.get("attacher") or "",
        volume_name=(spec.get("source") or {}).get("persistentVolumeName") or "",
    )


def _class_name(annotations: Mapping[str, str], spec: Mapping[str, Any]) -> str:
    return annotations.get(_BETA_CLASS, spec.get("storageClassName")) or ""


def _bytes(quantity: str | float | None) -> int:
    return math.ceil(parse_quantity(quantity or 0))
