"""In-tree volume types as the CSI drivers that replaced them know them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from moorage import NodeSelector, Selector

ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
ZONE_SEPARATOR = "__"


class Attachable(NamedTuple):
    """A volume that takes one of a node's attachment slots for `driver`."""

    driver: str
    handle: str


class InTreeType(NamedTuple):
    field: str
    id_field: str
    plugin: str
    driver: str
    zone_key: str = ""


_EBS = InTreeType(
    "awsElasticBlockStore",
    "volumeID",
    "kubernetes.io/aws-ebs",
    "ebs.csi.aws.com",
    "topology.ebs.csi.aws.com/zone",
)
_GCE = InTreeType(
    "gcePersistentDisk",
    "pdName",
    "kubernetes.io/gce-pd",
    "pd.csi.storage.gke.io",
    "topology.gke.io/zone",
)
PORTWORX = InTreeType(
    "portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"
)
# vSphere and Azure File were migrated too, but kube-scheduler does not count them.
_TYPES = (
    _EBS,
    _GCE,
    InTreeType(
        "cinder",
        "volumeID",
        "kubernetes.io/cinder",
        "cinder.csi.openstack.org",
        "topology.cinder.csi.openstack.org/zone",
    ),
    InTreeType("azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    PORTWORX,
)
IN_TREE_FIELDS = frozenset(kind.field for kind in _TYPES)
DRIVER_OF_PLUGIN = {kind.plugin: kind.driver for kind in _TYPES}


def in_tree_type(source: Mapping[str, Any]) -> InTreeType | None:
    """The type of a pod's volume or of a PersistentVolume's spec, if it is a migrated one."""
    return next((kind for kind in _TYPES if source.get(kind.field)), None)


def migrated_volume(
    kind: InTreeType, source: Mapping[str, Any], labels: Mapping[str, str]
) -> Attachable:
    """The volume under its CSI handle, so that it counts once however it is referred to."""
    handle = source[kind.field].get(kind.id_field) or ""
    if kind is _EBS:
        handle = handle.rpartition("/")[2]
    elif kind is _GCE:
        zone, *others = (labels.get(BETA_ZONE) or labels.get(ZONE) or "").split(ZONE_SEPARATOR)
        place = f"regions/{zone.rpartition('-')[0]}" if others else f"zones/{zone or 'UNSPECIFIED'}"
        handle = f"projects/UNSPECIFIED/{place}/disks/{handle}"
    return Attachable(kind.driver, handle)


def migrated_affinity(
    kind: InTreeType, affinity: NodeSelector, labels: Mapping[str, str]
) -> NodeSelector:
    """A volume's node affinity with its zones under the CSI driver's own label."""
    if not kind.zone_key:
        return affinity
    keys = {r.key for term in affinity.terms for r in term.labels.requirements}
    zone = next((key for known in (keys, labels) for key in (ZONE, BETA_ZONE) if key in known), "")
    renamed = {zone: kind.zone_key} | ({BETA_REGION: REGION} if zone == BETA_ZONE else {})

    def rename(selector: Selector) -> Selector:
        required = selector.requirements
        return Selector(frozenset(r._replace(key=renamed.get(r.key, r.key)) for r in required))

    if not zone:
        return affinity
    affinity = NodeSelector(tuple(t._replace(labels=rename(t.labels)) for t in affinity.terms))
    if zone in keys:
        return affinity
    zones = {"key": kind.zone_key, "operator": "In", "values": labels[zone].split(ZONE_SEPARATOR)}
    return affinity.with_labels(Selector.parse({"matchExpressions": [zones]}))
