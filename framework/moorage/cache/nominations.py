"""Room kept for pending pods, ours and other schedulers', while their victims leave."""

from collections.abc import Callable, Collection

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod, placed_on
from moorage.table.nodes import Nodes, rows_named_in


class Nominations:
    """Each nominee is kept as it would be once bound, ready to be added to a view."""

    def __init__(self) -> None:
        self._by_uid: dict[str, Pod] = {}
        self._by_node: dict[str, dict[str, Pod]] = {}

    def node_of(self, uid: str) -> str | None:
        nominee = self._by_uid.get(uid)
        return nominee.node_name if nominee else None

    def on_node(self, node_name: str) -> Collection[Pod]:
        return self._by_node[node_name].values() if node_name in self._by_node else ()

    def views(self, nodes: Nodes, counts: Callable[[Pod], bool]) -> dict[int, NodeInfo]:
        """By position, the rows that have nominees which count, with those added."""
        views = {}
        for position, node in rows_named_in(nodes, self._by_node) if self._by_node else ():
            if ahead := list(filter(counts, self._by_node[node.name].values())):
                views[position] = node.view(add=ahead)
        return views

    def set(self, pod: Pod, node_name: str | None) -> Pod | None:
        """Returns the nominee as it was, if that frees room on its former node."""
        former = self._by_uid.pop(pod.uid, None)
        if former:
            del self._by_node[former.node_name][pod.uid]
            if not self._by_node[former.node_name]:
                del self._by_node[former.node_name]
        if node_name:
            nominee = self._by_uid[pod.uid] = placed_on(pod, node_name)
            self._by_node.setdefault(node_name, {})[pod.uid] = nominee
        return former if former and former.node_name != node_name else None
