"""The score that draws pods with devices to the fullest domains, so that others stay whole."""

import numpy as np

from moorage import MAX_SCORE, Column, Nodes, Pod, is_extended_resource
from moorage_gang.topology.tree import Tree


def devices_of(pod: Pod) -> list[str]:
    return [name for name, amount in pod.requests.items() if amount and is_extended_resource(name)]


def fullness(tree: Tree, pod: Pod, nodes: Nodes) -> Column:
    """The mean share of the pod's devices that is taken in a node's domains, scaled to 100."""
    cluster, positions, total = nodes.cluster, tree.positions(nodes), np.zeros(len(nodes))
    for name in pod.derived(devices_of):
        taken, capacity = cluster.requested(name)[tree.rows], cluster.allocatable(name)[tree.rows]
        for depth in tree.shared_depths:
            shares = np.asarray(
                tree.sums(taken, depth) / np.maximum(tree.sums(capacity, depth), 1), float
            )
            shares[tree.valueless[depth]] = 1  # A node that is in no domain breaks none.
            total += shares[tree.codes[depth][positions]]
    return (total / (total.max() or 1) * MAX_SCORE).astype(np.int64)
