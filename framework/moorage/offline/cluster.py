"""An in-memory cluster that is filled from manifests, and has controllers."""

from functools import partial
from math import inf

from moorage.backend.clock import VirtualClock
from moorage.backend.cluster import Sink
from moorage.cache.budgets import BUDGET
from moorage.memory import MemoryCluster
from moorage.memory.tables import group_kind
from moorage.model.errors import ApiError
from moorage.model.objects import NAMESPACE, NODE, POD, Kind, Obj, key_of
from moorage.model.pod_defaults import copy_of
from moorage.model.scope import EVERYTHING, Scope
from moorage.offline import notes
from moorage.offline.controllers.agenda import Agenda
from moorage.offline.controllers.budgets import BudgetController
from moorage.offline.controllers.pod_claims import ClaimController
from moorage.offline.controllers.workload import Context
from moorage.offline.controllers.workloads import WORKLOADS, Workloads, count_pods, is_workload
from moorage.offline.manifests import Manifest, Manifests
from moorage.offline.manifests.schema import KNOWN
from moorage.offline.timing import start_of, stay_of
from moorage.wording import some_of


class OfflineCluster(MemoryCluster):
    """Holds the kinds in `KNOWN` from the start, and any other once a plugin asks for it.

    With `replay`, objects come and go at their times, and `pods_to_come` is a guess at how many.
    """

    def __init__(self, manifests: Manifests, *, replay: bool = False) -> None:
        start = start_of(manifests, replay=replay)
        self.clock = VirtualClock(start) if start else VirtualClock()
        super().__init__(self.clock)
        self.agenda = Agenda(self.clock)
        self.watched: dict[tuple[str, str], list[tuple[Kind, Scope]]] = {}
        """By group and name, each version and scope in which a kind is watched."""
        self._asked_for: dict[tuple[str, str], None] = {}
        self._manifests, self._replay, self._start = manifests, replay, self.clock.now()
        self._loaded = {(known.kind.group, name) for name, known in KNOWN.items()}
        self._positions: dict[str, int] = {}
        self._later: list[Manifest] = []
        pod_keys = {key_of(m.obj) for m in manifests.of(POD) if m.obj["metadata"].get("name")}
        self._context = Context(self, self.agenda, self.store, replay, pod_keys)
        self._workloads = Workloads(self._context)
        self._budgets = BudgetController(self._context, self._workloads)
        self._fill()
        self.pods_to_come = self._count_pods(self._later) + sum(
            manifest.obj["kind"] == "Pod" for manifest in self._later
        )
        to_come = {m.obj["metadata"].get("name") for m in self._later if m.obj["kind"] == "Node"}
        self._node_notes = [*notes.on_nodes(self.stored(NODE), self.stored(POD).values(), to_come)]
        ClaimController(self)

    def watch(self, kind: Kind, sink: Sink, scope: Scope = EVERYTHING, asker: str = "") -> None:
        self.watched.setdefault((kind.group, kind.name), []).append((kind, scope))
        super().watch(kind, sink, scope)

    def asked_for(self, kind: Kind) -> None:
        key = kind.group, kind.name
        self._asked_for[key] = None
        if key not in self._loaded:
            self._load_kind(kind)

    def store(self, obj: Obj, source: Manifest) -> Obj:
        """Load an object that `source` is, or gave rise to."""
        # A Job gets no defaults, and a trace has them by the thousand.
        is_job = obj["kind"] == "Job" and is_workload(obj)
        try:
            stored = self.take(obj | {"metadata": {**obj["metadata"]}} if is_job else copy_of(obj))
        except ApiError as error:
            problem = error.details["causes"][0]["message"]
            in_template = source.obj["kind"] != "Pod" and obj["kind"] == "Pod"
            raise source.error(f"spec.template.{problem}" if in_template else problem) from None
        self._positions[stored["metadata"]["uid"]] = source.position
        return stored

    def notes(self) -> list[str]:
        """What in the input had no effect, or not the one that its author may expect."""
        return [
            *self._manifests.notes,
            *notes.on_manifests(self._manifests.all(), self._asked_for, replay=self._replay),
            *self._node_notes,
        ]

    def controller_notes(self) -> list[str]:
        """What the controllers have done so far that a user may not expect."""
        return [f"{remark}: {some_of(names)}" for remark, names in self._context.notes.items()]

    def _fill(self) -> None:
        self._count_pods([m for name in WORKLOADS for m in self._manifests.of(KNOWN[name].kind)])
        last = ("Pod", BUDGET.name, *WORKLOADS)
        for name in (*(name for name in KNOWN if name not in last), *last):
            self._load_kind(KNOWN[name].kind)
        self.agenda.catch_up()
        # The input's order is then the queue's, among pods of equal priority.
        self.sort(POD, lambda pod: self._positions[pod["metadata"]["uid"]])

    def _count_pods(self, manifests: list[Manifest]) -> int:
        workloads = [manifest for manifest in manifests if is_workload(manifest.obj)]
        return count_pods(workloads, len(self._manifests.of(NODE)), replay=self._replay)

    def _load_kind(self, kind: Kind) -> None:
        manifests = self._manifests.of(kind)
        self._loaded.add((kind.group, kind.name))
        for manifest in manifests:
            arrives, leaves = stay_of(manifest.obj, self._start) if self._replay else (0, inf)
            if leaves < arrives:
                raise manifest.error("metadata.annotations: it leaves before it arrives")
            if arrives > self.clock.now():
                self._later.append(manifest)
                self.agenda.at(arrives, partial(self._arrive, manifest, leaves))
            elif leaves >= self.clock.now():  # Else it came and went before anyone asked.
                self._arrive(manifest, leaves)

    def _arrive(self, manifest: Manifest, leaves: float) -> None:
        obj = self.store(manifest.obj, manifest)
        if is_workload(obj):
            self._workloads.add(obj, manifest)
        elif group_kind(obj) == (BUDGET.group, BUDGET.name):
            self._budgets.add(obj, manifest)
        if leaves < inf:
            self.agenda.at(leaves, partial(self._leave, obj))

    def _leave(self, obj: Obj) -> None:
        if is_workload(obj):
            self._workloads.remove(obj)
        elif group_kind(obj) == (NAMESPACE.group, NAMESPACE.name):
            for kind in (*WORKLOADS, *(name for _, name in self._asked_for)):
                for content in self.objects(kind):
                    if content["metadata"].get("namespace") == obj["metadata"]["name"]:
                        self._leave(content)
        self.remove(obj)
