"""Objects made from templates, and whether a template has changed."""

import hashlib
from collections.abc import Mapping
from typing import Any

import msgspec

from moorage.model.objects import EMPTY, Obj
from moorage.model.pod_defaults import containers_of, copy_of, default_pod_fields
from moorage.model.quantity import parse_resources
from moorage.offline.manifests.schema import KNOWN

# A snapshot keeps these, and the API server adds no defaults to them.
_COMPARED = (
    "nodeSelector affinity tolerations topologySpreadConstraints priorityClassName "
    "runtimeClassName schedulerName schedulingGates resourceClaims hostNetwork"
)
_PROCESS = ("command", "args", "env", "envFrom")
HASH = "pod-template-hash"


def controlled_by(owner: Obj) -> list[Obj]:
    """`ownerReferences` that name a stored object as the controller."""
    kind = {"apiVersion": owner["apiVersion"], "kind": owner["kind"]}
    identity = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}
    return [kind | identity | {"controller": True, "blockOwnerDeletion": True}]


def from_template(template: Obj, kind: str, name: str, beside: Obj) -> Obj:
    """An object made from a template, in the namespace of `beside`. It shares the spec."""
    given = template.get("metadata") or EMPTY
    return {
        "apiVersion": KNOWN[kind].kind.api_version,
        "kind": kind,
        "metadata": {
            "name": name,
            "namespace": beside["metadata"]["namespace"],
            "labels": dict(given.get("labels") or ()),
            "annotations": dict(given.get("annotations") or ()),
        },
        "spec": template["spec"],
    }


def labels_of(obj: Mapping[str, Any]) -> Mapping[str, str]:
    return (obj.get("metadata") or EMPTY).get("labels") or EMPTY


def annotations_of(obj: Mapping[str, Any]) -> Mapping[str, str]:
    return (obj.get("metadata") or EMPTY).get("annotations") or EMPTY


def revision_of(template: Obj) -> str:
    return hashlib.sha256(msgspec.json.encode(template, order="sorted")).hexdigest()[:10]


def could_have_made(template: Obj, pod: Obj) -> bool:
    """Whether the pod has all that the template says. Admission may have added more."""
    return _within(_essence(template, pod), _essence(pod, template))


def is_same(template: Obj, other: Obj) -> bool:
    """As far as can be told when one may have the server's defaults, or be from a snapshot."""
    return could_have_made(template, other) and _within(_essence(other), _essence(template))


def _essence(template: Obj, other: Obj | None = None) -> Obj:
    """What a container runs is left out unless `other` tells it too."""
    spec = copy_of(template["spec"])
    default_pod_fields({"spec": spec})
    others = {c.get("name"): c for c in containers_of(other["spec"])} if other else {}
    containers = [
        {field: container.get(field) for field in ("name", "image", "restartPolicy")}
        | {f: container.get(f) for f in _PROCESS if f in others.get(container.get("name"), ())}
        | {"ports": [port.get("hostPort") for port in container.get("ports") or ()]}
        | _amounts(container)
        for container in containers_of(spec)
    ]
    claims = [volume.get("persistentVolumeClaim") for volume in spec.get("volumes") or ()]
    labels = {key: value for key, value in labels_of(template).items() if key != HASH}
    parts = {"containers": containers, "claims": claims, "labels": labels} | _amounts(spec)
    return parts | {field: spec.get(field) for field in _COMPARED.split()}


def _amounts(holder: Obj) -> Obj:
    resources = holder.get("resources") or EMPTY
    return {field: parse_resources(resources.get(field)) for field in ("requests", "limits")}


def _within(part: Any, whole: Any) -> bool:
    if isinstance(part, dict):
        found = whole if isinstance(whole, dict) else EMPTY
        return all(_within(value, found.get(field)) for field, value in part.items())
    if isinstance(part, list):
        return all(any(_within(one, item) for item in whole or [None]) for one in part)
    return not part or bool(part == whole)
