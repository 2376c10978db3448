"""The real pod that keeps a hold from other schedulers.

The scheduler creates it with its own rights on behalf of whoever wrote the Reservation, so
nothing of the template gets into it unless it is named here.
"""

from typing import Any

from moorage import Obj
from moorage_reservation.args import ReservationArgs
from moorage_reservation.hold import Hold
from moorage_reservation.names import PAUSE_FOR, PAUSE_KEEPS
from moorage_reservation.room import as_quantities
from moorage_reservation.template import container_for

_SCHEDULING_FIELDS = ("nodeSelector", "affinity", "tolerations")
_NOBODY = 65535


def pause_pod(hold: Hold, args: ReservationArgs) -> Obj:
    """It meets the `restricted` Pod Security level, and has the cluster's default priority."""
    stored, template = hold.stored, hold.template
    spec, labels = (template.spec, template.labels) if template else ({}, {})
    if hold.consumers:
        spec, labels = {"tolerations": spec.get("tolerations")}, {}
    left = hold.whole.without(hold.consuming_pods.values()).left
    keeps = ",".join(f"{name}={amount}" for name, amount in as_quantities(left).items())
    container = container_for(left, template) | {
        "image": args.pause_image,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": hold.name,
            "namespace": stored.namespace,
            "labels": _only(args.pause_labels, labels) | {PAUSE_FOR: stored.uid},
            "annotations": _copied_annotations(hold, args)
            | hold.annotations
            | {PAUSE_KEEPS: keeps},
            "ownerReferences": [stored.reference],
        },
        "spec": {
            **_without_label_keys(_only(_SCHEDULING_FIELDS, spec)),
            "nodeName": hold.node,
            "schedulerName": hold.profile,
            "containers": [container],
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


def _copied_annotations(hold: Hold, args: ReservationArgs) -> Obj:
    """None beside a consumer that has them too: an exclusive zone is not to be asked for twice."""
    copied = _only(args.pause_annotations, hold.template.annotations if hold.template else {})
    taken = any(key in pod.annotations for pod in hold.consuming_pods.values() for key in copied)
    return {} if taken else copied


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
