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
from moorage_builtin.declared_features import UNDECLARED, has_features, lacking_features
from moorage_builtin.hints import now_passes

CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
CORDONED = Status.unresolvable("node(s) were unschedulable")


class NodeUnschedulable(Plugin):
    """Keep pods off cordoned nodes, unless they tolerate that, and off kubelets too old for them.

    The second is NodeDeclaredFeatures' rule. It is here so that the default list stays 1.34's.
    """

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections:
        rejections, cordoned = Rejections(), nodes.column(_is_cordoned, dtype=bool)
        if np.count_nonzero(cordoned) and not pod.tolerates(CORDON):
            rejections.otherwise(cordoned, CORDONED)
        lacking = lacking_features(pod, nodes)
        return rejections if lacking is None else rejections.otherwise(lacking, UNDECLARED)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(Source.NODE, Change.ADD | Change.TAINTS | Change.OTHER, now_passes(_is_open)),
            Trigger(Source.OWN_POD, Change.TOLERATIONS, lambda _, __, new: new.tolerates(CORDON)),
        ]


def _is_cordoned(node: NodeInfo) -> bool:
    return node.unschedulable


def _is_open(pod: Pod, node: NodeInfo) -> bool:
    return (not node.unschedulable or pod.tolerates(CORDON)) and has_features(pod, node)
