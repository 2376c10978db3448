"""Which of a kind's objects a list or a watch asks for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from moorage.model.errors import ApiError
from moorage.model.names import is_dns_label
from moorage.model.objects import EMPTY, Kind, Obj
from moorage.model.selectors import Requirement, Selector

_CLAUSE = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)|(?P<key>[\w./-]+)"
    r"(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?)"
    r"\s*(?:,|$)"
)


@dataclass(frozen=True, slots=True)
class Scope:
    """An empty field narrows nothing. With `poll_seconds`, they are listed and never watched."""

    namespace: str = ""
    name: str = ""
    label_selector: str = ""
    poll_seconds: float | None = None

    def check(self, kind: Kind) -> None:
        """Raises ValueError, with the fix."""
        for field in ("namespace", "name", "label_selector"):
            if not isinstance(value := getattr(self, field), str):
                example = "app=web,tier in (a,b)" if field == "label_selector" else "web"
                raise ValueError(f'{field} is {value!r}. Give text, such as "{example}"')
        if self.namespace and not kind.namespaced:
            raise ValueError(f"a {kind.name} has no namespace. Leave that out")
        if self.namespace and not is_dns_label(self.namespace):
            raise ValueError(f"{self.namespace!r} cannot be the name of a namespace")
        if "/" in self.name:
            raise ValueError(f"name is {self.name!r}. Give the namespace as namespace=")
        seconds = self.poll_seconds
        if seconds is not None and not (isinstance(seconds, int | float) and 0 < seconds < inf):
            raise ValueError(f"poll_seconds is {seconds!r}. Give a number above 0")
        try:
            parse_label_query(self.label_selector)
        except ApiError as error:
            raise ValueError(f'{error}. Write it as for kubectl: "app=web,!canary"') from None

    def matcher(self) -> Callable[[Obj], bool]:
        selector = parse_label_query(self.label_selector)

        def matches(obj: Obj) -> bool:
            metadata = obj["metadata"]
            return (
                self.namespace in ("", metadata.get("namespace", self.namespace))
                and self.name in ("", metadata["name"])
                and selector.matches(metadata.get("labels") or EMPTY)
            )

        return matches


EVERYTHING = Scope()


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
