"""The pod specs that stand for a hold: the whole template, or a single container's worth."""

import json
from collections.abc import Iterable, Mapping
from copy import deepcopy

from moorage import HostPort, Obj, Pod, default_pod
from moorage_reservation.names import digest
from moorage_reservation.room import Amounts, Room, as_quantities, positive

Classes = tuple[Mapping[str, Obj], Mapping[str, Obj]]
"""The PriorityClasses and the RuntimeClasses, by name."""

_CLASS_FIELDS = ("priorityClassName", "runtimeClassName")
# A placeholder has nobody to release it or to end it, and only admission may set a priority.
_IGNORED_FIELDS = ("nodeName", "schedulingGates", "activeDeadlineSeconds", "priority")
_LIMIT_IS_OPTIONAL = ("cpu", "memory", "ephemeral-storage")


class Template:
    """A task's template as the API server would store a pod made from it.

    Without `classes`, those that it names are ignored. Raises ValueError where the API server
    would refuse the pod.
    """

    def __init__(self, template: Obj, classes: Classes | None = None) -> None:
        self.hash = digest(json.dumps(template, sort_keys=True, separators=(",", ":"), default=str))
        metadata, spec = template.get("metadata") or {}, template["spec"]
        self.labels: Obj = metadata.get("labels") or {}
        self.annotations: Obj = metadata.get("annotations") or {}
        ignored = _IGNORED_FIELDS if classes else _IGNORED_FIELDS + _CLASS_FIELDS
        spec = {field: value for field, value in spec.items() if field not in ignored}
        # An ephemeral volume's claim is made for a real pod, so a placeholder would wait for ever.
        spec["volumes"] = [v for v in spec.get("volumes") or () if not v.get("ephemeral")]
        spec["preemptionPolicy"] = "Never"
        metadata = {"name": "template", "labels": self.labels}
        raw = default_pod({"metadata": metadata, "spec": spec}, *(classes or ({}, {})))
        self.spec: Obj = raw["spec"]
        self.status: Obj = raw["status"]
        pod = Pod(raw)
        requests = positive(pod.requests)
        self.tolerations = pod.tolerations
        self.room = Room(requests, requests, pod.host_ports)
        self.headroom = _headroom(raw, requests)


def _headroom(raw: Obj, requests: Amounts) -> Amounts:
    """How far each limit lies above its request, for the resources that the pod is limited in."""
    at_limits = deepcopy(raw)
    spec = at_limits["spec"]
    containers = [*(spec.get("initContainers") or ()), *spec["containers"]]
    for part in (spec, *containers):
        resources = part["resources"] = part.get("resources") or {}
        resources["requests"] = resources.get("limits") or {}
    return {
        name: max(limit - requests.get(name, 0), 0)
        for name, limit in Pod(at_limits).requests.items()
        if name in spec["resources"]["requests"]
        or all(name in container["resources"]["requests"] for container in containers)
    }


def container_for(room: Amounts, template: Template | None, ports: Iterable[HostPort] = ()) -> Obj:
    """A container that asks for `room`, with the template's limits and so its QoS class."""
    headroom = template.headroom if template else {}
    limits = {
        name: amount + headroom.get(name, 0) if name in _LIMIT_IS_OPTIONAL else amount
        for name, amount in room.items()
        if name in headroom or name not in _LIMIT_IS_OPTIONAL
    }
    container: Obj = {
        "name": "hold",
        "resources": {"requests": as_quantities(room), "limits": as_quantities(limits)},
    }
    if ports:
        container["ports"] = [
            {"containerPort": p.port, "hostPort": p.port, "hostIP": p.ip, "protocol": p.protocol}
            for p in ports
        ]
    return container
