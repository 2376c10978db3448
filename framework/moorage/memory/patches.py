"""Patches and label queries, as the API server reads them. Nothing is changed in place."""

import re
from typing import Any

from moorage.model.errors import ApiError
from moorage.model.objects import Obj
from moorage.model.selectors import Requirement, Selector

_CLAUSE = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,|$)"
)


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


def parse_label_query(query: str) -> Selector:
    """Read a `labelSelector` parameter, such as `app=web,tier notin (a, b),!canary`."""
    requirements, position = [], 0
    while query[position:].strip():
        clause = _CLAUSE.match(query, position)
        if not clause:
            raise ApiError(400, f"unable to parse label selector {query!r}", "BadRequest")
        position = clause.end()
        if clause["absent"]:
            requirements.append(Requirement(clause["absent"], "DoesNotExist"))
        elif how := clause["sign"] or clause["set"]:
            values = (clause["value"] or clause["values"] or "").split(",")
            operator = "NotIn" if how in ("!=", "notin") else "In"
            requirements.append(
                Requirement(clause["key"], operator, frozenset(map(str.strip, values)))
            )
        else:
            requirements.append(Requirement(clause["key"], "Exists"))
    return Selector(frozenset(requirements))
