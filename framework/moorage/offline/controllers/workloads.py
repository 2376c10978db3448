"""The pods that each workload's controller would still create."""

import hashlib
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator

import msgspec

from moorage.model.affinity import REQUIRED
from moorage.model.node import NodeInfo
from moorage.model.objects import EMPTY, Obj, controller_of, key_of
from moorage.model.pod import Pod, is_finished
from moorage.model.pod_defaults import copy_of, section
from moorage.model.selectors import Selector
from moorage.offline.manifests import Manifest, Manifests
from moorage.offline.manifests.schema import KNOWN

WORKLOADS = ("ReplicationController", "ReplicaSet", "StatefulSet", "Deployment", "DaemonSet", "Job")
MAX_REPLICAS = 500_000

_HASH = "pod-template-hash"
_JOB_INDEX = "batch.kubernetes.io/job-completion-index"
_DAEMON_TOLERATIONS = {
    "NoExecute": "not-ready unreachable",
    "NoSchedule": "disk-pressure memory-pressure pid-pressure unschedulable",
}


def controlled_by(owner: Obj) -> list[Obj]:
    """`ownerReferences` that name a stored object as the controller."""
    kind = {field: owner[field] for field in ("apiVersion", "kind")}
    identity = {field: owner["metadata"][field] for field in ("name", "uid")}
    return [kind | identity | {"controller": True, "blockOwnerDeletion": True}]


class Workloads:
    """Expands workloads. `store` puts an object into the cluster, and returns it as stored.

    With `whole_jobs`, a Job's pods beyond its parallelism are kept for `successor`.
    """

    def __init__(
        self, manifests: Manifests, store: Callable[[Obj, Manifest], Obj], *, whole_jobs: bool
    ) -> None:
        self._store, self._whole_jobs = store, whole_jobs
        self._given = {
            name: {key_of(m.obj): m.obj for m in manifests.of(KNOWN[name].kind) if _named(m.obj)}
            for name in ("Pod", "Node", "PersistentVolumeClaim", "ReplicaSet", "Deployment")
        }
        self._taken = set(self._given["Pod"])
        self._by_label: dict[tuple[str, str], list[Obj]] | None = None
        self._replica_sets: dict[str, list[Obj]] = defaultdict(list)
        for replica_set in self._given["ReplicaSet"].values():
            self._replica_sets[self._deployment_of(replica_set)].append(replica_set)
        self._later: dict[str, deque[Obj]] = {}
        self._check_size(m for name in WORKLOADS for m in manifests.of(KNOWN[name].kind))

    def expand(self, manifest: Manifest) -> list[Obj]:
        """Store the workload and what it needs besides pods. Return the pods that are missing."""
        workload = self._store(manifest.obj, manifest)
        if manifest.live or workload["metadata"].get("deletionTimestamp"):
            return []
        if workload["kind"] == "Job":
            return self._job(workload)
        if not _selector(workload).matches(_template_labels(workload)):
            raise manifest.error("spec.selector: does not match spec.template.metadata.labels")
        if workload["kind"] == "StatefulSet":
            return list(self._stateful_set(workload, manifest))
        if workload["kind"] == "DaemonSet":
            return list(self._daemon_set(workload))
        if workload["kind"] == "ReplicaSet" and self._deployment_of(workload):
            return []
        running = [pod for pod in self._members(workload) if _is_active(pod)]
        missing = workload["spec"].get("replicas", 1) - len(running)
        name = workload["metadata"]["name"]
        if workload["kind"] == "Deployment" and missing > 0:
            workload = self._replica_set(workload, running, manifest)
        return [_pod(workload, self._free_name(workload, name, n)) for n in range(missing)]

    def successor(self, finished: Obj) -> Obj | None:
        """The pod that a Job starts when this one of its pods has finished."""
        later = self._later.get(_controller_key(finished, "Job"))
        return later.popleft() if later else None

    def _check_size(self, workloads: Iterable[Manifest]) -> None:
        total = 0
        for manifest in workloads:
            kind, spec = manifest.obj["kind"], manifest.obj["spec"]
            if manifest.live or (kind == "ReplicaSet" and self._deployment_of(manifest.obj)):
                continue
            field, count = "replicas", spec.get("replicas", 1)
            if kind == "DaemonSet":
                field, count = "template", len(self._given["Node"])
            elif kind == "Job":
                field, count = "parallelism", spec.get("parallelism", 1)
                if "completions" in spec and (self._whole_jobs or spec["completions"] < count):
                    field, count = "completions", spec["completions"]
            total += count
            if total > MAX_REPLICAS:
                raise manifest.error(
                    f"spec.{field}: brings the workloads to {total:,} pods, "
                    f"and the limit is {MAX_REPLICAS:,} replicas in all"
                )

    def _deployment_of(self, replica_set: Obj) -> str:
        key = _controller_key(replica_set, "Deployment")
        return key if key in self._given["Deployment"] else ""

    def _members(self, workload: Obj) -> Iterator[Obj]:
        """The given pods that the workload selects, unless another controller has them."""
        if self._by_label is None:
            self._by_label = defaultdict(list)
            for pod in self._given["Pod"].values():
                for label in (pod["metadata"].get("labels") or EMPTY).items():
                    self._by_label[label].append(pod)
        selector, key = _selector(workload), key_of(workload)
        narrowed = [
            self._by_label.get((requirement.key, *requirement.values), [])  # type: ignore[arg-type]
            for requirement in selector.requirements
            if requirement.operator == "In" and len(requirement.values) == 1
        ]
        for pod in min([self._given["Pod"].values(), *narrowed], key=len):
            metadata = pod["metadata"]
            if metadata["namespace"] != workload["metadata"]["namespace"]:
                continue
            if not selector.matches(metadata.get("labels") or EMPTY):
                continue
            if not controller_of(pod) or _controller_key(pod, workload["kind"]) == key:
                yield pod
            elif workload["kind"] == "Deployment" and (owner := _controller_key(pod, "ReplicaSet")):
                replica_set = self._given["ReplicaSet"].get(owner)
                if replica_set is None or self._deployment_of(replica_set) == key:
                    yield pod

    def _free_name(self, workload: Obj, prefix: str, suffix: object) -> str:
        namespace, name = workload["metadata"]["namespace"], f"{prefix}-{suffix}"
        for attempt in itertools.count(1):
            if f"{namespace}/{name}" not in self._taken:
                break
            name = f"{prefix}-{suffix}-{attempt}"
        self._taken.add(f"{namespace}/{name}")
        return name

    def _replica_set(self, deployment: Obj, running: list[Obj], manifest: Manifest) -> Obj:
        """The Deployment's ReplicaSet for its present template. Default spreading goes by it."""
        spec, known = copy_of(deployment["spec"]), self._replica_sets[key_of(deployment)]
        for replica_set in known:
            revision = _template_labels(replica_set).get(_HASH, "")
            template = replica_set["spec"]["template"]
            labels = _template_labels(deployment) | {_HASH: revision}
            if (template["spec"], _template_labels(replica_set)) == (
                spec["template"]["spec"],
                labels,
            ):
                return self._store(replica_set, manifest)
        # A dump may have a Deployment and its pods, without the ReplicaSet between them.
        seen = [] if known else [(p["metadata"].get("labels") or {}).get(_HASH) for p in running]
        revision = next(filter(None, seen), None) or _revision(deployment)
        section(section(spec["template"], "metadata"), "labels")[_HASH] = revision
        section(spec["selector"], "matchLabels")[_HASH] = revision
        metadata = {
            "name": f"{deployment['metadata']['name']}-{revision}",
            "namespace": deployment["metadata"]["namespace"],
            "ownerReferences": controlled_by(deployment),
        }
        made = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}
        return self._store(made, manifest)

    def _stateful_set(self, workload: Obj, manifest: Manifest) -> Iterator[Obj]:
        spec, namespace = workload["spec"], workload["metadata"]["namespace"]
        first, revision = spec.get("ordinals", {}).get("start", 0), _revision(workload)
        for ordinal in range(first, first + spec.get("replicas", 1)):
            name = f"{workload['metadata']['name']}-{ordinal}"
            if f"{namespace}/{name}" in self._given["Pod"]:
                continue
            labels = {
                "statefulset.kubernetes.io/pod-name": name,
                "apps.kubernetes.io/pod-index": str(ordinal),
                "controller-revision-hash": f"{workload['metadata']['name']}-{revision}",
            }
            free_name = self._free_name(workload, workload["metadata"]["name"], ordinal)
            pod = _pod(workload, free_name, labels)
            volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", ())}
            for template in spec.get("volumeClaimTemplates", ()):
                if not _named(template):
                    raise manifest.error("spec.volumeClaimTemplates: metadata.name is required")
                volume = template["metadata"]["name"]
                claim = f"{volume}-{name}"
                volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": claim}}
                if f"{namespace}/{claim}" not in self._given["PersistentVolumeClaim"]:
                    self._store(
                        from_template(template, "PersistentVolumeClaim", claim, pod), manifest
                    )
            yield pod | {"spec": pod["spec"] | {"volumes": list(volumes.values())}}

    def _daemon_set(self, workload: Obj) -> Iterator[Obj]:
        template = copy_of(workload["spec"]["template"])
        spec = template["spec"]
        spec["tolerations"] = [*spec.get("tolerations", ()), *_daemon_tolerations(spec)]
        only_on = spec.pop("nodeName", None)
        sample = Pod({"metadata": {"name": ""}, "spec": spec})
        served = {_target_node(pod) for pod in self._members(workload) if _is_active(pod)}
        labels = {"controller-revision-hash": _revision(workload)}
        for node in map(NodeInfo, self._given["Node"].values()):
            if node.name in served or (only_on and only_on != node.name):
                continue
            repelled = any(
                taint.effect != "PreferNoSchedule" and not sample.tolerates(taint)
                for taint in node.taints
            )
            if sample.node_selector.matches(node) and not repelled:
                pinned = copy_of(spec)
                by_name = {"key": "metadata.name", "operator": "In", "values": [node.name]}
                affinity = section(section(pinned, "affinity"), "nodeAffinity")
                affinity[REQUIRED] = {"nodeSelectorTerms": [{"matchFields": [by_name]}]}
                name = self._free_name(workload, workload["metadata"]["name"], node.name)
                yield _pod(workload, name, labels) | {"spec": pinned}

    def _job(self, job: Obj) -> list[Obj]:
        spec, status, name = job["spec"], job.get("status") or {}, job["metadata"]["name"]
        ended = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
        conditions = status.get("conditions", ())
        if spec.get("suspend") or any(
            c["type"] in ended and c.get("status") == "True" for c in conditions
        ):
            return []
        members = list(self._members(job))
        running = [pod for pod in members if _is_active(pod)]
        done = [pod for pod in members if _phase(pod) == "Succeeded"]
        succeeded = max(len(done), status.get("succeeded", 0))
        parallelism = spec.get("parallelism", 1)
        left = (
            spec["completions"] - succeeded
            if "completions" in spec
            else parallelism * (not succeeded)
        )
        at_once = max(min(parallelism, left) - len(running), 0)
        wanted = max(left - len(running), 0) if self._whole_jobs else at_once
        indexed = spec.get("completionMode") == "Indexed"
        used = {(p["metadata"].get("annotations") or {}).get(_JOB_INDEX) for p in running + done}
        completed = _index_ranges(status.get("completedIndexes", ""))
        indexes = (
            str(n)
            for n in itertools.count()
            if str(n) not in used and not any(n in span for span in completed)
        )
        identity = {"job-name": name, "controller-uid": job["metadata"]["uid"]}
        labels = identity | {f"batch.kubernetes.io/{key}": v for key, v in identity.items()}
        pods = []
        for index in itertools.islice(indexes, wanted):
            marks = {_JOB_INDEX: index} if indexed else {}
            pod = _pod(job, self._free_name(job, name, index), labels | marks)
            pod["metadata"]["annotations"] |= marks
            pods.append(pod)
        self._later[key_of(job)] = deque(pods[at_once:])
        return pods[:at_once]


def from_template(template: Obj, kind: str, name: str, beside: Obj) -> Obj:
    """An object made from a template, in the namespace of `beside`. It shares the spec."""
    given = template.get("metadata") or EMPTY
    metadata = {"name": name, "namespace": beside["metadata"]["namespace"]}
    maps = {field: dict(given.get(field) or ()) for field in ("labels", "annotations")}
    return {
        "apiVersion": KNOWN[kind].kind.api_version,
        "kind": kind,
        "metadata": metadata | maps,
        "spec": template["spec"],
    }


def _pod(owner: Obj, name: str, labels: dict[str, str] | None = None) -> Obj:
    pod = from_template(owner["spec"]["template"], "Pod", name, owner)
    pod["metadata"]["labels"] |= labels or {}
    pod["metadata"]["ownerReferences"] = controlled_by(owner)
    return pod


def _named(obj: Obj) -> bool:
    return bool(obj["metadata"].get("name"))


def _controller_key(obj: Obj, kind: str) -> str:
    owner = controller_of(obj) or EMPTY
    return f"{obj['metadata']['namespace']}/{owner['name']}" if owner.get("kind") == kind else ""


def _template_labels(workload: Obj) -> dict[str, str]:
    return (workload["spec"]["template"].get("metadata") or EMPTY).get("labels") or {}


def _selector(workload: Obj) -> Selector:
    selector = workload["spec"].get("selector")
    if workload["kind"] == "ReplicationController":
        return Selector.of(selector)
    if workload["kind"] == "Job" and not selector:
        return Selector.of({"job-name": workload["metadata"]["name"]})
    return Selector.parse(selector)


def _revision(workload: Obj) -> str:
    template = msgspec.json.encode(workload["spec"]["template"], order="sorted")
    return hashlib.sha256(template).hexdigest()[:10]


def _phase(pod: Obj) -> str | None:
    return (pod.get("status") or EMPTY).get("phase")


def _is_active(pod: Obj) -> bool:
    return not is_finished(pod) and "deletionTimestamp" not in pod["metadata"]


def _index_ranges(text: str) -> list[range]:
    """Read a Job's `completedIndexes`, such as `1,3-5`."""
    spans = [part.split("-") for part in text.split(",") if part.replace("-", "", 1).isdecimal()]
    return [range(int(span[0] or 0), int(span[-1] or 0) + 1) for span in spans]


def _daemon_tolerations(spec: Obj) -> Iterator[Obj]:
    for effect, names in _DAEMON_TOLERATIONS.items():
        also = ["network-unavailable"] if spec.get("hostNetwork") and effect == "NoSchedule" else []
        for name in [*names.split(), *also]:
            yield {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}


def _target_node(raw: Obj) -> str:
    """The node that a daemon's pod is on or, while it is pending, is pinned to."""
    pod = Pod(raw)
    pins = (pin.values for term in pod.node_selector.terms for pin in term.fields.requirements)
    return pod.node_name or next(itertools.chain.from_iterable(pins), "")
