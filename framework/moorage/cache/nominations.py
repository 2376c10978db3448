"""Room kept for pending pods, ours and other schedulers', while their victims leave."""

from collections.abc import Collection, Iterable, Mapping

from moorage.model.pod import Pod, placed_on
from moorage.table.pods_by_node import PodsByNode
from moorage.table.views import ADD


class Nominations:
    """Each nominee is kept as it would be once bound, ready to be added to a view."""

    def __init__(self) -> None:
        self._by_uid: dict[str, Pod] = {}
        self.by_uid: Mapping[str, Pod] = self._by_uid
        self._by_node: dict[str, list[Pod]] = {}
        self._floor, self._left_out = 0, frozenset[str]()
        self._ahead = PodsByNode(ADD, self.nodes, self._ahead_on)
        """The last answer of `ahead_of`. The next pod's mostly differs on a node or two."""

    @property
    def nodes(self) -> Collection[str]:
        return self._by_node.keys()

    def node_of(self, uid: str) -> str | None:
        nominee = self._by_uid.get(uid)
        return nominee.node_name if nominee else None

    def on_node(self, node_name: str) -> Collection[Pod]:
        return self._by_node.get(node_name, ())

    def ahead_of(self, priority: int, *exempt: Iterable[str]) -> PodsByNode | None:
        """The nominees of this priority or more, except those with the `exempt` UIDs.

        The answer is good until the next call.
        """
        if not self._by_uid:
            return None
        left_out = frozenset[str]().union(*[self._by_uid.keys() & uids for uids in exempt])
        if len(left_out) == len(self._by_uid):
            return None
        if priority != self._floor:
            self._ahead = PodsByNode(ADD, self.nodes, self._ahead_on)
        for uid in left_out ^ self._left_out:
            if name := self.node_of(uid):
                self._ahead.touch(name)
        self._floor, self._left_out = priority, left_out
        return self._ahead

    def set(self, pod: Pod, node_name: str | None) -> Pod | None:
        """Returns the nominee as it was, if that frees room on its former node."""
        former = self._by_uid.pop(pod.uid, None)
        if former:
            self._ahead.touch(former.node_name)
            self._by_node[former.node_name].remove(former)
            if not self._by_node[former.node_name]:
                del self._by_node[former.node_name]
        if node_name:
            self._ahead.touch(node_name)
            nominee = self._by_uid[pod.uid] = placed_on(pod, node_name)
            self._by_node.setdefault(node_name, []).append(nominee)
        return former if former and former.node_name != node_name else None

    def _ahead_on(self, node_name: str) -> list[Pod]:
        nominees = self._by_node.get(node_name, ())
        return [n for n in nominees if n.priority >= self._floor and n.uid not in self._left_out]
