"""Claims that a controller makes for one pod."""

from collections.abc import Mapping
from typing import Any

from moorage import Pod


def controller_uid(metadata: Mapping[str, Any]) -> str:
    """The UID of the object's controller, or "" if it has none."""
    owners = metadata.get("ownerReferences") or ()
    return next((owner.get("uid") or "" for owner in owners if owner.get("controller")), "")


def not_owner(kind: str, key: str, pod: Pod) -> str:
    """Why a pod may not use a claim that merely has the name of the one generated for it."""
    return f"{kind} {key} was not created for pod {pod.key} (pod is not owner)"
