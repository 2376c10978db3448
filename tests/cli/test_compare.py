from moorage.testing import make_node, make_pod
from tests.unit.offline.support import (
    answer,
    packing_config,
    run,
    simulated,
    timing,
    workload,
    write_config,
)

CLUSTER = [
    make_node("n1"),
    make_node("n2"),
    workload("Job", pod=make_pod(cpu="2"), parallelism=2),
    make_pod("large", cpu="8"),
]
NOWHERE = """
from moorage import Plugin, Status, hookimpl

class Nowhere(Plugin):
    @hookimpl
    def filter(self):
        return Status.unresolvable("no")
"""


def test_each_run_is_what_simulate_gives(tmp_path):
    pack = packing_config(tmp_path)
    first, second = answer("compare", CLUSTER, "--config", pack, "--config", "default")["runs"]
    assert first == {"config": "pack.yaml"} | simulated(CLUSTER, "--config", pack)
    assert second == {"config": "default"} | simulated(CLUSTER)


def test_a_lone_config_stands_beside_the_default(tmp_path):
    table = run("compare", CLUSTER, "--config", packing_config(tmp_path)).stdout
    rows = [line.split() for line in table.splitlines()]
    assert rows[0] == ["default", "pack.yaml"]
    assert ["Pods", "pending", "1", "0"] in rows
    assert ["cpu", "utilisation", "25.0%", "75.0%"] in rows


def test_a_plugin_is_compared_with_its_absence(tmp_path):
    (plugin := tmp_path / "nowhere.py").write_text(NOWHERE)
    runs = answer("compare", CLUSTER, "--plugin", plugin)["runs"]
    assert {r["config"]: len(r["bound"]) for r in runs} == {"default": 2, "default + Nowhere": 0}


def test_configs_of_one_name_stay_apart(tmp_path):
    pack = packing_config(tmp_path)
    runs = answer("compare", CLUSTER, "--config", pack, "--config", pack)["runs"]
    assert [r["config"] for r in runs] == [str(pack), f"{pack} (2)"]


def test_a_config_that_takes_no_pod_says_so(tmp_path):
    two = write_config(tmp_path / "two.yaml", {"schedulerName": "a"}, {"schedulerName": "b"})
    said = run("compare", CLUSTER, "--config", two).stderr
    assert "two.yaml: no profile has the schedulerName of 3 pods: moorage" in said


def test_there_must_be_something_to_compare():
    result = run("compare", CLUSTER)
    assert result.exit_code == 2
    assert "nothing to compare" in result.stderr


def test_a_config_that_throws_work_away_does_not_look_better(tmp_path):
    plugins = {"multiPoint": {"disabled": [{"name": "DefaultPreemption"}]}}
    gentle = write_config(tmp_path / "gentle", {"schedulerName": "moorage", "plugins": plugins})
    long = make_pod("long", cpu=8, annotations=timing(runs="10h"))
    urgent = make_pod("urgent", namespace="b", cpu=1, priority=9, annotations=timing("9h", "1h"))
    table = run("compare", [make_node(), long, urgent], "--replay", "--config", gentle).stdout
    rows = [" ".join(line.split()) for line in table.splitlines()]
    for row in (
        "Jobs finished 1 of 2 2 of 2",
        "cpu-hours lost to preemption 72 0",
        "Job wait, max never 1h",
        "Job delay, mean 1 never, others 0s 30m",
        "b gentle 1 0 1h 1h 1h 1h 1 0",
        "default default/long dropped pod long was preempted, and nothing made it again",
    ):
        assert row in rows
    assert "default leaves 1 more job undone" in table
    assert "default throws away 72 more cpu-hours" in table
