"""What every workload's controller has: its pods, and the means to make and delete them."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from moorage.memory import MemoryCluster
from moorage.memory.admission import came_from_a_cluster
from moorage.model.objects import EMPTY, Obj, key_of
from moorage.model.pod import is_finished
from moorage.offline.controllers.agenda import Agenda
from moorage.offline.controllers.templates import controlled_by, could_have_made, from_template
from moorage.offline.manifests import Manifest

ROLLED_OUT = "a changed template is tried as a rollout"
SCALED_DOWN = "pods beyond spec.replicas are deleted"
_TAKEN_AS_ADMITTED = (
    "a dumped workload whose pods differ from its template is not rolled out, since a webhook "
    "may have changed them; to try it, remove its uid and resourceVersion"
)


@dataclass
class Context:
    """`store` puts an object into the cluster on behalf of a manifest, and returns it as stored.

    Only in a `replay` does time pass, and is a pod that has gone made again.
    """

    cluster: MemoryCluster
    agenda: Agenda
    store: Callable[[Obj, Manifest], Obj]
    replay: bool
    pod_keys: set[str]
    """Of every pod that has been, or is yet to arrive."""
    notes: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The workloads that each remark is about."""


class Workload:
    """`active` and `ready` go by UID. A subclass hears of changes, and acts on them in `sync`."""

    def __init__(self, obj: Obj, source: Manifest, context: Context) -> None:
        self.obj, self.source, self.context = obj, source, context
        self.spec: Obj = obj["spec"]
        self.name: str = obj["metadata"]["name"]
        self.namespace: str = obj["metadata"]["namespace"]
        self.active: dict[str, Obj] = {}
        self.ready: set[str] = set()
        self.acts = not (source.live or obj["metadata"].get("deletionTimestamp"))

    @property
    def scale(self) -> tuple["Workload", int] | None:
        """Whose replicas a budget counts for these pods, and how many; None if it cannot."""
        return None

    def begin(self, pods: list[Obj]) -> None:
        """Take the pods that were there first."""
        for pod in pods:
            self.see(pod)
        self.wake()

    def see(self, pod: Obj, *, gone: bool = False) -> None:
        uid = pod["metadata"]["uid"]
        if not gone and is_active(pod):
            is_new, was_ready = uid not in self.active, uid in self.ready
            self.active[uid] = pod
            (self.ready.add if is_ready(pod) else self.ready.discard)(uid)
            if is_new or was_ready != (uid in self.ready):
                self.changed(pod)
        elif self._forget(pod):
            self.ended(pod)
            self.wake()

    def changed(self, pod: Obj) -> None:
        """An active pod is new, or has become ready or ceased to be."""
        self.wake()

    def ended(self, pod: Obj) -> None:
        """An active pod has finished, or someone else has deleted it."""

    def sync(self) -> None:
        raise NotImplementedError

    def wake(self) -> None:
        self.context.agenda.soon(self._sync_if_acting)

    def stop(self) -> None:
        """Delete its pods, and make no more."""
        self.acts = False
        for pod in list(self.active.values()):
            self.delete(pod)

    def replaces(self, pod: Obj) -> bool:
        """A server's pod that had a run time has done its work, or a replay would never end."""
        status = pod.get("status") or EMPTY
        ran_out = status.get("phase") == "Succeeded" or status.get("reason") == "DeadlineExceeded"
        return self.context.replay and not ran_out

    def is_outdated(self, pod: Obj) -> bool:
        """Judged by the pod, for want of the template that it was made from."""
        if could_have_made(self.spec["template"], pod):
            return False
        as_dumped = came_from_a_cluster(self.source.obj)
        if self.acts and not self.spec.get("paused"):
            self.note(_TAKEN_AS_ADMITTED if as_dumped else ROLLED_OUT)
        return not as_dumped

    def note(self, remark: str) -> None:
        self.context.notes[remark].add(f"{self.obj['kind']} {key_of(self.obj)}")

    def free_name(self, wanted: str) -> str:
        name, serial = wanted, 0
        while (key := f"{self.namespace}/{name}") in self.context.pod_keys:
            serial += 1
            name = f"{wanted}-{serial}"
        self.context.pod_keys.add(key)
        return name

    def new_pod(self, name: str, labels: Mapping[str, str] = EMPTY) -> Obj:
        pod = from_template(self.spec["template"], "Pod", name, self.obj)
        pod["metadata"]["labels"] |= labels
        pod["metadata"]["ownerReferences"] = controlled_by(self.obj)
        return pod

    def create(self, obj: Obj) -> Obj:
        return self.context.store(obj, self.source)

    def delete(self, pod: Obj) -> None:
        self._forget(pod)
        self.context.cluster.remove(pod)

    def _forget(self, pod: Obj) -> bool:
        self.ready.discard(pod["metadata"]["uid"])
        return self.active.pop(pod["metadata"]["uid"], None) is not None

    def _sync_if_acting(self) -> None:
        if self.acts:
            self.sync()


def is_active(pod: Obj) -> bool:
    return not is_finished(pod) and not pod["metadata"].get("deletionTimestamp")


def conditions_of(obj: Obj) -> dict[str, str]:
    conditions = (obj.get("status") or EMPTY).get("conditions") or ()
    return {condition.get("type"): condition.get("status") for condition in conditions}


def is_ready(pod: Obj) -> bool:
    """With no kubelet to say otherwise, a pod is ready once it has a node."""
    runs = pod["spec"].get("nodeName") and is_active(pod)
    return bool(runs) and conditions_of(pod).get("Ready", "True") == "True"


def share(amount: object, total: int, source: Manifest, path: str, *, up: bool = True) -> int:
    """A number of pods, given as such or as a percentage of `total`."""
    if type(amount) is int and amount >= 0:
        return amount
    if isinstance(amount, str) and amount.endswith("%") and amount[:-1].isdecimal():
        return (math.ceil if up else math.floor)(int(amount[:-1]) * total / 100)
    raise source.error(f"{path}: {amount!r} must be a whole number, or a percentage such as 25%")
