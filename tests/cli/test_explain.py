import subprocess
import sys
from pathlib import Path

import pytest

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import answer, moorage, run, workload

CLUSTER = [
    make_node("n1"),
    make_node("n2", unschedulable=True),
    make_pod("old", node="n1", cpu="4"),
    make_pod("small", cpu="4"),
    make_pod("twin", cpu="4"),
    make_pod("urgent", namespace="ops", cpu="8", priority=9),
]


def test_each_pending_pod_is_judged_alone():
    small, twin, urgent = answer("explain", CLUSTER)["pods"]
    assert twin == small | {"pod": "default/twin"}
    assert small.keys() == {"pod", "feasible", "rejected"}
    assert small["feasible"]["n1"]["total"] == sum(small["feasible"]["n1"]["scores"].values())
    assert small["rejected"] == {
        "n2": {"plugin": "NodeUnschedulable", "reasons": ["node(s) were unschedulable"]}
    }
    assert urgent["message"].startswith("0/2 nodes are available: 1 Insufficient cpu")
    assert urgent["preemption"] == {"node": "n1", "victims": ["default/old"]}


def test_one_pod_can_be_picked():
    table = run("explain", CLUSTER, "--pod", "ops/urgent").stdout
    assert "make room on n1, by evicting default/old" in table
    assert "small" not in table


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("urgent", "Did you mean 'ops/urgent'?"),
        ("default/smal", "Did you mean 'default/small'?"),
        ("old", "default/old is bound to n1"),
    ],
)
def test_a_wrong_pod_is_refused(name, message):
    result = run("explain", CLUSTER, "--pod", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_it_needs_some_input():
    result = moorage("explain")
    assert result.exit_code == 2
    assert "--kubeconfig" in result.stderr


def test_nothing_pending_is_an_empty_answer():
    assert answer("explain", [make_node()]) == {"pods": [], "groups": []}
    assert run("explain", [make_node()]).stdout == "No pod is pending.\n"


def test_five_thousand_nodes_stay_readable():
    nodes = [make_node(f"n{n:04}", cpu=["500m", "4", "8"][n % 3]) for n in range(5000)]
    table = run("explain", [*nodes, workload("Deployment", replicas=2)]).stdout
    assert len(table.splitlines()) < 20
    assert "fits on 3,333 of 5,000 nodes" in table
    assert "n0000, n0003 and 1,665 more  NodeResourcesFit  Insufficient cpu" in table
    assert "default/web-1: the same as default/web-0" in table


def test_offline_commands_do_not_import_a_kubernetes_client():
    code = "import sys, moorage_cli.explain, moorage_cli.simulate; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"kubernetes", "aiohttp"} & set(modules)


def job(name, size, **more):
    """The pods of a Job that is a gang."""
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": f"{name}-job", "uid": name}
    notes = {
        "scheduling.moorage.dev/gang": name,
        "scheduling.moorage.dev/gang-min-members": str(size),
    }
    more |= {"annotations": notes, "metadata": {"ownerReferences": [owner | {"controller": True}]}}
    return [make_pod(f"{name}-{i}", cpu=4, **more) for i in range(size)]


GANGS = ["--config", Path(__file__).parents[2] / "plugins/gang/examples/profile.yaml"]
NODES = [make_node(f"n{i}", cpu=4) for i in range(3)]


@pytest.mark.parametrize(
    ("objects", "fits", "says"),
    [
        pytest.param(job("a", 3), True, "gang default/a starts on n0, n1, n2", id="starts"),
        pytest.param(job("a", 5), False, "3 Insufficient cpu. It lacks room for 8 cpu", id="large"),
        pytest.param(job("a", 3)[1:], False, "has 2 of 3 members", id="incomplete"),
        pytest.param(
            [
                *job("a", 1, node="n0"),
                job("a", 1)[0] | {"metadata": job("a", 1)[0]["metadata"] | {"name": "late"}},
            ],
            True,
            "has its quorum",
            id="started",
        ),
    ],
)
def test_a_group_is_judged_whole(objects, fits, says):
    (group,) = answer("explain", [*NODES, *objects], *GANGS)["groups"]
    assert (group["group"], group["fits"]) == ("default/a", fits)
    assert says in group["message"]
    assert says in " ".join(run("explain", [*NODES, *objects], *GANGS).stdout.split())


def test_a_group_that_could_preempt_says_whom():
    objects = [*NODES, make_pod("old", cpu=4, node="n1"), *job("a", 3, priority=9)]
    (group,) = answer("explain", objects, *GANGS)["groups"]
    assert (group["fits"], group["victims"]) == (False, ["default/old"])
    assert sorted(group["nodes"].values()) == ["n0", "n1", "n2"]


@pytest.mark.parametrize("name", ["a", "default/a", "default/a-job"])
def test_pod_takes_a_job_or_a_group(name):
    result = answer("explain", [*NODES, *job("a", 2), *job("b", 2)], *GANGS, "--pod", name)
    assert [each["pod"] for each in result["pods"]] == ["default/a-0", "default/a-1"]
    assert [each["group"] for each in result["groups"]] == ["default/a"]
