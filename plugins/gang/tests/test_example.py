import json
import subprocess
import sysconfig
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_gang_that_fits_starts_and_the_other_holds_nothing():
    moorage = Path(sysconfig.get_path("scripts"), "moorage")
    argv = [moorage, "simulate", "--config", "profile.yaml", "-f", "cluster.yaml", "-o", "json"]
    result = json.loads(subprocess.check_output(argv, cwd=EXAMPLES))
    assert {entry["pod"] for entry in result["bound"]} == {"default/small-0", "default/small-1"}
    assert len(result["pending"]) == 3
    assert all("gang default/large found room for" in e["message"] for e in result["pending"])
