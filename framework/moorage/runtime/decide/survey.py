"""One look at every node for one member: how many like it would fit, and at whose expense."""

from collections import Counter
from collections.abc import Mapping, Set

import numpy as np

from moorage.model.pod import Pod, amount_of
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.eligibility import harm, outranked, priority_of, with_whole_groups
from moorage.runtime.decide.feasible import find_all
from moorage.runtime.decide.filter import filter_nodes
from moorage.runtime.decide.score import chosen
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes, table_rows, with_layers, with_pods
from moorage.table.views import REMOVE, Layer

_PLENTY = 2**20
_HOST = "kubernetes.io/hostname"


class Survey:
    """`seats` is by row. It is an estimate, since only resources are counted."""

    def __init__(
        self, cycle: Cycle, usable: Set[str] | None, *, evicting: bool, choosy: bool
    ) -> None:
        self._cycle, pod, nodes = cycle, cycle.pod, Nodes(cycle.table)
        self.pod = pod
        self.needs = {name: n for name, n in pod.requests.items() if n} | {"pods": 1}
        self.most = np.ones(len(nodes), np.int64) if _shuns_its_like(pod, nodes) else None
        feasible = find_all(cycle, usable)
        self.diagnosis = feasible.diagnosis(cycle)
        fitting = (
            chosen(cycle, feasible.nodes) if choosy and len(feasible.nodes) else feasible.nodes
        )
        self.was_narrowed = len(fitting) < len(feasible.nodes)
        self._victims: dict[int, list[Pod]] = {}
        self._prices: dict[int, list[tuple[int, list[Pod]]]] = {}
        self._count(nodes, table_rows(fitting), {})
        self._free_now, self._seats_now = self._free, self.seats
        if evicting and pod.spec.get("preemptionPolicy") != "Never":
            self._count_with_victims(nodes)

    @property
    def objections(self) -> set[tuple[str, Status]]:
        rejected = {(plugin, status) for plugin, status, _ in self.diagnosis.rejected}
        return rejected | self._cycle.still_rejected

    @property
    def limits(self) -> set[str]:
        """The resources that limit the seats of some node that the pod fits."""
        return {
            name
            for name, free in self._free.items()
            if ((free // self.needs[name] == self.seats) & self._fits).any()
        }

    def seats_besides(self, taken: Mapping[str, Column]) -> Column:
        seats = self._fits * _PLENTY
        for name, amount in self.needs.items():
            free = self._free[name]
            left = (free - taken[name] if taken else free) // amount
            # Where the filters pass a node that lacks a resource, they do not count that one.
            seats = np.where(free < amount, seats, np.minimum(seats, left))
        return np.asarray(np.maximum(seats, 0), np.int64)

    def harm(self, rows: Column, start: Column, stop: Column, count: int) -> tuple[float, ...]:
        """Of the cheapest `count` seats, among each row's from its `start` up to its `stop`."""
        cycle, free = self._cycle, self._seats_now[rows]
        lacking = count - int((np.minimum(free, stop) - start).clip(0).sum())
        offers = []
        spans = rows.tolist(), np.maximum(free, start).tolist(), stop.tolist()
        for row, first, last in zip(*spans, strict=True) if lacking > 0 else ():
            for priority, pods in (
                self._prices_on(row)[first:last][:lacking] if first < last else ()
            ):
                # A group that goes whole frees other seats too, which may be wanted.
                size = sum([max(self._going_with(pod) / lacking, 1) for pod in pods])
                cost = sum([cycle.offered.get(pod.uid, 0) for pod in pods])
                offers.append(((priority, size, cost), pods))
        offers.sort(key=lambda offer: offer[0])
        victims = list(dict.fromkeys(pod for _, pods in offers[:lacking] for pod in pods))
        violations = len(cycle.cache.budgets.charge(victims, dict(cycle.shown.spent)))
        return harm(cycle, with_whole_groups(cycle, Preemption("", tuple(victims), violations)))

    def _count(self, nodes: Nodes, fitting: Column, gone: Mapping[int, list[Pod]]) -> None:
        cycle = self._cycle
        self._fits = np.zeros(len(nodes), bool)
        self._fits[fitting] = True
        if cycle.holds:
            # A pod is offered one hold on a node, and its group may own the others there too.
            gone = dict(gone)
            for row in cycle.table.rows_named(cycle.holds).tolist():
                offered = {hold.uid for hold in cycle.holds[nodes[row].name]}
                holds = [pod for pod in nodes[row].pods if pod.is_hold or pod.uid in offered]
                gone[row] = list(dict.fromkeys([*gone.get(row, ()), *holds]))
        if gone:
            nodes = with_layers(nodes, [Layer.of(REMOVE, gone, len(nodes))])
        if nominees := cycle.nominees_ahead():
            nodes = with_pods(nodes, nominees)[0]
        self._free = {name: nodes.allocatable(name) - nodes.requested(name) for name in self.needs}
        self.seats = self.seats_besides({})

    def _count_with_victims(self, nodes: Nodes) -> None:
        cycle, row_of = self._cycle, self._cycle.table.row_of
        rows = np.union1d(self.diagnosis.open_to_preemption(cycle.table), self._fits.nonzero()[0])
        for pod in outranked(cycle, [pod for node in nodes.take(rows) for pod in node.pods]):
            self._victims.setdefault(row_of[pod.node_name], []).append(pod)
        if not self._victims:
            return
        rows = np.array(list(self._victims))
        emptied = with_layers(nodes, [Layer.of(REMOVE, self._victims, len(nodes))]).take(rows)
        filtered = filter_nodes(cycle, emptied)
        cycle.still_rejected.update((plugin, status) for plugin, status, _ in filtered.rejected())
        fitting = np.union1d(self._fits.nonzero()[0], table_rows(filtered.feasible))
        self._count(nodes, fitting, self._victims)

    def _prices_on(self, row: int) -> list[tuple[int, list[Pod]]]:
        """For each seat of the node, the top priority of those who must go for it, and those."""
        if row in self._prices:
            return self._prices[row]
        cycle, needs, going = self._cycle, self.needs, list[Pod]()
        free = Counter({name: int(column[row]) for name, column in self._free_now.items()})
        ranks = {pod: priority_of(cycle, pod) for pod in self._victims.get(row, ())}
        staying = sorted(
            ranks,
            key=lambda pod: (ranks[pod], self._going_with(pod), cycle.offered.get(pod.uid, 0)),
        )
        prices = self._prices[row] = [(0, going)] * int(self._seats_now[row])
        for seats in range(len(prices) + 1, int(self.seats[row]) + 1):
            for pod in list(staying):
                short = [name for name, amount in needs.items() if free[name] < seats * amount]
                if going and not short:
                    break
                if not short or any(amount_of(pod, name) for name in short):
                    staying.remove(pod)
                    going = [*going, pod]
                    free.update({name: amount_of(pod, name) for name in needs})
            prices.append((max([ranks[pod] for pod in going], default=0), going))
        return prices

    def _going_with(self, victim: Pod) -> int:
        group = self._cycle.cache.groups.by_member.get(victim.uid)
        return len(group.placed) if group else 1


def _shuns_its_like(pod: Pod, nodes: Nodes) -> bool:
    """Whether no two such pods can share a node."""
    return bool(pod.host_ports) or any(
        term.required and term.anti and term.topology_key == _HOST
        for term in pod.affinity_terms
        if nodes.selector_of(term).matches(pod)
    )
