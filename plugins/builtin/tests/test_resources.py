"""NodeResourcesFit and NodeResourcesBalancedAllocation."""

import pytest

from moorage import Status
from moorage.testing import Harness, make_node, make_pod

GPU = "example.com/gpu"
FIT, BALANCED = "NodeResourcesFit", "NodeResourcesBalancedAllocation"


def container(cpu, **fields):
    return {"name": f"c{cpu}", "image": "web", "resources": {"requests": {"cpu": cpu}}, **fields}


@pytest.mark.parametrize(
    ("pod", "want"),
    [
        pytest.param(make_pod(cpu=3), None, id="exactly fits"),
        pytest.param(
            make_pod(cpu="3001m"),
            Status.unschedulable("Insufficient cpu"),
            id="eviction could help",
        ),
        pytest.param(
            make_pod(cpu=5), Status.unresolvable("Insufficient cpu"), id="larger than the node"
        ),
        pytest.param(
            make_pod(cpu=4, resources={GPU: 1}),
            Status.unresolvable("Insufficient cpu", f"Insufficient {GPU}"),
            id="every shortfall is listed",
        ),
        pytest.param(make_pod(cpu=0, memory=0), None, id="zero fits an overcommitted node"),
        pytest.param(
            make_pod(cpu=2, initContainers=[container(3)]), None, id="init container runs alone"
        ),
        pytest.param(
            make_pod(cpu=2, initContainers=[container(2, restartPolicy="Always")]),
            Status.unschedulable("Insufficient cpu"),
            id="sidecar adds up",
        ),
        pytest.param(
            make_pod(memory="50E"), Status.unresolvable("Insufficient memory"), id="no overflow"
        ),
    ],
)
def test_fit(pod, want):
    old = make_pod("old", node="n1", cpu=1, memory="9Gi")
    assert Harness(nodes=[make_node(cpu=4, memory="8Gi")], objects=[old]).verdicts(pod) == {
        "n1": want
    }


def test_full_node_has_too_many_pods():
    harness = Harness(nodes=[make_node(pods=1)], objects=[make_pod("old", node="n1")])
    assert harness.verdicts(make_pod()) == {"n1": Status.unschedulable("Too many pods")}


@pytest.mark.parametrize(
    ("args", "resource", "fits"),
    [
        pytest.param({"ignoredResources": [GPU]}, GPU, True, id="by name"),
        pytest.param({"ignoredResourceGroups": ["example.com"]}, GPU, True, id="by group"),
        pytest.param({"ignoredResourceGroups": ["example.org"]}, GPU, False, id="other group"),
        pytest.param(
            {"ignoredResources": ["hugepages-2Mi"]}, "hugepages-2Mi", False, id="only extended ones"
        ),
    ],
)
def test_ignored_resources(args, resource, fits):
    harness = Harness(nodes=[make_node()], args={FIT: args})
    assert (harness.verdicts(make_pod(cpu=1, resources={resource: 2**21}))["n1"] is None) == fits


def ratio(*points):
    shape = [{"utilization": utilization, "score": score} for utilization, score in points]
    return {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}


@pytest.mark.parametrize(
    ("strategy", "want"),
    [
        pytest.param({"type": "LeastAllocated"}, {"small": 62, "large": 81}, id="least"),
        pytest.param({"type": "MostAllocated"}, {"small": 37, "large": 18}, id="most"),
        pytest.param(
            {
                "type": "MostAllocated",
                "resources": [
                    {"name": "cpu", "weight": 3},
                    {"name": "memory"},
                    {"name": GPU, "weight": 9},
                ],
            },
            {"small": 43, "large": 21},
            id="weighted, without what the pod does not ask for",
        ),
        pytest.param(
            ratio((0, 10), (70, 0)),
            {"small": 47, "large": 74},
            id="falling shape truncates toward zero",
        ),
        pytest.param(
            ratio((25, 0), (50, 10)),
            {"small": 100, "large": 0},
            id="zero scores are left out of the mean",
        ),
    ],
)
def test_scoring_strategies(strategy, want):
    nodes = [
        make_node("small", cpu=4, memory="8Gi", resources={GPU: 1}),
        make_node("large", cpu=8, memory="16Gi"),
    ]
    harness = Harness(nodes=nodes, args={FIT: {"scoringStrategy": strategy}})
    assert harness.scores(make_pod(cpu=2, memory="2Gi"), FIT) == want


def test_scores_are_exact_on_huge_nodes():
    harness = Harness(
        nodes=[make_node("huge", cpu=4, memory="80E"), make_node("vast", cpu=4, memory="40E")]
    )
    pod = make_pod(cpu=2, memory="20E")
    assert harness.scores(pod, FIT) == {"huge": 62, "vast": 50}
    assert harness.scores(pod, BALANCED) == {"huge": 87, "vast": 100}


def test_balance_counts_only_what_each_node_has():
    resources = [{"name": name} for name in ("cpu", "memory", "ephemeral-storage")]
    nodes = [
        make_node("one", cpu=4, memory=0),
        make_node("two", cpu=4),
        make_node("three", cpu=4, resources={"ephemeral-storage": "1Gi"}),
    ]
    harness = Harness(nodes=nodes, args={BALANCED: {"resources": resources}})
    assert harness.scores(make_pod(cpu=2), BALANCED) == {"one": 100, "two": 75, "three": 76}


def test_pod_without_requests_is_not_balanced():
    scores = Harness(nodes=[make_node("n1"), make_node("n2")]).explain(make_pod()).feasible
    assert BALANCED not in scores["n1"]
