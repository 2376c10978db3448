"""Why each node was rejected. Worked out only if no node is feasible, or someone asks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from moorage.model.status import Code, Status
from moorage.queue.entry import Retry
from moorage.table.arrays import Rows
from moorage.table.fork import Table


class Rejected(NamedTuple):
    """Rows that one plugin rejected in the same words."""

    plugin: str
    status: Status
    rows: Rows


class Diagnosis(Mapping[str, Status]):
    """Each rejected node's status by name. `names` gives the table's rows their names."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.rejected: list[Rejected] = []
        self.also_rejected_by: list[str] = []
        self.pre_filter: Status | None = None

    @property
    def code(self) -> Code:
        codes = {status.code for _, status, _ in self.rejected}
        return codes.pop() if len(codes) == 1 else Code.UNSCHEDULABLE

    def add(self, plugin: str, statuses: Mapping[str, Status]) -> None:
        rows: dict[Status, list[int]] = {}
        for row, name in enumerate(self.names):
            if name in statuses:
                rows.setdefault(statuses[name], []).append(row)
        self.rejected += [Rejected(plugin, status, np.array(at)) for status, at in rows.items()]

    def reasons(self) -> list[str]:
        if self.pre_filter and self.pre_filter.message:
            return [self.pre_filter.message]
        return sorted(self._counts())

    def summary(self) -> str:
        """The reasons, each with its number of nodes."""
        if self.pre_filter and self.pre_filter.message:
            return self.pre_filter.message
        return counted(self._counts())

    def message(self) -> str:
        return none_available(len(self.names), self.summary())

    def retry(self) -> Retry:
        rejecting = {p for p, status, _ in self.rejected if status.code is not Code.PENDING}
        pending = {p for p, status, _ in self.rejected if status.code is Code.PENDING}
        return Retry(rejecting.union(self.also_rejected_by), pending)

    def open_to_preemption(self, table: Table) -> Rows:
        found = [rows for _, status, rows in self.rejected if status.code is Code.UNSCHEDULABLE]
        rows = np.sort(np.concatenate(found)) if found else np.zeros(0, np.intp)
        if self.names is table.names():
            return rows
        # Nodes came or went while an extender was asked.
        return table.rows_named(self.names[row] for row in rows.tolist())

    @cached_property
    def by_node(self) -> dict[str, tuple[str, Status]]:
        return {
            self.names[row]: (plugin, status)
            for plugin, status, rows in self.rejected
            for row in rows.tolist()
        }

    def _counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for _, status, rows in self.rejected:
            for reason in status.reasons:
                counts[reason] += len(rows)
        return counts

    def __getitem__(self, node_name: str) -> Status:
        return self.by_node[node_name][1]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_node)

    def __len__(self) -> int:
        return sum(len(rows) for _, _, rows in self.rejected)


def counted(nodes_by_reason: Mapping[str, int]) -> str:
    return ", ".join(sorted(f"{count} {reason}" for reason, count in nodes_by_reason.items()))


def none_available(node_count: int, why: str) -> str:
    """kube-scheduler's sentence for a pod that fits nowhere."""
    heading = f"0/{node_count} nodes are available:"
    return f"{heading} {why}." if why else heading
