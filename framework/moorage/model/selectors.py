"""Label and node selectors. They are hashable, so answers can be kept per selector."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_INTEGER = re.compile(r"[+-]?\d{1,19}", re.ASCII)


class Requirement(NamedTuple):
    """One condition on one label."""

    key: str
    operator: str
    values: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, expression: Mapping[str, Any]) -> Requirement:
        operator = expression.get("operator")
        if operator not in OPERATORS:
            raise ValueError(f"operator {operator!r} is not one of {', '.join(OPERATORS)}")
        return cls(expression["key"], operator, frozenset(expression.get("values") or ()))

    def admits(self, value: str | None) -> bool:
        """Whether a label with this value, None if it is absent, meets the condition."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (operator == "Exists")
        number, bound = number_in(value), self.bound
        if number is None or bound is None:
            return False
        return number > bound if operator == "Gt" else number < bound

    @property
    def bound(self) -> int | None:
        """What Gt or Lt compares with. Without one, it admits nothing."""
        return number_in(*self.values) if len(self.values) == 1 else None


@lru_cache(maxsize=2**16)
def number_in(value: str | None) -> int | None:
    """The label's value as Gt and Lt read it, which is as an int64."""
    if value is None or not _INTEGER.fullmatch(value):
        return None
    return int(value) if abs(int(value)) < 2**63 else None


class Selector(NamedTuple):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: frozenset[Requirement] = frozenset()

    @classmethod
    def of(cls, labels: Mapping[str, str] | None) -> Selector:
        """Selects whatever carries all of `labels`."""
        pairs = (labels or {}).items()
        return cls(frozenset([Requirement(key, "In", frozenset((value,))) for key, value in pairs]))

    @classmethod
    def parse(cls, selector: Mapping[str, Any] | None) -> Selector:
        """Read a LabelSelector. As in Kubernetes, None matches nothing and `{}` everything."""
        if selector is None:
            return NOTHING
        return cls.of(selector.get("matchLabels")) & _all_of(selector.get("matchExpressions"))

    def __and__(self, other: Selector) -> Selector:
        return Selector(self.requirements | other.requirements)

    @property
    def is_empty(self) -> bool:
        return not self.requirements

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:
            if not requirement.admits(labels.get(requirement.key)):
                return False
        return True


NOTHING = Selector(frozenset([Requirement("", "In")]))


def _all_of(expressions: list[Mapping[str, Any]] | None) -> Selector:
    return Selector(frozenset(map(Requirement.parse, expressions or ())))


class _Node(Protocol):
    """What a selector reads of a `NodeInfo`."""

    name: str
    labels: Mapping[str, str]


class NodeTerm(NamedTuple):
    labels: Selector
    fields: Selector = Selector()


class NodeSelector(NamedTuple):
    """Terms of which one must hold, each on a node's `labels` and its `fields` (its name)."""

    terms: tuple[NodeTerm, ...]

    @classmethod
    def parse(cls, selector: Mapping[str, Any] | None) -> NodeSelector:
        """Read a NodeSelector. None matches every node; an empty term matches none."""
        if selector is None:
            return ANY_NODE
        terms = (
            NodeTerm(_all_of(term.get("matchExpressions")), _all_of(term.get("matchFields")))
            for term in selector.get("nodeSelectorTerms") or ()
        )
        return cls(tuple(NodeTerm(NOTHING) if term in ANY_NODE.terms else term for term in terms))

    def with_labels(self, labels: Selector) -> NodeSelector:
        """This selector, with `labels` required as well."""
        return NodeSelector(tuple(NodeTerm(t.labels & labels, t.fields) for t in self.terms))

    @property
    def matches_all(self) -> bool:
        return self == ANY_NODE

    def matches(self, node: _Node) -> bool:
        fields = {"metadata.name": node.name}
        return any(t.labels.matches(node.labels) and t.fields.matches(fields) for t in self.terms)


ANY_NODE = NodeSelector((NodeTerm(Selector()),))
