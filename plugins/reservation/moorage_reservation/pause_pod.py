"""The real pod that keeps a hold from other schedulers.

The scheduler creates it with its own rights on behalf of whoever wrote the Reservation, so
nothing of the template gets into it unless it is named here.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from moorage import Obj
from moorage_reservation.amounts import as_quantities
from moorage_reservation.names import PAUSE_FOR, PAUSE_KEEPS, RESERVATION
from moorage_reservation.shapes import container_for

if TYPE_CHECKING:
    from moorage_reservation.hold import Hold

_SCHEDULING_FIELDS = ("nodeSelector", "affinity", "tolerations")
_NOBODY = 65535


def pause_pod(hold: Hold) -> Obj:
    """It meets the `restricted` Pod Security level, and has the cluster's default priority."""
    booking, shape = hold.booking, hold.shape
    stored, args = booking.stored, booking.args
    template = shape.spec if shape else {}
    labels = shape.labels if shape else {}
    if hold.consumers:
        template = {"tolerations": template.get("tolerations")}
        labels = {}
    container = container_for(hold.room, shape) | {
        "image": args.pause_image,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }
    owner = {
        "apiVersion": RESERVATION.api_version,
        "kind": RESERVATION.name,
        "name": stored.name,
        "uid": stored.uid,
        "controller": True,
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": hold.name,
            "namespace": stored.namespace,
            "labels": _only(args.pause_labels, labels) | {PAUSE_FOR: stored.uid},
            "annotations": _copied_annotations(hold)
            | hold.annotations
            | {PAUSE_KEEPS: keeps(hold)},
            "ownerReferences": [owner],
        },
        "spec": {
            **_without_label_keys(_only(_SCHEDULING_FIELDS, template)),
            "nodeName": hold.node,
            "schedulerName": booking.handle.profile,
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


def is_pause_pod(metadata: Mapping[str, Any]) -> bool:
    uid = (metadata.get("labels") or {}).get(PAUSE_FOR)
    return any(
        (owner.get("kind"), owner.get("uid")) == (RESERVATION.name, uid)
        for owner in metadata.get("ownerReferences") or ()
    )


def keeps(hold: Hold) -> str:
    return ",".join(f"{name}={amount}" for name, amount in as_quantities(hold.room).items())


def _copied_annotations(hold: Hold) -> Obj:
    """None beside a consumer that has them too: an exclusive zone is not to be asked for twice."""
    copied = _only(
        hold.booking.args.pause_annotations, hold.shape.annotations if hold.shape else {}
    )
    taken = any(key in c.pod.annotations for c in hold.consumers.values() for key in copied)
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
