"""One ledger, keyed by pod UID, of everything that holds room. Node totals derive from it."""

from collections import Counter
from collections.abc import Collection

from moorage.model.pod import Pod
from moorage.plugin.records import Placement
from moorage.plugin.store import Store, publish
from moorage.table.table import NodeTable


class Ledger:
    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.placements: Store[Placement] = Store()
        self.holds: Counter[str] = Counter()
        """How many holds each node has, if any."""
        self._unforeseen: dict[str, dict[str, dict[str, Pod]]] = {}
        """By node and then by the UID of an assumed pod, what `unforeseen_by` returns."""

    def put(self, placement: Placement) -> None:
        pod = placement.pod
        old = self.placements.get(pod.uid)
        if old is None:
            self._table.add_pod(pod)
        else:
            self._table.replace_pod(old.pod, pod)
        if pod.is_hold or (old and old.pod.is_hold):
            self._count_hold(old, -1)
            self._count_hold(placement, 1)
        if not placement.assumed:
            self._note_arrival(old, pod)
        elif old is None:
            self._unforeseen.setdefault(pod.node_name, {})[pod.uid] = {}
        publish(self.placements, pod.uid, placement)

    def remove(self, uid: str) -> Placement | None:
        old = self.placements.get(uid)
        if old is not None:
            self._table.remove_pod(old.pod)
            self._stop_noting(old)
            self._count_hold(old, -1)
            publish(self.placements, uid, None)
        return old

    def unforeseen_by(self, uid: str, node_name: str) -> Collection[Pod]:
        """The pods that others bound to an assumed pod's node, or resized there, after it."""
        return self._unforeseen.get(node_name, {}).get(uid, {}).values()

    def _count_hold(self, placement: Placement | None, step: int) -> None:
        if placement and placement.pod.is_hold:
            self.holds[placement.pod.node_name] += step
            if not self.holds[placement.pod.node_name]:
                del self.holds[placement.pod.node_name]

    def _note_arrival(self, old: Placement | None, pod: Pod) -> None:
        if old:
            self._stop_noting(old)
            if (old.pod.node_name, old.pod.requests) == (pod.node_name, pod.requests):
                return
        if pod.node_name in self._unforeseen and not pod.placeholder:
            for arrivals in self._unforeseen[pod.node_name].values():
                arrivals[pod.uid] = pod

    def _stop_noting(self, old: Placement) -> None:
        if old.assumed and (assumed := self._unforeseen.get(old.pod.node_name)):
            assumed.pop(old.pod.uid, None)
            if not assumed:
                del self._unforeseen[old.pod.node_name]
