"""One ledger, keyed by pod UID, of everything that holds room. Node totals derive from it."""

from collections import Counter

from moorage.plugin.records import Placement
from moorage.plugin.store import Store, publish
from moorage.table.table import NodeTable


class Ledger:
    def __init__(self) -> None:
        self.table = NodeTable()
        self.placements: Store[Placement] = Store()
        self._intrusions: Counter[str] = Counter()

    def put(self, placement: Placement) -> None:
        pod = placement.pod
        old = self.placements.get(pod.uid)
        if old is None:
            self.table.add_pod(pod)
        else:
            self.table.replace_pod(old.pod, pod)
        watched = not (placement.assumed or pod.placeholder)
        if watched and (
            old is None or (old.pod.node_name, old.pod.requests) != (pod.node_name, pod.requests)
        ):
            self._intrusions[pod.node_name] += 1
        publish(self.placements, pod.uid, placement)

    def remove(self, uid: str) -> Placement | None:
        old = self.placements.get(uid)
        if old is not None:
            self.table.remove_pod(old.pod)
            publish(self.placements, uid, None)
        return old

    def drop_node(self, name: str) -> None:
        """Its pods stay in the ledger as orphans, until they go too or the node returns."""
        self.table.drop_node(name)
        self._intrusions.pop(name, None)

    def intrusions(self, node_name: str) -> int:
        """A number that changes whenever a pod that we did not assume takes room on the node."""
        return self._intrusions.get(node_name, 0)
