"""Patches, as the API server reads them. Nothing is changed in place."""

from typing import Any

from moorage.model.objects import Obj


def merged(target: Any, patch: Any, *, strategic: bool = False) -> Any:
    """RFC 7386; if `strategic`, lists of conditions merge by type rather than being replaced."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for field, change in patch.items():
        if change is None:
            result.pop(field, None)
        elif strategic and field == "conditions":
            result[field] = _merged_conditions(result.get(field), change)
        elif not (strategic and field.startswith("$")):
            result[field] = merged(result.get(field), change, strategic=strategic)
    return result


def _merged_conditions(conditions: list[Obj] | None, changes: list[Obj]) -> list[Obj]:
    by_type = {condition["type"]: condition for condition in conditions or ()}
    for change in changes:
        if change.get("$patch") == "delete":
            by_type.pop(change["type"], None)
        else:
            by_type[change["type"]] = merged(by_type.get(change["type"]), change)
    return list(by_type.values())
