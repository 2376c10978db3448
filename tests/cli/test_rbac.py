import tomllib
from pathlib import Path

import pytest
import yaml

from moorage.model.rights import READS
from moorage.offline.rbac import granted_by
from tests.unit.offline.support import moorage, write_config

ROOT = Path(__file__).parents[2]
PACKAGES = sorted(path.parents[1] for path in ROOT.glob("plugins/*/deploy/rbac.yaml"))
PLUGIN = """
from moorage import Kind, Plugin, hookimpl

WIDGET, MAP = Kind("example.com/v1", "Widget"), Kind("v1", "ConfigMap")

class Tidy(Plugin):
    def __init__(self):
        print("its own output")
        {init}

    @hookimpl
    async def start(self):
        {start}

    @hookimpl
    def filter(self):
        return None
"""


@pytest.fixture
def rbac(tmp_path):
    def run(init="pass", *flags, start="pass"):
        (tmp_path / "tidy.py").write_text(PLUGIN.format(init=init, start=start))
        return moorage("rbac", "--plugin", tmp_path / "tidy.py", *flags)

    return run


def printed(result):
    assert result.exit_code == 0, result.stderr
    return list(yaml.safe_load_all(result.stdout))


def in_file(path):
    return granted_by(yaml.safe_load_all(path.read_text()))


def test_the_default_profile_needs_nothing_more():
    result = moorage("rbac")
    assert (printed(result), result.stderr) == ([], "Note: the shipped roles are enough\n")


@pytest.mark.parametrize("package", PACKAGES, ids=lambda path: path.name)
def test_a_packages_shipped_role_is_what_its_plugins_declare(package, tmp_path):
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    enabled = [{"name": name} for name in project["entry-points"]["moorage.plugins"]]
    config = write_config(tmp_path / "all.yaml", {"plugins": {"multiPoint": {"enabled": enabled}}})
    declared = granted_by(printed(moorage("rbac", "--config", config)))
    assert (
        in_file(package / "deploy/rbac.yaml") - in_file(ROOT / "config/deploy/rbac.yaml")
        == declared
    )


def test_the_dry_runs_role_is_the_reads_of_the_shipped_one():
    reads = {right for right in in_file(ROOT / "config/deploy/rbac.yaml") if right.verb in READS}
    assert in_file(ROOT / "config/dry-run/rbac.yaml") == reads


@pytest.mark.parametrize(
    ("call", "namespace", "rule"),
    [
        ("watch(WIDGET)", None, {"resources": ["widgets"], "verbs": ["list", "watch"]}),
        ("watch(WIDGET, poll_seconds=5)", None, {"verbs": ["list"]}),
        ("watch(MAP, namespace='ops', name='y')", "ops", {"resourceNames": ["y"]}),
        ("needs(WIDGET, 'patch', subresource='status')", None, {"resources": ["widgets/status"]}),
        ("needs(MAP, 'update', 'get', namespace='ops')", "ops", {"verbs": ["get", "update"]}),
        ("needs(Kind('v1', 'Pod'), 'get', 'patch')", None, {"apiGroups": [""], "verbs": ["patch"]}),
    ],
)
def test_a_role_is_as_narrow_as_the_call(rbac, call, namespace, rule):
    role, binding = printed(rbac(f"self.handle.{call}"))
    kind = "Role" if namespace else "ClusterRole"
    assert (role["kind"], role["metadata"].get("namespace")) == (kind, namespace)
    [granted] = role["rules"]
    assert granted.items() >= rule.items()
    assert (binding["kind"], binding["metadata"]) == (f"{kind}Binding", role["metadata"])
    assert binding["roleRef"].items() >= {"kind": kind, "name": "moorage-plugin-tidy"}.items()


@pytest.mark.parametrize(
    ("flags", "verbs", "account"),
    [
        ([], ["get", "delete"], ("moorage-system", "moorage")),
        (["--dry-run"], ["get"], ("moorage-dry-run", "moorage-dry-run")),
        (["--service-account=ops:sched"], ["get", "delete"], ("ops", "sched")),
    ],
)
def test_who_gets_what(rbac, flags, verbs, account):
    role, binding = printed(rbac("self.handle.needs(WIDGET, 'get', 'delete')", *flags))
    [subject] = binding["subjects"]
    assert (role["rules"][0]["verbs"], (subject["namespace"], subject["name"])) == (verbs, account)


def test_a_start_that_fails_without_its_cluster_is_noted_and_its_watches_count(rbac):
    result = rbac(start="self.handle.watch(WIDGET); await self.handle.api.get(MAP, 'absent')")
    assert len(printed(result)) == 2
    assert "may be missing: profile 'moorage': plugin 'Tidy' failed to start" in result.stderr


@pytest.mark.parametrize(
    ("init", "flags", "why"),
    [
        ("self.handle.needs(WIDGET, 'write')", [], "Give one or more of get, list"),
        ("self.handle.needs(WIDGET)", [], "Give one or more of get, list"),
        ("self.handle.needs('widgets', 'get')", [], "is not a Kind"),
        ("self.handle.needs(MAP, 'get', namespace='A')", [], "cannot be the name of a namespace"),
        ("pass", ["--service-account=ops/sched"], "is not NAMESPACE:NAME"),
    ],
)
def test_mistakes_are_refused(rbac, init, flags, why):
    result = rbac(init, *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert why in result.stderr
