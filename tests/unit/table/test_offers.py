"""The kept layer of offered holds gives the rows that a view of each node would."""

from random import Random

import numpy as np
import pytest

from moorage import NodeInfo, Nodes, Pod
from moorage.table.fork import Fork
from moorage.table.offers import OfferedHolds
from moorage.table.table import NodeTable
from moorage.testing import make_node, make_pod

NAMES = [f"n{number}" for number in range(100)]


def change(table, random):
    """Add, move, resize or remove a pod."""
    pod = Pod(make_pod(f"p{random.randrange(200)}", node=random.choice(NAMES), cpu=random.random()))
    if old := table.pod(pod.uid):
        table.remove_pod(old)
    if random.random() < 0.8:
        table.add_pod(pod)
    return pod


@pytest.mark.parametrize("seed", range(3))
def test_as_offers_pods_and_nodes_change(seed):
    random, real, offers = Random(seed), NodeTable(), {}
    for name in NAMES:
        real.put_node(NodeInfo(make_node(name)))
    offered = OfferedHolds(real)
    for step in range(120):
        table = Fork(real) if step % 3 == 2 else real
        for _ in range(3 if step else 300):
            pod = change(table, random)
            offers[pod.node_name] = (*offers.get(pod.node_name, ()), pod)
        change(table, random)
        offers.pop(random.choice(NAMES), None)
        if step % 50 == 49:
            real.drop_node(random.choice(real.names()))
        nodes = Nodes(table, np.array(random.sample(range(len(real.nodes)), 90)))

        got = offered.taken_off(nodes, table, offers)
        want = [node.view(remove=offers.get(node.name, ())) for node in nodes]
        assert [set(node.pods) for node in got] == [set(node.pods) for node in want]
        assert got.requested("cpu").tolist() == [node.requested.get("cpu", 0) for node in want]
