"""Claims that a controller makes for one pod."""

from moorage import Obj, Pod, controller_of


def controller_uid(obj: Obj) -> str:
    """The UID of the object's controller, or "" if it has none."""
    return (controller_of(obj) or {}).get("uid") or ""


def not_owner(kind: str, key: str, pod: Pod) -> str:
    """Why a pod may not use a claim that merely has the name of the one generated for it."""
    return f"{kind} {key} was not created for pod {pod.key} (pod is not owner)"
