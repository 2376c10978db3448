"""The score that keeps whole racks free."""

import pytest

from moorage.testing import Harness, make_pod
from plugins.gang.tests.gangs import harness
from plugins.gang.tests.racks import GPU, busy, gpu_node, job, per_rack, rack, required, topology

CLIQUE = "nvidia.com/gpu.clique"
NODES = [node for name in "xyz" for node in rack(name, *[4] * 18, **{CLIQUE: name})]
NOTEBOOKS = [make_pod(f"small-{i}", cpu=2, memory="1Gi", resources={GPU: 1}) for i in range(12)]


@pytest.mark.parametrize(
    ("args", "objects"),
    [
        pytest.param({"topologyLevels": [CLIQUE]}, [], id="from the args"),
        pytest.param({}, [topology(CLIQUE, "kubernetes.io/hostname")], id="from a Topology"),
        pytest.param({}, job(2, required(CLIQUE), "seen", count=1), id="from a pod"),
    ],
)
async def test_small_pods_share_one_rack_once_the_level_is_known(args, objects):
    h = harness(nodes=NODES, objects=objects, args=args)
    await h.submit(*NOTEBOOKS)
    assert list(per_rack(h, "small").values()) == [12]


async def test_a_cluster_that_uses_no_topology_is_scored_as_without_the_plugin():
    plain, with_gangs = Harness(nodes=NODES), harness(nodes=NODES)
    for h in (plain, with_gangs):
        await h.submit(*NOTEBOOKS)
    assert with_gangs.bindings == plain.bindings
    assert len(per_rack(plain, "small")) == 3


def test_each_level_counts_and_pods_without_devices_are_left_alone():
    nodes = [*rack("r1", 2, 2, block="a"), *rack("r2", 4, block="a"), *rack("r3", 4, block="b")]
    levels = {"topologyLevels": ["block", "rack"]}
    h = harness(nodes=nodes, objects=[busy("r1-0", 2)], args=levels)
    assert h.scores(NOTEBOOKS[0], "Coscheduling") == {"r1-1": 100, "r2-0": 33, "r3-0": 0}
    assert set(h.scores(make_pod(cpu=1), "Coscheduling").values()) == {0}


def test_a_node_that_is_in_no_rack_goes_first():
    h = harness(nodes=[*rack("r1", 2, 2), gpu_node("bare")], args={"topologyLevels": ["rack"]})
    assert h.scores(NOTEBOOKS[0], "Coscheduling") == {"r1-0": 0, "r1-1": 0, "bare": 100}
