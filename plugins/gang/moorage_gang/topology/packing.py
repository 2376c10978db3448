"""The score that draws pods with devices to the fullest domains, so that others stay whole."""

import numpy as np

from moorage import MAX_SCORE, Column, Nodes, Pod, is_extended_resource
from moorage_gang.topology.tree import Tree


def devices_of(pod: Pod) -> list[str]:
    return [name for name, amount in pod.requests.items() if amount and is_extended_resource(name)]


def levels_to_pack(tree: Tree) -> list[int]:
    """As depths. How full a single node should be is for NodeResourcesFit to say."""
    return [depth for depth in range(1, tree.deepest) if len(tree.starts[depth]) <= len(tree.names)]


def fullness(tree: Tree, pod: Pod, nodes: Nodes) -> Column:
    """The mean share of the pod's devices that is taken in a node's domains, scaled to 100."""
    cluster, positions = nodes.cluster, tree.positions(nodes)
    total = np.zeros(len(nodes))
    for name in devices_of(pod):
        taken = cluster.requested(name)[tree.rows].astype(float)
        capacity = cluster.allocatable(name)[tree.rows].astype(float)
        for depth in levels_to_pack(tree):
            shares = tree.sums(taken, depth) / np.maximum(tree.sums(capacity, depth), 1)
            # A node that is in no domain breaks none.
            total += np.where(tree.has_value[depth], shares[tree.codes[depth]], 1)[positions]
    return (total / (total.max() or 1) * MAX_SCORE).astype(np.int64)
