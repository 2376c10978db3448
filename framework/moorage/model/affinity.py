"""The two things that the node table can count: pods a selector picks, and pods' own terms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from moorage.model.selectors import Selector

if TYPE_CHECKING:
    from moorage.model.pod import Pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class PodSelector(NamedTuple):
    """Picks pods by their labels, in some `namespaces` (None for all)."""

    labels: Selector
    namespaces: frozenset[str] | None = None
    include_terminating: bool = True

    def __and__(self, other: PodSelector) -> PodSelector:
        limits = [s.namespaces for s in (self, other) if s.namespaces is not None]
        return PodSelector(
            self.labels & other.labels,
            frozenset.intersection(*limits) if limits else None,
            self.include_terminating and other.include_terminating,
        )

    def matches(self, pod: Pod) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.include_terminating or not pod.terminating)
            and self.labels.matches(pod.labels)
        )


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
