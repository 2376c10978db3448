"""Pods on which a scheduler got stuck stay out of the queue, with their groups and replicas."""

from collections.abc import Hashable
from dataclasses import dataclass

from moorage.cache.cache import Cache
from moorage.model.objects import Obj, format_time
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.queue.entry import Entry, QueueName
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.commit.outcomes import Outcomes
from moorage.runtime.decide.failure import Failure

STALLED = "scheduling.moorage.dev/Stalled"
"""The type of the pod's condition, and what such a pod is said to wait for."""
_RETRY = "scheduling.moorage.dev/retry"


def stalled_condition(message: str, now: float) -> Obj:
    return {
        "type": STALLED,
        "status": "True",
        "reason": "SchedulerStuck",
        "message": message,
        "lastTransitionTime": format_time(now),
    }


def is_kept_out(entry: Entry) -> bool:
    return entry.queue is QueueName.GATED and STALLED in entry.retry.pending_plugins


@dataclass(slots=True)
class _Stall:
    pod: Pod
    message: str
    since: str
    """A retry names this, so that it does not also excuse the next stall."""
    is_gone: bool = False


class Stalls:
    def __init__(
        self,
        cache: Cache,
        queue: SchedulingQueue,
        nominator: Nominator,
        outcomes: Outcomes,
        background: Background,
    ) -> None:
        self._groups = cache.groups.by_member
        self._queue = queue
        self._nominator = nominator
        self._outcomes = outcomes
        self._background = background
        self._by_uid: dict[str, _Stall] = {}
        cache.pods.subscribe(self._on_pod)

    def gate(self, entry: Entry) -> tuple[str, str] | None:
        if not (self._by_uid and (stall := self._stall_of(entry.pod))):
            return None
        pod = entry.pod if stall.is_gone else stall.pod
        message = (
            f"{stall.message}, so that pod, its group and its controller's other pods are not "
            f"tried. To try again: kubectl -n {pod.namespace} annotate --overwrite pod {pod.name} "
            f"{_RETRY}={stall.since}"
        )
        if entry.message != message:
            self._nominator.note(entry.pod, None)
            self._outcomes.tell(entry, Failure(Status.error(message)))
        return STALLED, message

    def _stall_of(self, pod: Pod) -> _Stall | None:
        group, template = self._groups.get(pod.uid), _template_of(pod)
        for uid, stall in self._by_uid.items():
            is_sibling = group and not stall.is_gone and group is self._groups.get(uid)
            if uid == pod.uid or is_sibling or (template and template == _template_of(stall.pod)):
                return stall
        return None

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or (pod.node_name and pod.uid not in self._by_uid):
            return
        known = self._by_uid.get(pod.uid)
        if new is None or new.terminating or new.finished:
            # It is remembered, or its replacement would get us stuck again.
            if known and not known.is_gone:
                known.is_gone = True
                self._review_soon()
        elif stall := _recorded_on(new):
            self._by_uid[pod.uid] = stall
            if known is None or known.since != stall.since:
                self._review_soon()
        elif stall := known or self._orphan_retried_by(new):
            del self._by_uid[stall.pod.uid]
            self._review_soon()

    def _orphan_retried_by(self, pod: Pod) -> _Stall | None:
        """Once the pod itself is gone, any that is kept out for it may ask for the retry."""
        stall = self._stall_of(pod) if self._by_uid else None
        return stall if stall and stall.is_gone and _is_retried(pod, stall.since) else None

    def _review_soon(self) -> None:
        """Not now: the queue and the groups have yet to hear of the change."""
        self._background.call_later(0, self._review)

    def _review(self) -> None:
        for entry in list(self._queue.entries.values()):
            if is_kept_out(entry) or self._stall_of(entry.pod):
                self._queue.ask_gates_again(entry)


def _recorded_on(pod: Pod) -> _Stall | None:
    for condition in () if pod.node_name else pod.status.get("conditions") or ():
        if condition.get("type") == STALLED and condition.get("status") == "True":
            since = condition.get("lastTransitionTime") or "now"
            message = condition.get("message") or f"scheduling got stuck on pod {pod.key}"
            return None if _is_retried(pod, since) else _Stall(pod, message, since)
    return None


def _is_retried(pod: Pod, since: str) -> bool:
    return pod.annotations.get(_RETRY) == since


def _template_of(pod: Pod) -> Hashable:
    """Equal for replicas. A StatefulSet outlives its templates, and a new one deserves a try."""
    owner, revision = pod.controller, pod.labels.get("controller-revision-hash")
    return (pod.namespace, owner.get("uid"), revision) if owner else None
