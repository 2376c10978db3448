"""The built-in kinds that scheduling reads. Their types are in `moorage.model.schema`."""

from typing import NamedTuple

from moorage.model.objects import Kind


class Known(NamedTuple):
    kind: Kind


_STORAGE, _RESOURCE = "storage.k8s.io/v1", "resource.k8s.io/v1"

# In the order in which they are loaded: admission reads the first few.
_KINDS = [
    Kind("v1", "Namespace", namespaced=False),
    Kind("scheduling.k8s.io/v1", "PriorityClass", namespaced=False),
    Kind("node.k8s.io/v1", "RuntimeClass", namespaced=False),
    Kind("v1", "LimitRange"),
    Kind(_STORAGE, "StorageClass", namespaced=False),
    Kind("v1", "Node", namespaced=False),
    Kind("v1", "Service"),
    Kind("policy/v1", "PodDisruptionBudget"),
    Kind("v1", "PersistentVolume", namespaced=False),
    Kind("v1", "PersistentVolumeClaim"),
    Kind(_STORAGE, "CSINode", namespaced=False),
    Kind(_STORAGE, "CSIDriver", namespaced=False),
    Kind(_STORAGE, "CSIStorageCapacity"),
    Kind(_STORAGE, "VolumeAttachment", namespaced=False),
    Kind(_RESOURCE, "DeviceClass", namespaced=False),
    Kind(_RESOURCE, "ResourceSlice", namespaced=False),
    Kind(_RESOURCE, "DeviceTaintRule", namespaced=False),
    Kind(_RESOURCE, "ResourceClaim"),
    Kind(_RESOURCE, "ResourceClaimTemplate"),
    Kind("v1", "ReplicationController"),
    *(Kind("apps/v1", name) for name in ("ReplicaSet", "StatefulSet", "Deployment", "DaemonSet")),
    Kind("batch/v1", "Job"),
    Kind("v1", "Pod"),
]

KNOWN = {kind.name: Known(kind) for kind in _KINDS}
OLDER = {"DeviceTaintRule": (f"{_RESOURCE}beta2", f"{_RESOURCE}alpha3")}
"""The other versions in which a kind is read."""
