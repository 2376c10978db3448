"""The built-in kinds that scheduling reads, each with its validator."""

from typing import Any, NamedTuple

from moorage.model.objects import Kind
from moorage.offline.manifests.device_schema import (
    DEVICE_CLAIM,
    DEVICE_CLAIM_STATUS,
    DEVICE_CLASS,
    SLICE,
    TAINT_RULE,
)
from moorage.offline.manifests.pod_schema import (
    ACCESS_MODES,
    AMOUNTS,
    CLAIM_SPEC,
    CONDITIONS,
    COUNT,
    DISKS,
    EFFECT,
    LABELS,
    LONG,
    MAPPING,
    METADATA,
    NODE_SELECTOR,
    OTHER_SOURCES,
    POD_SPEC,
    POD_STATUS,
    POD_TEMPLATE,
    PREEMPTION_POLICY,
    PRIORITY,
    SELECTOR,
    TOLERATIONS,
    VOLUME_MODE,
    WORDS,
)
from moorage.offline.manifests.validators import (
    Validator,
    flag,
    list_of,
    one_of,
    quantity,
    record,
    text,
    word,
)


class Known(NamedTuple):
    kind: Kind
    validator: Validator


def _kind(api_version: str, name: str, *, namespaced: bool = True, **fields: Any) -> Known:
    others = f"apiVersion kind {fields.pop('others', '')}"
    fields.setdefault("status", MAPPING)
    validator = record(others, metadata=METADATA, **fields)
    return Known(Kind(api_version, name, namespaced), validator)


def _global(api_version: str, name: str, **fields: Any) -> Known:
    return _kind(api_version, name, namespaced=False, **fields)


def _workload(api_version: str, name: str, others: str, **spec: Any) -> Known:
    spec = {"selector": SELECTOR, "template": POD_TEMPLATE, "needs": "selector template", **spec}
    status = record(succeeded=COUNT, completedIndexes=text, conditions=CONDITIONS, partial=True)
    return _kind(api_version, name, spec=record(others, **spec), status=status, needs="spec")


_STORAGE, _RESOURCE = "storage.k8s.io/v1", "resource.k8s.io/v1"
_RECLAIM_POLICY = one_of("Retain Delete Recycle")

# In the order in which they are loaded: admission reads the first few.
_KINDS = [
    _global("v1", "Namespace", others="spec"),
    _global(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        others="description",
        value=PRIORITY,
        globalDefault=flag,
        preemptionPolicy=PREEMPTION_POLICY,
    ),
    _global(
        "node.k8s.io/v1",
        "RuntimeClass",
        others="handler",
        overhead=record(podFixed=AMOUNTS),
        scheduling=record(nodeSelector=LABELS, tolerations=TOLERATIONS),
    ),
    _kind(
        "v1",
        "LimitRange",
        spec=record(
            limits=list_of(
                record(
                    "maxLimitRequestRatio",
                    type=one_of("Container Pod PersistentVolumeClaim"),
                    min=AMOUNTS,
                    max=AMOUNTS,
                    default=AMOUNTS,
                    defaultRequest=AMOUNTS,
                    needs="type",
                )
            )
        ),
    ),
    _global(
        _STORAGE,
        "StorageClass",
        others="parameters mountOptions allowVolumeExpansion",
        provisioner=word,
        reclaimPolicy=_RECLAIM_POLICY,
        volumeBindingMode=one_of("Immediate WaitForFirstConsumer"),
        allowedTopologies=list_of(
            record(matchLabelExpressions=list_of(record(key=word, values=WORDS, needs="key")))
        ),
        needs="provisioner",
    ),
    _global(
        "v1",
        "Node",
        spec=record(
            "podCIDR podCIDRs providerID configSource externalID podPreemptionPolicy",
            unschedulable=flag,
            taints=list_of(
                record("timeAdded", key=word, value=word, effect=EFFECT, needs="key effect")
            ),
        ),
        status=record(
            "phase addresses daemonEndpoints nodeInfo volumesInUse volumesAttached config "
            "runtimeHandlers features",
            capacity=AMOUNTS,
            allocatable=AMOUNTS,
            conditions=CONDITIONS,
            declaredFeatures=WORDS,
            images=list_of(record(names=WORDS, sizeBytes=LONG)),
        ),
    ),
    _kind("v1", "Service", spec=record(selector=LABELS, partial=True)),
    _kind(
        "policy/v1",
        "PodDisruptionBudget",
        spec=record("minAvailable maxUnavailable unhealthyPodEvictionPolicy", selector=SELECTOR),
        status=record(disruptionsAllowed=COUNT, disruptedPods=MAPPING, partial=True),
    ),
    _global(
        "v1",
        "PersistentVolume",
        spec=record(
            f"{OTHER_SOURCES} local mountOptions volumeAttributesClassName",
            capacity=AMOUNTS,
            accessModes=ACCESS_MODES,
            claimRef=record(namespace=word, name=word, uid=text, needs="name", partial=True),
            persistentVolumeReclaimPolicy=_RECLAIM_POLICY,
            storageClassName=word,
            volumeMode=VOLUME_MODE,
            nodeAffinity=record(required=NODE_SELECTOR),
            **DISKS,
        ),
        status=record(phase=one_of("Pending Available Bound Released Failed"), partial=True),
    ),
    _kind(
        "v1",
        "PersistentVolumeClaim",
        spec=CLAIM_SPEC,
        status=record(phase=one_of("Pending Bound Lost"), partial=True),
    ),
    _global(
        _STORAGE,
        "CSINode",
        spec=record(
            drivers=list_of(
                record(
                    "nodeID",
                    name=word,
                    topologyKeys=WORDS,
                    allocatable=record(count=COUNT),
                    needs="name",
                )
            )
        ),
    ),
    _global(
        _STORAGE,
        "CSIDriver",
        spec=record(storageCapacity=flag, preventPodSchedulingIfMissing=flag, partial=True),
    ),
    _kind(
        _STORAGE,
        "CSIStorageCapacity",
        nodeTopology=SELECTOR,
        storageClassName=word,
        capacity=quantity,
        maximumVolumeSize=quantity,
        needs="storageClassName",
    ),
    _global(
        _STORAGE, "VolumeAttachment", spec=record(attacher=word, nodeName=word, source=MAPPING)
    ),
    _global(_RESOURCE, "DeviceClass", spec=DEVICE_CLASS),
    _global(_RESOURCE, "ResourceSlice", spec=SLICE, needs="spec"),
    _global(_RESOURCE, "DeviceTaintRule", spec=TAINT_RULE, needs="spec"),
    _kind(_RESOURCE, "ResourceClaim", spec=DEVICE_CLAIM, status=DEVICE_CLAIM_STATUS),
    _kind(_RESOURCE, "ResourceClaimTemplate", spec=record(metadata=METADATA, spec=DEVICE_CLAIM)),
    _workload(
        "v1",
        "ReplicationController",
        "minReadySeconds",
        replicas=COUNT,
        selector=LABELS,
        needs="template",
    ),
    _workload("apps/v1", "ReplicaSet", "minReadySeconds", replicas=COUNT),
    _workload(
        "apps/v1",
        "StatefulSet",
        "serviceName podManagementPolicy updateStrategy revisionHistoryLimit minReadySeconds "
        "persistentVolumeClaimRetentionPolicy",
        replicas=COUNT,
        ordinals=record(start=COUNT),
        volumeClaimTemplates=list_of(
            record(
                "apiVersion kind status", metadata=METADATA, spec=CLAIM_SPEC, needs="metadata spec"
            )
        ),
    ),
    _workload(
        "apps/v1",
        "Deployment",
        "strategy minReadySeconds revisionHistoryLimit paused progressDeadlineSeconds",
        replicas=COUNT,
    ),
    _workload("apps/v1", "DaemonSet", "updateStrategy minReadySeconds revisionHistoryLimit"),
    _workload(
        "batch/v1",
        "Job",
        "activeDeadlineSeconds podFailurePolicy successPolicy backoffLimit backoffLimitPerIndex "
        "maxFailedIndexes manualSelector ttlSecondsAfterFinished podReplacementPolicy managedBy",
        parallelism=COUNT,
        completions=COUNT,
        completionMode=one_of("NonIndexed Indexed"),
        suspend=flag,
        needs="template",
    ),
    _kind("v1", "Pod", spec=POD_SPEC, status=POD_STATUS, needs="spec"),
]

KNOWN = {known.kind.name: known for known in _KINDS}
OLDER = {"DeviceTaintRule": (f"{_RESOURCE}beta2", f"{_RESOURCE}alpha3")}
"""The other versions in which a kind is read."""
ANY_OBJECT = record("spec status", metadata=METADATA, partial=True)
