import json

import pytest
from click.testing import CliRunner

from moorage_cli.main import main
from tests.unit.config.support import POOL, install


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    install(tmp_path, "listed_broken", "import missing_dependency", Broken="Pool")
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "pool.py").write_text(POOL)
    return lambda *args: CliRunner().invoke(main, ["plugins", "--plugin", str(file), *args])


def test_json_has_each_plugins_package_and_points(plugins):
    listed = {p["name"]: p for p in json.loads(plugins("-o", "json").stdout)["plugins"]}
    assert listed["DefaultBinder"]["package"].startswith("moorage ")
    assert listed["DefaultBinder"]["points"] == ["bind"]
    assert listed["Pool"]["package"].endswith("pool.py")
    assert [name for name, plugin in listed.items() if "error" in plugin] == ["Broken"]


def test_the_table_says_which_are_broken_and_why(plugins):
    done = plugins()
    assert done.exit_code == 0
    assert "NodeResourcesBalancedAllocation" in done.stdout
    assert "BROKEN" in next(row for row in done.stdout.splitlines() if row.startswith("Broken"))
    assert "No module named 'missing_dependency'" in done.stdout
