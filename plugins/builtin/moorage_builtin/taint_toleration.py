"""TaintToleration."""

import numpy as np

from moorage import (
    MAX_SCORE,
    Change,
    Column,
    Mask,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Toleration,
    Trigger,
    hookimpl,
)
from moorage_builtin.hints import now_passes
from moorage_builtin.scaling import scaled_to_highest

UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")

_BARRING = ("NoSchedule", "NoExecute")
_DISCOURAGING = ("PreferNoSchedule",)


class TaintToleration(Plugin):
    """Keep pods off nodes with taints that they do not tolerate, or steer them away."""

    also_listed_at = ("preScore",)

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections | None:
        barred = barred_by_taints(pod, nodes)
        return None if barred is None else Rejections.where(barred, UNTOLERATED)

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        if not _any_node_has(_DISCOURAGING, nodes):
            return MAX_SCORE
        untolerated = nodes.column(_untolerated, _DISCOURAGING, pod.tolerations)
        return MAX_SCORE - scaled_to_highest(untolerated)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(Source.NODE, Change.ADD | Change.TAINTS, now_passes(tolerates_node)),
            Trigger(Source.OWN_POD, Change.TOLERATIONS),
        ]


def barred_by_taints(pod: Pod, nodes: Nodes) -> Mask | None:
    """The nodes whose taints keep the pod off; None if the cluster has no such taint."""
    if not _any_node_has(_BARRING, nodes):
        return None
    return nodes.column(_untolerated, _BARRING, pod.tolerations, dtype=bool)


def tolerates_node(pod: Pod, node: NodeInfo) -> bool:
    return not _untolerated(node, _BARRING, pod.tolerations)


def _any_node_has(effects: tuple[str, ...], nodes: Nodes) -> bool:
    return bool(np.count_nonzero(nodes.cluster.column(_untolerated, effects, (), dtype=bool)))


def _untolerated(
    node: NodeInfo, effects: tuple[str, ...], tolerations: tuple[Toleration, ...]
) -> int:
    count = 0
    for taint in node.taints:
        if taint.effect in effects and not any(t.tolerates(taint) for t in tolerations):
            count += 1
    return count
