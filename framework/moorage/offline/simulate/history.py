"""What held room where, and who waited, as a simulation went on."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.offline.cluster import OfflineCluster
from moorage.offline.scheduler import awaits_a_node
from moorage.offline.simulate.lives import Lives
from moorage.offline.simulate.owners import Owners
from moorage.plugin.records import Placement
from moorage.runtime import Scheduler


class Change(NamedTuple):
    """A node came (+1) or went (-1), a pod took or freed room, or began or ceased to `queue`."""

    seconds: float
    subject: Pod | NodeInfo
    sign: int
    queue: bool = False


class History:
    """Times are seconds from the start. The first `given` changes are the input's own state.

    A pod takes room only while its node is there.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        cluster: OfflineCluster,
        owners: Owners,
        on_bound: Callable[[], object],
    ) -> None:
        self.changes: list[Change] = []
        self._clock, self._start = cluster.clock, cluster.clock.now()
        self._moment, self._rounded = self._start, 0.0
        self._nodes: set[str] = set()
        self._on_node: dict[str, dict[str, Pod]] = defaultdict(dict)
        self.lives = Lives(scheduler, cluster, owners, self._seconds, on_bound)
        scheduler.cache.nodes.subscribe(self._node_changed)
        scheduler.ledger.subscribe(self._placement_changed)
        scheduler.pods.subscribe(self._pod_changed)
        self.given = len(self.changes)

    def only_holds(self, pod: Pod) -> bool:
        return pod.placeholder or self.lives.by_uid[pod.uid].holds

    def _seconds(self) -> float:
        if (now := self._clock.now()) != self._moment:  # Rounding is slow, and changes bunch.
            self._moment, self._rounded = now, round(now - self._start, 3)
        return self._rounded

    def _node_changed(self, old: NodeInfo | None, new: NodeInfo | None) -> None:
        if old and new and (old.allocatable, old.labels) == (new.allocatable, new.labels):
            return
        now = self._seconds()
        if old:
            self._nodes.remove(old.name)
            self.changes += [Change(now, pod, -1) for pod in self._on_node[old.name].values()]
            self.changes.append(Change(now, old, -1))
        if new:
            self._nodes.add(new.name)
            self.changes.append(Change(now, new, 1))
            self.changes += [Change(now, pod, 1) for pod in self._on_node[new.name].values()]

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        before = old.pod if old and not old.assumed else None
        after = new.pod if new and not new.assumed else None
        if (
            before
            and after
            and (before.node_name, before.requests) == (after.node_name, after.requests)
        ):
            return
        if before:
            self._note_room(self._on_node[before.node_name].pop(before.uid), -1)
        if after:
            self._on_node[after.node_name][after.uid] = after
            self._note_room(after, 1)

    def _note_room(self, pod: Pod, sign: int) -> None:
        if pod.node_name in self._nodes:
            self.changes.append(Change(self._seconds(), pod, sign))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        waited, waits = bool(old and awaits_a_node(old)), bool(new and awaits_a_node(new))
        if waited != waits and (pod := new or old):
            self.changes.append(Change(self._seconds(), pod, waits - waited, queue=True))
