import json
import subprocess
import sysconfig
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def simulate(cluster):
    moorage = Path(sysconfig.get_path("scripts"), "moorage")
    argv = [moorage, "simulate", "--config", "profile.yaml", "-f", cluster, "-o", "json"]
    return json.loads(subprocess.check_output(argv, cwd=EXAMPLES))


def test_the_gang_that_fits_starts_and_the_other_holds_nothing():
    result = simulate("cluster.yaml")
    assert {entry["pod"] for entry in result["bound"]} == {"default/small-0", "default/small-1"}
    assert len(result["pending"]) == 3
    assert all("gang default/large found room for" in e["message"] for e in result["pending"])


def test_each_gang_takes_the_tightest_rack():
    result = simulate("racks.yaml")
    assert [entry["node"] for entry in result["bound"]] == ["b1", "b2", "a1", "a2", "a3"]
    assert "3 of 4 members in the best rack, a" in result["pending"][0]["message"]
