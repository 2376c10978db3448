"""What ships: the example, the manifests and the package's own metadata."""

import asyncio
import json
import re
import tomllib

import yaml
from click.testing import CliRunner

from moorage_cli.main import main
from plugins.reservation.tests.support import ROOT, owner, reservation, started, task

PROFILE = ROOT / "examples/profile.yaml"


def run(command, path, *more):
    arguments = [command, "-f", str(path), "--config", str(PROFILE), "-o", "json", *more]
    result = CliRunner().invoke(main, arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_example():
    outcome = run("simulate", ROOT / "examples/cluster.yaml")
    assert [bound["pod"] for bound in outcome["bound"]] == ["default/database-0"]
    assert [pending["pod"] for pending in outcome["pending"]] == ["default/batch"]


def test_the_timed_example():
    outcome = run("simulate", ROOT / "examples/launch.yaml", "--replay")
    hours = [(stay["job"], stay["boundAt"] / 3600) for stay in outcome["placements"]]
    launch = ("default/launch", 12)
    assert hours == [("default/tuning", 7), launch, launch, ("default/notebook", 14)]
    assert outcome["warnings"] == []


async def test_explain_offers_the_holds_of_a_dump_to_owners_alone(tmp_path):
    h = await started(reservation(task(cpu="4")))
    h.cluster.disconnect()
    stranger = owner("stranger", labels={"app": "web"})
    dump = [*h.cluster.objects("Node"), *h.cluster.objects("Reservation"), owner(), stranger]
    (tmp_path / "dump.yaml").write_text(yaml.safe_dump_all(dump))

    pods = await asyncio.to_thread(run, "explain", tmp_path / "dump.yaml")
    feasible = {pod["pod"]: list(pod["feasible"]) for pod in pods["pods"]}
    assert feasible == {"default/owner": ["n1"], "default/stranger": []}


async def test_the_readmes_reservation_is_valid():
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (shown,) = [doc for doc in map(yaml.safe_load, blocks) if doc.get("kind") == "Reservation"]
    h = await started(shown)
    assert h.cluster.objects("Reservation")[0]["status"]["reason"] == "Unschedulable"


def test_the_component_lists_every_manifest():
    component = yaml.safe_load((ROOT / "deploy/kustomization.yaml").read_text())
    manifests = {path.name for path in (ROOT / "deploy").iterdir()} - {"kustomization.yaml"}
    assert (component["kind"], set(component["resources"])) == ("Component", manifests)


def test_r11_it_depends_on_released_packages_alone():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in project["dependencies"]:
        assert re.fullmatch(r"[a-z-]+>=[\d.]+", requirement)
