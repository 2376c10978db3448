"""Plugins that wait for data or for time, in the offline commands."""

import json
import subprocess
import sys
from textwrap import dedent, indent

import pytest

from moorage.offline.simulate import timers
from moorage.runtime import driver
from moorage.testing import make_node, make_pod
from tests.docs.cookbook import plugin_file
from tests.unit.offline.support import answer, bound, make, pending, refusal, run, simulated, timing

CLUSTER = [make_node("n1"), make_node("n2"), make_pod("web", cpu=1)]
HEAD = """
import asyncio, time
from moorage import Kind, Plugin, Status, hookimpl

class Mine(Plugin):
"""
WINDOW = """
def __init__(self):
    self.opens = self.handle.now() + {seconds}
    {timer}

async def tick(self):
    while True:
        await self.handle.sleep(300)
        self.handle.activate(self.handle.pods.values())

@hookimpl
def pre_enqueue(self):
    if self.handle.now() < self.opens:
        return Status.pending("closed")
"""
TICKS = "self.handle.spawn(self.tick)"


@pytest.fixture
def mine(tmp_path):
    def write(body):
        (path := tmp_path / "mine.py").write_text(HEAD + indent(dedent(body), "    "))
        return f"--plugin={path}"

    return write


@pytest.mark.parametrize("command", ["simulate", "explain", "compare"])
def test_every_command_starts_and_stops_a_plugin_which_finds_what_was_given(mine, command):
    flag = mine("""
        @hookimpl
        async def start(self):
            policy = await self.handle.api.get(Kind("v1", "ConfigMap"), "policy", "default")
            metrics = Kind("metrics.k8s.io/v1beta1", "NodeMetrics", namespaced=False)
            await asyncio.to_thread(time.sleep, 0.01)
            await self.handle.sleep(3)
            self.hot = {each["metadata"]["name"] for each in await self.handle.api.list(metrics)}
            self.why = policy["data"]["why"]

        @hookimpl
        def filter(self, node):
            return Status.unresolvable(self.why) if node.name in self.hot else None

        @hookimpl
        async def stop(self):
            self.hot = None
            print("stopped")
    """)
    given = [make("metrics.k8s.io/v1beta1", "NodeMetrics", name) for name in ("n1", "n2")]
    given += [make("v1", "ConfigMap", "policy", data={"why": "hot"}), make("v1", "Secret", "s")]
    result = run(command, CLUSTER + given, flag, "-ojson")
    assert "0/2 nodes are available: 2 hot" in result.stdout
    assert result.stderr.count("stopped") == 1
    assert "no enabled plugin watches: 1 Secret\n" in result.stderr


def test_a_kind_that_is_first_read_during_a_replay_is_as_it_is_then(mine):
    flag = mine("""
        @hookimpl
        async def pre_bind(self):
            maps = await self.handle.api.list(Kind("v1", "ConfigMap"))
            print("found", [each["metadata"]["name"] for each in maps])
    """)
    stays = {"gone": timing(runs="1m"), "here": timing("1m"), "to-come": timing("1h")}
    maps = [make("v1", "ConfigMap", name, {"annotations": stay}) for name, stay in stays.items()]
    objects = [make_node(), make_pod(annotations=timing("10m")), *maps]
    assert "found ['here']" in run("simulate", objects, flag, "--replay").stderr


def test_a_mistake_at_the_start_is_shown_in_the_plugins_file(mine):
    flag = mine("""
        @hookimpl
        def start(self):
            self.handle.watch("ConfigMap")
    """)
    said = refusal(CLUSTER, flag)
    assert "plugin 'Mine' failed to start" in said
    assert 'Kind("v1", "ConfigMap")' in said
    assert "mine.py, line 9" in said


def test_a_thread_that_never_returns_does_not_keep_the_command_from_ending(mine):
    flag = mine("""
        start_timeout = 0.05

        @hookimpl
        async def start(self):
            await asyncio.to_thread(time.sleep, 3600)
    """)
    command = [sys.executable, "-c", "from moorage_cli.main import main; main()", "explain", flag]
    ended = subprocess.run(
        [*command, "-f-"], input=json.dumps(CLUSTER), capture_output=True, text=True, timeout=60
    )
    assert ended.returncode == 2
    assert "'Mine' failed to start: start timed out after 0.05s" in ended.stderr


def test_a_task_that_nothing_waits_for_gets_notes(mine, monkeypatch):
    monkeypatch.setattr(driver, "_REAL_SLEEP_SECONDS", 0.05)
    flag = mine("""
        def __init__(self):
            self.handle.spawn(self.poll)

        async def poll(self):
            while True:
                await asyncio.sleep(1)

        @hookimpl
        def filter(self):
            return None
    """)
    said = run("simulate", CLUSTER, flag).stderr
    assert 'plugin "Mine" was not waited for: it uses asyncio.sleep' in said
    assert "Use self.handle.sleep" in said
    assert "fetch that first in a start hook" in said


def test_a_start_that_lacks_its_decorator_gets_a_note(mine):
    flag = mine("""
        async def start(self):
            pass

        def stop(self):
            pass

        @hookimpl
        def post_bind(self):
            self.stop()
    """)
    said = run("explain", CLUSTER, flag).stderr
    assert said == 'Note: start of plugin "Mine" lacks @hookimpl, so it never runs\n'


def test_explain_solves_the_batch_that_simulate_does(tmp_path):
    flag, labels = f"--plugin={plugin_file('batch-solver', tmp_path)}", {"example.com/batch": "a"}
    objects = [make_node("n1", cpu=4), make_node("n2", cpu=4)]
    objects += [make_pod(f"p{at}", cpu=cpu, labels=labels) for at, cpu in enumerate([2, 2, 4])]
    assert bound(simulated(objects, flag)) == {"p0": "n2", "p1": "n2", "p2": "n1"}
    (explained,) = answer("explain", objects, flag, "--pod=p0")["pods"]
    assert [node for node, of in explained["feasible"].items() if of["scores"]] == ["n2"]


def test_a_failed_prefetch_is_the_reason_in_both_commands(mine):
    flag = mine("""
        @hookimpl
        def prefetch_key(self, pod):
            return pod.uid

        @hookimpl
        async def prefetch(self):
            raise OSError("no route")
    """)
    why = 'running Prefetch plugin "Mine": OSError: no route'
    assert pending(simulated(CLUSTER, flag, "--replay")) == {"web": why}
    assert why in answer("explain", CLUSTER, flag)["pods"][0]["message"]


def test_a_replay_runs_on_to_a_plugins_timer(tmp_path):
    flag = f"--plugin={plugin_file('time-window', tmp_path)}"
    objects = [make_node(), make_pod(labels={"example.com/deferrable": "yes"})]
    objects[1]["metadata"]["creationTimestamp"] = "2026-03-01T20:00:00Z"
    assert simulated(objects, flag, "--replay")["bound"][0]["boundAt"] == 2 * 3600
    assert '"Night" keeps pods pending and still has a timer set; --replay' in (
        run("simulate", objects, flag).stderr
    )


def test_a_replay_follows_a_timer_that_is_set_again_and_again_but_not_for_ever(mine, monkeypatch):
    monkeypatch.setattr(timers, "_MOST_TIMERS", 20)
    soon = simulated(CLUSTER, mine(WINDOW.format(seconds=3600, timer=TICKS)), "--replay")
    assert soon["bound"][0]["boundAt"] == 3600

    late = mine(WINDOW.format(seconds=3 * 3600, timer=TICKS))
    given_up = run("simulate", CLUSTER, late, "--replay")
    assert "0 pods bound" in given_up.stdout
    assert "--until DURATION goes on" in given_up.stderr
    assert simulated(CLUSTER, late, "--until=4h")["bound"][0]["boundAt"] == 3 * 3600


def test_a_long_wait_for_a_timer_costs_few_attempts_and_a_silent_one_counts(mine):
    flag = mine("""
        def __init__(self):
            self.closed = Status.unresolvable("closed")
            self.handle.call_later(5 * 86400, lambda: setattr(self, "closed", None))

        @hookimpl
        def pre_filter(self):
            print("tried")
            return self.closed
    """)
    result = run("simulate", CLUSTER, flag, "--replay", "-ojson")
    assert 0 <= json.loads(result.stdout)["bound"][0]["boundAt"] - 5 * 86400 <= 330
    assert result.stderr.count("tried") < 10


def test_a_poller_that_keeps_no_pod_pending_does_not_prolong_a_replay(mine):
    flag = mine("""
        @hookimpl
        def start(self):
            self.handle.spawn(self.poll)

        async def poll(self):
            while True:
                await self.handle.sleep(15)
                print("polled")
    """)
    result = run("simulate", [make_node(), make_pod(cpu=999)], flag, "--replay")
    assert result.stderr.count("polled") < 30


@pytest.mark.parametrize("command", ["simulate", "compare"])
def test_until_ends_a_replay_early(mine, command):
    pods = [make_pod(name, annotations=timing(name)) for name in ("1h", "2h", "3h")]
    flag = mine(WINDOW.format(seconds=0, timer=""))
    result = run(command, [make_node(), *pods], flag, "--until=2h", "-ojson")
    outcome = json.loads(result.stdout)
    assert list(bound(outcome.get("runs", [outcome])[-1])) == ["1h", "2h"]
    assert "--until ended the replay while more was to arrive" in result.stderr


@pytest.mark.parametrize(("until", "advice"), [("7d", "such as 15s"), ("-1h", "between 0s and")])
def test_until_takes_a_duration(until, advice):
    assert advice in refusal(CLUSTER, f"--until={until}")
