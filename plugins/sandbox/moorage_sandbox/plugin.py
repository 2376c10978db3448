"""BatchSandbox: the hooks."""

from moorage import Change, CycleState, Plugin, Pod, Source, Status, Trigger, hookimpl
from moorage_sandbox.assignments import TASK, Assignments, Owner, owner_of
from moorage_sandbox.dispatch import BatchSandboxArgs, Dispatcher
from moorage_sandbox.results import State
from moorage_sandbox.sandboxes import Sandbox

_SKIP = Status.skip()


class BatchSandbox(Plugin):
    """Give each pod of a BatchSandbox its task, and see that the task runs."""

    args: BatchSandboxArgs

    def __init__(self) -> None:
        self._assignments = self.handle.shared(Assignments)
        self.handle.shared(Dispatcher).serve(self.handle.profile, self.args)

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status:
        """Nobody is evicted for a pod that would get no task."""
        found = state[self] = self._task_for(state, pod)
        return found if isinstance(found, Status) else _SKIP

    @hookimpl
    def reserve(self, state: CycleState, pod: Pod) -> Status | None:
        found = self._task_for(state, pod)
        if found is None or isinstance(found, Status):
            return found
        owner, index, name = found
        self._assignments.assign(owner, index, pod)
        state.binding_annotations[TASK] = name
        return None

    @hookimpl
    def try_reserve(self, state: CycleState, pod: Pod) -> None:
        found = state[self] if self in state else self._task_for(state, pod)
        if state.what_if and found and not isinstance(found, Status):
            self._assignments.plan(state.what_if, found[0], found[1], pod)

    @hookimpl
    def unreserve(self, pod: Pod) -> None:
        assignment = self._assignments.by_pod.get(pod.uid)
        if assignment and not assignment.pod.node_name:
            self._assignments.unassign(pod.uid)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [
            Trigger(self._assignments.sandboxes, hint=_may_free_a_task),
            Trigger(Source.PLACED_POD, Change.DELETE, _is_sibling),
        ]

    def _task_for(self, state: CycleState, pod: Pod) -> tuple[Owner, int, str] | Status | None:
        owner = None if pod.placeholder else owner_of(pod)
        if owner is None:
            return None
        sandboxes, subject = self._assignments.sandboxes, f"BatchSandbox {owner.key}"
        sandbox = sandboxes.get(owner.key)
        if error := sandboxes.malformed.get(owner.key):
            return Status.pending(f"{subject} is malformed: {error}")
        if sandbox is None or not owner.is_(sandbox):
            # The pod may be seen first, and once bound it can get no task.
            return Status.pending(f"{subject} not found")
        if sandbox.template is None:
            return None
        index = self._assignments.free_task(sandbox, pod, state.what_if)
        if index is None:
            return Status.pending(f"{subject} has no free task for this pod")
        try:
            return owner, index, sandbox.task(index)["name"]
        except ValueError as invalid:
            return Status.pending(f"{subject} is malformed: {invalid}")


def _may_free_a_task(pod: Pod, old: Sandbox | None, new: Sandbox | None) -> bool:
    sandbox, owner = new or old, owner_of(pod)
    if old and new and old._replace(status=None) == new._replace(status=None):
        # Deleting a finished pod frees its task, but no room: only the counts tell of that.
        before, after = ((box.status or {}).get(State.PENDING.value, 0) for box in (old, new))
        if after <= before:
            return False
    return bool(sandbox and owner and sandbox.key == owner.key)


def _is_sibling(pod: Pod, old: Pod, _: None) -> bool:
    return old.namespace == pod.namespace and owner_of(old) == owner_of(pod)
