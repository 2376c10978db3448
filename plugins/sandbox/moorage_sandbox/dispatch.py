"""Sends each task to its pod, follows it to its end, and reports on the BatchSandbox."""

from collections import Counter
from functools import partial
from typing import Annotated

from msgspec import Meta

from moorage import ApiError, Args, Handle, Obj, Pod, WorkQueue
from moorage_sandbox import executor
from moorage_sandbox.assignments import Assignment, Assignments, finished_in
from moorage_sandbox.results import ENDED, Results, State
from moorage_sandbox.sandboxes import KIND, TEMPLATE, Sandbox

_MAX_CALLS = 128
_TRIES_TO_START = 3
_STATUS_WRITERS = 16
_STATUS_PAUSE_SECONDS = 1
_REQUIRED_COUNTS = ("replicas", "allocated", "ready")


class BatchSandboxArgs(Args):
    executor_port: Annotated[int, Meta(ge=1, le=65535)] = 5758
    poll_seconds: Annotated[float, Meta(gt=0, le=3600)] = 3


class Dispatcher:
    """One for the process."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._assignments = handle.shared(Assignments)
        self._results = handle.shared(Results)
        self._polls: dict[str | None, WorkQueue[Assignment]] = {}
        self._statuses = WorkQueue(
            handle, self._write_status, workers=_STATUS_WRITERS, interval=_STATUS_PAUSE_SECONDS
        )
        self._assignments.on_change = self._on_assignment
        self._assignments.sandboxes.subscribe(self._on_sandbox)
        handle.pods.subscribe(self._on_pod)
        handle.needs(KIND, "patch", subresource="status")

    def serve(self, profile: str, args: BatchSandboxArgs) -> None:
        """Follow the tasks of this profile's pods. Offline there is no executor to ask, and a
        dry run must start and stop no task."""
        if self._handle.live and not self._handle.dry_run:
            poll = partial(self._poll, args.executor_port)
            self._polls[profile] = WorkQueue(
                self._handle, poll, workers=_MAX_CALLS, interval=args.poll_seconds
            )

    def _on_sandbox(self, old: Sandbox | None, new: Sandbox | None) -> None:
        if new and new.declined:
            note = f"Ignoring the annotation {TEMPLATE}: {new.declined}."
            warn = partial(self._handle.record_event, new.reference, "Declined", note, warning=True)
            self._handle.call_later(0, warn)  # A standby says so once it leads.
        elif new and new.template:
            self._statuses.add(new.key)
            if old is None or old._replace(status=None) != new._replace(status=None):
                for assignment in self._assignments.of(new).values():
                    self._poll_if_needed(assignment)
        elif old:
            self._statuses.discard(old.key)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if pod := new or old:
            for key in finished_in(pod):
                self._statuses.add(key)

    def _on_assignment(self, assignment: Assignment) -> None:
        self._report(assignment)
        self._poll_if_needed(assignment)

    def _report(self, assignment: Assignment) -> None:
        if self._assignments.sandbox_of(assignment.owner):
            self._statuses.add(assignment.owner.key)

    def _poll_if_needed(self, assignment: Assignment) -> None:
        if polls := self._polls.get(self._handle.profile_of(assignment.pod)):
            if self._has_work(assignment):
                polls.add(assignment)
            else:
                polls.discard(assignment)

    def _has_work(self, assignment: Assignment) -> Sandbox | None:
        sandbox = self._assignments.sandbox_of(assignment.owner)
        is_ours = self._handle.profile_of(assignment.pod) in self._polls
        if sandbox and is_ours and assignment.address and assignment.state not in ENDED:
            return sandbox if assignment.index < sandbox.replicas else None
        return None

    async def _poll(self, port: int, assignment: Assignment) -> None:
        if sandbox := self._has_work(assignment):
            try:
                await self._sync(assignment, sandbox, port)
            finally:
                if not assignment.asked:
                    assignment.asked = True
                    self._report(assignment)
            self._poll_if_needed(assignment)

    async def _sync(self, assignment: Assignment, sandbox: Sandbox, port: int) -> None:
        name = f"{sandbox.name}-{assignment.index}"
        try:
            url = executor.base_url(assignment.address, port)
            # Ask first, so that a task which has outlived a scheduler is left alone.
            known = await executor.get_state(url, name)
            if known is None and not self._has_work(assignment):
                return
            if sandbox.paused:
                if known:
                    await executor.stop_tasks(url)
                known = State.PENDING, 0
            state, code = known or await executor.set_task(url, sandbox.task(assignment.index))
            assignment.refusals = 0
            note = f"Task {name} exited with code {code}" if state in ENDED else f"Task {name} runs"
        except executor.CannotStartError as error:
            # Until the pod runs, the container in which the task is to run may be missing.
            assignment.refusals += assignment.pod.phase == "Running"
            state = State.FAILED if assignment.refusals >= _TRIES_TO_START else State.UNKNOWN
            note = f"Task {name} cannot start: {error}"
        except executor.ExecutorError as error:
            state, note = State.UNKNOWN, f"No word of task {name} from the executor: {error}"
        except ValueError as error:
            state, note = State.UNKNOWN, f"Task {name} cannot be built: {error}"
        if state is not assignment.state:
            assignment.state = state
            if state in ENDED:
                self._results.record(assignment.pod, state, note)
            self._report(assignment)
            if state is not State.PENDING:
                bad = state in (State.FAILED, State.UNKNOWN)
                self._handle.record_event(
                    assignment.pod, f"Task{state.name.title()}", note, warning=bad
                )

    async def _write_status(self, key: str) -> None:
        sandbox = self._assignments.sandboxes.get(key)
        if sandbox is None or sandbox.template is None:
            return
        assignments = self._assignments.of(sandbox).values()
        if any(not one.asked and self._has_work(one) for one in assignments):
            return  # Else a new leader would first report every task as pending.
        states = Counter(self._assignments.states(sandbox))
        current = sandbox.status or {}
        status: Obj = {state.value: states[state] for state in State}
        if all(current.get(field) == count for field, count in status.items()):
            return
        # OpenSandbox's controller counts the pods, but the schema wants the fields from the start.
        status |= {field: 0 for field in _REQUIRED_COUNTS if field not in current}
        try:
            await self._handle.api.patch(
                KIND,
                sandbox.name,
                sandbox.namespace,
                patch={"status": status},
                subresource="status",
            )
        except ApiError as error:
            if error.status != 404:
                raise
