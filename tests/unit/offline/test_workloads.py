from collections import Counter

import pytest

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import bound, owned_by, pending, simulated, workload

WEB = {"app": "web"}


def running(name, phase="Running", labels=WEB, **metadata):
    return make_pod(
        name, node="n1", cpu="1", labels=labels, metadata=metadata, status={"phase": phase}
    )


def made(*objects):
    return list(bound(simulated([make_node(cpu="64"), *objects])))


@pytest.mark.parametrize(
    ("others", "count"),
    [
        pytest.param([], 3, id="none exists"),
        pytest.param([running("web-0")], 3, id="an ownerless pod is not adopted"),
        pytest.param([running("a", **owned_by("ReplicaSet", "web-1"))], 2, id="with no ReplicaSet"),
        pytest.param(
            [running("a", "Failed", **owned_by("ReplicaSet", "web-1"))],
            3,
            id="a failed pod does not count",
        ),
        pytest.param([running("a", **owned_by("Job", "j"))], 3, id="nor another controller's"),
        pytest.param([running("a", namespace="other")], 3, id="nor another namespace's"),
        pytest.param(
            [running(name, **owned_by("ReplicaSet", "web-1")) for name in "abcd"],
            0,
            id="too many exist",
        ),
    ],
)
def test_a_deployment_gets_its_missing_pods(others, count):
    assert len(made(workload("Deployment", replicas=3), *others)) == count


def test_a_deployment_and_its_replica_set_count_once():
    replica_set = workload("ReplicaSet", replicas=2)
    replica_set["metadata"] |= {"name": "web-abc", **owned_by("Deployment", "web")}
    pod = running("web-abc-x", **owned_by("ReplicaSet", "web-abc"))
    assert len(made(replica_set, pod, workload("Deployment", replicas=4))) == 3


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
def test_replicas_get_default_spreading(kind):
    nodes = [make_node("large", cpu="64"), make_node("small", cpu="8")]
    placed = bound(simulated([*nodes, workload(kind, pod=make_pod(cpu="500m"), replicas=2)]))
    assert Counter(placed.values()) == {"large": 1, "small": 1}


def test_a_stateful_set_fills_its_missing_ordinals():
    stateful_set = workload("StatefulSet", replicas=3, ordinals={"start": 1})
    assert made(stateful_set, running("web-2")) == ["web-1", "web-3"]
    assert made(stateful_set, running("web-2", labels={})) == ["web-1", "web-3"]


def test_a_daemon_set_gets_a_pod_for_each_node_that_would_take_one():
    linux = {"os": "linux"}
    nodes = [
        make_node("n1", labels=linux),
        make_node("free", labels=linux),
        make_node("cordoned", labels=linux, unschedulable=True),
        make_node("tiny", labels=linux, cpu="100m"),
        make_node("tainted", labels=linux, taints=[{"key": "a", "effect": "NoSchedule"}]),
        make_node("windows"),
    ]
    daemon_set = workload("DaemonSet", pod=make_pod(cpu="1", nodeSelector=linux))
    outcome = simulated([*nodes, daemon_set, running("web-x")])
    assert bound(outcome) == {"web-free": "free", "web-cordoned": "cordoned"}
    assert list(pending(outcome)) == ["web-tiny"]


@pytest.mark.parametrize(
    ("spec", "status", "names"),
    [
        pytest.param({}, {}, ["web-0"], id="one by default"),
        pytest.param({"parallelism": 2, "completions": 9}, {}, ["web-0", "web-1"], id="parallel"),
        pytest.param({"parallelism": 5, "completions": 3}, {"succeeded": 2}, ["web-0"], id="last"),
        pytest.param({"suspend": True}, {}, [], id="suspended"),
        pytest.param({}, {"conditions": [{"type": "Failed", "status": "True"}]}, [], id="failed"),
        pytest.param(
            {"parallelism": 5, "completions": 5, "completionMode": "Indexed"},
            {"succeeded": 3, "completedIndexes": "0,2-3"},
            ["web-1", "web-4"],
            id="indexed",
        ),
    ],
)
def test_a_job_gets_the_pods_that_may_run_now(spec, status, names):
    assert made(workload("Job", **spec) | {"status": status}) == names
