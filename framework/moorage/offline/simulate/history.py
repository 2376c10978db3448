"""What held room where, and who waited, as a simulation went on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from moorage.model.objects import NODE, POD
from moorage.model.pod import Pod
from moorage.offline.cluster import OfflineCluster
from moorage.offline.scheduler import awaits_a_node
from moorage.offline.simulate.owners import JobId, Owners
from moorage.plugin.records import Placement
from moorage.runtime import Scheduler


class Change(NamedTuple):
    """`pod` took (+1) or freed (-1) room, or, if `queue`, began or ceased to wait."""

    seconds: float
    pod: Pod
    sign: int
    queue: bool


@dataclass(slots=True)
class Bound:
    pod: Pod
    arrived: float
    seconds: float
    annotations: dict[str, str]
    """Those that plugins added with the Binding."""


End = Literal["finished", "preempted", "lost"]


@dataclass(slots=True)
class Stay:
    pod: Pod
    job: JobId
    bound: float
    ended: float | None = None
    end: End | None = None


class History:
    """Times are seconds from the start. The first `given` changes are the input's own state."""

    def __init__(
        self, scheduler: Scheduler, cluster: OfflineCluster, on_bound: Callable[[], object]
    ) -> None:
        clock = cluster.clock
        self.stays: dict[str, Stay] = {}
        self._cluster, self._owners = cluster, Owners(cluster)
        self._groups = scheduler.cache.groups.by_member
        self.changes: list[Change] = []
        self.bound: list[Bound] = []
        self._clock, self._start, self._on_bound = clock, clock.now(), on_bound
        self._arrived: dict[str, float] = {}
        scheduler.ledger.subscribe(self._placement_changed)
        scheduler.pods.subscribe(self._pod_changed)
        self.given = len(self.changes)

    def _seconds(self) -> float:
        return round(self._clock.now() - self._start, 3)

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        before, after = (entry.pod if entry and not entry.assumed else None for entry in (old, new))
        if (
            before
            and after
            and (before.node_name, before.requests) == (after.node_name, after.requests)
        ):
            return
        for pod, sign in ((before, -1), (after, 1)):
            if pod:
                self.changes.append(Change(self._seconds(), pod, sign, queue=False))

        if after and not after.placeholder and after.uid not in self.stays:
            self.stays[after.uid] = Stay(after, self._job_of(after), self._seconds())

    def _job_of(self, pod: Pod) -> JobId:
        if owner := self._owners.topmost(self._cluster.stored(POD).get(pod.key) or pod.raw):
            return owner
        group = self._groups.get(pod.uid)
        return JobId(group.kind, group.key) if group else JobId("Pod", pod.key)

    def _end_of(self, pod: Pod) -> End:
        if pod.phase == "Succeeded":
            return "finished"
        for condition in pod.status.get("conditions") or ():
            if (condition.get("type"), condition.get("status")) == ("DisruptionTarget", "True"):
                return "preempted" if condition.get("reason") == "PreemptionByScheduler" else "lost"
        return "finished" if pod.node_name in self._cluster.stored(NODE) else "lost"

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and (new is None or new.finished):
            stay = self.stays.get(old.uid)
            if stay and not stay.end:
                stay.ended, stay.end = self._seconds(), self._end_of(new or old)
        waited, waits = bool(old and awaits_a_node(old)), bool(new and awaits_a_node(new))
        if new and waits and not waited:
            self._arrived[new.uid] = self._seconds()
            self.changes.append(Change(self._seconds(), new, 1, queue=True))
        elif old and waited and not waits:
            self.changes.append(Change(self._seconds(), old, -1, queue=True))
            arrived = self._arrived.pop(old.uid)
            if new and new.node_name:
                annotations = dict(sorted(new.annotations.items() - old.annotations.items()))
                self.bound.append(Bound(new, arrived, self._seconds(), annotations))
                self._on_bound()
