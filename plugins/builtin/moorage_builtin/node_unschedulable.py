"""NodeUnschedulable."""

import numpy as np

from moorage import (
    Change,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Taint,
    Trigger,
    hookimpl,
)
from moorage_builtin.hints import now_passes

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
CORDONED = Status.unresolvable("node(s) were unschedulable")


class NodeUnschedulable(Plugin):
    """Keep pods off cordoned nodes, unless they tolerate that."""

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections | None:
        cordoned = nodes.column(_is_cordoned, dtype=bool)
        if not np.count_nonzero(cordoned) or pod.tolerates(CORDON):
            return None
        return Rejections.where(cordoned, CORDONED)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(Source.NODE, Change.ADD | Change.TAINTS, now_passes(_is_open)),
            Trigger(Source.OWN_POD, Change.TOLERATIONS, lambda _, __, new: new.tolerates(CORDON)),
        ]


def _is_cordoned(node: NodeInfo) -> bool:
    return node.unschedulable


def _is_open(pod: Pod, node: NodeInfo) -> bool:
    return not node.unschedulable or pod.tolerates(CORDON)
