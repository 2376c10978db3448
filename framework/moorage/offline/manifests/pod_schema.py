"""The schema of a pod, and of the parts that other kinds share with it."""

from typing import Any

from moorage.model.affinity import PREFERRED, REQUIRED
from moorage.model.objects import Obj
from moorage.model.quantity import parse_duration
from moorage.model.taints import is_int64
from moorage.offline.manifests.validators import (
    FieldError,
    Reading,
    Validator,
    flag,
    integer,
    list_of,
    map_of,
    one_of,
    quantity,
    record,
    text,
    timestamp,
    word,
)
from moorage.wording import nearest

ARRIVES_AFTER = "scheduling.moorage.dev/arrives-after"
LEAVES_AFTER = "scheduling.moorage.dev/leaves-after"
RUNS_FOR = "scheduling.moorage.dev/runs-for"
_LONGEST_SECONDS = 100 * 365 * 86400

_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods", "storage")


def _resource_name(name: Any, reading: Reading) -> None:
    if name not in _NATIVE_RESOURCES:
        word(name, reading)
        if "/" not in name and (meant := nearest(name, _NATIVE_RESOURCES)):
            raise FieldError(f"is not a resource. Did you mean {meant!r}?")


def _replay_times(metadata: Obj) -> None:
    for key, value in metadata.get("annotations", {}).items():
        if not key.startswith("scheduling.moorage."):
            continue
        path = f".annotations.{key}"
        meant = nearest(key, (ARRIVES_AFTER, LEAVES_AFTER, RUNS_FOR), 0.93)
        if meant and meant != key:
            raise FieldError(f"is not a known annotation. Did you mean {meant!r}?", path)
        try:
            if meant and not 0 <= parse_duration(value) <= _LONGEST_SECONDS:
                raise ValueError(f"{value!r} must be from 0s to 100 years")
        except ValueError as error:
            raise FieldError(str(error), path) from None


def _values_fit_operator(expression: Obj) -> None:
    operator, values = expression["operator"], expression.get("values", [])
    if operator in ("In", "NotIn") and not values:
        raise FieldError(f"is required with the operator {operator}", ".values")
    if operator in ("Exists", "DoesNotExist") and values:
        raise FieldError(f"must be left out with the operator {operator}", ".values")
    if operator in ("Gt", "Lt") and len(values) != 1:
        raise FieldError(f"must be one number with the operator {operator}", ".values")


def _expressions(operators: str, key: Validator = word) -> Validator:
    return list_of(
        record(
            key=key,
            operator=one_of(operators),
            values=WORDS,
            needs="key operator",
            rule=_values_fit_operator,
        )
    )


def _toleration_is_whole(toleration: Obj) -> None:
    if not toleration.get("key") and toleration.get("operator") != "Exists":
        raise FieldError("must be Exists when there is no key", ".operator")
    if toleration.get("value") and toleration.get("operator") == "Exists":
        raise FieldError("must be left out with the operator Exists", ".value")
    if toleration.get("operator") in ("Gt", "Lt") and not is_int64(toleration.get("value", "")):
        raise FieldError("must be a whole number with no leading zero, for Gt and Lt", ".value")


COUNT = integer()
LONG = integer(0, 2**63 - 1)
PRIORITY = integer(-(2**31))
WORDS = list_of(word)
LABELS = map_of(word)
AMOUNTS = map_of(quantity, key=_resource_name)
EFFECT = one_of("NoSchedule PreferNoSchedule NoExecute")
PREEMPTION_POLICY = one_of("PreemptLowerPriority Never")
CONDITIONS = list_of(record(type=word, status=text, needs="type", partial=True))

METADATA = record(
    "selfLink managedFields clusterName",
    name=word,
    generateName=word,
    namespace=word,
    uid=text,
    resourceVersion=text,
    generation=LONG,
    labels=LABELS,
    annotations=map_of(text),
    creationTimestamp=timestamp,
    deletionTimestamp=timestamp,
    deletionGracePeriodSeconds=LONG,
    finalizers=WORDS,
    ownerReferences=list_of(
        record(
            "blockOwnerDeletion",
            apiVersion=word,
            kind=word,
            name=word,
            uid=text,
            controller=flag,
            needs="kind name",
        )
    ),
    rule=_replay_times,
)

SELECTOR = record(matchLabels=LABELS, matchExpressions=_expressions("In NotIn Exists DoesNotExist"))
_NODE_TERM = record(
    matchExpressions=_expressions("In NotIn Exists DoesNotExist Gt Lt"),
    matchFields=_expressions("In NotIn", key=one_of("metadata.name")),
)
NODE_SELECTOR = record(nodeSelectorTerms=list_of(_NODE_TERM), needs="nodeSelectorTerms")
TOLERATIONS = list_of(
    record(
        key=word,
        operator=one_of("Equal Exists Gt Lt"),
        value=word,
        effect=EFFECT,
        tolerationSeconds=integer(-(2**63), 2**63 - 1),
        rule=_toleration_is_whole,
    )
)

_POD_TERM = record(
    labelSelector=SELECTOR,
    namespaces=WORDS,
    namespaceSelector=SELECTOR,
    topologyKey=word,
    matchLabelKeys=WORDS,
    mismatchLabelKeys=WORDS,
    needs="topologyKey",
)


def _rules(required: Validator, field: str, term: Validator) -> Validator:
    fields: dict[str, Any] = {"weight": integer(1, 100), field: term}
    preferred = list_of(record(needs=f"weight {field}", **fields))
    fields = {REQUIRED: required, PREFERRED: preferred}
    return record(**fields)


_POD_RULES = _rules(list_of(_POD_TERM), "podAffinityTerm", _POD_TERM)
_SPREAD = record(
    maxSkew=integer(1),
    topologyKey=word,
    whenUnsatisfiable=one_of("DoNotSchedule ScheduleAnyway"),
    labelSelector=SELECTOR,
    minDomains=integer(1),
    nodeAffinityPolicy=one_of("Honor Ignore"),
    nodeTaintsPolicy=one_of("Honor Ignore"),
    matchLabelKeys=WORDS,
    needs="maxSkew topologyKey whenUnsatisfiable",
)

_RESOURCES = record("claims", requests=AMOUNTS, limits=AMOUNTS)
_RESTART_POLICY = one_of("Always OnFailure Never")
_CONTAINERS = list_of(
    record(
        "command args workingDir envFrom env resizePolicy "
        "volumeDevices livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath "
        "terminationMessagePolicy imagePullPolicy securityContext stdin stdinOnce tty",
        name=word,
        image=text,
        resources=_RESOURCES,
        restartPolicy=_RESTART_POLICY,
        restartPolicyRules=list_of(
            record("exitCodes", action=one_of("Restart RestartAllContainers"))
        ),
        volumeMounts=list_of(record(bindMountOptions=WORDS, partial=True)),
        ports=list_of(
            record(
                "name",
                containerPort=integer(1, 65535),
                hostPort=integer(0, 65535),
                hostIP=word,
                protocol=one_of("TCP UDP SCTP"),
            )
        ),
    )
)

ACCESS_MODES = list_of(one_of("ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod"))
VOLUME_MODE = one_of("Filesystem Block")
CLAIM_SPEC = record(
    "dataSource dataSourceRef volumeAttributesClassName",
    accessModes=ACCESS_MODES,
    selector=SELECTOR,
    resources=_RESOURCES,
    volumeName=word,
    storageClassName=word,
    volumeMode=VOLUME_MODE,
)
MAPPING = record(partial=True)
DISKS: dict[str, Any] = dict.fromkeys(
    [
        "gcePersistentDisk",
        "awsElasticBlockStore",
        "iscsi",
        "rbd",
        "cinder",
        "azureDisk",
        "azureFile",
        "vsphereVolume",
        "portworxVolume",
    ],
    MAPPING,
) | {"csi": record(driver=word, needs="driver", partial=True)}
OTHER_SOURCES = (
    "hostPath nfs glusterfs flexVolume cephfs flocker fc quobyte photonPersistentDisk scaleIO "
    "storageos"
)
_VOLUME = record(
    f"{OTHER_SOURCES} emptyDir gitRepo secret downwardAPI configMap projected image",
    name=word,
    persistentVolumeClaim=record(claimName=word, readOnly=flag, needs="claimName"),
    ephemeral=record(
        volumeClaimTemplate=record(metadata=METADATA, spec=CLAIM_SPEC, needs="spec"),
        needs="volumeClaimTemplate",
    ),
    needs="name",
    **DISKS,
)

POD_SPEC = record(
    "ephemeralContainers dnsPolicy serviceAccountName serviceAccount automountServiceAccountToken "
    "hostPID hostIPC shareProcessNamespace securityContext imagePullSecrets hostname subdomain "
    "hostAliases dnsConfig readinessGates enableServiceLinks setHostnameAsFQDN os "
    "hostnameOverride evictionResponders",
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
    volumes=list_of(_VOLUME),
    restartPolicy=_RESTART_POLICY,
    terminationGracePeriodSeconds=LONG,
    activeDeadlineSeconds=integer(1),
    nodeSelector=LABELS,
    nodeName=word,
    hostNetwork=flag,
    hostUsers=flag,
    affinity=record(
        nodeAffinity=_rules(NODE_SELECTOR, "preference", _NODE_TERM),
        podAffinity=_POD_RULES,
        podAntiAffinity=_POD_RULES,
    ),
    schedulerName=word,
    tolerations=TOLERATIONS,
    priorityClassName=word,
    priority=PRIORITY,
    preemptionPolicy=PREEMPTION_POLICY,
    runtimeClassName=word,
    overhead=AMOUNTS,
    topologySpreadConstraints=list_of(_SPREAD),
    schedulingGates=list_of(record(name=word, needs="name")),
    schedulingGroup=record(podGroupName=word),
    workloadRef=record(name=word, podGroup=word, podGroupReplicaKey=word, needs="name podGroup"),
    resourceClaims=list_of(
        record(name=word, resourceClaimName=word, resourceClaimTemplateName=word, needs="name")
    ),
    resources=_RESOURCES,
    needs="containers",
)
POD_TEMPLATE = record(metadata=METADATA, spec=POD_SPEC, needs="spec")

_CONTAINER_STATUSES = list_of(
    record(name=word, resources=_RESOURCES, allocatedResources=AMOUNTS, needs="name", partial=True)
)
POD_STATUS = record(
    phase=one_of("Pending Running Succeeded Failed Unknown"),
    conditions=CONDITIONS,
    startTime=timestamp,
    nominatedNodeName=word,
    resources=_RESOURCES,
    allocatedResources=AMOUNTS,
    containerStatuses=_CONTAINER_STATUSES,
    initContainerStatuses=_CONTAINER_STATUSES,
    resourceClaimStatuses=list_of(record(name=word, resourceClaimName=word, needs="name")),
    partial=True,
)
