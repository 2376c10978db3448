"""Many nodes' zones at once, as NumPy columns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, reduce
from operator import add

import numpy as np

from moorage import Column, Mask, NodeInfo, Nodes, WhatIf
from moorage_numa.accounts import Accounts
from moorage_numa.book import Book
from moorage_numa.demand import Demand
from moorage_numa.plans import Plan, reads_sizes
from moorage_numa.zones import (
    EXACT_LIMIT,
    MEMORY_SET,
    Amounts,
    Layout,
    Policy,
    Room,
    Zone,
    is_memory,
    sets_of,
)

Table = Callable[[int, str], Column]
"""By zone number and resource, an amount for each node."""


class Reader:
    """Reads one kind of report into columns. The engine keeps each row until its node changes."""

    def __init__(self, accounts: Accounts, *, katalyst: bool) -> None:
        self._accounts = accounts
        self._katalyst = katalyst
        self._kinds: dict[Hashable, int] = {}
        self._what_if: WhatIf | None = None
        self._views: dict[NodeInfo, Room] = {}

    def rooms(self, nodes: Nodes, demand: Demand, what_if: WhatIf | None) -> Iterator["Rooms"]:
        """The nodes that have such a report, by kind."""
        self._what_if, self._views = what_if, {}
        everything = Rooms(self, nodes, np.arange(len(nodes)), demand)
        for rooms in everything.split([nodes.column(self._kind)]):
            if self._kind(rooms.nodes[0]):
                yield rooms

    def book(self, node: NodeInfo) -> Book:
        return self._accounts.books[node.name][0 if self._katalyst else -1]

    def free(self, node: NodeInfo, zone: int, name: str) -> int:
        room = self._views.get(node) or self._accounts.room(self.book(node), node, self._what_if)
        if node.is_view:
            self._views[node] = room
        return room.free[zone].get(name, 0)

    def capacity(self, node: NodeInfo, zone: int, name: str) -> int:
        return self.book(node).report.layout.by_id[zone].capacity.get(name, 0)

    def allocatable(self, node: NodeInfo, zone: int, name: str) -> int:
        return self.book(node).report.layout.by_id[zone].allocatable.get(name, 0)

    def _kind(self, node: NodeInfo) -> int:
        report = self.book(node).report if node.name in self._accounts.books else None
        if report is None or report.layout.katalyst != self._katalyst:
            return 0
        kind = report.layout.kind, bool(report.problem)
        return self._kinds.setdefault(kind, len(self._kinds) + 1)


class Rooms:
    """Nodes whose layouts differ at most in their zones' sizes, from `positions` among others."""

    def __init__(self, reader: Reader, nodes: Nodes, positions: Column, demand: Demand) -> None:
        self._reader, self._demand = reader, demand
        self.nodes, self.positions = nodes, positions
        self._columns: dict[Hashable, Column] = {}

    def free(self, zone: int, name: str) -> Column:
        return self._column(self._reader.free, zone, name, reads_pods=True)

    def allocatable(self, zone: int, name: str) -> Column:
        return self._column(self._reader.allocatable, zone, name)

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def book(self) -> Book:
        """The first node's."""
        return self._reader.book(self.nodes[0])

    @property
    def layout(self) -> Layout:
        return self.book.report.layout

    def pooled(self, table: Table, zones: Iterable[Zone], name: str) -> Column:
        columns = [table(zone.id, name) for zone in zones]
        return reduce(add, columns) if columns else np.zeros(len(self), self._dtype)

    def covers(self, table: Table, zones: Sequence[Zone], wanted: Amounts) -> Mask:
        covered = np.ones(len(self), bool)
        for name, amount in wanted.items():
            covered &= self.pooled(table, zones, name) >= amount
        return covered

    def in_use(self, zone: Zone, name: str) -> Mask:
        return self.free(zone.id, name) < self.allocatable(zone.id, name)

    def is_busy(self, zones: Iterable[Zone], plan: Plan) -> Mask:
        """Where an exclusive pod cannot have these zones."""
        busy = np.zeros(len(self), bool)
        for zone in zones:
            for name in plan.closes:
                busy |= self.in_use(zone, name)
        return busy

    def split(self, columns: Iterable[Column]) -> list["Rooms"]:
        """Into parts in which each of the columns has one value."""
        parts = [np.arange(len(self))]
        for column in columns:
            if column.min() != column.max():
                parts = [at[column[at] == n] for at in parts for n in np.unique(column[at])]
        if len(parts) == 1:
            return [self]
        reader, demand = self._reader, self._demand
        return [Rooms(reader, self.nodes.take(at), self.positions[at], demand) for at in parts]

    def by_candidates(self, plan: Plan, parts: Iterable[Amounts]) -> list[tuple["Rooms", Plan]]:
        """Split so that one plan's `candidate_sets` for these requests hold for all of a part."""
        widths = []
        for requests in parts if reads_sizes(plan) else ():
            widths += [self._fewest(name, amount) for name, amount in requests.items()]
            if plan.layout.policy is Policy.RESTRICTED:
                widths.append(self._fewest_for_memory(requests))
        return [(rooms, plan._replace(layout=rooms.layout)) for rooms in self.split(widths)]

    def _fewest(self, name: str, amount: int) -> Column:
        sizes = [self._column(self._reader.capacity, zone, name) for zone in self.layout.by_id]
        largest_first = np.sort(np.reshape(sizes, (-1, len(self))), axis=0)[::-1]
        too_few: Column = (largest_first.cumsum(axis=0) < amount).sum(axis=0)
        return too_few

    def _fewest_for_memory(self, requests: Amounts) -> Column:
        zones, memory = self.layout.zones, {k: n for k, n in requests.items() if is_memory(k)}
        fewest = np.zeros(len(self), np.int64)
        short = self.covers(self.allocatable, zones, memory)
        while short.any() and (size := fewest.max() + 1) <= len(zones):
            fewest += short
            for zone_set in sets_of(zones, size):
                short &= ~self.covers(self.allocatable, zone_set, memory)
        return fewest

    @cached_property
    def _dtype(self) -> type:
        asked = [self._demand.requests, *(each.requests for each in self._demand.containers)]
        is_huge = sum(sum(requests.values()) for requests in asked) >= EXACT_LIMIT
        return object if is_huge or self.layout.is_huge else np.int64

    def _column(
        self, read: Callable[..., int], zone: int, name: str, *, reads_pods: bool = False
    ) -> Column:
        if (key := (read, zone, name)) not in self._columns:
            if name in self.layout.resources or name == MEMORY_SET:
                column = self.nodes.column(
                    read, zone, name, dtype=self._dtype, reads_pods=reads_pods
                )
            else:
                column = np.zeros(len(self), self._dtype)
            self._columns[key] = column
        return self._columns[key]
