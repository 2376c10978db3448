"""From feasible nodes to the best one."""

from random import Random

import numpy as np

from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.profile.rules import Scores
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes


def best_node(cycle: Cycle, feasible: Nodes, random: Random) -> str:
    nodes = chosen(cycle, feasible)
    return nodes[0 if len(nodes) == 1 else best_position(totals(cycle, nodes), random)].name


def chosen(cycle: Cycle, nodes: Nodes) -> Nodes:
    """The feasible nodes that plugins prefer whatever their scores, or else all of them."""
    for plugin, call in cycle.hooks.choose_nodes:
        if plugin in cycle.skipped or len(nodes) == 1:
            continue
        if (result := call(cycle, cycle.pod, nodes)) is not None and np.any(result):
            nodes = nodes.take(np.asarray(result))
    return nodes


def weighted_scores(cycle: Cycle, nodes: Nodes) -> dict[str, Scores]:
    hooks, pod, weights = cycle.hooks, cycle.pod, cycle.profile.config.weights
    skipped = [plugin for plugin, call in hooks.pre_score if call(cycle, pod, nodes) is not None]
    by_plugin: dict[str, Scores] = {}
    for plugin, call in hooks.score:
        if plugin not in skipped:
            scores = call(cycle, pod, nodes)
            by_plugin[plugin] = scores if weights[plugin] == 1 else scores * weights[plugin]
    return by_plugin


def totals(cycle: Cycle, nodes: Nodes) -> Column:
    """Each node's total score, less what all have in common."""
    total: Column | None = None
    for scores in weighted_scores(cycle, nodes).values():
        if not isinstance(scores, int):
            total = scores if total is None else total + scores
    return np.zeros(len(nodes), np.int64) if total is None else total


def best_position(scores: Column, random: Random) -> int:
    """Ties are broken uniformly at random."""
    best = (scores == scores[scores.argmax()]).nonzero()[0]
    return int(best[random.randrange(len(best))])
