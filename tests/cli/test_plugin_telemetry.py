"""What the offline commands tell of a plugin: its faults, its log, its notes and its time."""

import itertools
import json
import re
import time

import pytest

from moorage.testing import make_node, make_pod
from tests.docs.cookbook import plugin_file
from tests.unit.offline.support import answer, run

NODES = [make_node("n1"), make_node("n2", annotations={"example.com/celsius": "91"})]
PODS = [make_pod(f"p{number}") for number in range(20)]


@pytest.fixture
def flag(tmp_path):
    def write(*hooks):
        body = "".join(f"    @hookimpl\n    {hook}\n" for hook in hooks)
        (path := tmp_path / "mine.py").write_text(
            "import asyncio, logging, time\n"
            "from moorage import Plugin, Status, hookimpl\n"
            "log = logging.getLogger(__name__)\n"
            f"class Mine(Plugin):\n{body}"
        )
        return f"--plugin={path}"

    return write


@pytest.mark.parametrize("command", ["simulate", "compare", "explain"])
def test_a_crash_is_told_once_with_a_count_and_can_set_the_exit_code(command, flag):
    crash = flag("def filter(self, pod, node): node.labels[pod.name]")
    result = run(command, NODES + PODS, crash)
    assert (result.exit_code, result.stderr.count("Traceback")) == (0, 1)
    assert re.search(r'Traceback.*\n *File ".*mine.py"', result.stderr)
    assert re.search(r'"Mine" failed \d+ times at Filter, for 20 pods: KeyError', result.stderr)
    assert command == "explain" or re.search(r"Plugin Mine failed \d+ times", result.stdout)
    assert run(command, NODES + PODS, crash, "--fail-on-error").exit_code == 1
    sound = flag("def filter(self): return Status.unschedulable('no')")
    assert run(command, NODES + PODS, sound, "--fail-on-error").exit_code == 0


def test_each_kind_of_fault_is_counted_apart(flag):
    plugin = flag(
        "def pre_filter(self, pod): return False if pod.name < 'p2' else None",
        "def post_bind(self, pod): 1 / 0 if pod.name == 'p2' else pod.spec['absent']",
    )
    result = run("simulate", NODES + PODS, plugin, "-o", "json")
    outcome = json.loads(result.stdout)
    found = [(e["extensionPoint"], len(e["pods"]), e["message"][:8]) for e in outcome["errors"]]
    assert sorted(found) == [
        ("PostBind", 1, "ZeroDivi"),
        ("PostBind", 7, "KeyError"),
        ("PreFilter", 12, "it retur"),
    ]
    assert outcome["summary"]["errors"] == sum(each["count"] for each in outcome["errors"])
    assert result.stderr.count(" ERROR ") == 3


def test_a_changed_pod_is_noted_and_placed_as_in_a_cluster(flag):
    plugin = flag("def pre_filter(self, pod): pod.spec['hostname'] = 'mine'")
    result = run("simulate", NODES + PODS, plugin)
    assert 'Note: plugin "Mine" has a mistake at PreFilter: it changed pod.spec' in result.stderr
    assert (result.stderr.count(" WARNING "), "20 pods bound" in result.stdout) == (1, True)


@pytest.mark.parametrize("command", ["simulate", "compare", "explain"])
def test_a_plugins_logger_obeys_v_and_a_librarys_does_not(command, flag):
    plugin = flag(
        "def pre_filter(self): log.info('hello'); logging.getLogger('lib').debug('token')",
        "def filter(self, node): log.debug('look', extra={'load': 0.5})",
    )
    quiet, loud = (run(command, [*NODES, make_pod()], plugin, "-v", v).stderr for v in (0, 4))
    hello = 'INFO hello plugin="Mine" extension_point="PreFilter" pod="default/pod"\n'
    assert quiet.split(" ", 1)[1] == hello
    assert hello in loud
    assert (
        'look plugin="Mine" node="n2" extension_point="Filter" pod="default/pod" load=0.5' in loud
    )
    assert "token" not in loud


def test_v_4_names_who_objected_and_v_5_every_hook():
    objects = [*NODES, make_pod("big", cpu=99), make_pod("small")]
    four, five = (run("simulate", objects, f"-v={level}").stderr for level in (4, 5))
    assert 'pod="default/big" plugin="NodeResourcesFit" extension_point="Filter"' in four
    assert re.search(r'Bound default/small to n. pod="default/small" node="n." profile=', four)
    assert ("DefaultBinder at Bind" in four, "DefaultBinder at Bind" in five) == (False, True)


def test_explain_shows_a_plugins_notes(tmp_path):
    objects, plugin = [*NODES, make_pod()], f"--plugin={plugin_file('telemetry', tmp_path)}"
    (pod,) = answer("explain", objects, plugin)["pods"]
    assert pod["notes"] == [{"plugin": "CoolNodes", "node": "n2", "text": "91°C is over 80°C"}]
    assert re.search(r"CoolNodes +n2 +91°C is over 80°C", run("explain", objects, plugin).stdout)


def test_timings_charge_each_hook_its_own_time(flag, monkeypatch):
    """The plugin moves the clock itself, and runs its own filter from its pre_filter."""
    now, tick = [0.0], itertools.count()
    monkeypatch.setattr(time, "perf_counter", lambda: now[0] + next(tick) * 1e-9)
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))
    plugin = flag(
        "def pre_filter(self, state, pod): time.sleep(1); "
        "self.handle.run_filters(pod, self.handle.nodes, state)",
        "def filter(self): time.sleep(10)",
        "async def pre_bind(self): time.sleep(2); await asyncio.sleep(0); time.sleep(3)",
    )
    objects = [*NODES, make_pod()]
    timings = answer("simulate", objects, plugin, "--timings")["timings"]
    slowest = [(h["plugin"], h["hook"], h["calls"], round(h["seconds"])) for h in timings["hooks"]]
    assert slowest[:3] == [
        ("Mine", "filter", 2, 40),
        ("Mine", "pre_bind", 1, 5),
        ("Mine", "pre_filter", 1, 1),
    ]
    assert round(timings["seconds"]) == 46
    table = run("simulate", objects, plugin, "--timings").stdout
    assert re.search(r"Mine +filter +2 +20,000,000 +40.000 +87.0%", table)
    assert "timings" not in answer("simulate", objects, plugin)


def test_plugin_takes_an_installed_name():
    gang = {
        "scheduling.moorage.dev/gang": "g",
        "scheduling.moorage.dev/gang-min-members": "2",
    }
    objects = [*NODES, make_pod(labels=gang, annotations=gang)]
    assert not answer("simulate", objects)["pending"]
    assert answer("simulate", objects, "--plugin", "Coscheduling")["pending"]
    assert answer("explain", objects, "--plugin", "TaintToleration") == answer("explain", objects)


def test_a_name_that_is_not_installed_may_lack_its_entry_point():
    result = run("simulate", NODES, "--plugin", "GpuShare")
    assert result.exit_code == 2
    assert '"your_module:GpuShare" under [project.entry-points."moorage.plugins"]' in result.stderr
