"""Why each node was rejected. Worked out only if no node is feasible, or someone asks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from moorage.model.status import Code, Status
from moorage.queue.entry import Setback
from moorage.table.arrays import Rows


class Group(NamedTuple):
    """Rows of the node table that one plugin rejected in the same words."""

    plugin: str
    status: Status
    rows: Rows


class Diagnosis(Mapping[str, Status]):
    """Each rejected node's status by name. `names` gives the table's rows their names."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.groups: list[Group] = []
        self.also_rejected_by: list[str] = []
        self.pre_filter: Status | None = None

    @property
    def code(self) -> Code:
        codes = {group.status.code for group in self.groups}
        return codes.pop() if len(codes) == 1 else Code.UNSCHEDULABLE

    def add(self, plugin: str, statuses: Mapping[str, Status]) -> None:
        rows: dict[Status, list[int]] = {}
        for row, name in enumerate(self.names):
            if name in statuses:
                rows.setdefault(statuses[name], []).append(row)
        self.groups += [Group(plugin, status, np.array(at)) for status, at in rows.items()]

    def message(self) -> str:
        if self.pre_filter and self.pre_filter.message:
            reasons = self.pre_filter.message
        else:
            counts: Counter[str] = Counter()
            for _, status, rows in self.groups:
                for reason in status.reasons:
                    counts[reason] += len(rows)
            reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in counts.items()))
        heading = f"0/{len(self.names)} nodes are available:"
        return f"{heading} {reasons}." if reasons else heading

    def setback(self) -> Setback:
        rejected = {g.plugin for g in self.groups if g.status.code is not Code.PENDING}
        pending = {g.plugin for g in self.groups if g.status.code is Code.PENDING}
        return Setback(rejected.union(self.also_rejected_by), pending)

    def open_to_preemption(self) -> Rows:
        found = [g.rows for g in self.groups if g.status.code is Code.UNSCHEDULABLE]
        return np.sort(np.concatenate(found)) if found else np.zeros(0, np.intp)

    @cached_property
    def by_node(self) -> dict[str, tuple[str, Status]]:
        return {
            self.names[row]: (plugin, status)
            for plugin, status, rows in self.groups
            for row in rows.tolist()
        }

    def __getitem__(self, node_name: str) -> Status:
        return self.by_node[node_name][1]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_node)

    def __len__(self) -> int:
        return sum(len(group.rows) for group in self.groups)
