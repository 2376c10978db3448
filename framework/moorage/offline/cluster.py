"""An in-memory cluster that is filled from manifests."""

from moorage.backend.clock import VirtualClock
from moorage.backend.cluster import Sink
from moorage.memory import MemoryCluster
from moorage.model.errors import ApiError
from moorage.model.objects import NODE, POD, Kind, Obj, parse_time
from moorage.model.pod import is_finished
from moorage.model.quantity import parse_duration
from moorage.offline.controllers.pod_claims import ClaimController
from moorage.offline.controllers.workloads import WORKLOADS, Workloads
from moorage.offline.manifests import Manifest, Manifests
from moorage.offline.manifests.pod_schema import ARRIVES_AFTER, RUNS_FOR
from moorage.offline.manifests.schema import KNOWN
from moorage.wording import counted, some_of

_READ_BY_ADMISSION = ("PriorityClass", "RuntimeClass", "LimitRange", "ResourceClaimTemplate")


class OfflineCluster(MemoryCluster):
    """Holds the kinds in `KNOWN` from the start, and any other once a plugin watches it.

    With `replay`, a pod that is yet to arrive is kept in `arrivals`, with its moment.
    """

    def __init__(self, manifests: Manifests, *, replay: bool = False) -> None:
        self.clock = _clock_for(manifests, replay=replay)
        super().__init__(self.clock)
        self.arrivals: list[tuple[float, Obj, Manifest]] = []
        self.watched: dict[tuple[str, str], list[Kind]] = {}
        """By group and name, each version in which a kind is watched."""
        self._manifests, self._replay = manifests, replay
        self._loaded = {(known.kind.group, name) for name, known in KNOWN.items()}
        for name, known in KNOWN.items():
            if name not in (*WORKLOADS, "Pod"):
                self._load_kind(known.kind)
        self.workloads = Workloads(manifests, self.store, whole_jobs=replay)
        self._load_pods()
        ClaimController(self)

    def watch(self, kind: Kind, sink: Sink) -> None:
        self.watched.setdefault((kind.group, kind.name), []).append(kind)
        if (kind.group, kind.name) not in self._loaded:
            self._loaded.add((kind.group, kind.name))
            self._load_kind(kind)
        super().watch(kind, sink)

    def store(self, obj: Obj, source: Manifest) -> Obj:
        """Load an object that `source` is, or gave rise to."""
        try:
            return self.load(obj)
        except ApiError as error:
            problem = error.details["causes"][0]["message"]
            in_template = source.obj["kind"] != "Pod" and obj["kind"] == "Pod"
            raise source.error(f"spec.template.{problem}" if in_template else problem) from None

    def notes(self) -> list[str]:
        """What in the input had no effect, or not the one that its author may expect."""
        notes, nodes, pods = self._manifests.notes, self.stored(NODE), self.stored(POD).values()
        used = (*WORKLOADS, *_READ_BY_ADMISSION)
        if unused := [
            f"{count} {name}"
            for (group, name), count in self._manifests.counts().items()
            if (group, name) not in self.watched
            and not (name in used and group == KNOWN[name].kind.group)
        ]:
            notes.append(f"passed over what no enabled plugin watches: {', '.join(unused)}")
        if not nodes:
            notes.append("the input has no Node")
        elif absent := {pod["spec"].get("nodeName") for pod in pods} - {None, "", *nodes}:
            notes.append(f"pods are bound to nodes that are not in the input: {some_of(absent)}")
        if full := [
            n for n, node in nodes.items() if "pods" not in node["status"].get("allocatable", ())
        ]:
            notes.append(
                f"no pod fits on {counted(len(full), 'node')} with no status.allocatable.pods "
                f"(110 is usual): {some_of(full)}"
            )
        timed = (
            ARRIVES_AFTER in _annotations(pod) or RUNS_FOR in _annotations(pod) for pod in pods
        )
        if not self._replay and any(timed):
            notes.append("pods have arrival or run times, which only --replay follows")
        return notes

    def _load_kind(self, kind: Kind) -> None:
        for manifest in self._manifests.of(kind):
            self.store(manifest.obj, manifest)

    def _load_pods(self) -> None:
        """In the input's order, which is then the queue's among pods of equal priority."""
        sources = [m for name in (*WORKLOADS, "Pod") for m in self._manifests.of(KNOWN[name].kind)]
        for source in sorted(sources, key=lambda manifest: manifest.position):
            is_pod = source.obj["kind"] == "Pod"
            for pod in [source.obj] if is_pod else self.workloads.expand(source):
                if self._replay and (moment := self._arrival(pod, source)) > self.clock.now():
                    self.arrivals.append((moment, pod, source))
                else:
                    self.store(pod, source)

    def _arrival(self, pod: Obj, source: Manifest) -> float:
        if delay := _annotations(pod).get(ARRIVES_AFTER):
            return self.clock.now() + parse_duration(delay)
        return _created(source.obj) if _is_pending(source.obj) else 0


def _annotations(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def _is_pending(obj: Obj) -> bool:
    return obj["kind"] == "Pod" and not is_finished(obj) and not obj["spec"].get("nodeName")


def _created(obj: Obj) -> float:
    stamp = obj["metadata"].get("creationTimestamp")
    return parse_time(stamp) if stamp else 0


def _clock_for(manifests: Manifests, *, replay: bool) -> VirtualClock:
    """The clock starts when a dump was taken, as far as that shows, or at a replay's first pod."""
    first = [_created(m.obj) for m in manifests.of(POD) if _is_pending(m.obj)] if replay else []
    start = min(filter(None, first), default=0) or manifests.latest_creation()
    return VirtualClock(start) if start else VirtualClock()
