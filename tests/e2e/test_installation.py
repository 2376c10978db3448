"""The project as users install it: outside the checkout, into an environment of their own."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from moorage.testing import make_node, make_pod

ROOT = Path(__file__).parents[2]
PACKAGES = {
    "gang": "Coscheduling",
    "numa": "NodeResourceTopologyMatch",
    "quota": "CapacityScheduling",
    "reservation": "Reservation",
    "sandbox": "BatchSandbox",
}


def run(*argv, cwd):
    return subprocess.run(argv, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def pip(environment, *args):
    python = environment / "bin/python"
    return run(sys.executable, "-m", "pip", f"--python={python}", *args, cwd=environment)


def install(environment, requirement):
    pins = f"--constraint={ROOT / 'constraints.txt'}"
    pip(environment, "install", "--quiet", "--no-compile", pins, requirement)


def check_that_it_simulates_and_runs(environment, live):
    moorage = environment / "bin/moorage"
    cluster = environment / "cluster.json"
    objects = [make_node(), make_pod("web")]
    cluster.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    result = json.loads(run(moorage, "simulate", "-f", cluster, "-o", "json", cwd=environment))
    assert result["bound"] == [{"pod": "default/web", "node": "n1"}]

    live.create(*objects)
    process = live.start_moorage(executable=moorage)
    assert live.wait_bound(objects[1]) == "n1"
    process.kill()
    for obj in objects:
        live.delete(obj)


@pytest.mark.timeout(600)
def test_it_installs_from_a_wheel_and_from_git_and_takes_each_plugin_package(live, tmp_path):
    environment = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", environment, cwd=tmp_path)
    run(sys.executable, "-m", "build", "--no-isolation", f"--outdir={tmp_path}", cwd=ROOT)
    install(environment, *tmp_path.glob("moorage-*.whl"))
    check_that_it_simulates_and_runs(environment, live)

    pip(environment, "uninstall", "--quiet", "--yes", "moorage")
    install(environment, f"git+{ROOT.as_uri()}")
    check_that_it_simulates_and_runs(environment, live)

    for package, plugin in PACKAGES.items():
        install(environment, ROOT / "plugins" / package)
        listed = run(environment / "bin/moorage", "plugins", "-o", "json", cwd=environment)
        assert [name for name in PACKAGES.values() if f'"{name}"' in listed] == [plugin]
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": plugin}]}}}],
        }
        (environment / "config.json").write_text(json.dumps(config))
        simulate = "simulate", "-f", "cluster.json", "--config", "config.json", "--fail-on-pending"
        run(environment / "bin/moorage", *simulate, cwd=environment)
        pip(environment, "uninstall", "--quiet", "--yes", f"moorage-{package}")
