"""What users see of an attempt: the PodScheduled condition, the nominated node and Events."""

import asyncio
import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from moorage.backend.clock import Clock
from moorage.backend.cluster import Cluster, Event
from moorage.model.errors import ApiError
from moorage.model.objects import POD, Obj, format_time
from moorage.model.pod import Pod
from moorage.plugin.store import Store
from moorage.runtime.background import Background

log = logging.getLogger("moorage")

# Few, so that a flood of unschedulable pods leaves the connections to Bindings.
_WRITERS = 8
_RETRY_SECONDS = 5


class _Standing(NamedTuple):
    """A pending pod's status, as far as the scheduler writes it."""

    reason: str
    message: str
    nominated_node: str
    generation: int | None


def reference(regarding: Pod | Mapping[str, Any]) -> Obj:
    if isinstance(regarding, Pod):
        names = {"name": regarding.name, "namespace": regarding.namespace, "uid": regarding.uid}
        return {"apiVersion": "v1", "kind": "Pod", **names}
    metadata = regarding["metadata"]
    names = {key: metadata[key] for key in ("name", "namespace", "uid") if metadata.get(key)}
    return {"apiVersion": regarding["apiVersion"], "kind": regarding["kind"], **names}


class Reporter:
    """Writes each pod's status in the background, one write at a time and only its latest."""

    def __init__(
        self, cluster: Cluster, clock: Clock, background: Background, pods: Store[Pod]
    ) -> None:
        self._cluster = cluster
        self._clock = clock
        self._background = background
        self._pods = pods
        self._standing: dict[str, _Standing] = {}
        self._unwritten: dict[str, None] = {}
        self._writing: dict[str, asyncio.Event] = {}
        self._writers = 0

    def event(self, event: Event) -> None:
        if self._background.leading:
            self._cluster.record(event)

    def scheduled(self, profile: str, pod: Pod, node_name: str) -> None:
        note = f"Successfully assigned {pod.key} to {node_name}"
        self.event(Event(profile, "Normal", "Scheduled", "Binding", note, reference(pod)))

    def not_scheduled(self, profile: str, pod: Pod, note: str) -> None:
        self.event(
            Event(profile, "Warning", "FailedScheduling", "Scheduling", note, reference(pod))
        )

    def failed(self, profile: str, pod: Pod, reason: str, message: str, nominated: str) -> None:
        if not pod.placeholder:
            self.not_scheduled(profile, pod, message)
            self._want(pod, _Standing(reason, message, nominated, pod.metadata.get("generation")))

    def nominated(self, pod: Pod, node_name: str) -> None:
        if not pod.placeholder:
            self._want(pod, self._known(pod)._replace(nominated_node=node_name))

    def forget(self, uid: str) -> None:
        self._standing.pop(uid, None)
        self._unwritten.pop(uid, None)

    def fall_silent(self, uid: str) -> asyncio.Event | None:
        """Before a Binding: write no more about the pod. Returns the write to wait out, if any,
        since it could otherwise mark a bound pod as unschedulable."""
        self.forget(uid)
        return self._writing.get(uid)

    def _known(self, pod: Pod) -> _Standing:
        if known := self._standing.get(pod.uid):
            return known
        condition = _scheduled_condition(pod)
        return _Standing(
            condition.get("reason") or "",
            condition.get("message") or "",
            pod.nominated_node_name,
            condition.get("observedGeneration"),
        )

    def _want(self, pod: Pod, standing: _Standing) -> None:
        if standing != self._known(pod):
            self._standing[pod.uid] = standing
            self._queue(pod.uid)

    def _queue(self, uid: str) -> None:
        self._unwritten[uid] = None
        if self._writers < _WRITERS and uid not in self._writing:
            self._writers += 1
            self._background.spawn(self._write_all, "the scheduler")

    async def _write_all(self) -> None:
        try:
            while uid := next((u for u in self._unwritten if u not in self._writing), None):
                del self._unwritten[uid]
                done = self._writing[uid] = asyncio.Event()
                try:
                    await self._write(uid)
                finally:
                    del self._writing[uid]
                    done.set()
        finally:
            self._writers -= 1

    async def _write(self, uid: str) -> None:
        pod, standing = self._pods.get(uid), self._standing.get(uid)
        if pod is None or standing is None:
            return
        patch = {"metadata": {"uid": uid}, "status": self._status(pod, standing)}
        try:
            await self._cluster.patch(
                POD, pod.name, pod.namespace, patch=patch, subresource="status", strategic=True
            )
        except ApiError as error:
            if error.status not in (404, 409, 422):  # Those three: deleted, or recreated.
                log.warning("Could not write the status of %s: %s", pod.key, error)
                self._background.call_later(_RETRY_SECONDS, lambda: self._queue(uid), "a retry")

    def _status(self, pod: Pod, standing: _Standing) -> Obj:
        status: Obj = {"nominatedNodeName": standing.nominated_node or None}
        if standing.reason:
            condition = {
                "type": "PodScheduled",
                "status": "False",
                "reason": standing.reason,
                "message": standing.message,
                "observedGeneration": standing.generation,
            }
            before = _scheduled_condition(pod)
            since = before.get("lastTransitionTime") if before.get("status") == "False" else None
            condition["lastTransitionTime"] = since or format_time(self._clock.now())
            status["conditions"] = [{k: v for k, v in condition.items() if v is not None}]
        return status


def _scheduled_condition(pod: Pod) -> Mapping[str, Any]:
    conditions = pod.status.get("conditions") or ()
    return next((c for c in conditions if c.get("type") == "PodScheduled"), {})
