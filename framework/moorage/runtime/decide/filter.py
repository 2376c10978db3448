"""PreFilter and Filter: from a pod to the nodes that it fits."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from moorage.model.errors import NodeNotFoundError
from moorage.model.node import NodeInfo
from moorage.model.status import Code, Status
from moorage.runtime.decide.cycle import ALL_NODES, Cycle, PreFilterResult, both
from moorage.runtime.decide.diagnosis import Rejected
from moorage.table.arrays import Rows
from moorage.table.nodes import Nodes, rows_of, with_pods
from moorage.table.rejections import Rejections, by_status


def pre_filter(cycle: Cycle) -> PreFilterResult:
    left, refusal, pod = ALL_NODES, None, cycle.pod
    for plugin, call in cycle.hooks.pre_filter:
        result = call(cycle, pod)
        if result is None:
            continue
        if not isinstance(result, Status):
            names = both(left.names, result)
            left = cycle.narrowed = PreFilterResult(names, [*left.plugins, plugin])
            if not names:
                return left._replace(rejection=_nothing_left(left.plugins))
        elif result.code is Code.SKIP:
            cycle.skipped.add(plugin)
        else:
            refusal = PreFilterResult(frozenset(), [plugin], result)
            # Preemption may still help an unschedulable pod, and needs the others' state.
            if result.code is not Code.UNSCHEDULABLE:
                break
    return refusal or left


def _nothing_left(plugins: Sequence[str]) -> Status:
    if len(plugins) == 1:
        return Status.unresolvable(f"node(s) didn't satisfy plugin {plugins[0]}")
    listed = " ".join(sorted(plugins))
    return Status.unresolvable(f"node(s) didn't satisfy plugin(s) [{listed}] simultaneously")


class Filtered(NamedTuple):
    """The rows that passed, their positions (None if all did), and the others' rejections."""

    feasible: Nodes
    positions: Rows | None
    parts: list[tuple[str, Rows | None, Rejections]]

    def rejected(self) -> Iterator[Rejected]:
        for plugin, positions, rejections in self.parts:
            for status, rows in by_status(rejections):
                yield Rejected(plugin, status, rows if positions is None else positions[rows])

    def statuses(self, size: int) -> list[Status | None]:
        """One for each of the `size` rows that were filtered."""
        statuses: list[Status | None] = [None] * size
        for _, status, positions in self.rejected():
            for position in positions.tolist():
                statuses[position] = status
        return statuses


def without_holds(cycle: Cycle, nodes: Nodes) -> Nodes:
    """The nodes as this cycle sees them: without the holds that were offered to its pod."""
    if not cycle.holds:
        return nodes
    return cycle.cache.offered_holds.taken_off(nodes, cycle.table, cycle.holds)


def as_judged(cycle: Cycle, node_name: str) -> NodeInfo:
    """The fuller of the rows that the filters were shown, though the pod may be on it by now."""
    if (node := cycle.table.get(node_name)) is None:
        raise NodeNotFoundError(node_name)
    itself = cycle.table.pod(cycle.pod.uid)
    is_on_it = itself is not None and itself.node_name == node_name
    row = rows_of(cycle.table, [node.view(remove=[cycle.pod]) if is_on_it else node])
    row, nominees = without_holds(cycle, row), cycle.nominees_ahead()
    return (row if nominees is None else with_pods(row, nominees)[0])[0]


def filter_nodes(cycle: Cycle, nodes: Nodes) -> Filtered:
    """Every filter's verdict on the rows, with offered holds and nominees taken into account."""
    return filter_with_nominees(cycle, without_holds(cycle, nodes))


def filter_with_nominees(cycle: Cycle, nodes: Nodes) -> Filtered:
    """A row with nominees of no lower priority must pass both with them and without."""
    if (nominees := cycle.nominees_ahead()) is None:
        return filter_once(cycle, nodes)
    crowded, has_nominees = with_pods(nodes, nominees)
    first = filter_once(cycle, crowded)
    if crowded is nodes:
        return first
    passed = np.zeros(len(nodes), bool)
    passed[slice(None) if first.positions is None else first.positions] = True
    again = (passed & has_nominees).nonzero()[0]
    second = filter_once(cycle, nodes.take(again))
    parts = first.parts
    if second.positions is not None:
        parts += [(name, again if at is None else again[at], why) for name, at, why in second.parts]
        passed[np.delete(again, second.positions)] = False
    if not parts:
        return Filtered(nodes, None, parts)
    positions = passed.nonzero()[0]
    return Filtered(nodes.take(positions), positions, parts)


def filter_once(cycle: Cycle, nodes: Nodes) -> Filtered:
    """The rows just as they are given."""
    positions: Rows | None = None
    parts = []
    skipped, hard, pod = cycle.skipped, cycle.topology_filter, cycle.pod
    for plugin, call in cycle.hooks.filter if len(nodes) else ():
        if plugin in skipped and call is not hard:
            continue
        if (rejections := call(cycle, pod, nodes)) is not None:
            parts.append((plugin, positions, rejections))
            kept = (~rejections.mask).nonzero()[0]
            nodes, positions = nodes.take(kept), kept if positions is None else positions[kept]
            if not len(kept):
                break
    return Filtered(nodes, positions, parts)


def verdicts(cycle: Cycle, nodes: Nodes, left: PreFilterResult) -> list[Status | None]:
    """A status for each row. Those that PreFilter left out are not filtered."""
    if left.names is None:
        return filter_nodes(cycle, nodes).statuses(len(nodes))
    is_in = [name in left.names for name in nodes.names]
    inside = nodes.take(np.array(is_in, bool))
    statuses = iter(filter_nodes(cycle, inside).statuses(len(inside)))
    return [next(statuses) if each else left.outside for each in is_in]
