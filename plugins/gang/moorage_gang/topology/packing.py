"""The score that draws pods with devices to the fullest domains, so that others stay whole."""

import numpy as np

from moorage import MAX_SCORE, Column, Nodes, Pod, is_extended_resource
from moorage_gang.topology.tree import Tree


def devices_of(pod: Pod) -> list[str]:
    return [name for name, amount in pod.requests.items() if amount and is_extended_resource(name)]


def fullness(tree: Tree, pod: Pod, nodes: Nodes) -> Column:
    """The mean share of the pod's devices that is taken in a node's domains, scaled to 100."""
    cluster, total = nodes.cluster, np.zeros(len(tree.names))
    for name in pod.derived(devices_of):
        both = np.array([cluster.requested(name), cluster.allocatable(name)], float).T[tree.rows]
        for depth in tree.shared_depths:
            taken, capacity = tree.sums(both, depth).T
            # A node that is in no domain breaks none.
            total += np.where(
                tree.has_value[depth], (taken / np.maximum(capacity, 1))[tree.codes[depth]], 1
            )
    total = total[tree.positions(nodes)]
    return (total / (total.max() or 1) * MAX_SCORE).astype(np.int64)
