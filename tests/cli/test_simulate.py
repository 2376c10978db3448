import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

from moorage.testing import make_node, make_pod
from tests.unit.offline.support import (
    bound,
    make,
    moorage,
    pending,
    refusal,
    run,
    simulated,
    workload,
    write_config,
)

EXAMPLE = Path(__file__).parents[2] / "config/examples/cluster.yaml"
HOLDER = """
from moorage import Kind, Plugin, Status, hookimpl

class Holder(Plugin):
    def __init__(self):
        print("a plugin's own output")
        self.handle.watch(Kind("example.com/v1", "Hold"), self.parse).subscribe(self.hold)

    def parse(self, obj):
        return obj["metadata"]["name"], int(obj["spec"]["cpu"])

    def hold(self, old, new):
        name, cpu = new
        containers = [{"resources": {"requests": {"cpu": cpu}}}]
        spec = {"schedulerName": "moorage", "containers": containers}
        pod = {"metadata": {"name": name, "namespace": "default", "uid": name}, "spec": spec}
        self.handle.call_later(0, lambda: self.handle.put_placeholder(pod))

    @hookimpl
    def pre_bind(self, pod):
        return Status.skip_bind() if pod.placeholder else None
"""
BROKEN = """
from moorage import Plugin, Status, hookimpl

class Broken(Plugin):
    @hookimpl
    def pre_filter(self):
        return Status.error("no answer")
"""


def test_the_example_does_what_its_comment_says():
    outcome = simulated(EXAMPLE.read_text())
    assert sorted(bound(outcome).values()) == ["gpu-b", "large-b", "large-b", "small-a", "small-a"]
    assert outcome["preempted"] == ["default/batch"]
    assert list(pending(outcome)) == ["warehouse"]
    assert not simulated(EXAMPLE.read_text().replace("96Gi", "48Gi"))["pending"]


def test_an_error_is_logged_once_however_often_the_pod_is_tried(tmp_path, caplog):
    (plugin := tmp_path / "broken.py").write_text(BROKEN)
    moorage("simulate", "-f", EXAMPLE, "--plugin", plugin)
    assert sum("default/warehouse" in message for message in caplog.messages) == 1


def test_the_table_names_every_pod():
    result = moorage("simulate", "-f", EXAMPLE)
    assert (result.exit_code, result.stderr) == (0, "")
    assert "default/batch  gpu-b  default/train" in result.stdout
    assert "default/warehouse  0/3 nodes are available" in result.stdout
    assert "5 pods bound, 1 pending, 1 preempted" in result.stdout


def test_fail_on_pending():
    assert run("simulate", [make_node(), make_pod()], "--fail-on-pending").exit_code == 0
    assert run("simulate", [make_node(), make_pod(cpu=9)], "--fail-on-pending").exit_code == 1


def test_a_seed_gives_the_same_result_in_any_process(tmp_path):
    objects = [*(make_node(f"n{n}") for n in range(20)), workload("Deployment", replicas=5)]
    (tmp_path / "c.json").write_text(json.dumps(objects))
    argv = [Path(sys.executable).with_name("moorage"), "simulate", "-f", tmp_path, "-o", "json"]
    elsewhere = json.loads(subprocess.check_output([*argv, "--seed", "3"]))
    assert simulated(objects, "--seed", 3) == elsewhere != simulated(objects, "--seed", 4)


def test_a_lone_profile_takes_all_and_among_several_the_name_decides(tmp_path):
    objects = [
        make_node(),
        make_pod("ours", schedulerName="a"),
        make_pod("stray", schedulerName="c"),
    ]
    assert list(bound(simulated(objects))) == ["ours", "stray"]
    config = write_config(tmp_path / "two.yaml", {"schedulerName": "a"}, {"schedulerName": "b"})
    outcome = simulated(objects, "--config", config)
    assert list(bound(outcome)) == ["ours"]
    assert 'no profile takes this pod: its schedulerName is "c"' in pending(outcome)["stray"]


def test_a_gated_pod_says_what_it_waits_for():
    outcome = simulated([make_node(), make_pod(schedulingGates=[{"name": "quota"}])])
    assert "quota" in pending(outcome)["pod"]


def test_no_extender_is_called(tmp_path):
    extender = {"urlPrefix": "http://extender.invalid", "filterVerb": "filter"}
    config = write_config(tmp_path / "c.yaml", {"schedulerName": "moorage"}, extenders=[extender])
    result = run("simulate", [make_node(), make_pod()], "--config", config)
    assert "1 pod bound" in result.stdout
    assert "call no extender" in result.stderr


def test_placeholders_and_plugins_warnings_are_shown_apart(tmp_path):
    (plugin := tmp_path / "holder.py").write_text(HOLDER)
    sizes = {"fits": 2, "large": 99, "broken": "two"}
    holds = [make("example.com/v1", "Hold", name, spec={"cpu": cpu}) for name, cpu in sizes.items()]
    outcome = simulated([make_node(), *holds], "--plugin", plugin)
    assert outcome["bound"] == outcome["pending"] == []
    fits, large = outcome["placeholders"]
    assert (fits["name"], fits["node"], large["node"]) == ("default/fits", "n1", None)
    assert "Insufficient cpu" in large["message"]
    assert [warning["regarding"] for warning in outcome["warnings"]] == ["Hold default/broken"]
    table = run("simulate", [make_node(), *holds], "--plugin", plugin).stdout
    assert "default/fits" in table
    assert "Hold default/broken" in table
    miscased = make("example.com/v1", "hold", "h")
    assert "write kind: Hold" in refusal([miscased], "--plugin", plugin)


def test_many_pending_pods_are_grouped_by_cause():
    table = run("simulate", [make_node(), workload("Deployment", replicas=108)]).stdout
    assert "100  Insufficient cpu  default/web-10, default/web-100 and 98 more" in table


def test_a_cause_is_shown_whole_whatever_its_punctuation(tmp_path):
    reason = "node(s) had 1 fan, 2 pumps. Too hot"
    (plugin := tmp_path / "hot.py").write_text(
        "from moorage import Plugin, Status, hookimpl\n"
        "class Hot(Plugin):\n"
        "    @hookimpl\n"
        f"    def filter(self): return Status.unresolvable({reason!r})\n"
    )
    objects = [make_node(), workload("Deployment", replicas=100)]
    assert f"100  {reason}  default/web-" in run("simulate", objects, "--plugin", plugin).stdout


def test_names_stay_text_in_a_terminal():
    result = run(
        "simulate",
        [make_node("[/red]\x1b[2J:smile:"), make_pod(node="\x1b]0;x\x07"), make_pod("b")],
    )
    assert r"[/red]\x1b[2J:smile:" in result.stdout
    assert r"\x1b]0;x\x07" in result.stderr


def test_progress_shows_on_a_terminal_and_stays_off_stdout():
    ours, theirs = pty.openpty()
    argv = [Path(sys.executable).with_name("moorage"), "simulate", "-f", EXAMPLE, "-o", "json"]
    stdout = subprocess.check_output(argv, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert b"5/6" in shown
    assert len(json.loads(stdout)["bound"]) == 5
