"""Pods that arrive and finish on the virtual clock: a stand-in for users and kubelets."""

from collections.abc import Callable
from functools import partial

from moorage.memory.patches import merged
from moorage.model.objects import EMPTY, POD, Obj, format_time, key_of, parse_time
from moorage.model.pod import is_finished
from moorage.model.quantity import parse_duration
from moorage.offline.cluster import OfflineCluster
from moorage.offline.manifests.pod_schema import RUNS_FOR
from moorage.runtime import Driver


class Replay:
    def __init__(self, cluster: OfflineCluster) -> None:
        self._cluster, self._clock = cluster, cluster.clock
        self._last_moment = 0.0
        self._started: set[str] = set()
        for moment, pod, source in cluster.arrivals:
            self._at(moment, partial(cluster.store, pod, source))
        cluster.follow(POD, self._start_if_bound)

    async def run(self, driver: Driver) -> None:
        """Until no pod is left to arrive or to finish, and the scheduler is at rest."""
        await driver.run_to_rest()
        while self._last_moment > self._clock.now():
            await driver.advance(self._last_moment - self._clock.now())
            await driver.run_to_rest()

    def _at(self, moment: float, action: Callable[[], object]) -> None:
        self._last_moment = max(self._last_moment, moment)
        self._clock.call_later(moment - self._clock.now(), action)

    def _start_if_bound(self, pod: Obj) -> None:
        metadata, status, now = pod["metadata"], pod.get("status") or EMPTY, self._clock.now()
        if not pod["spec"].get("nodeName") or metadata["uid"] in self._started:
            return
        self._started.add(metadata["uid"])
        if is_finished(pod):
            return
        since = min(parse_time(status["startTime"]), now) if status.get("startTime") else now
        if not status.get("startTime"):
            self._set_status(pod, {"phase": "Running", "startTime": format_time(now)})
        ends = []
        if runs_for := (metadata.get("annotations") or EMPTY).get(RUNS_FOR):
            ends.append((since + parse_duration(runs_for), "Succeeded"))
        if deadline := pod["spec"].get("activeDeadlineSeconds"):
            ends.append((since + deadline, "Failed"))
        if ends:
            moment, phase = min(ends, key=lambda end: end[0])
            self._at(moment, partial(self._finish, pod, phase))

    def _finish(self, pod: Obj, phase: str) -> None:
        ended = self._set_status(pod, {"phase": phase})
        if ended and (successor := self._cluster.workloads.successor(pod)):
            self._cluster.load(successor)

    def _set_status(self, pod: Obj, status: Obj) -> bool:
        """False if the pod has been evicted meanwhile."""
        current = self._cluster.stored(POD).get(key_of(pod))
        if current is None or current["metadata"]["uid"] != pod["metadata"]["uid"]:
            return False
        self._cluster.load(merged(current, {"status": status}))
        return True
