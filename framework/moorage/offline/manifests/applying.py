"""Lays a manifest over an object of the same name, as `kubectl apply` does."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

from moorage.model.objects import EMPTY, Obj
from moorage.model.pod_defaults import containers_of, copy_of
from moorage.model.quantity import parse_resources
from moorage.model.schema.checking import check
from moorage.model.schema.types import fields_of, has_template, parts_of
from moorage.model.schema.values import Reading

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# The cluster writes into these kinds' specs, so what a manifest lacks is not its author's.
_FILLED_IN = ("Node", "Pod", "Job", "PersistentVolume", "PersistentVolumeClaim", "CSINode")
# Types whose fields exclude each other, so that they are not merged.
_REPLACED = ("DeploymentStrategy", "Volume", "PodResourceClaim")
_PLACING = "nodeName nodeSelector affinity priorityClassName runtimeClassName schedulerName"


def applied(given: Obj, present: Obj, type_name: str) -> Obj:
    """`given` has the right types, and still has its nulls, which remove a field."""
    given = dict(given)
    status = given.pop("status", None)
    # Only a what-if can resize a node, or say what state another tool would put an object in.
    if status and (type_name == "Node" or not present.get("status")):
        sized = type_name == "Node" and status.get("capacity")
        given["status"] = {"allocatable": status["capacity"]} | status if sized else status
    merged = copy_of(_merged(present, given, _last_applied(given, present, type_name), type_name))
    if has_template(type_name) and "template" in (given.get("spec") or ()):
        # Its pods were not made from this template, as those of a dumped workload were.
        for field in ("resourceVersion", "creationTimestamp"):
            merged["metadata"].pop(field, None)
    return merged


def fixed_field_changed(given: Obj, present: Obj, type_name: str) -> str | None:
    """A field of a Pod or a Job that bears on its place, and that the server lets no one change."""
    if type_name not in ("Pod", "Job"):
        return None
    path, new, old = "spec", given.get("spec", EMPTY), present["spec"]
    if type_name == "Job":
        path = "spec.template.spec"
        new, old = new.get("template", EMPTY).get("spec", EMPTY), old["template"]["spec"]
    for field in _PLACING.split():
        if new.get(field) and new[field] != old.get(field):
            return f"{path}.{field}"
    asked = {container.get("name"): _requests(container) for container in containers_of(old)}
    for container in containers_of(new):
        before = asked.get(container.get("name"))
        if before is None or not _requests(container).items() <= before.items():
            return f"{path}.containers"
    return None


def _requests(container: Obj) -> dict[str, int]:
    resources = container.get("resources", EMPTY)
    return parse_resources({**resources.get("limits", EMPTY), **resources.get("requests", EMPTY)})


def _last_applied(given: Obj, present: Obj, type_name: str) -> Mapping[str, Any]:
    """What the manifest said before, since what it no longer says is removed."""
    with suppress(KeyError, msgspec.DecodeError):
        said = msgspec.json.decode(present["metadata"]["annotations"][_LAST_APPLIED], type=dict)
        return {field: value for field, value in said.items() if field != "status"}
    # A snapshot leaves that record out, and Helm keeps its own. A whole manifest had the spec,
    # but for a size that an autoscaler may have set.
    spec = present.get("spec")
    if type_name in _FILLED_IN or not (given.get("spec") and isinstance(spec, dict)):
        return EMPTY
    try:
        check(copy_of(given), type_name, Reading())
    except ValueError:
        return EMPTY
    return {"spec": {field: value for field, value in spec.items() if field != "replicas"}}


def _merged(present: Any, given: Any, before: Any, notation: str) -> Any:
    holder, held = parts_of(notation)
    if isinstance(given, dict):
        present = present if isinstance(present, dict) and held not in _REPLACED else {}
        before = before if isinstance(before, dict) else EMPTY
        merged = {name: value for name, value in present.items() if name not in before}
        for name, value in given.items():
            if value is None:
                merged.pop(name, None)
            else:
                inner = held if holder else fields_of(held).get(name, "any")
                merged[name] = _merged(present.get(name), value, before.get(name), inner)
        return merged
    if isinstance(given, list) and (key := holder.strip("[]")):
        old, said, new = (_by_key(items, key) for items in (present, before, given))
        return [
            *(_merged(old.get(str(i.get(key))), i, said.get(str(i.get(key))), held) for i in given),
            *(item for name, item in old.items() if name not in new and name not in said),
        ]
    return given


def _by_key(items: Any, key: str) -> dict[str, Obj]:
    listed = items if isinstance(items, list) else ()
    return {str(item.get(key)): item for item in listed if isinstance(item, dict)}
