"""Each pod's life in a simulation: when it came, when it was bound, and how it ended."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from moorage.model.objects import EMPTY, NODE, POD, Kind, Obj, key_of, parse_time
from moorage.model.pod import Pod
from moorage.offline.cluster import OfflineCluster
from moorage.offline.manifests.annotations import RUNS_FOR
from moorage.offline.scheduler import awaits_a_node
from moorage.offline.simulate.owners import JobId, Owner, Owners
from moorage.runtime import Scheduler
from moorage.wording import some_of

End = Literal["finished", "preempted", "lost"]

_JOB = Kind("batch/v1", "Job")
_GANG = "scheduling.moorage.dev/gang"
_RESERVATION_LABEL = "scheduling.moorage.dev/reservation-uid"


@dataclass(slots=True)
class Life:
    """Times are seconds from the start."""

    pod: Pod
    job: JobId
    owner: Owner | None
    arrived: float
    queued: bool
    """It came without a node."""
    follows: bool
    """Its controller made it after another of its pods had gone: a replacement, or the next."""
    holds: bool
    """A pause pod, which only keeps room."""
    batch: bool
    """It works towards an end, and so has work to lose. A server has not."""
    head_start: float = 0
    """How long it had run before the start."""
    bound: float | None = None
    annotations: Mapping[str, str] | None = None
    """Those that plugins added with the Binding."""
    ended: float | None = None
    end: End | None = None
    cut_short: bool = False

    @property
    def waited(self) -> float:
        """Until it was bound."""
        return (self.bound or 0) - self.arrived

    def seconds_on_node(self, now: float) -> float:
        if self.bound is None:
            return 0
        return (now if self.ended is None else self.ended) - self.bound


class Lives:
    """`placed` is in the order of binding, and `failures` has why each Job failed."""

    def __init__(
        self,
        scheduler: Scheduler,
        cluster: OfflineCluster,
        owners: Owners,
        seconds: Callable[[], float],
        on_bound: Callable[[], object],
    ) -> None:
        self.by_uid: dict[str, Life] = {}
        self.placed: list[Life] = []
        self.failures: dict[JobId, str] = {}
        self._cluster, self._seconds, self._on_bound = cluster, seconds, on_bound
        self._owners, self._groups = owners, scheduler.cache.groups.by_member
        self._bereft: set[Owner | None] = set()
        self._ungrouped: set[str] = set()
        scheduler.pods.subscribe(self._pod_changed)
        cluster.follow(_JOB, self._job_changed)

    def all(self) -> list[Life]:
        """In the order of arrival."""
        return [self._regrouped(life) for life in self.by_uid.values()]

    def notes(self) -> list[str]:
        if not self._ungrouped:
            return []
        return [f"without Coscheduling, gangs' pods started one by one: {some_of(self._ungrouped)}"]

    def _regrouped(self, life: Life) -> Life:
        """A pod joins its group only after it is first seen, and leaves it when it is deleted."""
        if not life.owner and (group := self._groups.get(life.pod.uid)):
            life.job = JobId(group.kind, group.key)
        return life

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod
        life = self.by_uid.get(pod.uid)
        if life is None:
            if pod.placeholder or pod.finished or not (pod.node_name or awaits_a_node(pod)):
                return
            life = self.by_uid[pod.uid] = self._begin(pod)
        elif life.ended is not None:
            return
        if pod.node_name and life.bound is None:
            life.pod, life.bound = pod, self._seconds()
            self.placed.append(life)
            if old:
                now, before = pod.annotations, old.annotations
                added = now.items() - before.items() if now != before else ()
                life.annotations = dict(sorted(added))
                if _GANG in now and pod.uid not in self._groups:
                    self._ungrouped.add(life.job.key)
                self._on_bound()
        if new is None or pod.finished or pod.terminating:
            self._bereft.add(life.owner)
        if new is None or pod.finished or (pod.terminating and not pod.node_name):
            self._finish(self._regrouped(life), pod)

    def _begin(self, pod: Pod) -> Life:
        # The stored object, since a controller may have adopted the pod already.
        obj = self._cluster.stored(POD).get(pod.key) or pod.raw
        owner, spec = self._owners.of(obj), obj["spec"]
        since = parse_time(pod.start_time) if pod.node_name and pod.start_time else None
        return Life(
            pod,
            owner.topmost if owner else JobId("Pod", pod.key),
            owner,
            self._seconds(),
            queued=not pod.node_name,
            follows=bool(owner and owner.acts and owner in self._bereft),
            holds=_RESERVATION_LABEL in pod.labels or (pod.priority < 0 and _only_pauses(spec)),
            batch=spec.get("restartPolicy") in ("Never", "OnFailure")
            or "activeDeadlineSeconds" in spec
            or RUNS_FOR in (obj["metadata"].get("annotations") or EMPTY),
            head_start=max(self._cluster.clock.now() - since, 0) if since else 0,
        )

    def _finish(self, life: Life, pod: Pod) -> None:
        life.ended = self._seconds()
        if not pod.node_name:
            life.cut_short = True
        elif pod.phase == "Succeeded":
            life.end = "finished"
        else:
            life.end = self._end_of(pod)
            life.cut_short = life.end != "finished" or RUNS_FOR in pod.annotations

    def _end_of(self, pod: Pod) -> End:
        for condition in pod.status.get("conditions") or ():
            if (condition.get("type"), condition.get("status")) == ("DisruptionTarget", "True"):
                return "preempted" if condition.get("reason") == "PreemptionByScheduler" else "lost"
        return "finished" if pod.node_name in self._cluster.stored(NODE) else "lost"

    def _job_changed(self, job: Obj) -> None:
        for condition in (job.get("status") or EMPTY).get("conditions") or ():
            if (condition.get("type"), condition.get("status")) == ("Failed", "True"):
                why = ": ".join(filter(None, (condition.get("reason"), condition.get("message"))))
                self.failures[JobId("Job", key_of(job))] = why or "Failed"


def _only_pauses(spec: Obj) -> bool:
    """With a negative priority, this is how headroom is kept for an autoscaler."""
    images = (container.get("image") or "" for container in spec.get("containers") or ())
    return all(i.partition("@")[0].rpartition("/")[2].partition(":")[0] == "pause" for i in images)
