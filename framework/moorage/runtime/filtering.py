"""PreFilter and Filter: from a pod to the nodes that it fits."""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from moorage.cache.nominations import Nominations
from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.pod import Pod
from moorage.model.status import Code, Status
from moorage.plugin.state import CycleState
from moorage.runtime.failures import BadResultError, PluginError
from moorage.runtime.profile import Step
from moorage.table.arrays import Rows
from moorage.table.nodes import Nodes, rows_named_in, with_views
from moorage.table.rejections import Rejections, by_status

_SKIP = Status.skip()


class Scope(NamedTuple):
    """What PreFilter left: all nodes, only `names`, or none because of `rejection`."""

    names: Set[str] | None = None
    plugins: Sequence[str] = ()
    rejection: Status | None = None

    @property
    def outside(self) -> Status:
        """The status of a node that is not in scope."""
        listed = " ".join(sorted(self.plugins))
        return self.rejection or Status.unresolvable(f"node(s) didn't satisfy plugin(s) [{listed}]")


_ALL_NODES = Scope()


def pre_filter(steps: Sequence[Step], state: CycleState, pod: Pod) -> Scope:
    scope, refusal = _ALL_NODES, None
    skipped = state._skipped
    for plugin, call in steps:
        try:
            result = call(state, pod)
            if result is _SKIP:
                skipped.add(plugin)
            elif result is None:
                continue
            elif isinstance(result, Set):
                names = result if scope.names is None else scope.names & result
                scope = Scope(names, [*scope.plugins, plugin])
                if not names:
                    return scope._replace(rejection=_nothing_left(scope.plugins))
            elif isinstance(result, Status) and result.is_rejection:
                refusal = Scope(frozenset(), [plugin], result)
                # Preemption may still help an unschedulable pod, and needs the others' state.
                if result.code is not Code.UNSCHEDULABLE:
                    break
            else:
                raise BadResultError(result)
        except PLUGIN_FAULTS as error:
            raise PluginError("PreFilter", plugin, error) from error
    return refusal or scope


def _nothing_left(plugins: Sequence[str]) -> Status:
    if len(plugins) == 1:
        return Status.unresolvable(f"node(s) didn't satisfy plugin {plugins[0]}")
    listed = " ".join(sorted(plugins))
    return Status.unresolvable(f"node(s) didn't satisfy plugin(s) [{listed}] simultaneously")


class Sifted(NamedTuple):
    """The rows that passed, their positions (None if all did), and the others' rejections."""

    feasible: Nodes
    positions: Rows | None
    parts: list[tuple[str, Rows | None, Rejections]]

    def rejected(self) -> Iterator[tuple[str, Status, Rows]]:
        for plugin, positions, rejections in self.parts:
            for status, rows in by_status(rejections):
                yield plugin, status, rows if positions is None else positions[rows]


def without_holds(state: CycleState, nodes: Nodes) -> Nodes:
    """The nodes as this attempt sees them: without the holds that were offered to its pod."""
    holds = state._holds
    if not holds:
        return nodes
    rows = rows_named_in(nodes, holds)
    return with_views(nodes, {at: node.view(remove=holds[node.name]) for at, node in rows})


def sift(
    steps: Sequence[Step], state: CycleState, pod: Pod, nodes: Nodes, nominations: Nominations
) -> Sifted:
    """Filter the rows. One with nominees of no lower priority must pass with them and without."""
    nodes = without_holds(state, nodes)
    crowded = nominations.views(nodes, pod)
    if not crowded:
        return _sift_once(steps, state, pod, nodes)
    first = _sift_once(steps, state, pod, with_views(nodes, crowded))
    passed = np.arange(len(nodes)) if first.positions is None else first.positions
    again = np.array([p for p in passed.tolist() if p in crowded], np.intp)
    second = _sift_once(steps, state, pod, nodes.take(again))
    parts = first.parts
    if second.positions is not None:
        parts += [(name, again if at is None else again[at], why) for name, at, why in second.parts]
        passed = np.setdiff1d(passed, np.delete(again, second.positions), assume_unique=True)
    return Sifted(nodes.take(passed), passed, parts)


def _sift_once(steps: Sequence[Step], state: CycleState, pod: Pod, nodes: Nodes) -> Sifted:
    positions: Rows | None = None
    parts = []
    skipped = state._skipped
    for plugin, call in steps if len(nodes) else ():
        if plugin in skipped:
            continue
        try:
            rejections = call(state, pod, nodes)
        except PLUGIN_FAULTS as error:
            raise PluginError("Filter", plugin, error) from error
        if rejections is not None:
            parts.append((plugin, positions, rejections))
            kept = (~rejections.mask).nonzero()[0]
            nodes, positions = nodes.take(kept), kept if positions is None else positions[kept]
            if not len(kept):
                break
    return Sifted(nodes, positions, parts)
