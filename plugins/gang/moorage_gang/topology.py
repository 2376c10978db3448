"""Rules between members on different nodes, which no view of one node can show a filter."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from moorage import AffinityTerm, NodeInfo, Nodes, Pod, PodSelector, Selector

Domain = tuple[str, str]
"""A node label and its value."""


class _Spread(NamedTuple):
    selector: PodSelector
    key: str
    max_skew: int


def depends_on_neighbours(pod: Pod) -> bool:
    """Whether placing another pod might make this one fit."""
    return bool(_spreads(pod)) or any(t.required and not t.anti for t in pod.affinity_terms)


class Topology:
    """Required affinity, anti-affinity and spreading among the members that a what-if seats.

    `anchor` is the domain to which the first of them ties the others; none is `shunned`.
    """

    def __init__(self, nodes: Nodes, shunned: Sequence[Domain] = ()) -> None:
        self._nodes, self._shunned = nodes, shunned
        self.anchor: Domain | None = None
        self._seated: list[tuple[Pod, NodeInfo]] = []
        self._counts: dict[tuple[PodSelector, str], Counter[str | None]] = {}
        self._placed: dict[tuple[object, ...], dict[str, int]] = {}
        self._repelling: defaultdict[AffinityTerm, set[str]] = defaultdict(set)

    def seat(self, pod: Pod, node: NodeInfo) -> None:
        self._seated.append((pod, node))
        for (selector, key), counts in self._counts.items():
            if selector.matches(pod):
                counts[node.labels.get(key)] += 1
        for term in pod.affinity_terms:
            if term.required and (value := node.labels.get(term.topology_key)) is not None:
                if term.anti:
                    self._repelling[term].add(value)
                elif self.anchor is None:
                    self.anchor = term.topology_key, value

    def allows(self, pod: Pod, node: NodeInfo) -> bool:
        if any(node.labels.get(key) == value for key, value in self._shunned):
            return False
        for term, domains in self._repelling.items():
            shares_domain = node.labels.get(term.topology_key) in domains
            if shares_domain and self._nodes.selector_of(term).matches(pod):
                return False
        for term in pod.affinity_terms:
            if term.required and not self._meets(term, node):
                return False
        return all(self._within_skew(pod, spread, node) for spread in pod.derived(_spreads))

    def _meets(self, term: AffinityTerm, node: NodeInfo) -> bool:
        selector, key = self._nodes.selector_of(term), term.topology_key
        seated, domain = self._seated_in(selector, key), node.labels.get(key)
        if term.anti:
            return domain is None or domain not in seated
        # With no such pod placed, the filter lets each member pass as the first of its kind.
        return not seated or domain in seated or bool(self._nodes.count(selector).any())

    def _within_skew(self, pod: Pod, spread: _Spread, node: NodeInfo) -> bool:
        if not (seated := self._seated_in(spread.selector, spread.key)):
            return True
        placed = self._placed_in(pod, spread)
        counts = {domain: count + seated[domain] for domain, count in placed.items()}
        here = counts.get(node.labels.get(spread.key, ""), 0) + spread.selector.matches(pod)
        return here - min(counts.values(), default=0) <= spread.max_skew

    def _seated_in(self, selector: PodSelector, key: str) -> Counter[str | None]:
        if (selector, key) not in self._counts:
            domains = [node.labels.get(key) for pod, node in self._seated if selector.matches(pod)]
            self._counts[selector, key] = Counter(domains)
        return self._counts[selector, key]

    def _placed_in(self, pod: Pod, spread: _Spread) -> dict[str, int]:
        question = (pod.node_selector, spread)
        if question not in self._placed:
            nodes = self._nodes
            nodes = nodes.take(nodes.matching(pod.node_selector) & nodes.has_label(spread.key))
            counts = self._placed[question] = defaultdict(int)
            for node, count in zip(nodes, nodes.count(spread.selector).tolist(), strict=True):
                counts[node.labels[spread.key]] += count
        return self._placed[question]


def _spreads(pod: Pod) -> list[_Spread]:
    spreads = []
    for rule in pod.spec.get("topologySpreadConstraints") or ():
        if rule.get("whenUnsatisfiable") == "DoNotSchedule":
            own = {k: pod.labels[k] for k in rule.get("matchLabelKeys") or () if k in pod.labels}
            labels = Selector.parse(rule.get("labelSelector")) & Selector.of(own)
            selector = PodSelector(labels, frozenset([pod.namespace]), include_terminating=False)
            spreads.append(_Spread(selector, rule["topologyKey"], rule["maxSkew"]))
    return spreads
