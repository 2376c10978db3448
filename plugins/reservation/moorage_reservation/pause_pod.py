"""The real pod that keeps a hold from other schedulers.

The scheduler creates it with its own rights on behalf of whoever wrote the Reservation, so
nothing of the template gets into it unless it is named here.
"""

from typing import Any

from moorage import Obj, is_extended_resource, is_sidecar, parse_resources
from moorage_reservation.args import ReservationArgs
from moorage_reservation.hold import Hold
from moorage_reservation.names import PAUSE_FOR, PAUSE_KEEPS
from moorage_reservation.room import Amounts, as_quantities, positive
from moorage_reservation.template import Template, container_for

_SCHEDULING_FIELDS = ("nodeSelector", "affinity", "tolerations")
_MAIN_CONTAINER = "kubernetes.io/main-container-name"
# So that the room stays charged to the queue that the template names.
_QUEUE = ("scheduling.volcano.sh/queue-name",)
_NOBODY = 65535


def pause_pod(hold: Hold, args: ReservationArgs) -> Obj:
    """It meets the `restricted` Pod Security level, and has the cluster's default priority."""
    stored, template = hold.stored, hold.template
    spec, labels = (template.spec, template.labels) if template else ({}, {})
    if hold.consumers:
        spec, labels = {"tolerations": spec.get("tolerations")}, {}
    left = hold.whole.without(hold.consuming_pods.values()).less(hold.loan.amounts).left
    keeps = ",".join(f"{name}={amount}" for name, amount in as_quantities(left).items())
    whole = None if hold.consumers or hold.loan.amounts else hold.current_template
    # The API server takes an overhead only from a RuntimeClass.
    if whole and (spec.get("runtimeClassName") or not spec.get("overhead")):
        sized, marks = _like(whole, args.pause_image)
    else:
        sized, marks = _asking_for(left, template, args.pause_image), {}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": hold.name,
            "namespace": stored.namespace,
            "labels": _only(args.pause_labels, labels) | {PAUSE_FOR: stored.uid},
            "annotations": _copied_annotations(hold, args)
            | _only(_QUEUE, template.annotations if template else {})
            | marks
            | hold.annotations
            | hold.loan.annotations
            | {PAUSE_KEEPS: keeps},
            "ownerReferences": [stored.reference],
        },
        "spec": {
            **_without_label_keys(_only(_SCHEDULING_FIELDS, spec)),
            "nodeName": hold.node,
            "schedulerName": hold.profile,
            **sized,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 0,
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": _NOBODY,
                "runAsGroup": _NOBODY,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        },
    }


def _like(template: Template, image: str) -> tuple[Obj, Obj]:
    """The spec fields and annotations that make a kubelet judge the pod as it would the template.

    It aligns each container by itself, so their sum might be rejected, or pin nothing.
    """
    spec, marks = template.spec, {}
    sized = {"containers": _pausing(spec["containers"], "hold", image)}
    if inits := spec.get("initContainers"):
        sized["initContainers"] = _pausing(inits, "init", image)
        for theirs, ours in zip(inits, sized["initContainers"], strict=True):
            # With -v, pause prints its version and ends.
            ours |= {"restartPolicy": "Always"} if is_sidecar(theirs) else {"args": ["-v"]}
    main = template.annotations.get(_MAIN_CONTAINER)
    for theirs, ours in zip(spec["containers"], sized["containers"], strict=True):
        if main and theirs.get("name") == main:
            marks[_MAIN_CONTAINER] = ours["name"]
    fields = ("resources", "runtimeClassName") if spec.get("overhead") else ("resources",)
    return sized | _only(fields, spec), marks


def _asking_for(left: Amounts, template: Template | None, image: str) -> Obj:
    """The spec fields for room that is not just what the template asks for."""
    pod_level = template and template.spec.get("resources")
    parts = _in_parts(left, template) if template and not pod_level else [left]
    sized: Obj = {
        "containers": _pausing([container_for(p, template) for p in parts], "hold", image)
    }
    if pod_level:  # Then a kubelet pins neither CPUs nor memory.
        compute = {name: left[name] for name in ("cpu", "memory") if name in left}
        sized["resources"] = container_for(compute, template)["resources"]
    return sized


def _in_parts(left: Amounts, template: Template) -> list[Amounts]:
    """Cut so that a part has no more of what a kubelet pins than one of the template's containers.

    Each part gets some of the rest too, without which the pod would not stay Guaranteed.
    """
    is_guaranteed = template.status.get("qosClass") == "Guaranteed"
    pinned = {
        name for name in left if is_extended_resource(name) or (name == "cpu" and is_guaranteed)
    }
    sidecars = filter(is_sidecar, template.spec.get("initContainers") or ())
    parts: list[Amounts] = []
    for container in [*sidecars, *template.spec["containers"]][:-1]:
        size = parse_resources((container.get("resources") or {}).get("requests"))
        if all(left.get(name, 0) <= size.get(name, 0) for name in pinned):
            break
        part = {
            name: min(size.get(name, 0), amount // 2 if name == "memory" else amount)
            for name, amount in left.items()
        }
        parts.append(positive(part))
        left = positive({name: amount - part[name] for name, amount in left.items()})
    return [*parts, left]


def _pausing(containers: list[Obj], prefix: str, image: str) -> list[Obj]:
    """Containers with the requests and limits of these, and nothing else of theirs."""
    return [
        {
            "name": f"{prefix}-{position}" if position else prefix,
            "image": image,
            "resources": _only(("requests", "limits"), container.get("resources") or {}),
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": True,
            },
        }
        for position, container in enumerate(containers)
    ]


def _copied_annotations(hold: Hold, args: ReservationArgs) -> Obj:
    """None beside a consumer that has them too: an exclusive zone is not to be asked for twice."""
    copied = _only(args.pause_annotations, hold.template.annotations if hold.template else {})
    taken = any(key in pod.annotations for pod in hold.consuming_pods.values() for key in copied)
    return {} if taken or hold.loan.amounts else copied


def _only(keys: tuple[str, ...], mapping: Obj) -> Obj:
    return {key: mapping[key] for key in keys if mapping.get(key) is not None}


def _without_label_keys(value: Any) -> Any:
    """Defaulting has merged these into their selectors, and the API server refuses both at once."""
    if isinstance(value, list):
        return [_without_label_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    merged = ("matchLabelKeys", "mismatchLabelKeys") if "topologyKey" in value else ()
    return {key: _without_label_keys(item) for key, item in value.items() if key not in merged}
