"""A pod's terms of affinity and anti-affinity to other pods."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from moorage.model.selectors import Selector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class AffinityTerm(NamedTuple):
    """One term of a pod's affinity or, if `anti`, anti-affinity. Required ones have no weight."""

    anti: bool
    required: bool
    weight: int
    topology_key: str
    labels: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None


def affinity_terms(affinity: Mapping[str, Any], namespace: str) -> tuple[AffinityTerm, ...]:
    """The inter-pod terms in a pod's `spec.affinity`."""
    terms = []
    for anti, field in ((False, "podAffinity"), (True, "podAntiAffinity")):
        rules = affinity.get(field) or {}
        weighted = [(True, 0, term) for term in rules.get(REQUIRED) or ()]
        weighted += [(False, p["weight"], p["podAffinityTerm"]) for p in rules.get(PREFERRED) or ()]
        for required, weight, term in weighted:
            by_label = term.get("namespaceSelector")
            listed = term.get("namespaces") or ([namespace] if by_label is None else [])
            terms.append(
                AffinityTerm(
                    anti,
                    required,
                    weight,
                    term["topologyKey"],
                    Selector.parse(term.get("labelSelector")),
                    frozenset(listed),
                    None if by_label is None else Selector.parse(by_label),
                )
            )
    return tuple(terms)
