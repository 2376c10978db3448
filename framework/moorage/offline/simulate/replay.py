"""Pods that start and finish on the virtual clock: a stand-in for kubelets."""

from functools import partial

from moorage.model.objects import EMPTY, POD, Obj, format_time, parse_time
from moorage.model.pod import is_finished
from moorage.model.quantity import parse_duration
from moorage.offline.cluster import OfflineCluster
from moorage.offline.controllers.agenda import Action
from moorage.offline.controllers.nodes import LostPodCollector
from moorage.offline.controllers.templates import annotations_of
from moorage.offline.manifests.annotations import RUNS_FOR
from moorage.offline.simulate.timers import PluginTimers
from moorage.runtime import Driver, Scheduler

_SUCCEEDED = {"phase": "Succeeded"}
_OVERRAN = {"phase": "Failed", "reason": "DeadlineExceeded"}


class Replay:
    def __init__(self, cluster: OfflineCluster) -> None:
        self._cluster, self._agenda = cluster, cluster.agenda
        self._running: dict[str, Action | None] = {}
        """By UID, what calls off the pod's end."""
        cluster.runs_bound_pods = True
        self._gone_nodes = LostPodCollector(cluster).gone
        cluster.follow(POD, self._pod_changed, self._forget)

    async def run(self, driver: Driver, timers: PluginTimers) -> None:
        """Until nothing is left to arrive, finish or be made again, and the scheduler rests."""
        while True:
            await driver.run_while(lambda: bool(self._agenda))
            await driver.refresh_messages()
            await driver.run_to_rest()
            is_at_rest = partial(self._is_at_rest, len(self._cluster.bindings))
            while is_at_rest():
                if not await timers.run_to_next(driver, is_at_rest):
                    return

    async def run_for(self, seconds: float, driver: Driver, scheduler: Scheduler) -> None:
        """No longer, and no shorter unless nothing is left to happen and no pod is pending."""
        end = self._agenda.now() + seconds
        await driver.run_until(end, lambda: bool(self._agenda or scheduler.queue.entries))
        await driver.refresh_messages()

    def _is_at_rest(self, bindings: int) -> bool:
        return not self._agenda and len(self._cluster.bindings) == bindings

    def _pod_changed(self, pod: Obj) -> None:
        node = pod["spec"].get("nodeName")
        if not node:
            return
        if is_finished(pod) or node in self._gone_nodes:
            self._forget(pod)
        elif pod["metadata"]["uid"] not in self._running:
            self._start(pod)

    def _forget(self, pod: Obj) -> None:
        if cancel := self._running.pop(pod["metadata"]["uid"], None):
            cancel()

    def _start(self, pod: Obj) -> None:
        started, now = (pod.get("status") or EMPTY).get("startTime"), self._agenda.now()
        # A startTime has no fractions of a second.
        is_new = started in (None, "", format_time(now))
        since, ends = now if is_new else min(parse_time(str(started)), now), []
        if runs_for := annotations_of(pod).get(RUNS_FOR):
            ends.append((since + parse_duration(runs_for), _SUCCEEDED))
        if deadline := pod["spec"].get("activeDeadlineSeconds"):
            ends.append((since + deadline, _OVERRAN))
        uid = pod["metadata"]["uid"]
        self._running[uid] = None
        if ends:
            moment, status = min(ends, key=lambda end: end[0])
            end = partial(self._cluster.set_status, pod, status)
            self._running[uid] = self._agenda.at(moment, end)
        if not started:
            self._cluster.set_status(pod, {"phase": "Running", "startTime": format_time(now)})
