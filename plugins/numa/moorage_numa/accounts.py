"""Every node's books, kept current from the reports, the ledger and the pods.

Nothing here depends on a hook, so it holds for foreign pods, for all profiles, after a restart,
and where a config does not enable the plugin at Reserve.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from moorage import Handle, NodeInfo, Placement, Pod, Store, WhatIf
from moorage_numa.book import Book
from moorage_numa.demand import Demand, demand_of, ordinary_cpu
from moorage_numa.fingerprint import Resident
from moorage_numa.katalyst_book import KatalystBook
from moorage_numa.kubelet_book import KubeletBook
from moorage_numa.plans import Rules
from moorage_numa.rejections import has_news
from moorage_numa.reports import (
    CUSTOM_NODE_RESOURCE,
    NODE_RESOURCE_TOPOLOGY,
    read_custom_node_resource,
    read_node_resource_topology,
)
from moorage_numa.tenant import Tenant
from moorage_numa.zones import Report, Room


@dataclass(slots=True)
class _Occupants:
    """A node's pods by UID, kept so that its first report finds them."""

    residents: dict[str, Resident] = field(default_factory=dict)
    placements: dict[str, Placement] = field(default_factory=dict)


class Accounts:
    """One for each process. `books` has, by node name, a book for each report of that node."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._rules: dict[str | None, Rules] = {}
        self._listeners: list[Callable[[str], None]] = []
        self._occupants: dict[str, _Occupants] = {}
        self._follows_pods = False
        self.books: dict[str, list[Book]] = {}
        self.rejected: dict[str, dict[bytes, str]] = {}
        """By node, the kubelet's reason for each `Demand.shape` that it has rejected."""
        self.reports: tuple[Store[Report], ...] = (
            handle.watch(CUSTOM_NODE_RESOURCE, read_custom_node_resource),
            handle.watch(NODE_RESOURCE_TOPOLOGY, read_node_resource_topology),
        )

    def join(self, profile: str, rules: Rules, on_change: Callable[[str], None]) -> None:
        """Add a profile. The first one's rules also apply to pods of other schedulers."""
        self._rules[profile] = rules
        self._listeners.append(on_change)
        if len(self._listeners) == 1:
            self._rules[None] = rules
            for store in self.reports:
                store.subscribe(self._on_report)

    def room(self, book: Book, node: NodeInfo, what_if: WhatIf | None) -> Room:
        """The zones of a node or a view."""
        return book.room(*self._changes(book, node, what_if)) if node.is_view else book.room()

    def ordinary_cpu(self, book: Book, demand: Demand, node: NodeInfo | None) -> int:
        """What Katalyst's agent keeps for the node's ordinary pods, if that can matter."""
        if node is None or not (book.report.layout.katalyst and demand.wishes.binding):
            return 0
        return ordinary_cpu(node)

    def plan(self, what_if: WhatIf, pod: Pod) -> None:
        """Note the zones of a pod that the what-if has just placed."""
        placement = self._handle.ledger[pod.uid]
        demand, node = demand_of(pod), self._handle.node(placement.pod.node_name)
        if demand is None or node is None:
            return
        tenant = Tenant(placement, demand, self._rules_of(pod))
        before = node.view(remove=[pod, *placement.holds])
        for book in self.books.get(node.name, ()):
            ordinary = self.ordinary_cpu(book, demand, before)
            tenant.assign(book.predict(tenant, ordinary, *self._changes(book, before, what_if)))
            what_if.notes[book, placement.pod] = replace(tenant)

    def _changes(
        self, book: Book, view: NodeInfo, what_if: WhatIf | None
    ) -> tuple[set[str], list[Tenant]]:
        """The UIDs that a view takes from its node, and the tenants that it adds."""
        added = []
        for pod in view.added:
            if what_if and (planned := what_if.notes.get((book, pod))):
                added.append(planned)
            elif demand := demand_of(pod):
                # Any other, such as a nominated pod, has yet to be given its zones.
                is_bound = what_if is not None and what_if.added.get(pod.uid) is pod
                zones = book.zones_of(pod) if is_bound else ()
                placement = Placement(pod, "own")
                added.append(Tenant(placement, demand, self._rules_of(pod), zones=zones))
        return {pod.uid for pod in view.removed}, added

    def _rules_of(self, pod: Pod) -> Rules:
        return self._rules.get(self._handle.profile_of(pod), self._rules[None])

    def _on_report(self, old: Report | None, new: Report | None) -> None:
        report = new or old
        if report is None:
            return
        if not self._follows_pods:  # Until now, pods have cost nothing.
            self._follows_pods = True
            self._handle.pods.subscribe(self._on_pod)
            self._handle.ledger.subscribe(self._on_placement)
        name, katalyst = report.node_name, report.layout.katalyst
        books = self.books.setdefault(name, [])
        book = next((book for book in books if book.report.layout.katalyst == katalyst), None)
        if not (book and new) or has_news(book.report, new):
            self.rejected.pop(name, None)
        if book and new:
            book.replace_report(new)
        elif book:
            books.remove(book)
        elif new:
            books.insert(0 if katalyst else len(books), self._open(new))
            for resident in self._occupants_of(name).residents.values():
                self._note_rejection(name, resident, witnessed=False)
        if not books:
            del self.books[name]
            self._tidy(name)
        if new and new.problem and (old is None or old.problem != new.problem):
            self._handle.call_later(0, partial(self._warn, new))
        self._changed(name)

    def _open(self, report: Report) -> Book:
        occupants = self._occupants_of(report.node_name)
        book: Book
        if report.layout.katalyst:
            book = KatalystBook(report, native=any(r.native for r in self._rules.values()))
        else:
            book = KubeletBook(report, occupants.residents, self._handle.now)
        # The bound ones first, as each of the others is predicted a zone beside them.
        for placement in sorted(occupants.placements.values(), key=lambda p: p.assumed):
            self._enter(book, placement)
        return book

    def _warn(self, report: Report) -> None:
        books = self.books.get(report.node_name, ())
        if any(book.report.problem == report.problem for book in books):
            note = f"This report cannot be used for NUMA alignment: {report.problem}"
            self._handle.record_event(report.reference, "InvalidTopology", note, warning=True)

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        wanted = new if new and demand_of(new.pod) else None
        if old and (wanted is None or wanted.pod.node_name != old.pod.node_name):
            self._leave(old.pod)
        if wanted:
            pod = wanted.pod
            self._occupants_of(pod.node_name).placements[pod.uid] = wanted
            for book in self.books.get(pod.node_name, ()):
                self._enter(book, wanted)

    def _enter(self, book: Book, placement: Placement) -> None:
        pod = placement.pod
        if demand := demand_of(pod):
            if tenant := book.tenants.get(pod.uid):
                book.update(tenant, placement, demand)
            else:
                node = self._handle.node(pod.node_name) if placement.assumed else None
                ordinary = self.ordinary_cpu(book, demand, node)
                book.admit(Tenant.of(placement, demand, self._rules_of(pod)), ordinary)

    def _leave(self, pod: Pod) -> None:
        occupants = self._occupants.get(pod.node_name)
        if occupants and occupants.placements.pop(pod.uid, None):
            for book in self.books.get(pod.node_name, ()):
                book.dismiss(book.tenants[pod.uid])
            self._tidy(pod.node_name)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        if pod is None or not pod.node_name or pod.placeholder:
            return
        name = pod.node_name
        residents = self._occupants_of(name).residents
        known = residents.get(pod.uid)
        if new and known and known.phase == new.phase:
            return
        book = next((b for b in self.books.get(name, ()) if isinstance(b, KubeletBook)), None)
        if book and (new is None or (known and new.finished)):
            book.reconcile()  # While the fingerprint can still be matched.
        if new:
            residents[pod.uid] = Resident.of(new)
            self._note_rejection(name, residents[pod.uid], witnessed=old is not None)
        else:
            residents.pop(pod.uid, None)
            self._tidy(name)
        if book and book.residents_changed():
            self._changed(name)

    def _note_rejection(self, node_name: str, resident: Resident, *, witnessed: bool) -> None:
        """A pod that had failed when first seen counts only if the report is still the same."""
        if rejection := resident.rejection:
            versions = [book.report.version for book in self.books.get(node_name, ())]
            if versions and (witnessed or rejection.placed_under in versions):
                self.rejected.setdefault(node_name, {})[rejection.shape] = rejection.reason
                self._changed(node_name)

    def _occupants_of(self, node_name: str) -> _Occupants:
        occupants = self._occupants.get(node_name)
        if occupants is None:
            occupants = self._occupants[node_name] = _Occupants()
        return occupants

    def _tidy(self, node_name: str) -> None:
        if node_name not in self.books and self._occupants.get(node_name) == _Occupants():
            del self._occupants[node_name]

    def _changed(self, node_name: str) -> None:
        for on_change in self._listeners:
            on_change(node_name)
