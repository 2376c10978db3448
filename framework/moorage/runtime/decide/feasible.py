"""Which nodes a cycle looks at: its nominated node, all of them, or a sample."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np

from moorage.runtime.decide.cycle import Cycle, PreFilterResult, both
from moorage.runtime.decide.diagnosis import Diagnosis, Rejected
from moorage.runtime.decide.filter import (
    Filtered,
    filter_nodes,
    pre_filter,
    without_holds,
)
from moorage.table.arrays import Rows
from moorage.table.nodes import Nodes

_MIN_SAMPLE = 100


@dataclass(slots=True)
class Feasible:
    """The nodes that passed, and what it takes to say why the others did not."""

    nodes: Nodes
    left: PreFilterResult
    batches: list[tuple[Rows | None, Filtered]]
    only_nominated: bool = False
    only_for_extenders: bool = False
    """It is a sample, and would have been every node but for the extenders."""

    def diagnosis(self, cycle: Cycle) -> Diagnosis:
        table, left = cycle.table, self.left
        diagnosis = Diagnosis(table.names())
        for rows, filtered in self.batches:
            for plugin, status, at in filtered.rejected():
                diagnosis.rejected.append(
                    Rejected(plugin, status, at if rows is None else rows[at])
                )
        if left.names is not None:
            outside = np.delete(np.arange(len(table.nodes)), table.rows_named(left.names))
            if len(outside):
                diagnosis.rejected.append(Rejected(left.plugins[-1], left.outside, outside))
            diagnosis.also_rejected_by += left.plugins[:-1]
            diagnosis.pre_filter = left.rejection
        return diagnosis


def find_all(cycle: Cycle, within: Set[str] | None = None) -> Feasible:
    """Judge every node, or every one of those named."""
    left = pre_filter(cycle)
    return _among(cycle, left, _rows(cycle, left, within))


class NodeFinder:
    """Finds as many feasible nodes as are worth scoring. A sample goes on from the last one."""

    def __init__(self) -> None:
        self._cursor = 0

    def find(
        self,
        cycle: Cycle,
        within: Set[str] | None = None,
        *,
        nominated_first: bool = True,
        extenders_rank: bool = False,
    ) -> Feasible:
        left = pre_filter(cycle)
        nominated = cycle.cache.nominations.node_of(cycle.pod.uid)
        if nominated and nominated_first and (within is None or nominated in within):
            found = _among(cycle, left, _rows(cycle, left, {nominated}))
            if len(found.nodes):
                found.only_nominated = True
                return found
        rows = _rows(cycle, left, within)
        size = len(cycle.table.row_of if rows is None else rows)
        wanted = self._enough(cycle, size, extenders_rank=extenders_rank)
        if wanted >= size:
            return _among(cycle, left, rows)
        order = cycle.table.search_order() if rows is None else rows
        found = self._sample(cycle, left, order, wanted)
        if extenders_rank and len(found.nodes) == wanted:
            found.only_for_extenders = not _samples_anyway(cycle)
        return found

    def _enough(self, cycle: Cycle, size: int, *, extenders_rank: bool) -> int:
        """How many feasible nodes to stop at."""
        for chooser, _ in cycle.hooks.choose_nodes:
            if chooser not in cycle.skipped:
                return size
        if not (cycle.hooks.score or extenders_rank):
            return 1
        if not (extenders_rank or _samples_anyway(cycle)):
            return size
        percentage = cycle.profile.config.percentage_of_nodes_to_score
        return max(_MIN_SAMPLE, size * (percentage or max(5, 50 - size // 125)) // 100)

    def _sample(self, cycle: Cycle, left: PreFilterResult, order: Rows, wanted: int) -> Feasible:
        """In batches, which grow while few nodes fit."""
        order = np.roll(order, -self._cursor)
        batches: list[tuple[Rows | None, Filtered]] = []
        passed = np.zeros(0, np.intp)
        examined = 0
        while len(passed) < wanted and examined < len(order):
            rows = order[examined : examined + max(wanted - len(passed), examined // 2)]
            filtered = filter_nodes(cycle, Nodes(cycle.table, rows))
            batches.append((rows, filtered))
            positions = np.arange(len(rows)) if filtered.positions is None else filtered.positions
            passed = np.concatenate([passed, examined + positions])
            examined += len(rows)
        if len(passed) >= wanted:
            passed = passed[:wanted]
            self._cursor = (self._cursor + int(passed[-1]) + 1) % len(cycle.table.row_of)
        return Feasible(without_holds(cycle, Nodes(cycle.table, order[passed])), left, batches)


def _samples_anyway(cycle: Cycle) -> bool:
    profile = cycle.profile
    is_slow = profile.scores_slowly or profile.slow_filters - cycle.skipped
    return bool(profile.config.percentage_of_nodes_to_score or is_slow)


def _rows(cycle: Cycle, left: PreFilterResult, within: Set[str] | None) -> Rows | None:
    names = both(left.names, within)
    return None if names is None else cycle.table.rows_named(names)


def _among(cycle: Cycle, left: PreFilterResult, rows: Rows | None) -> Feasible:
    filtered = filter_nodes(cycle, Nodes(cycle.table, rows))
    return Feasible(filtered.feasible, left, [(rows, filtered)])
