"""PodTopologySpread."""

import msgspec

from moorage import (
    Change,
    Column,
    CycleState,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_builtin.size_limits import SPREAD_CONSTRAINTS
from moorage_builtin.spread.args import HARD, SOFT, SYSTEM_CONSTRAINTS, PodTopologySpreadArgs
from moorage_builtin.spread.constraints import Constraint, own_constraints, with_every_key
from moorage_builtin.spread.peers import Peers, PeerSelector
from moorage_builtin.spread.score import spread_scores

SKEWED = Status.unschedulable("node(s) didn't match pod topology spread constraints")
UNLABELLED = Status.unresolvable(f"{SKEWED.message} (missing required label)")

_FIELD = "topologySpreadConstraints"


class PodTopologySpread(Plugin):
    """Spread pods over zones, nodes or other domains, by their own constraints or the defaults."""

    args: PodTopologySpreadArgs

    def __init__(self) -> None:
        self._listed = self.args.defaulting_type == "List"
        defaults = self.args.default_constraints if self._listed else SYSTEM_CONSTRAINTS
        self._defaults = {
            action: [msgspec.to_builtins(c) for c in defaults if c.when_unsatisfiable == action]
            for action in (HARD, SOFT)
        }
        self._peers = self.handle.shared(Peers) if defaults else None

    @hookimpl
    def pre_filter(self, pod: Pod) -> Status | None:
        if refusal := _too_large(pod):
            return refusal
        return None if self._hard(pod) else Status.skip()

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections | None:
        if not (constraints := self._hard(pod)):
            return None
        labelled = with_every_key(nodes.cluster, constraints)
        rejections = Rejections()
        for constraint in constraints:
            if labelled is not None:
                rejections.otherwise(~nodes.has_label(constraint.key), UNLABELLED)
            counts = constraint.counts(pod, nodes, labelled)
            too_few = constraint.min_domains > 1 and counts.domain_count() < constraint.min_domains
            lowest = 0 if too_few else counts.minimum()
            most = lowest + constraint.max_skew - constraint.selector.matches(pod.labels)
            rejections.otherwise(counts.in_own_domain() > most, SKEWED)
        return rejections

    @hookimpl
    def pre_score(self, state: CycleState, pod: Pod) -> Status | None:
        if not (constraints := self._soft(pod)):
            return Status.skip()
        state[self] = constraints
        return None

    @hookimpl
    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Column | int:
        if not (constraints := state.get(self) or self._soft(pod)):
            return 0
        # The system's defaults must also work where nodes have no zone.
        needs_every_key = self._listed or bool(pod.spec.get(_FIELD))
        return spread_scores(pod, nodes, constraints, needs_every_key=needs_every_key)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        comes_goes_or_relabels = Change.ADD | Change.DELETE | Change.LABELS
        stores = self._peers.stores if self._peers and self._defaults[HARD] else []
        return [
            Trigger(Source.PLACED_POD, comes_goes_or_relabels | Change.OTHER, self._count_changed),
            Trigger(Source.NODE, comes_goes_or_relabels | Change.TAINTS, self._domains_changed),
            Trigger(Source.OWN_POD, Change.UPDATE, self._demands_changed),
            *[Trigger(store, Change.ANY, _peers_changed) for store in stores],
        ]

    def _hard(self, pod: Pod) -> list[Constraint]:
        if pod.spec.get(_FIELD):
            return pod.derived(_own_hard)
        return self._by_default(pod, HARD)

    def _soft(self, pod: Pod) -> list[Constraint]:
        if written := pod.spec.get(_FIELD):
            return own_constraints(pod, written, SOFT)
        return self._by_default(pod, SOFT)

    def _by_default(self, pod: Pod, action: str) -> list[Constraint]:
        defaults = self._defaults[action]
        if defaults and self._peers and (selector := self._peers.selector_for(pod)) is not None:
            return [Constraint.parse(each, selector, pod.namespace) for each in defaults]
        return []

    def _count_changed(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        for constraint in () if _too_large(pod) else self._hard(pod):
            counts = constraint.counted.matches
            if (old is not None and counts(old)) != (new is not None and counts(new)):
                return True
        return False

    def _domains_changed(self, pod: Pod, old: NodeInfo | None, new: NodeInfo | None) -> bool:
        constraints = self._hard(pod)

        def place_of(node: NodeInfo | None) -> object:
            if node is None or any(c.key not in node.labels for c in constraints):
                return None
            return [(node.labels[c.key], c.includes(pod, node)) for c in constraints]

        return place_of(old) != place_of(new)

    def _demands_changed(self, _: Pod, old: Pod, new: Pod) -> bool:
        def demands(pod: Pod) -> object:
            return [
                (
                    c,
                    c.selector.matches(pod.labels),
                    c.honours_taints and pod.tolerations,
                    c.honours_affinity and pod.node_selector,
                )
                for c in self._hard(pod)
            ]

        return demands(old) != demands(new)


def _too_large(pod: Pod) -> Status | None:
    return SPREAD_CONSTRAINTS.refusal(len(pod.spec.get(_FIELD) or ()))


def _own_hard(pod: Pod) -> list[Constraint]:
    return own_constraints(pod, pod.spec[_FIELD], HARD)


def _peers_changed(pod: Pod, old: PeerSelector | None, new: PeerSelector | None) -> bool:
    return not pod.spec.get(_FIELD) and any(
        group and group.namespace == pod.namespace and group.selector.matches(pod.labels)
        for group in (old, new)
    )
