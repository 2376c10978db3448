"""Spread constraints, and the nodes whose pods they count."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np

from moorage import DomainCounts, Mask, NodeInfo, Nodes, Pod, PodSelector, Selector
from moorage_builtin.spread.args import HARD
from moorage_builtin.taint_toleration import barred_by_taints, tolerates_node


class Constraint(NamedTuple):
    """`selector` is as written. `counted` is the placed pods that it counts: none if it's empty."""

    key: str
    max_skew: int
    min_domains: int
    honours_affinity: bool
    honours_taints: bool
    selector: Selector
    counted: PodSelector

    @classmethod
    def parse(cls, written: Mapping[str, Any], selector: Selector, namespace: str) -> "Constraint":
        labels = Selector.parse(None) if selector.is_empty else selector
        return cls(
            written["topologyKey"],
            written["maxSkew"],
            written.get("minDomains") or 1,
            (written.get("nodeAffinityPolicy") or "Honor") == "Honor",
            written.get("nodeTaintsPolicy") == "Honor",
            selector,
            PodSelector(labels, frozenset((namespace,)), include_terminating=False),
        )

    def includes(self, pod: Pod, node: NodeInfo) -> bool:
        """Whether the inclusion policies let this node take part in spreading the pod."""
        return (not self.honours_affinity or pod.node_selector.matches(node)) and (
            not self.honours_taints or tolerates_node(pod, node)
        )

    def eligible(self, pod: Pod, nodes: Nodes, among: Mask | None) -> Mask | None:
        """`includes` for the whole cluster, or for those `among` it. None stands for all."""
        masks = [] if among is None else [among]
        if self.honours_affinity and not pod.node_selector.matches_all:
            masks.append(nodes.cluster.matching(pod.node_selector))
        if self.honours_taints and (barred := barred_by_taints(pod, nodes.cluster)) is not None:
            masks.append(~barred)
        return reduce(and_, masks) if masks else None

    def counts(self, pod: Pod, nodes: Nodes, among: Mask | None) -> DomainCounts:
        return nodes.domain_counts(self.counted, self.key, self.eligible(pod, nodes, among))


def own_constraints(
    pod: Pod, written: Iterable[Mapping[str, Any]], action: str
) -> list[Constraint]:
    """Those of a pod's constraints whose `whenUnsatisfiable` is `action`."""
    constraints = []
    for each in written:
        if (each.get("whenUnsatisfiable") or HARD) == action:
            selector = Selector.parse(each.get("labelSelector"))
            if keys := each.get("matchLabelKeys"):
                selector &= Selector.of({key: pod.labels[key] for key in keys if key in pod.labels})
            constraints.append(Constraint.parse(each, selector, pod.namespace))
    return constraints


def with_every_key(nodes: Nodes, constraints: Sequence[Constraint]) -> Mask | None:
    """The nodes that have every constraint's label; None if all do."""
    labelled: Mask = reduce(and_, [nodes.has_label(c.key) for c in constraints])
    return None if np.count_nonzero(labelled) == len(labelled) else labelled
