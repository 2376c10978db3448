"""Starts a controller for each workload, and tells it of its own pods."""

from collections import defaultdict
from typing import NamedTuple

from moorage.model.objects import POD, Obj, controller_of, key_of
from moorage.model.selectors import Selector
from moorage.offline.controllers.daemon_sets import DaemonSet
from moorage.offline.controllers.deployments import Deployment
from moorage.offline.controllers.jobs import Job
from moorage.offline.controllers.replica_sets import ReplicaSet
from moorage.offline.controllers.selection import Selection
from moorage.offline.controllers.stateful_sets import StatefulSet
from moorage.offline.controllers.templates import controlled_by, labels_of
from moorage.offline.controllers.workload import Context, Workload, is_active
from moorage.offline.manifests import Manifest
from moorage.offline.manifests.schema import KNOWN

# A Deployment takes the ReplicaSets that have been started before it.
WORKLOADS: dict[str, type[Workload]] = {
    "ReplicationController": ReplicaSet,
    "ReplicaSet": ReplicaSet,
    "StatefulSet": StatefulSet,
    "Deployment": Deployment,
    "DaemonSet": DaemonSet,
    "Job": Job,
}
MAX_REPLICAS = 500_000


class OwnerKey(NamedTuple):
    """By name, since a manifest does not have the UID that a dump's pods know it by."""

    kind: str
    namespace: str
    name: str


def owner_key(obj: Obj) -> OwnerKey | None:
    if not (owner := controller_of(obj)):
        return None
    kind, version = owner.get("kind", ""), owner.get("apiVersion")
    if kind in WORKLOADS and version not in (None, KNOWN[kind].kind.api_version):
        kind = f"{version} {kind}"
    return OwnerKey(kind, obj["metadata"]["namespace"], owner.get("name", ""))


def is_workload(obj: Obj) -> bool:
    return obj["kind"] in WORKLOADS and obj["apiVersion"] == KNOWN[obj["kind"]].kind.api_version


class Workloads:
    def __init__(self, context: Context) -> None:
        self.by_key: dict[OwnerKey, Workload] = {}
        self._context = context
        self._adopters = Selection[Workload](context.cluster)
        # Pods whose owner is not here, by that owner and by what its own owner would be called.
        self._strays: dict[OwnerKey, dict[str, Obj]] = defaultdict(dict)
        self._absent_sets: dict[OwnerKey, dict[OwnerKey, None]] = defaultdict(dict)
        self._replica_sets: dict[OwnerKey | None, list[ReplicaSet]] = defaultdict(list)
        context.cluster.follow(POD, self._see, lambda pod: self._see(pod, gone=True))

    def add(self, obj: Obj, source: Manifest) -> Workload:
        """Start the controller of a stored workload."""
        key = _key(obj)
        workload = self.by_key[key] = WORKLOADS[key.kind](obj, source, self._context)
        selector, pods = _selector(obj), list(self._strays.pop(key, {}).values())
        if selector and workload.acts and not selector.matches(labels_of(obj["spec"]["template"])):
            raise source.error("spec.selector: does not match spec.template.metadata.labels")
        if isinstance(workload, Deployment):
            self._give_replica_sets(workload, key, selector or Selector())
            return workload
        if selector and workload.acts:
            selected = self._adopters.add(workload, key.namespace, selector)
            pods += [pod for pod in selected if _is_orphan(pod)]
        workload.begin(pods)
        for pod in filter(_is_orphan, pods):
            self._adopt(pod, workload)
        if isinstance(workload, ReplicaSet):
            self._replica_sets[owner_key(obj)].append(workload)
        return workload

    def remove(self, obj: Obj) -> None:
        if workload := self.by_key.pop(_key(obj), None):
            self._adopters.discard(workload)
            workload.stop()

    def _give_replica_sets(self, deployment: Deployment, key: OwnerKey, selector: Selector) -> None:
        def start(obj: Obj) -> ReplicaSet:
            started = self.add(deployment.create(obj), deployment.source)
            assert isinstance(started, ReplicaSet)
            return started

        strays = {
            absent.name: pods
            for absent in self._absent_sets.pop(key, {})
            if (pods := [pod for pod in self._strays[absent].values() if is_active(pod)])
            and selector.matches(labels_of(pods[0]))
        }
        deployment.take(self._replica_sets.pop(key, []), strays, start)

    def _see(self, pod: Obj, *, gone: bool = False) -> None:
        if not (key := owner_key(pod)):
            if not gone and _is_orphan(pod):
                adopters = (one for one in self._adopters.selecting(pod) if one.acts)
                if adopter := next(adopters, None):
                    self._adopt(pod, adopter)
        elif workload := self.by_key.get(key):
            workload.see(pod, gone=gone)
        elif gone:
            self._strays[key].pop(key_of(pod), None)
        else:
            self._strays[key][key_of(pod)] = pod
            if key.kind == "ReplicaSet":
                deployment = OwnerKey("Deployment", key.namespace, key.name.rpartition("-")[0])
                self._absent_sets[deployment][key] = None

    def _adopt(self, pod: Obj, workload: Workload) -> None:
        current = self._context.cluster.stored(POD).get(key_of(pod))
        if current and _is_orphan(current):
            metadata = current["metadata"]
            owners = [*(metadata.get("ownerReferences") or ()), *controlled_by(workload.obj)]
            self._context.cluster.load(
                current | {"metadata": metadata | {"ownerReferences": owners}}
            )


def count_pods(workloads: list[Manifest], nodes: int, *, replay: bool) -> int:
    """How many pods the workloads may ask for. Raises InputError if that is too many."""
    total = 0
    deployments = {_key(m.obj) for m in workloads if m.obj["kind"] == "Deployment"}
    for manifest in workloads:
        kind, spec = manifest.obj["kind"], manifest.obj["spec"]
        if manifest.live or owner_key(manifest.obj) in deployments:
            continue
        field, count = "replicas", spec.get("replicas", 1)
        if kind == "DaemonSet":
            field, count = "template", nodes
        elif kind == "Job":
            field, count = "parallelism", spec.get("parallelism", 1)
            if "completions" in spec and (replay or spec["completions"] < count):
                field, count = "completions", spec["completions"]
        total += count
        if total > MAX_REPLICAS:
            raise manifest.error(
                f"spec.{field}: brings the workloads to {total:,} pods, "
                f"and the limit is {MAX_REPLICAS:,} replicas in all"
            )
    return total


def _key(obj: Obj) -> OwnerKey:
    return OwnerKey(obj["kind"], obj["metadata"]["namespace"], obj["metadata"].get("name", ""))


def _is_orphan(pod: Obj) -> bool:
    return not controller_of(pod) and is_active(pod)


def _selector(workload: Obj) -> Selector | None:
    """None for a Job that leaves it to the API server, whose choice no other pod matches."""
    selector = workload["spec"].get("selector")
    if workload["kind"] == "ReplicationController":
        return Selector.of(selector)
    if workload["kind"] == "Job" and not workload["spec"].get("manualSelector"):
        return None
    return Selector.parse(selector)
