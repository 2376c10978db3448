"""Which nodes a cycle looks at: its nominated node, all of them, or a sample."""

from collections.abc import Iterable

import numpy as np

from moorage.cache.nominations import Nominations
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.state import CycleState
from moorage.runtime.diagnosis import Diagnosis, Group
from moorage.runtime.filtering import Scope, Sifted, pre_filter, sift, without_holds
from moorage.runtime.profile import Profile, Steps
from moorage.table.arrays import Rows
from moorage.table.nodes import Nodes, rows_of
from moorage.table.table import NodeTable

_MIN_SAMPLE = 100


class Found:
    """The feasible nodes, and what it takes to say why the others are not."""

    __slots__ = ("_batches", "_scope", "_table", "feasible", "only_nominated")

    def __init__(
        self,
        table: NodeTable,
        scope: Scope,
        batches: list[tuple[Rows | None, Sifted]],
        feasible: Nodes,
    ) -> None:
        self._table, self._scope, self._batches = table, scope, batches
        self.feasible = feasible
        self.only_nominated = False

    def diagnosis(self) -> Diagnosis:
        table, scope = self._table, self._scope
        diagnosis = Diagnosis(table.names())
        for rows, sifted in self._batches:
            for plugin, status, at in sifted.rejected():
                diagnosis.groups.append(Group(plugin, status, at if rows is None else rows[at]))
        if scope.names is not None:
            outside = np.delete(np.arange(len(table.nodes)), table.rows_named(scope.names))
            if len(outside):
                diagnosis.groups.append(Group(scope.plugins[-1], scope.outside, outside))
            diagnosis.also_rejected_by += scope.plugins[:-1]
            diagnosis.pre_filter = scope.rejection
        return diagnosis


class Search:
    def __init__(self, table: NodeTable, nominations: Nominations, *, extenders_rank: bool) -> None:
        self._table = table
        self._nominations = nominations
        self._extenders_rank = extenders_rank
        self._cursor = 0

    def for_attempt(self, profile: Profile, steps: Steps, state: CycleState, pod: Pod) -> Found:
        table = self._table
        scope = pre_filter(steps.pre_filter, state, pod)
        nominated = self._nominations.node_of(pod.uid)
        if nominated in table.row_of and (scope.names is None or nominated in scope.names):
            found = self._among(table.rows_named([nominated]), scope, steps, state, pod)
            if len(found.feasible):
                found.only_nominated = True
                return found
        rows = None if scope.names is None else table.rows_named(scope.names)
        size = len(table.nodes if rows is None else rows)
        wanted = self._enough(profile, state, size)
        if wanted >= size:
            return self._among(rows, scope, steps, state, pod)
        order = table.search_order() if rows is None else rows
        return self._sample(order, wanted, scope, steps, state, pod)

    def everywhere(
        self, profile: Profile, state: CycleState, pod: Pod, only: str | None = None
    ) -> Found:
        """Judge every node, or `only` one, starting from a new PreFilter."""
        state._skipped.clear()
        state._holds.clear()
        scope = pre_filter(profile.steps.pre_filter, state, pod)
        names = scope.names
        if only is not None:
            names = {only} if names is None else names & {only}
        rows = None if names is None else self._table.rows_named(names)
        return self._among(rows, scope, profile.steps, state, pod)

    def verdicts(
        self, profile: Profile, pod: Pod, nodes: Iterable[NodeInfo], state: CycleState | None
    ) -> list[Status | None]:
        """A status for each node or view: the what-if behind `Handle.run_filters`."""
        rows = nodes if isinstance(nodes, Nodes) else rows_of(self._table, nodes)
        statuses: list[Status | None] = [None] * len(rows)
        inside = np.arange(len(rows))
        if state is None:
            state = CycleState()
            scope = pre_filter(profile.steps.pre_filter, state, pod)
            if scope.names is not None:
                statuses = [None if name in scope.names else scope.outside for name in rows.names]
                inside = inside[[status is None for status in statuses]]
                rows = rows.take(inside)
        sifted = sift(profile.steps.filter, state, pod, rows, self._nominations)
        for _, status, positions in sifted.rejected():
            for position in inside[positions].tolist():
                statuses[position] = status
        return statuses

    def _among(
        self, rows: Rows | None, scope: Scope, steps: Steps, state: CycleState, pod: Pod
    ) -> Found:
        sifted = sift(steps.filter, state, pod, Nodes(self._table, rows), self._nominations)
        return Found(self._table, scope, [(rows, sifted)], sifted.feasible)

    def _enough(self, profile: Profile, state: CycleState, size: int) -> int:
        """How many feasible nodes to stop at."""
        skipped = state._skipped
        for chooser, _ in profile.choose_nodes:
            if chooser not in skipped:
                return size
        if not (profile.steps.score or self._extenders_rank):
            return 1
        percentage = profile.config.percentage_of_nodes_to_score
        if not (percentage or profile.scores_slowly or profile.slow_filters - skipped):
            return size
        return max(_MIN_SAMPLE, size * (percentage or max(5, 50 - size // 125)) // 100)

    def _sample(
        self, order: Rows, wanted: int, scope: Scope, steps: Steps, state: CycleState, pod: Pod
    ) -> Found:
        """Go on from where the last sample stopped, in batches that grow while few nodes fit."""
        order = np.roll(order, -self._cursor)
        batches: list[tuple[Rows | None, Sifted]] = []
        passed = np.zeros(0, np.intp)
        examined = 0
        while len(passed) < wanted and examined < len(order):
            rows = order[examined : examined + max(wanted - len(passed), examined // 2)]
            sifted = sift(steps.filter, state, pod, Nodes(self._table, rows), self._nominations)
            batches.append((rows, sifted))
            positions = np.arange(len(rows)) if sifted.positions is None else sifted.positions
            passed = np.concatenate([passed, examined + positions])
            examined += len(rows)
        if len(passed) >= wanted:
            passed = passed[:wanted]
            self._cursor = (self._cursor + int(passed[-1]) + 1) % len(self._table.nodes)
        feasible = without_holds(state, Nodes(self._table, order[passed]))
        return Found(self._table, scope, batches, feasible)
