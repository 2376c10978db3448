"""From feasible nodes to the best one."""

from random import Random

import numpy as np

from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.state import CycleState
from moorage.runtime.failures import BadResultError, PluginError
from moorage.runtime.forms import Scores
from moorage.runtime.profile import Profile, Steps
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes

_SKIP = Status.skip()


def chosen(profile: Profile, state: CycleState, pod: Pod, nodes: Nodes) -> Nodes:
    """The feasible nodes that plugins prefer whatever their scores, or else all of them."""
    for plugin, call in profile.choose_nodes:
        if plugin in state._skipped or len(nodes) == 1:
            continue
        try:
            if (result := call(state, pod, nodes)) is not None:
                mask = np.asarray(result)
                if mask.dtype.kind != "b" or mask.shape != (len(nodes),):
                    raise BadResultError(result)
                if mask.any():
                    nodes = nodes.take(mask)
        except PLUGIN_FAULTS as error:
            raise PluginError("ChooseNodes", plugin, error) from error
    return nodes


def weighted_scores(
    profile: Profile, steps: Steps, state: CycleState, pod: Pod, nodes: Nodes
) -> dict[str, Scores]:
    skipped = set()
    for plugin, call in steps.pre_score:
        try:
            result = call(state, pod, nodes)
            if result is _SKIP:
                skipped.add(plugin)
            elif result is not None:
                raise BadResultError(result)
        except PLUGIN_FAULTS as error:
            raise PluginError("PreScore", plugin, error) from error
    weights = profile.config.weights
    by_plugin: dict[str, Scores] = {}
    for plugin, call in steps.score:
        if plugin not in skipped:
            try:
                scores = call(state, pod, nodes)
            except PLUGIN_FAULTS as error:
                raise PluginError("Score", plugin, error) from error
            by_plugin[plugin] = scores if weights[plugin] == 1 else scores * weights[plugin]
    return by_plugin


def ranking(by_plugin: dict[str, Scores], size: int) -> Column:
    """The totals, less what every node has in common."""
    total: Column | None = None
    for scores in by_plugin.values():
        if not isinstance(scores, int):
            total = scores if total is None else total + scores
    return np.zeros(size, np.int64) if total is None else total


def best_position(totals: Column, random: Random) -> int:
    """Ties are broken uniformly at random."""
    best = (totals == totals[totals.argmax()]).nonzero()[0]
    return int(best[random.randrange(len(best))])
