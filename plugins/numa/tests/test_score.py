import pytest

from moorage.testing import make_pod
from plugins.numa.tests.topologies import (
    PLUGIN,
    binding,
    cnr,
    exclusive,
    guaranteed,
    harness,
    nrt,
)

NEAR_PAIRS = [[10, 12, 20, 20], [12, 10, 20, 20], [20, 20, 10, 12], [20, 20, 12, 10]]
HALF_THE_MEMORY = {"memory": "32Gi"}


def scores(report, pod, strategy=None, **more):
    """On n1, which has the report, and on n2, which has none."""
    chosen = {"type": strategy, **more} if strategy else {}
    return harness(report, nodes=("n1", "n2"), scoringStrategy=chosen).scores(pod, PLUGIN)


@pytest.mark.parametrize(
    ("strategy", "report", "cpus", "want"),
    [
        pytest.param(None, nrt(8), [2], (75 + 50) // 2, id="LeastAllocated is the default"),
        pytest.param("LeastAllocated", nrt(8, 4), [2], 50, id="the lowest zone counts"),
        pytest.param("LeastAllocated", nrt(8), ["1500m"], 62, id="cpus are rounded up"),
        pytest.param("MostAllocated", nrt(8, 4), [2], (25 + 50) // 2, id="MostAllocated"),
        pytest.param(
            "MostAllocated",
            nrt(8, {"cpu": 1, "memory": "1Gi"}),
            [2],
            37,
            id="a zone that scores 0 is left out",
        ),
        pytest.param("BalancedAllocation", nrt(4), [2], 100, id="balanced"),
        pytest.param("BalancedAllocation", nrt(8), [2], 96, id="unbalanced"),
        pytest.param("BalancedAllocation", nrt(1, 8), [2], 96, id="balance skips a full zone"),
        pytest.param("LeastAllocated", nrt(8), [2, 4], (62 + 50) // 2, id="mean of containers"),
        pytest.param("LeastAllocated", nrt(8, scope="pod"), [2, 2], 25, id="pod scope"),
        pytest.param("LeastAllocated", nrt(8, policy="restricted"), [2], 0, id="other policy"),
    ],
)
def test_allocation_strategies(strategy, report, cpus, want):
    pod = guaranteed("p", *cpus, resources=HALF_THE_MEMORY)
    assert scores(report, pod, strategy) == {"n1": want, "n2": 0}


def test_resources_are_weighted():
    pod = guaranteed("p", 2, resources=HALF_THE_MEMORY)
    weights = [{"name": "cpu", "weight": 3}, {"name": "memory", "weight": 0}]
    assert scores(nrt(8), pod, "LeastAllocated", resources=weights)["n1"] == (3 * 75 + 50) // 4


@pytest.mark.parametrize(
    ("zones", "cpus", "more", "want"),
    [
        pytest.param([4, 4, 4, 4], [4], {}, 100 - 12 + 6, id="one zone"),
        pytest.param([4, 4, 4, 4], [8], {}, 100 - 24 + 6, id="two near zones"),
        pytest.param([4, 0, 4, 0], [8], {}, 100 - 24, id="two far zones"),
        pytest.param([4, 4, 4, 4], [4, 8], {}, 100 - 24 + 6, id="the widest container"),
        pytest.param([4, 4, 4, 4], [4, 8], {"scope": "pod"}, 100 - 36 + 6, id="pod scope"),
        pytest.param([4, 4, 4, 4], [17], {}, 0, id="no set is enough"),
        pytest.param([4] * 4, [4], {"topologyManagerMaxNUMANodes": "16"}, 97, id="smaller step"),
    ],
)
def test_least_numa_nodes_works_under_any_policy(zones, cpus, more, want):
    report = nrt(*zones, policy="best-effort", costs=NEAR_PAIRS, **more)
    assert scores(report, guaranteed("p", *cpus), "LeastNUMANodes")["n1"] == want


@pytest.mark.parametrize(
    ("pod", "want"),
    [
        pytest.param(binding("p", 2, resources=HALF_THE_MEMORY), 50, id="binding"),
        pytest.param(exclusive("p", 6, resources=HALF_THE_MEMORY), 50, id="over both zones"),
        pytest.param(
            binding("p", 2, resources=HALF_THE_MEMORY | {"ephemeral-storage": "1Gi"}),
            50,
            id="aligned resources only",
        ),
        pytest.param(guaranteed("p", 2), 0, id="not Katalyst's pod"),
    ],
)
def test_katalyst(pod, want):
    assert scores(cnr(4, 4), pod) == {"n1": want, "n2": 0}


def test_pod_that_is_not_guaranteed_prefers_no_node():
    h = harness(nrt(8), nodes=("n1", "n2"))
    assert len(set(h.scores(make_pod("p", cpu=1), PLUGIN).values())) <= 1


async def test_scores_see_pods_that_are_not_reported_yet():
    h = harness(nrt(8), nrt(8, name="n2"), nodes=("n1", "n2"))
    await h.submit(guaranteed("first", 4, node="n1"))
    found = h.scores(guaranteed("p", 2), PLUGIN)
    assert found == {"n1": (50 + 98) // 2, "n2": (75 + 98) // 2}
