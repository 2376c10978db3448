import runpy
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from moorage.testing import Harness, make_node, make_pod
from moorage_cli.main import main


@pytest.fixture
def new_plugin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: CliRunner().invoke(main, ["new-plugin", "--", name])


@pytest.mark.parametrize(
    ("name", "module", "plugin"),
    [
        ("node-pool", "moorage_node_pool", "NodePool"),
        ("GPUPool_v2", "moorage_gpu_pool_v2", "GPUPoolV2"),
        ("moorage-pool", "moorage_pool", "Pool"),
        ("class", "moorage_class", "Class"),
        ("json", "moorage_json", "Json"),
        ("yes", "moorage_yes", "Yes"),
        ("none", "moorage_none", "NonePlugin"),
        ("status", "moorage_status", "StatusPlugin"),
        ("harness", "moorage_harness", "HarnessPlugin"),
    ],
)
def test_any_reasonable_name_gives_a_working_plugin(new_plugin, name, module, plugin):
    done = new_plugin(name)
    assert f"pytest {name}\n" in done.stdout
    project = tomllib.loads(Path(name, "pyproject.toml").read_text())["project"]
    assert project["entry-points"] == {"moorage.plugins": {plugin: f"{module}:{plugin}"}}
    assert project["dependencies"] == []
    cls = runpy.run_path(f"{name}/{module}/__init__.py")[plugin]
    harness = Harness(cls, config=Path(name, "profile.yaml"), nodes=[make_node()])
    verdict = harness.verdicts(make_pod(labels={"example.com/pool": "gpu"}))["n1"]
    assert verdict.message == "node(s) were in another pool"


@pytest.mark.parametrize(
    ("name", "why"),
    [
        *(
            (name, "cannot name a plugin")
            for name in ("", ".", "../up", "a/b", "a b", "3d", "-x", "x-", "é", "a\n", "a" * 64)
        ),
        ("node-ports", "a plugin NodePorts is already installed, by moorage"),
        ("builtin", "a module moorage_builtin is already installed"),
    ],
)
def test_other_names_are_refused_and_nothing_is_written(new_plugin, name, why):
    done = new_plugin(name)
    assert done.exit_code == 2
    assert why in done.stderr
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("existing", ["pool", "pool/README.md"])
def test_nothing_is_overwritten(new_plugin, existing):
    path = Path(existing)
    path.parent.mkdir(exist_ok=True)
    path.write_text("mine")
    done = new_plugin("pool")
    assert (done.exit_code, path.read_text()) == (2, "mine")
    assert "./pool already exists" in done.stderr


def test_an_empty_folder_is_filled(new_plugin):
    Path("pool").mkdir()
    assert new_plugin("pool").exit_code == 0
    assert Path("pool/README.md").read_text().startswith("# Pool\n")
