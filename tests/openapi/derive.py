"""From an API server's OpenAPI to the types in `moorage/model/schema/openapi.json`.

A field that no decision depends on keeps only its name, so it costs nothing to read, and a
snapshot or a sketch that leaves parts of it out is still good.
"""

from fnmatch import fnmatchcase

from moorage.offline.manifests.schema import KNOWN

UNREAD = """
    *.message *.reason *.lastTransitionTime *.last*Time *.timeAdded *.securityContext *.config
    *.volumeAttributesClassName *.revisionHistoryLimit *.mountOptions *.dataSource*
    ObjectMeta.selfLink ObjectMeta.managedFields OwnerReference.blockOwnerDeletion
    Container.command Container.args Container.workingDir Container.env* Container.resizePolicy
    Container.volumeDevices Container.*Probe Container.lifecycle Container.terminationMessage*
    Container.imagePullPolicy Container.stdin* Container.tty ContainerPort.name
    ContainerRestartRule.exitCodes ResourceRequirements.claims
    PodSpec.ephemeralContainers PodSpec.dns* PodSpec.*erviceAccount* PodSpec.host[PIA]*
    PodSpec.*ostname* PodSpec.shareProcessNamespace PodSpec.imagePullSecrets PodSpec.subdomain
    PodSpec.readinessGates PodSpec.enableServiceLinks PodSpec.os
    Service.status VolumeAttachment.status AllocatedDeviceStatus.networkData
    Namespace.spec PriorityClass.description RuntimeClass.handler LimitRangeItem.maxLimit*
    StorageClass.parameters StorageClass.allowVolumeExpansion CSINodeDriver.nodeID
    NodeSpec.podCIDR* NodeSpec.*ID NodeSpec.configSource StatefulSetSpec.serviceName
"""
# Types of which only these fields are read.
READ = {
    "VolumeMount": "",
    "ServiceSpec": "selector",
    "CSIDriverSpec": "storageCapacity",
    "CSIVolumeSource": "driver",
    "CSIPersistentVolumeSource": "driver",
    "VolumeAttachmentSource": "persistentVolumeName",
    "ObjectReference": "namespace name uid",
    "NodeStatus": "capacity allocatable conditions images",
    "PodStatus": "phase conditions startTime nominatedNodeName containerStatuses "
    "initContainerStatuses resourceClaimStatuses",
    "ContainerStatus": "name resources allocatedResources",
    "PersistentVolumeStatus": "phase",
    "PersistentVolumeClaimStatus": "phase",
}
# OpenAPI requires these, but the server or a decision does without them.
OPTIONAL = """
    DaemonSetStatus.* *Status.[!n]* *Condition*.status OwnerReference.apiVersion
    OwnerReference.uid Container.name
    ContainerPort.containerPort ContainerRestartRule.action LimitRangeSpec.limits
    PriorityClass.value CSI*.spec CSINodeSpec.drivers TopologySelectorLabelRequirement.values
    VolumeAttachment* DeviceClass.spec ResourceClaim*.spec ResourcePool.[gr]*
    DeviceRequestAllocationResult.request ResourceClaimConsumerReference.* Condition.status
"""
READ_SOURCES = ("CSI", "PersistentVolumeClaim", "Ephemeral")
# Volume sources that plugins look into, without needing any one field.
DISKS = ("GCE", "AWS", "ISCSI", "RBD", "Cinder", "Azure", "Vsphere", "Portworx")
LEAVES = {"Time", "Quantity", "IntOrString"}
SCALARS = {"string": "word", "boolean": "bool", "int32": "count", "int64": "long"}


def derive(get):
    """`get` answers a path of the API server with its JSON."""
    schemas = {}
    versions = [v["groupVersion"] for group in get("/apis")["groups"] for v in group["versions"]]
    built_in = sorted(v for v in versions if "." not in v or ".k8s.io/" in v)
    for path in ("api/v1", *(f"apis/{version}" for version in built_in)):
        schemas |= get(f"/openapi/v3/{path}")["components"]["schemas"]
    kinds = {
        (f"{gvk['group']}/{gvk['version']}".lstrip("/"), gvk["kind"]): name
        for name, schema in schemas.items()
        for gvk in schema.get("x-kubernetes-group-version-kind", ())
    }
    types = {}
    for name, known in KNOWN.items():
        if served := kinds.get((known.kind.api_version, name)):
            _named(served, schemas, types)
    version = get("/version")["gitVersion"]
    return {
        "source": f"Derived by `make schema` from the OpenAPI of kube-apiserver {version}. "
        "Copyright The Kubernetes Authors, under the Apache License 2.0.",
        "kinds": " ".join(sorted({kind for _, kind in kinds if not kind.endswith("List")})),
        "types": dict(sorted(types.items())),
    }


def _named(full_name, schemas, types):
    name, schema = full_name.rpartition(".")[2], schemas[full_name]
    if name in LEAVES:
        return name
    if name.endswith("VolumeSource") and not name.startswith(READ_SOURCES):
        return "mapping" if name.startswith(DISKS) else "any"
    if "properties" not in schema:
        return "any"
    if name not in types:
        types[name] = fields = {}
        for field, described in schema["properties"].items():
            place = f"{name}.{field}"
            if _among(place, UNREAD) or field not in READ.get(name, field).split():
                fields[field] = "any"
            else:
                needed = field in schema.get("required", ()) and not _among(place, OPTIONAL)
                fields[field] = _notation(described, schemas, types) + "!" * needed
    return name


def _notation(schema, schemas, types):
    if reference := schema.get("allOf", [schema])[0].get("$ref"):
        return _named(reference.rpartition("/")[2], schemas, types)
    if "items" in schema:
        key = schema.get("x-kubernetes-patch-merge-key", "")
        return f"[{key}]{_notation(schema['items'], schemas, types)}"
    if "additionalProperties" in schema:
        return "{}" + _notation(schema["additionalProperties"], schemas, types)
    if "enum" in schema:
        return f"({' '.join(filter(None, schema['enum']))})"
    return SCALARS[schema.get("format") or schema["type"]]


def _among(place, patterns):
    return any(fnmatchcase(place, pattern) for pattern in patterns.split())
