"""NodeAffinity."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from moorage import (
    Args,
    Change,
    Column,
    NodeInfo,
    Nodes,
    NodeSelector,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_builtin.hints import now_passes
from moorage_builtin.scaling import scaled_to_highest
from moorage_builtin.size_limits import SELECTOR_PAIRS
from moorage_builtin.validation import check_choice, check_label_key, check_label_value

ENFORCED = Status.unresolvable("node(s) didn't match scheduler-enforced node affinity")
MISMATCH = Status.unresolvable("node(s) didn't match Pod's node affinity/selector")
CONFLICT = Status.unresolvable("pod affinity terms conflict")

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_Preferences = tuple[tuple[int, NodeSelector], ...]


class Expression(Args):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class Term(Args):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()

    def __post_init__(self) -> None:
        for expression in self.match_expressions:
            _check_label_expression(expression)
        for field in self.match_fields:
            check_choice("matchFields operator", field.operator, ("In", "NotIn"))
            if len(field.values) != 1:
                raise ValueError("matchFields values must have one element; use a term for each")


class RequiredTerms(Args):
    node_selector_terms: tuple[Term, ...] = ()


class PreferredTerm(Args):
    weight: int = 0
    preference: Term = Term()


class AddedAffinity(Args):
    required_during_scheduling_ignored_during_execution: RequiredTerms | None = None
    preferred_during_scheduling_ignored_during_execution: tuple[PreferredTerm, ...] = ()


class NodeAffinityArgs(Args):
    added_affinity: AddedAffinity = AddedAffinity()


class NodeAffinity(Plugin):
    """Honour `spec.nodeSelector` and node affinity, and the profile's own `addedAffinity`."""

    args: NodeAffinityArgs

    def __init__(self) -> None:
        added = msgspec.to_builtins(self.args.added_affinity)
        self._enforced = NodeSelector.parse(added[_REQUIRED])
        self._enforces = not self._enforced.matches_all
        self._added_preferences = _preferences_in(added)

    @hookimpl
    def pre_filter(self, pod: Pod) -> Status | set[str] | None:
        spec = pod.spec
        if "affinity" in spec and (refusal := _too_large(pod)):
            return refusal
        if ("nodeSelector" not in spec and "affinity" not in spec) or pod.node_selector.matches_all:
            return None if self._enforces else Status.skip()
        names = _named_nodes(pod.node_selector)
        return names if names is None or names else CONFLICT

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections:
        rejections = Rejections()
        if self._enforces:
            rejections.otherwise(~nodes.matching(self._enforced), ENFORCED)
        return rejections.otherwise(~nodes.matching(pod.node_selector), MISMATCH)

    @hookimpl
    def pre_score(self, pod: Pod) -> Status | None:
        try:
            has_own = "affinity" in pod.spec and pod.derived(_preferences_of)
        except ValueError as error:  # The API server lets through some that cannot be read.
            return Status.error(f"preferred node affinity: {error}")
        return None if has_own or self._added_preferences else Status.skip()

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        scores = np.zeros(len(nodes), np.int64)
        for weight, selector in self._added_preferences + pod.derived(_preferences_of):
            scores += weight * nodes.matching(selector)
        return scaled_to_highest(scores)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(Source.NODE, Change.ADD | Change.LABELS, now_passes(self._matches)),
            Trigger(Source.OWN_POD, Change.OTHER, _selects_other_nodes),
        ]

    def _matches(self, pod: Pod, node: NodeInfo) -> bool:
        return (
            not _too_large(pod) and self._enforced.matches(node) and pod.node_selector.matches(node)
        )


def _too_large(pod: Pod) -> Status | None:
    """`Pod.node_selector` repeats the labels in each term."""
    affinity = (pod.spec.get("affinity") or {}).get("nodeAffinity") or {}
    terms = (affinity.get(_REQUIRED) or {}).get("nodeSelectorTerms") or ()
    return SELECTOR_PAIRS.refusal(len(terms) * len(pod.spec.get("nodeSelector") or ()))


def _selects_other_nodes(_: Pod, old: Pod, new: Pod) -> bool:
    return not _too_large(new) and (bool(_too_large(old)) or old.node_selector != new.node_selector)


def _named_nodes(selector: NodeSelector) -> set[str] | None:
    """The only nodes that can match, if every term names some, as a DaemonSet's pods do."""
    names: set[str] = set()
    for term in selector.terms:
        listed = [field.values for field in term.fields.requirements if field.operator == "In"]
        if not listed:
            return None
        names |= frozenset.intersection(*listed)
    return names if selector.terms else None


def _preferences_of(pod: Pod) -> _Preferences:
    preferences = _preferences_in((pod.spec.get("affinity") or {}).get("nodeAffinity") or {})
    for _, selector in preferences:
        for key, operator, values in selector.terms[0].labels.requirements:
            if values:
                _check_label_expression(Expression(key, operator, tuple(values)))
    return preferences


def _preferences_in(affinity: Mapping[str, Any]) -> _Preferences:
    terms: Iterable[Any] = affinity.get("preferredDuringSchedulingIgnoredDuringExecution") or ()
    return tuple(
        (term["weight"], NodeSelector.parse({"nodeSelectorTerms": [term.get("preference") or {}]}))
        for term in terms
        if term.get("weight")
    )


def _check_label_expression(expression: Expression) -> None:
    operator, values = expression.operator, expression.values
    check_label_key("matchExpressions key", expression.key)
    operators = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
    check_choice("matchExpressions operator", operator, operators)
    if operator in ("In", "NotIn") and not values:
        raise ValueError(f"matchExpressions with {operator} need at least one of values")
    if operator in ("Exists", "DoesNotExist") and values:
        raise ValueError(f"matchExpressions with {operator} take no values; remove them")
    if operator in ("Gt", "Lt") and not (len(values) == 1 and re.fullmatch("[0-9]+", values[0])):
        raise ValueError(f"matchExpressions with {operator} need one whole number in values")
    for value in values:
        check_label_value("matchExpressions values", value)
