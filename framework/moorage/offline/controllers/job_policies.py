"""A Job's podFailurePolicy and successPolicy."""

from collections.abc import Set

from moorage.model.objects import EMPTY, Obj
from moorage.offline.controllers.workload import conditions_of

_KILLED = 137


def failure_action(spec: Obj, pod: Obj) -> tuple[str, int]:
    """The action for a pod that failed or was deleted, and the number of the rule that gave it."""
    conditions = conditions_of(pod)
    for number, rule in enumerate((spec.get("podFailurePolicy") or EMPTY).get("rules") or ()):
        if wanted := rule.get("onExitCodes"):
            matches = any(
                (code in (wanted.get("values") or ())) == (wanted.get("operator") == "In")
                for container, code in _exit_codes(pod).items()
                if code and wanted.get("containerName") in (None, container)
            )
        else:
            matches = any(
                conditions.get(pattern.get("type")) == (pattern.get("status") or "True")
                for pattern in rule.get("onPodConditions") or ()
            )
        if matches:
            return rule.get("action"), number
    return "Count", -1


def meets_success_policy(spec: Obj, succeeded: Set[int]) -> bool:
    for rule in (spec.get("successPolicy") or EMPTY).get("rules") or ():
        listed = indexes_in(rule.get("succeededIndexes"), spec.get("completions") or 0)
        needed = rule.get("succeededCount") or len(listed)
        if needed and len(succeeded & listed if listed else succeeded) >= needed:
            return True
    return False


def indexes_in(text: str | None, limit: int) -> set[int]:
    """Read a list such as `1,3-5`, as far as it is below `limit`."""
    if not text:
        return set()
    parts = text.split(",")
    spans = [part.split("-") for part in parts if part.replace("-", "", 1).isdecimal()]
    ranges = (range(int(span[0] or 0), min(int(span[-1] or 0) + 1, limit)) for span in spans)
    return {index for span in ranges for index in span}


def _exit_codes(pod: Obj) -> dict[str, int]:
    """Unless its status says otherwise, a kubelet killed it. A lost node reports nothing."""
    status = pod.get("status") or EMPTY
    reported = {
        container.get("name"): ended.get("exitCode")
        for field in ("initContainerStatuses", "containerStatuses")
        for container in status.get(field) or ()
        if (ended := (container.get("state") or EMPTY).get("terminated"))
    }
    is_lost = any(c.get("reason") == "DeletionByPodGC" for c in status.get("conditions") or ())
    if reported or is_lost or not pod["spec"].get("nodeName"):
        return reported
    return {container.get("name"): _KILLED for container in pod["spec"]["containers"]}
