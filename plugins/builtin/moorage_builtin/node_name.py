"""NodeName."""

import numpy as np

from moorage import Change, Nodes, Plugin, Pod, Rejections, Source, Status, Trigger, hookimpl
from moorage_builtin.hints import now_passes

OTHER_NODE = Status.unresolvable("node(s) didn't match the requested node name")


class NodeName(Plugin):
    """Keep a pod that has `spec.nodeName` on that node. Only what-ifs ask about such a pod."""

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections | None:
        if not pod.node_name:
            return None
        return Rejections.where(np.array(nodes.names, object) != pod.node_name, OTHER_NODE)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        is_named = now_passes(lambda pod, node: pod.node_name in ("", node.name))
        return [Trigger(Source.NODE, Change.ADD, is_named)]
