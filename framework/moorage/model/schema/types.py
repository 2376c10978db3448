"""The API's types, each a mapping from its fields to what they hold.

| Notation | Holds |
|---|---|
| `word`, `Quantity`, `any`... | One of `values.LEAVES` |
| `1..100`, `(A B)` | A whole number in that range, one of those strings |
| `PodSpec` | That type |
| `[]T`, `[name]T`, `{}T` | A list, a list that `kubectl apply` merges by `name`, a map |
| `T!` | The field is required |
"""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec

DERIVED = Path(__file__).with_name("openapi.json")

Types = dict[str, dict[str, str]]

_INT32, _INT64 = f"{-(2**31)}..{2**31 - 1}", f"{-(2**63)}..{2**63 - 1}"
_POSITIVE = f"1..{2**31 - 1}"
_ALLOCATION_MODE = {"allocationMode": "(ExactCount All)"}
_WORKLOADS = ("ReplicationController", "ReplicaSet", "StatefulSet", "Deployment", "DaemonSet")

# What the server checks in code, and so OpenAPI does not say.
_REFINED: Types = {
    **{kind: {"spec": f"{kind}Spec!"} for kind in (*_WORKLOADS, "Job", "Pod")},
    "ReplicationControllerSpec": {"template": "PodTemplateSpec!"},
    "ReplicaSetSpec": {"template": "PodTemplateSpec!"},
    "PodTemplateSpec": {"spec": "PodSpec!"},
    "StatefulSetSpec": {"volumeClaimTemplates": "[]ClaimTemplate"},
    "ClaimTemplate": {"metadata": "ObjectMeta!", "spec": "PersistentVolumeClaimSpec!"}
    | dict.fromkeys(("apiVersion", "kind", "status"), "any"),
    "EphemeralVolumeSource": {"volumeClaimTemplate": "PersistentVolumeClaimTemplate!"},
    "ObjectMeta": {"annotations": "{}text", "clusterName": "any"},
    "ObjectReference": {"name": "word!"},
    "PodSpec": {
        "priority": _INT32,
        "terminationGracePeriodSeconds": _INT64,
        "activeDeadlineSeconds": _POSITIVE,
    },
    "Container": {"image": "text", "restartPolicy": "(Always OnFailure Never)"},
    "ContainerPort": dict.fromkeys(("containerPort", "hostPort"), "0..65535"),
    "Toleration": {"tolerationSeconds": _INT64},
    "LabelSelectorRequirement": {"operator": "(In NotIn Exists DoesNotExist Gt Lt)!"},
    "PreferredSchedulingTerm": {"weight": "1..100!", "preference": "NodeSelectorTerm"},
    "WeightedPodAffinityTerm": {"weight": "1..100!"},
    "TopologySpreadConstraint": {"maxSkew": f"{_POSITIVE}!", "minDomains": _POSITIVE},
    "PriorityClass": {"value": _INT32},
    "LimitRangeItem": {"type": "(Container Pod PersistentVolumeClaim)!"},
    "VolumeResourceRequirements": {"claims": "any"},
    "PodFailurePolicyOnExitCodesRequirement": {"values": f"[]{_INT32}!"},
    "ExactDeviceRequest": _ALLOCATION_MODE,
    "DeviceSubRequest": _ALLOCATION_MODE,
    "DeviceSelector": {"cel": "CELDeviceSelector!"},
    "CELDeviceSelector": {"expression": "text!"},
    "DeviceAttribute": {"int": _INT64, "string": "text"},
    "DeviceToleration": {"tolerationSeconds": _INT64, "effect": "(None NoSchedule NoExecute)"},
    # Any kind that is not built in.
    "Object": {"metadata": "ObjectMeta", "spec": "any", "status": "any"},
}

# What later versions of Kubernetes, or its alpha APIs, add.
_NEWER: Types = {
    "PodSpec": {
        "schedulingGroup": "PodSchedulingGroup",
        "workloadRef": "WorkloadReference",
        "evictionResponders": "any",
    },
    "PodSchedulingGroup": {"podGroupName": "word"},
    "WorkloadReference": {"name": "word!", "podGroup": "word!", "podGroupReplicaKey": "word"},
    "PodStatus": {"resources": "ResourceRequirements", "allocatedResources": "{}Quantity"},
    "Toleration": {"operator": "(Equal Exists Gt Lt)"},
    "ContainerRestartRule": {"action": "(Restart RestartAllContainers)"},
    "VolumeMount": {"bindMountOptions": "[]word"},
    "NodeSpec": {"podPreemptionPolicy": "any"},
    "NodeStatus": {"declaredFeatures": "[]word"},
    "CSIDriverSpec": {"preventPodSchedulingIfMissing": "bool"},
    "ResourceSliceSpec": {"partitionTypeAttribute": "any", "skipNodeOperations": "any"},
    "Device": {"nodeAllocatableResources": "any", "nodeAllocatableResourceMappings": "any"},
    "DeviceAttribute": {
        "ints": f"[]{_INT64}",
        "bools": "[]bool",
        "strings": "[]text",
        "versions": "[]word",
    },
    "DeviceCounterConsumption": {"compatibilityGroups": "any"},
    "ExactDeviceRequest": {"derivedAttributes": "any"},
    "DeviceSubRequest": {"derivedAttributes": "any"},
    "DeviceTaint": {"effect": "(None NoSchedule NoExecute)!"},
    "DeviceTaintRule": {"metadata": "ObjectMeta", "spec": "DeviceTaintRuleSpec!"}
    | dict.fromkeys(("apiVersion", "kind", "status"), "any"),
    "DeviceTaintRuleSpec": {"deviceSelector": "DeviceTaintSelector", "taint": "DeviceTaint!"},
    "DeviceTaintSelector": {"selectors": "[]DeviceSelector"}
    | dict.fromkeys(("deviceClassName", "driver", "pool", "device"), "word"),
}


@cache
def _derived() -> Any:
    return msgspec.json.decode(DERIVED.read_bytes())


@cache
def fields_of(name: str) -> dict[str, str]:
    """Empty if `name` is not that of a type."""
    layers: list[Types] = [_derived()["types"], _REFINED, _NEWER]
    return {field: held for layer in layers for field, held in layer.get(name, {}).items()}


def has_template(kind: str) -> bool:
    return "template" in fields_of(f"{kind}Spec")


def is_served(kind: str) -> bool:
    """Whether an API server has a kind of this name, read by scheduling or not."""
    return kind in _derived()["kinds"].split()


def parts_of(notation: str) -> tuple[str, str]:
    """`[name]Container!` as `[name]` and `Container`. The first is empty for a lone value."""
    notation = notation.rstrip("!")
    end = notation.index("]" if notation[0] == "[" else "}") + 1 if notation[0] in "[{" else 0
    return notation[:end], notation[end:]
