"""Trying the layouts that a group's topology proposes. It counts; this really seats."""

from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Sequence
from math import inf

import numpy as np

from moorage.cache.groups import GroupInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.plugin.topology import Layout, Topology
from moorage.runtime.decide.eligibility import harm
from moorage.runtime.decide.packing import Packer
from moorage.runtime.decide.seating import Seating, shape_of
from moorage.runtime.decide.seats import CountedSeats
from moorage.runtime.decide.what_if import ForkedCluster
from moorage.runtime.profile.hooks import Site, guarded
from moorage.table.arrays import Column

# Of the layouts that need evictions, at most this many that work are compared.
_MOST_PLANS = 3
# How often a topology is asked, each time with counts that the failed tries have corrected.
_MOST_ROUNDS = 8

Search = Generator[int, None, ForkedCluster | None]


class LayoutSearch:
    def __init__(self, packer: Packer, topology: Topology) -> None:
        self._packer, self._topology, self._cluster = packer, topology, packer.cluster
        self._names = self._cluster.shown.table.names()
        self._most: dict[Hashable, Column] = {}
        self._tried: set[Hashable] = set()

    def search(self, *, evict: bool) -> Search:
        packer, choosy = self._packer, not evict
        members, gated, failed_late, _ = packer.candidates
        # A whole layout would wait for a doubtful member that the group can do without.
        for doubtful in (gated | failed_late, gated, gated if evict else ()):
            if packer.would_do(sure := [pod for pod in members if pod.uid not in doubtful]):
                break
        else:
            return None
        for _ in range(_MOST_ROUNDS):
            if self._have_rows_moved():
                self._names, self._most = self._cluster.shown.table.names(), {}
            most = dict(self._most)
            seats = CountedSeats(self._cluster, packer.usable, most, evicting=evict, choosy=choosy)
            if seated := (yield from (self._least_harmful if evict else self._first)(sure, seats)):
                is_as_dealt = not (evict or (packer.last_try and packer.last_try.moved))
                return seated if is_as_dealt else (yield from self._in_order(seated))
            for survey in seats.surveys.values():
                packer.diagnosis.note_survey(survey, packer.group.plugin)
            has_learnt = any(most.get(shape) is not now for shape, now in self._most.items())
            was_narrowed = any(survey.was_narrowed for survey in seats.surveys.values())
            if packer.is_spent or not (has_learnt or was_narrowed or self._have_rows_moved()):
                break
            choosy = False
        return None

    def _first(self, members: Sequence[Pod], seats: CountedSeats) -> Search:
        too_many = inf
        for layout in self._layouts(self._cluster, members, seats):
            key = tuple([(uid, frozenset(names)) for uid, names in layout.within.items()])
            size = len(key) if layout.whole else self._packer.needed
            if (key, layout.whole) in self._tried or size >= too_many:
                continue
            self._tried.add((key, layout.whole))
            if seated := (yield from self._packer.pack(layout, evict=False)):
                return seated
            if not (failed := self._packer.last_try) or self._have_rows_moved():
                continue
            if failed.misses and all(miss.diagnosis.pre_filter for miss in failed.misses):
                too_many = size  # No node was at fault, so no other domain would do better.
            else:
                self._learn(failed, seats)
        return None

    def _least_harmful(self, members: Sequence[Pod], seats: CountedSeats) -> Search:
        """The last item of a harm only breaks ties, which the topology's own order has done."""
        cycle = self._cluster.cycle_for(max(members, key=lambda pod: pod.priority))
        found: list[tuple[tuple[float, ...], ForkedCluster]] = []
        for dealt in self._layouts(self._cluster, members, seats):
            layout = dealt._replace(first={})
            with cycle.cache.showing(cycle.shown):
                if found and found[0][0] <= seats.harm(*self._bulk(layout))[:-1]:
                    break
            if seated := (yield from self._packer.pack(layout, evict=True)):
                seated = yield from self._with_fewer_victims(seated, layout)
                with cycle.cache.showing(cycle.shown):
                    found.append((harm(cycle, seated.plan())[:-1], seated))
                found.sort(key=lambda each: each[0])
                if len(found) == _MOST_PLANS:
                    break
        return found[0][1] if found else None

    def _bulk(self, layout: Layout) -> tuple[Pod, Column, int]:
        """One of the layout's commonest members, the rows that they may use, and their number."""
        pods = [pod for pod in self._packer.candidates.members if pod.uid in layout.within]
        shape = Counter(pod.derived(shape_of) for pod in pods).most_common(1)[0][0]
        pods = [pod for pod in pods if pod.derived(shape_of) == shape]
        sets = {id(names): names for pod in pods for names in [layout.within[pod.uid]]}
        rows = self._cluster.shown.table.rows_named(set[str]().union(*sets.values()))
        return pods[0], rows, len(pods) if layout.whole else min(len(pods), self._packer.needed)

    def _with_fewer_victims(
        self, seated: ForkedCluster, layout: Layout
    ) -> Generator[int, None, ForkedCluster]:
        """A group that goes for a late member may free so much that earlier victims can stay."""
        pod, rows, count = self._bulk(layout)
        cycle, victims = self._cluster.cycle_for(pod), seated.plan().victims
        lots: dict[GroupInfo | str, list[Pod]] = {}
        for victim in victims:
            group = cycle.cache.groups.by_member.get(victim.uid)
            lots.setdefault(group or victim.node_name, []).append(victim)
        if len(lots) < 2 or all(len({p.node_name for p in lot}) == 1 for lot in lots.values()):
            return seated

        def spare_seats(cluster: ForkedCluster) -> int:
            return int(CountedSeats(cluster, None, {}).count(pod)[rows].sum()) - count

        cluster, going = self._cluster.fork(), set(victims)
        cluster.remove(victims)
        with cycle.cache.showing(cycle.shown):
            dearest_first = sorted(
                lots.values(), key=lambda lot: harm(cycle, Preemption("", tuple(lot))), reverse=True
            )
        for lot in dearest_first if spare_seats(cluster) > 0 else ():
            trial = cluster.fork()
            for victim in lot:
                trial.add(victim)
            if spare_seats(trial) >= 0:
                cluster, going = trial, going.difference(lot)
        if len(going) == len(victims):
            return seated
        cluster = self._cluster.fork()
        cluster.remove(victim for victim in victims if victim in going)
        again = self._packer.seating(cluster, layout)
        yield from again.fill([member for member, _ in seated.seats.values()])
        return again.cluster if again.missing <= 0 else seated

    def _in_order(self, seated: ForkedCluster) -> Search:
        """The same seats, dealt out again by the topology."""
        if len(seated.seats) == 1:
            return seated
        cluster, members = self._cluster.fork(), [pod for pod, _ in seated.seats.values()]
        cluster.remove(seated.plan().victims)
        self._names = cluster.shown.table.names()
        seats = CountedSeats(cluster, self._packer.usable, _taken(seated))
        layout = next(self._layouts(cluster, members, seats), None)
        if layout is None or layout.within.keys() != seated.seats.keys():
            return seated
        # Nobody may leave the seats that the victims go for.
        own = {uid: {layout.first.get(uid, name)} for uid, (_, name) in seated.seats.items()}
        again = self._packer.seating(cluster, Layout(layout.title, own))
        yield from again.fill(members)
        return again.cluster if again.missing <= 0 else seated

    def _learn(self, failed: Seating, seats: CountedSeats) -> None:
        """A node that refused the member which it was counted for has no more seats."""
        row_of, taken = self._cluster.shown.table.row_of, _taken(failed.cluster)
        for pod, name in failed.moved:
            shape, row = pod.derived(shape_of), row_of[name]
            most = self._most.get(shape, seats.count(pod))
            if (real := taken[shape][row] if shape in taken else 0) < most[row]:
                most = self._most[shape] = most.copy()
                most[row] = real

    def _layouts(
        self, cluster: ForkedCluster, members: Sequence[Pod], seats: CountedSeats
    ) -> Iterator[Layout]:
        """Until nodes come or go, which spoils the counts."""
        packer, layouts = self._packer, None

        def ask() -> Layout | None:
            nonlocal layouts
            if layouts is None:
                if isinstance(answer := self._topology.layouts(members, seats), Status):
                    packer.diagnosis.why = answer.message
                    return None
                layouts = iter(answer)
            return None if (layout := next(layouts, None)) is None else Layout(*layout)

        for pod in {pod.derived(shape_of): pod for pod in members}.values():
            seats.count(pod)  # Here, so that a filter's fault is not put down to the topology.
        cycle = cluster.cycle_for(members[0])
        next_one = guarded(Site("layouts", packer.group.plugin, cycle.profile.observer), ask)
        while not (self._have_rows_moved() or (layouts and packer.is_spent)):
            with cycle.cache.showing(cluster.shown):
                layout = next_one()
            if layout is None:
                return
            yield layout

    def _have_rows_moved(self) -> bool:
        return self._cluster.shown.table.names() is not self._names


def _taken(cluster: ForkedCluster) -> dict[Hashable, Column]:
    """By shape and row, the members that were seated."""
    row_of, taken = cluster.shown.table.row_of, dict[Hashable, Column]()
    for pod, name in cluster.seats.values():
        if (shape := pod.derived(shape_of)) not in taken:
            taken[shape] = np.zeros(len(row_of), np.int64)
        if name in row_of:
            taken[shape][row_of[name]] += 1
    return taken
