from moorage.testing import make_node, make_pod
from tests.unit.offline.support import (
    answer,
    packing_config,
    run,
    simulated,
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
