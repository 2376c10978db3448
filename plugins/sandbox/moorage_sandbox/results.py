"""How tasks ended. A pod's condition says so after its executor and this process have gone."""

from enum import Enum

from moorage import ApiError, Handle, Kind, Obj, Pod, WorkQueue, format_time

CONDITION = "scheduling.moorage.dev/TaskSucceeded"
_POD = Kind("v1", "Pod")
_WRITERS = 16


class State(Enum):
    """The values are the counters in a BatchSandbox's status."""

    PENDING = "taskPending"
    RUNNING = "taskRunning"
    SUCCEEDED = "taskSucceed"
    FAILED = "taskFailed"
    UNKNOWN = "taskUnknown"


ENDED = (State.SUCCEEDED, State.FAILED)


class Results:
    """One for the process: get it with `handle.shared(Results)`."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._heard: dict[str, tuple[State, str]] = {}
        self._writes = WorkQueue(handle, self._write, workers=_WRITERS)
        handle.pods.subscribe(self._on_pod)
        handle.needs(_POD, "patch", subresource="status")

    def of(self, pod: Pod) -> State | None:
        """How the pod's task ended, if it is known to have."""
        return self._heard[pod.uid][0] if pod.uid in self._heard else pod.derived(_recorded)

    def record(self, pod: Pod, state: State, note: str) -> None:
        if pod.uid in self._handle.pods:
            self._heard[pod.uid] = state, note
            self._writes.add(pod.uid)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old and new is None and self._heard.pop(old.uid, None):
            self._writes.discard(old.uid)

    async def _write(self, uid: str) -> None:
        pod, (state, note) = self._handle.pods[uid], self._heard[uid]
        condition = {
            "type": CONDITION,
            "status": str(state is State.SUCCEEDED),
            "message": note,
            "lastTransitionTime": format_time(self._handle.now()),
        }
        patch: Obj = {"metadata": {"uid": uid}, "status": {"conditions": [condition]}}
        try:
            await self._handle.api.patch(
                _POD, pod.name, pod.namespace, patch=patch, subresource="status", strategic=True
            )
        except ApiError as error:
            if error.status not in (404, 409, 422):  # Those three: deleted, or recreated.
                raise


def _recorded(pod: Pod) -> State | None:
    for condition in pod.status.get("conditions") or ():
        if condition.get("type") == CONDITION:
            return State.SUCCEEDED if condition.get("status") == "True" else State.FAILED
    return None
