"""What users see of an attempt: the PodScheduled condition, the nominated node and Events."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from moorage.backend.cluster import Cluster, Event
from moorage.model.errors import ApiError
from moorage.model.objects import POD, Obj, format_time
from moorage.model.pod import Pod
from moorage.plugin.store import Store
from moorage.plugin.work_queue import WorkQueue
from moorage.runtime.background import Background

# Few, so that a flood of unschedulable pods leaves the connections to Bindings.
_WRITERS = 8
_MOST_OWNERS = 4
_FIRST_RETRY_SECONDS = 5


class _PodStatus(NamedTuple):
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

    def __init__(self, cluster: Cluster, background: Background, pods: Store[Pod]) -> None:
        self._cluster = cluster
        self._background = background
        self._pods = pods
        self._wanted: dict[str, _PodStatus] = {}
        self._writes = WorkQueue(
            background, self._write, workers=_WRITERS, first_backoff=_FIRST_RETRY_SECONDS
        )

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

    def tell_owners(self, profile: str, pods: Iterable[Pod], reason: str, note: str) -> None:
        """People describe the Job, not its pods. A few owners are enough to be noticed."""
        owners = {owner.get("uid"): (pod, owner) for pod in pods if (owner := pod.controller)}
        for pod, owner in islice(owners.values(), _MOST_OWNERS):
            named = {key: owner.get(key) for key in ("apiVersion", "kind", "name", "uid")}
            regarding = named | {"namespace": pod.namespace}
            self.event(Event(profile, "Warning", reason, "Scheduling", note, regarding))

    def failed(self, profile: str, pod: Pod, reason: str, message: str, nominated: str) -> None:
        if not pod.placeholder:
            self.not_scheduled(profile, pod, message)
            self._want(pod, _PodStatus(reason, message, nominated, pod.metadata.get("generation")))

    def nominated(self, pod: Pod, node_name: str) -> None:
        if not pod.placeholder:
            self._want(pod, self._known(pod)._replace(nominated_node=node_name))

    def reworded(self, pod: Pod, message: str) -> None:
        """No attempt has failed, so there is no event."""
        if not pod.placeholder:
            self._want(pod, self._known(pod)._replace(message=message))

    def forget(self, uid: str) -> None:
        if self._wanted.pop(uid, None):
            self._writes.discard(uid)

    async def finish(self, uid: str) -> None:
        """Before a Binding: a write that came after it would mark a bound pod as unschedulable."""
        self.forget(uid)
        await self._writes.wait_for_run(uid)

    def _known(self, pod: Pod) -> _PodStatus:
        if known := self._wanted.get(pod.uid):
            return known
        condition = _scheduled_condition(pod)
        return _PodStatus(
            condition.get("reason") or "",
            condition.get("message") or "",
            pod.nominated_node_name,
            condition.get("observedGeneration"),
        )

    def _want(self, pod: Pod, wanted: _PodStatus) -> None:
        if wanted != self._known(pod):
            self._wanted[pod.uid] = wanted
            self._writes.add(pod.uid)

    async def _write(self, uid: str) -> None:
        pod, wanted = self._pods.get(uid), self._wanted.get(uid)
        if pod is None or wanted is None:
            return
        patch = {"metadata": {"uid": uid}, "status": self._status(pod, wanted)}
        try:
            await self._cluster.patch(
                POD, pod.name, pod.namespace, patch=patch, subresource="status", strategic=True
            )
        except ApiError as error:
            if error.status not in (404, 409, 422):  # Those three: deleted, or recreated.
                raise

    def _status(self, pod: Pod, wanted: _PodStatus) -> Obj:
        status: Obj = {"nominatedNodeName": wanted.nominated_node or None}
        if wanted.reason:
            condition = {
                "type": "PodScheduled",
                "status": "False",
                "reason": wanted.reason,
                "message": wanted.message,
                "observedGeneration": wanted.generation,
            }
            before = _scheduled_condition(pod)
            since = before.get("lastTransitionTime") if before.get("status") == "False" else None
            condition["lastTransitionTime"] = since or format_time(self._background.now())
            status["conditions"] = [{k: v for k, v in condition.items() if v is not None}]
        return status


def _scheduled_condition(pod: Pod) -> Mapping[str, Any]:
    conditions = pod.status.get("conditions") or ()
    return next((c for c in conditions if c.get("type") == "PodScheduled"), {})
