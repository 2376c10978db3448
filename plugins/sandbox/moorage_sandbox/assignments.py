"""Which pod has which task: from Reserve until the Binding, then from the pod's annotation."""

from collections import ChainMap
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from moorage import Handle, Placement, Pod, WhatIf
from moorage_sandbox.results import Results, State
from moorage_sandbox.sandboxes import KIND, Sandbox, parse_sandbox

TASK = "scheduling.moorage.dev/task"
_NAME_LABEL = "batch-sandbox.sandbox.opensandbox.io/name"
_INDEX_LABEL = "batch-sandbox.sandbox.opensandbox.io/pod-index"


class Owner(NamedTuple):
    key: str
    uid: str

    def is_(self, sandbox: Sandbox) -> bool:
        return self.uid in ("", sandbox.uid)


@dataclass(eq=False, slots=True)
class Assignment:
    owner: Owner
    index: int
    pod: Pod
    address: str = ""
    """The pod's IP, while it is bound and not terminating."""
    state: State = State.PENDING
    asked: bool = False
    """Whether this process has asked the pod's executor yet."""
    refusals: int = 0
    """How often in a row the executor has failed to start the task."""


def owner_of(pod: Pod) -> Owner | None:
    for reference in pod.metadata.get("ownerReferences") or ():
        api_version = reference.get("apiVersion", "")
        if reference.get("kind") == KIND.name and api_version.startswith(f"{KIND.group}/"):
            return Owner(f"{pod.namespace}/{reference.get('name')}", reference.get("uid", ""))
    name = pod.labels.get(_NAME_LABEL)
    return Owner(f"{pod.namespace}/{name}", "") if name else None


class Assignments:
    """One for the process: get it with `handle.shared(Assignments)`."""

    def __init__(self, handle: Handle) -> None:
        self.sandboxes = handle.watch(KIND, parse_sandbox)
        self.by_pod: dict[str, Assignment] = {}
        self.on_change: Callable[[Assignment], None] = lambda _: None
        self._by_owner: dict[Owner, dict[int, Assignment]] = {}
        self._results = handle.shared(Results)
        self._finished = handle.pods.index(finished_in)
        handle.ledger.subscribe(self._on_placement)

    def sandbox_of(self, owner: Owner) -> Sandbox | None:
        """The owner, if it exists and its tasks are ours to run."""
        sandbox = self.sandboxes.get(owner.key)
        return sandbox if sandbox and sandbox.template and owner.is_(sandbox) else None

    def of(self, sandbox: Sandbox) -> Mapping[int, Assignment]:
        """By index, the tasks that have a pod."""
        tasks = self._tasks(sandbox)
        return {index: one for index, one in tasks.items() if index < sandbox.replicas}

    def states(self, sandbox: Sandbox) -> list[State]:
        """Of each task. OpenSandbox does not replace a pod that has finished."""
        states = [State.PENDING] * sandbox.replicas
        for index, pod in self._finished_pods(sandbox):
            states[index] = State.FAILED if pod.phase == "Failed" else State.UNKNOWN
        for index, state in self._ended(sandbox).items():
            states[index] = state
        for index, assignment in self.of(sandbox).items():
            states[index] = assignment.state
        return states

    def free_task(self, sandbox: Sandbox, pod: Pod, what_if: WhatIf | None) -> int | None:
        """A replica's own task or, for a pod that is not numbered, the first that is free."""
        tasks = self._tasks(sandbox)
        taken = self._taken_in(what_if, sandbox) if what_if else tasks
        ended = self._ended(sandbox)
        own = _number(pod.labels.get(_INDEX_LABEL, ""))
        if own is None:
            own = _index_in(pod.name, sandbox.key)
        if own is not None and own < sandbox.replicas:
            if own not in taken and own not in ended:
                return own
            if own in tasks and tasks[own].pod.terminating:
                return None
        elif own is not None and _INDEX_LABEL in pod.labels:
            return None  # We have yet to see the scale-out that made it.
        return next((i for i in range(sandbox.replicas) if i not in taken and i not in ended), None)

    def plan(self, what_if: WhatIf, owner: Owner, index: int, pod: Pod) -> None:
        """`assign`, in a what-if."""
        planned = what_if.notes.get((self, owner.key), {})
        what_if.notes[self, owner.key] = planned | {pod.uid: index}

    def assign(self, owner: Owner, index: int, pod: Pod) -> Assignment:
        assignment = self.by_pod[pod.uid] = Assignment(owner, index, pod)
        self._by_owner.setdefault(owner, {})[index] = assignment
        return assignment

    def unassign(self, uid: str) -> None:
        if assignment := self.by_pod.pop(uid, None):
            tasks = self._by_owner[assignment.owner]
            del tasks[assignment.index]
            if not tasks:
                del self._by_owner[assignment.owner]
            assignment.address = ""
            self.on_change(assignment)

    def _tasks(self, sandbox: Sandbox) -> Mapping[int, Assignment]:
        """Those of the pods that it owns, and of those that only name it in a label."""
        owned = self._by_owner.get(Owner(sandbox.key, sandbox.uid), {})
        labelled = self._by_owner.get(Owner(sandbox.key, ""))
        return ChainMap(owned, labelled) if labelled else owned

    def _finished_pods(self, sandbox: Sandbox) -> Iterator[tuple[int, Pod]]:
        for pod in self._finished[sandbox.key]:
            record = pod.derived(_record_on)
            if record and record[0].is_(sandbox) and record[1] < sandbox.replicas:
                yield record[1], pod

    def _ended(self, sandbox: Sandbox) -> dict[int, State]:
        """The tasks that ended before their pods did. No other pod is to run them again."""
        results = ((index, self._results.of(pod)) for index, pod in self._finished_pods(sandbox))
        return {index: state for index, state in results if state}

    def _taken_in(self, what_if: WhatIf, sandbox: Sandbox) -> Container[int]:
        tasks = self._tasks(sandbox)
        taken = set(tasks)
        for uid in self.by_pod.keys() & what_if.removed.keys():
            if tasks.get(index := self.by_pod[uid].index) is self.by_pod[uid]:
                taken.remove(index)
        planned, added = what_if.notes.get((self, sandbox.key), {}), what_if.added
        taken.update(map(planned.__getitem__, planned.keys() & added.keys()))
        for uid in added.keys() - planned.keys():
            record = _record_on(added[uid])
            if record and record[0].key == sandbox.key and record[0].is_(sandbox):
                taken.add(record[1])
        return taken

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        if new is None:
            if old:
                self.unassign(old.pod.uid)
            return
        pod = new.pod
        if new.assumed or pod.placeholder:
            return
        assignment = self.by_pod.get(pod.uid)
        if assignment and not assignment.pod.node_name and TASK not in pod.annotations:
            self.unassign(pod.uid)  # Someone else bound it.
        elif assignment := assignment or self._recorded(pod):
            assignment.pod = pod
            assignment.state = self._results.of(pod) or assignment.state
            assignment.address = "" if pod.terminating else pod.status.get("podIP", "")
            self.on_change(assignment)

    def _recorded(self, pod: Pod) -> Assignment | None:
        if record := _record_on(pod):
            owner, index = record
            if index not in self._by_owner.get(owner, ()):
                return self.assign(owner, index, pod)
        return None


def finished_in(pod: Pod) -> list[str]:
    """The key of the BatchSandbox, if the pod had one of its tasks and has finished."""
    record = pod.derived(_record_on) if pod.finished else None
    return [record[0].key] if record else []


def _record_on(pod: Pod) -> tuple[Owner, int] | None:
    if (task := pod.annotations.get(TASK)) and (owner := owner_of(pod)):
        index = _index_in(task, owner.key)
        return None if index is None else (owner, index)
    return None


def _index_in(name: str, sandbox_key: str) -> int | None:
    stem, _, suffix = name.rpartition("-")
    return _number(suffix) if stem == sandbox_key.partition("/")[2] else None


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None
