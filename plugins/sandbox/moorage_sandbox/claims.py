"""Which pod has which task: from Reserve until the Binding, then from the pod's annotation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from moorage import Handle, Placement, Pod
from moorage_sandbox.sandboxes import KIND, Sandbox, parse_sandbox

TASK = "scheduling.moorage.dev/task"
_NAME_LABEL = "batch-sandbox.sandbox.opensandbox.io/name"
_INDEX_LABEL = "batch-sandbox.sandbox.opensandbox.io/pod-index"


class State(Enum):
    """The values are the counters in a BatchSandbox's status."""

    PENDING = "taskPending"
    RUNNING = "taskRunning"
    SUCCEEDED = "taskSucceed"
    FAILED = "taskFailed"
    UNKNOWN = "taskUnknown"


class Owner(NamedTuple):
    key: str
    uid: str

    def is_(self, sandbox: Sandbox) -> bool:
        return self.uid in ("", sandbox.uid)


@dataclass(eq=False, slots=True)
class Claim:
    owner: Owner
    index: int
    pod: Pod
    address: str = ""
    """The pod's IP, while it is bound and not terminating."""
    state: State = State.PENDING
    dispatching: bool = False
    asked: bool = False


def owner_of(pod: Pod) -> Owner | None:
    for reference in pod.metadata.get("ownerReferences") or ():
        api_version = reference.get("apiVersion", "")
        if reference.get("kind") == KIND.name and api_version.startswith(f"{KIND.group}/"):
            return Owner(f"{pod.namespace}/{reference.get('name')}", reference.get("uid", ""))
    name = pod.labels.get(_NAME_LABEL)
    return Owner(f"{pod.namespace}/{name}", "") if name else None


class Claims:
    """One for the process: get it with `handle.shared(Claims)`."""

    def __init__(self, handle: Handle) -> None:
        self.sandboxes = handle.watch(KIND, parse_sandbox)
        self.by_pod: dict[str, Claim] = {}
        self.on_change: Callable[[Claim], None] = lambda _: None
        self._by_sandbox: dict[str, dict[str, Claim]] = {}
        self._holders: dict[tuple[Owner, int], Claim] = {}
        handle.ledger.subscribe(self._on_placement)

    def sandbox_of(self, owner: Owner) -> Sandbox | None:
        """The owner, if it exists and its tasks are ours to run."""
        sandbox = self.sandboxes.get(owner.key)
        return sandbox if sandbox and sandbox.template and owner.is_(sandbox) else None

    def of(self, sandbox: Sandbox) -> Mapping[int, Claim]:
        """By index, the tasks that have a pod."""
        claims = self._by_sandbox.get(sandbox.key, {}).values()
        return {c.index: c for c in claims if c.owner.is_(sandbox) and c.index < sandbox.replicas}

    def holder(self, sandbox: Sandbox, index: int) -> Claim | None:
        holders, key = self._holders, sandbox.key
        return holders.get((Owner(key, sandbox.uid), index)) or holders.get((Owner(key, ""), index))

    def free_task(self, sandbox: Sandbox, pod: Pod) -> int | None:
        """A replica's own task or, for a pod that is not numbered, the first that is free."""
        own = _number(pod.labels.get(_INDEX_LABEL, ""))
        if own is None:
            own = _index_in(pod.name, sandbox.key)
        if own is not None and own < sandbox.replicas:
            holder = self.holder(sandbox, own)
            if holder is None or holder.pod.terminating:
                return None if holder else own
        elif own is not None and _INDEX_LABEL in pod.labels:
            return None  # We have yet to see the scale-out that made it.
        return next((i for i in range(sandbox.replicas) if not self.holder(sandbox, i)), None)

    def take(self, owner: Owner, index: int, pod: Pod) -> Claim:
        claim = self.by_pod[pod.uid] = self._holders[owner, index] = Claim(owner, index, pod)
        self._by_sandbox.setdefault(owner.key, {})[pod.uid] = claim
        return claim

    def give_back(self, uid: str) -> None:
        if claim := self.by_pod.pop(uid, None):
            del self._holders[claim.owner, claim.index]
            siblings = self._by_sandbox[claim.owner.key]
            del siblings[uid]
            if not siblings:
                del self._by_sandbox[claim.owner.key]
            claim.address = ""
            self.on_change(claim)

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        if new is None:
            if old:
                self.give_back(old.pod.uid)
            return
        pod = new.pod
        if new.assumed or pod.placeholder:
            return
        claim = self.by_pod.get(pod.uid)
        if claim and not claim.pod.node_name and TASK not in pod.annotations:
            self.give_back(pod.uid)  # Someone else bound it.
        elif claim := claim or self._recorded(pod):
            claim.pod = pod
            claim.address = "" if pod.terminating else pod.status.get("podIP", "")
            self.on_change(claim)

    def _recorded(self, pod: Pod) -> Claim | None:
        if (task := pod.annotations.get(TASK)) and (owner := owner_of(pod)):
            index = _index_in(task, owner.key)
            if index is not None and (owner, index) not in self._holders:
                return self.take(owner, index, pod)
        return None


def _index_in(name: str, sandbox_key: str) -> int | None:
    stem, _, suffix = name.rpartition("-")
    return _number(suffix) if stem == sandbox_key.partition("/")[2] else None


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None
