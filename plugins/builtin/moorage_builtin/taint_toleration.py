"""TaintToleration."""

from collections.abc import Callable
from functools import lru_cache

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
    Taint,
    Toleration,
    Trigger,
    hookimpl,
)
from moorage_builtin.hints import now_passes
from moorage_builtin.scaling import scaled_to_highest
from moorage_builtin.size_limits import COMPARING_TOLERATIONS

UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")

_BARRING = ("NoSchedule", "NoExecute")
_DISCOURAGING = ("PreferNoSchedule",)


class TaintToleration(Plugin):
    """Keep pods off nodes with taints that they do not tolerate, or steer them away."""

    also_listed_at = ("preScore",)

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections | Status | None:
        comparing = [
            t for t in pod.spec.get("tolerations") or () if t.get("operator") in ("Gt", "Lt")
        ]
        if refusal := COMPARING_TOLERATIONS.refusal(len(comparing)):
            return refusal
        barred = barred_by_taints(pod, nodes)
        return None if barred is None else Rejections.where(barred, UNTOLERATED)

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        if not _any_node_has(_DISCOURAGING, nodes):
            return MAX_SCORE
        untolerated = nodes.column(_untolerated, _DISCOURAGING, pod.derived(_tolerance))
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
    return nodes.column(_untolerated, _BARRING, pod.derived(_tolerance), dtype=bool)


def tolerates_node(pod: Pod, node: NodeInfo) -> bool:
    return not _untolerated(node, _BARRING, pod.derived(_tolerance))


def _any_node_has(effects: tuple[str, ...], nodes: Nodes) -> bool:
    return bool(
        np.count_nonzero(nodes.cluster.column(_untolerated, effects, _tolerance_of(()), dtype=bool))
    )


def _untolerated(
    node: NodeInfo, effects: tuple[str, ...], tolerates: Callable[[Taint], bool]
) -> int:
    count = 0
    for taint in node.taints:
        if taint.effect in effects and not tolerates(taint):
            count += 1
    return count


def _tolerance(pod: Pod) -> Callable[[Taint], bool]:
    return _tolerance_of(pod.tolerations)


@lru_cache(maxsize=1024)
def _tolerance_of(tolerations: tuple[Toleration, ...]) -> Callable[[Taint], bool]:
    """`Pod.tolerates`, without trying them all. Pods that share this share their columns."""
    filed: dict[tuple[str, str | None], set[Toleration]] = {}
    for one in tolerations:
        value = one.value if one.operator in ("", "Equal") else None
        filed.setdefault((one.key, value), set()).add(one)

    def tolerates(taint: Taint) -> bool:
        key, value, _ = taint
        for place in ((key, value), (key, None), ("", None), ("", value)):
            for one in filed.get(place, ()):
                if one.tolerates(taint):
                    return True
        return False

    return tolerates
