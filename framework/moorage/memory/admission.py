"""What the API server fills in, kind by kind. Every function changes its object in place."""

from collections.abc import Callable, Mapping
from typing import Any

from moorage.memory.tables import GroupKind, Tables, group_kind
from moorage.model.objects import EMPTY, Obj
from moorage.model.pod_defaults import (
    admit_pod,
    default_pod_fields,
    fill_in,
    quantities_as_text,
    section,
)

_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
BETA_STORAGE_CLASS = "volume.beta.kubernetes.io/storage-class"


def came_from_a_cluster(obj: Mapping[str, Any]) -> bool:
    """Whether an API server has admitted the object already, as in a dump or a snapshot."""
    metadata = obj["metadata"]
    stamped = metadata.get("uid") and metadata.get("creationTimestamp")
    if not (stamped or metadata.get("resourceVersion")):
        return False
    return obj["kind"] != "Pod" or (obj.get("spec") or EMPTY).get("priority") is not None


def default_fields(obj: Obj) -> None:
    """The defaults that every write gets. Raises ValueError."""
    if default := _DEFAULTERS.get(group_kind(obj)):
        default(obj)


def admit(obj: Obj, tables: Tables) -> None:
    """What a new object gets from the cluster's other objects. Raises ValueError."""
    kind = group_kind(obj)
    if kind == ("", "Pod"):
        namespace = obj["metadata"]["namespace"]
        ranges = tables["", "LimitRange"].objects.values()
        admit_pod(
            obj,
            tables["scheduling.k8s.io", "PriorityClass"].objects,
            tables["node.k8s.io", "RuntimeClass"].objects,
            [found for found in ranges if found["metadata"]["namespace"] == namespace],
        )
        if obj["spec"].get("schedulingGates") and not obj["status"].get("conditions"):
            obj["status"]["conditions"] = [
                {
                    "type": "PodScheduled",
                    "status": "False",
                    "reason": "SchedulingGated",
                    "message": "Scheduling is blocked due to non-empty scheduling gates",
                }
            ]
    elif kind == ("", "PersistentVolumeClaim"):
        _give_default_class(obj, tables["storage.k8s.io", "StorageClass"].objects)


def _give_default_class(claim: Obj, classes: Mapping[str, Obj]) -> None:
    annotations = claim["metadata"].get("annotations") or EMPTY
    if claim["spec"].get("storageClassName") is not None or BETA_STORAGE_CLASS in annotations:
        return
    created = {
        name: found["metadata"]["creationTimestamp"]
        for name, found in sorted(classes.items())
        if "true" in map((found["metadata"].get("annotations") or EMPTY).get, _DEFAULT_CLASS)
    }
    if created:
        claim["spec"]["storageClassName"] = max(created, key=created.__getitem__)


def _node(node: Obj) -> None:
    section(node, "spec")
    status = section(node, "status")
    quantities_as_text(status.get("capacity"))
    quantities_as_text(status.get("allocatable"))
    if status.get("allocatable") is None and status.get("capacity"):
        status["allocatable"] = dict(status["capacity"])


def _namespace(namespace: Obj) -> None:
    metadata = namespace["metadata"]
    section(metadata, "labels")["kubernetes.io/metadata.name"] = metadata["name"]
    fill_in(section(namespace, "status"), {"phase": "Active"})


def _limit_range(limit_range: Obj) -> None:
    for item in section(limit_range, "spec").get("limits") or ():
        for field in ("min", "max", "default", "defaultRequest"):
            quantities_as_text(item.get(field))
        if item.get("type") == "Container":
            item["default"] = (item.get("max") or {}) | (item.get("default") or {})
            given = item.get("defaultRequest") or {}
            item["defaultRequest"] = (item.get("min") or {}) | item["default"] | given


def _replication_controller(controller: Obj) -> None:
    spec = section(controller, "spec")
    if labels := ((spec.get("template") or EMPTY).get("metadata") or EMPTY).get("labels"):
        fill_in(spec, {"selector": dict(labels)})


def _volume(volume: Obj) -> None:
    spec = section(volume, "spec")
    fill_in(spec, {"persistentVolumeReclaimPolicy": "Retain", "volumeMode": "Filesystem"})
    quantities_as_text(spec.get("capacity"))
    fill_in(section(volume, "status"), {"phase": "Pending"})


def _volume_claim(claim: Obj) -> None:
    spec = section(claim, "spec")
    fill_in(spec, {"volumeMode": "Filesystem"})
    quantities_as_text(section(spec, "resources").get("requests"))
    fill_in(section(claim, "status"), {"phase": "Pending"})


def _storage_class(storage_class: Obj) -> None:
    fill_in(storage_class, {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"})


def _csi_driver(driver: Obj) -> None:
    spec = section(driver, "spec")
    if spec.get("attachRequired") is None:
        spec["attachRequired"] = True
    fill_in(spec, {"storageCapacity": False, "volumeLifecycleModes": ["Persistent"]})


def _priority_class(priority_class: Obj) -> None:
    fill_in(priority_class, {"value": 0, "preemptionPolicy": "PreemptLowerPriority"})


def _device_requests(claim: Obj) -> None:
    for request in section(section(claim, "spec"), "devices").get("requests") or ():
        for wish in filter(None, [request.get("exactly"), *(request.get("firstAvailable") or ())]):
            fill_in(wish, {"allocationMode": "ExactCount"})
            if wish["allocationMode"] == "ExactCount":
                fill_in(wish, {"count": 1})


def _resource_claim(claim: Obj) -> None:
    _device_requests(claim)
    section(claim, "status")


_DEFAULTERS: dict[GroupKind, Callable[[Obj], None]] = {
    ("", "Pod"): default_pod_fields,
    ("", "Node"): _node,
    ("", "Namespace"): _namespace,
    ("", "LimitRange"): _limit_range,
    ("", "ReplicationController"): _replication_controller,
    ("", "PersistentVolume"): _volume,
    ("", "PersistentVolumeClaim"): _volume_claim,
    ("storage.k8s.io", "StorageClass"): _storage_class,
    ("storage.k8s.io", "CSIDriver"): _csi_driver,
    ("scheduling.k8s.io", "PriorityClass"): _priority_class,
    ("resource.k8s.io", "ResourceClaim"): _resource_claim,
    ("resource.k8s.io", "ResourceClaimTemplate"): lambda t: _device_requests(section(t, "spec")),
}
