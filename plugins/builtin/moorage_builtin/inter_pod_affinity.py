"""InterPodAffinity."""

from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from operator import and_

import numpy as np

from moorage import (
    MAX_SCORE,
    AffinityTerm,
    Args,
    Change,
    Column,
    Mask,
    NodeInfo,
    Nodes,
    Obj,
    Plugin,
    Pod,
    PodSelector,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_builtin.size_limits import AFFINITY_TERMS, BROAD_TERMS
from moorage_builtin.validation import check_range

NO_COMPANY = Status.unresolvable("node(s) didn't match pod affinity rules")
OWN_ANTI_AFFINITY = Status.unschedulable("node(s) didn't match pod anti-affinity rules")
THEIR_ANTI_AFFINITY = Status.unschedulable(
    "node(s) didn't satisfy existing pods anti-affinity rules"
)


class InterPodAffinityArgs(Args):
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False

    def __post_init__(self) -> None:
        check_range("hardPodAffinityWeight", self.hard_pod_affinity_weight, 0, 100)


class InterPodAffinity(Plugin):
    """Place a pod near or away from other pods, by its own terms and by theirs."""

    args: InterPodAffinityArgs

    @hookimpl
    def pre_filter(self, pod: Pod) -> Status | None:
        if pod.affinity_terms and (refusal := pod.derived(_too_large)):
            return refusal
        for term in pod.affinity_terms:
            if term.required:
                return None
        return None if _repelling(self.handle.nodes, pod) else Status.skip()

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections:
        rejections = Rejections()
        if wanted := _required(pod, anti=False):
            rejections.otherwise(~_has_company(nodes, pod, wanted), NO_COMPANY)
        own = [(nodes.selector_of(term), term) for term in _required(pod, anti=True)]
        for shunned in _any_in_domain(nodes, own):
            rejections.otherwise(shunned, OWN_ANTI_AFFINITY)
        for repelled in _any_in_domain(nodes, [(term, term) for term in _repelling(nodes, pod)]):
            rejections.otherwise(repelled, THEIR_ANTI_AFFINITY)
        return rejections

    @hookimpl
    def pre_score(self, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self._pulls(pod, nodes) else Status.skip()

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        scores = np.zeros(len(nodes), np.int64)
        for counted, term in self._pulls(pod, nodes):
            scores += self._weight(term) * _in_domain(nodes, counted, term)
        scores -= scores.min()
        highest = scores.max()
        # Upstream divides first, in floats: 29 of 100 scores 28.
        return (MAX_SCORE * (scores / highest)).astype(np.int64) if highest else 0

    @hookimpl
    def triggers(self) -> list[Trigger]:
        comes_goes_or_relabels = Change.ADD | Change.DELETE | Change.LABELS
        return [
            Trigger(Source.PLACED_POD, comes_goes_or_relabels, self._placed_pod_helps, _as_read),
            Trigger(Source.NODE, comes_goes_or_relabels, self._node_helps),
            Trigger(Source.NAMESPACE, Change.ANY, _namespace_matters),
            Trigger(Source.OWN_POD, Change.LABELS),
        ]

    def _pulls(
        self, pod: Pod, nodes: Nodes
    ) -> list[tuple[PodSelector | AffinityTerm, AffinityTerm]]:
        """What to count, and for which term: the pod's preferences, then placed pods' for it."""
        own = [(nodes.selector_of(t), t) for t in pod.affinity_terms if not t.required]
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return []
        return [*own, *[(t, t) for t in nodes.terms_selecting(pod) if self._weight(t)]]

    def _weight(self, term: AffinityTerm) -> int:
        if term.required:
            return 0 if term.anti else self.args.hard_pod_affinity_weight
        return -term.weight if term.anti else term.weight

    def _placed_pod_helps(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        if pod.derived(_too_large):
            return False
        nodes = self.handle.nodes
        if wanted := _required(pod, anti=False):
            company = _company(nodes, wanted)
            was, is_now = _picks(company, old), _picks(company, new)
            # When the last of its kind goes, a pod that selects itself may be the first again.
            if was != is_now and (is_now or company.matches(pod)):
                return True
        if old is None:
            return False
        for term in _required(pod, anti=True):
            shunned = nodes.selector_of(term)
            if shunned.matches(old) and not _picks(shunned, new):
                return True
        theirs = _required(old, anti=True) if new is None else []
        return any(nodes.selector_of(term).matches(pod) for term in theirs)

    def _node_helps(self, pod: Pod, old: NodeInfo | None, new: NodeInfo | None) -> bool:
        if old is not None and new is not None:
            own = [term for term in pod.affinity_terms if term.required]
            keys = {term.topology_key for term in own + _repelling(self.handle.nodes, pod)}
            return any(old.labels.get(key) != new.labels.get(key) for key in keys)
        if new is not None:
            wanted = _required(pod, anti=False)
            return not wanted or any(term.topology_key in new.labels for term in wanted)
        return old is not None and any(self._placed_pod_helps(pod, p, None) for p in old.pods)


def _as_read(pod: Pod) -> Hashable:
    return pod.affinity_terms, pod.namespace, frozenset(pod.labels.items())


def _too_large(pod: Pod) -> Status | None:
    """A broad term picks pods by what they lack, which may be every pod in the cluster."""
    terms = pod.affinity_terms
    operators = ({each.operator for each in term.labels.requirements} for term in terms)
    broad = [each for each in operators if "In" not in each and each - {"Exists"}]
    return AFFINITY_TERMS.refusal(len(terms)) or BROAD_TERMS.refusal(len(broad))


def _namespace_matters(pod: Pod, old: Obj | None, new: Obj | None) -> bool:
    before, after = (obj and (obj["metadata"].get("labels") or {}) for obj in (old, new))
    if before == after:
        return False
    # Placed pods' terms may select the pod's own namespace by its labels.
    if any(obj and obj["metadata"]["name"] == pod.namespace for obj in (old, new)):
        return True
    return any(
        (before is not None and by_label.matches(before))
        != (after is not None and by_label.matches(after))
        for term in pod.affinity_terms
        if term.required and (by_label := term.namespace_selector) is not None
    )


def _required(pod: Pod, *, anti: bool) -> list[AffinityTerm]:
    return [term for term in pod.affinity_terms if term.required and term.anti == anti]


def _repelling(nodes: Nodes, pod: Pod) -> list[AffinityTerm]:
    """Placed pods' required anti-affinity terms that select the pod."""
    return [term for term in nodes.terms_selecting(pod) if term.required and term.anti]


def _company(nodes: Nodes, wanted: list[AffinityTerm]) -> PodSelector:
    """A placed pod counts for required affinity only if it matches every term."""
    return reduce(and_, map(nodes.selector_of, wanted))


def _has_company(nodes: Nodes, pod: Pod, wanted: list[AffinityTerm]) -> Mask:
    company = _company(nodes, wanted)
    keys = {term.topology_key for term in wanted}
    counts = [nodes.domain_counts(company, key) for key in keys]
    accompanied: Mask = reduce(and_, [count.in_own_domain() > 0 for count in counts])
    if company.matches(pod):
        # The first of a group that wants only its own kind has to start somewhere.
        is_first = sum(count.total() for count in counts) == 0
        if is_first is not False:
            accompanied |= reduce(and_, map(nodes.has_label, keys)) & is_first
    return accompanied


def _in_domain(nodes: Nodes, counted: PodSelector | AffinityTerm, term: AffinityTerm) -> Column:
    return nodes.domain_counts(counted, term.topology_key).in_own_domain()


def _any_in_domain(
    nodes: Nodes, pairs: Iterable[tuple[PodSelector | AffinityTerm, AffinityTerm]]
) -> Iterator[Mask]:
    """For each of the terms' topology keys, the rows whose domain has a pod that is counted."""
    by_key: dict[str, list[PodSelector | AffinityTerm]] = {}
    for counted, term in pairs:
        by_key.setdefault(term.topology_key, []).append(counted)
    for key, listed in by_key.items():
        together = frozenset(listed) if len(listed) > 1 else listed[0]
        yield nodes.domain_counts(together, key).in_own_domain() > 0


def _picks(selector: PodSelector, pod: Pod | None) -> bool:
    return pod is not None and selector.matches(pod)
