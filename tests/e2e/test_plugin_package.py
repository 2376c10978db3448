"""A plugin in a package of its own, on the real API server."""

import json
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from moorage.testing import make_node, make_pod

BACKOFF = 5
UP_TO_PRE_BIND = [
    "pre_enqueue",
    "queue_sort",
    "pre_filter",
    "filter",
    "pre_score",
    "score",
    "normalize_score",
    "reserve",
    "permit",
    "pre_bind",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    package = Path(__file__).with_name("recorder_package")
    install = ["pip", "install", "--quiet", "--no-build-isolation", f"--target={folder}", package]
    subprocess.run([sys.executable, "-m", *install], check=True)
    return folder


class Recording:
    def __init__(self, live, site, path):
        self.path = path
        path.touch()
        live.create(make_node("n1", cpu=2), make_node("n2", cpu=2))
        first = {"enabled": [{"name": "Recorder"}]}
        profile = {
            "plugins": {"multiPoint": first, "bind": first, "postFilter": first},
            "pluginConfig": [{"name": "Recorder", "args": {"path": str(path)}}],
        }
        config = {"profiles": [profile], "podInitialBackoffSeconds": BACKOFF}
        self.process = live.start_moorage(config, env={"PYTHONPATH": str(site)})

    def calls(self, pod):
        rows = (json.loads(line) for line in self.path.read_text().split("\n")[:-1])
        return [(hook, at) for name, hook, at in rows if name == pod["metadata"]["name"]]

    def hooks(self, pod):
        return [hook for hook, _ in groupby(hook for hook, _ in self.calls(pod))]

    def pause_between_attempts(self, pod):
        first, second = (at for hook, at in self.calls(pod) if hook == "pre_bind")
        return second - first


@pytest.fixture
def recording(live, site, tmp_path):
    return Recording(live, site, tmp_path / "hooks.jsonl")


def asking(answer, **fields):
    return make_pod(answer, labels={"first-answer": answer}, **fields)


def reason(live, pod):
    return live.get(pod)["status"]["conditions"][0]["reason"]


def test_it_sees_every_hook_in_order(live, recording):
    pods = [make_pod("a", cpu=2), asking("skip")]
    live.create(*pods)
    live.until(lambda: all("post_bind" in recording.hooks(pod) for pod in pods))
    for pod in pods:
        assert recording.hooks(pod) == [*UP_TO_PRE_BIND, "bind", "post_bind"]
        assert live.node_of(pod)

    live.wait_bound(*live.create(make_pod("b", cpu=2)))
    urgent, late = make_pod("urgent", cpu=2, priority=9), make_pod("late")
    live.create(urgent)
    live.wait_unschedulable(urgent)
    assert recording.hooks(urgent)[2:6] == ["pre_filter", "post_filter", "remove_pod", "filter"]
    live.wait_bound(*live.create(late))
    assert "add_pod" in recording.hooks(late)


def test_skip_bind_holds_the_room_without_a_binding_then_rolls_back(live, recording):
    held = asking("skip-bind", cpu=2)
    live.create(held)
    live.until(lambda: "post_bind" in recording.hooks(held))
    assert recording.hooks(held) == [*UP_TO_PRE_BIND, "post_bind"]
    second, third = make_pod("second", cpu=2), make_pod("third", cpu=2)
    live.create(second, third)
    assert "2 Insufficient cpu" in live.wait_unschedulable(third)

    assert "not bound in 30s" in live.wait_unschedulable(held)
    times = dict(recording.calls(held))
    assert times["unreserve"] - times["post_bind"] >= 29.9
    live.wait_bound(third)


def test_the_pre_bind_answers_that_roll_back(live, recording):
    pending, refused = asking("pending"), asking("unschedulable")
    edited = make_pod("edited", labels={"first-answer": "pending"})
    failed, raised = asking("error"), asking("exception")
    live.create(pending, edited, refused, failed, raised)

    assert (
        live.wait_unschedulable(failed) == 'running PreBind plugin "Recorder": the service is down'
    )
    assert 'PreBind plugin "Recorder": KeyError' in live.wait_unschedulable(raised)
    assert (reason(live, failed), reason(live, raised)) == ("SchedulerError",) * 2
    assert live.wait_unschedulable(pending) == "the image is not ready"
    assert live.wait_unschedulable(refused) == "the licence is in use"
    assert (reason(live, pending), reason(live, refused)) == ("Unschedulable",) * 2

    # Errors come back by themselves. All those rollbacks and status writes woke nobody else.
    for pod in (failed, raised):
        live.wait_bound(pod)
        assert recording.pause_between_attempts(pod) >= BACKOFF - 0.1
    for pod in (pending, edited, refused):
        assert recording.hooks(pod) == [*UP_TO_PRE_BIND, "unreserve"]

    live.patch(edited, {"metadata": {"annotations": {"retry": "please"}}})
    live.wait_bound(edited)
    assert not live.node_of(pending)
    live.patch(make_node("n1"), {"metadata": {"labels": {"image": "ready"}}})
    live.wait_bound(pending)
    live.wait_bound(refused)
    log = recording.process.log()
    assert 'default/error: running PreBind plugin "Recorder"' in log
    assert "default/pending" not in log


def test_pending_skips_the_back_off_and_unschedulable_serves_it(live, recording):
    pending, refused = asking("pending"), asking("unschedulable")
    live.create(refused)
    live.wait_unschedulable(refused)
    live.create(pending)
    live.wait_unschedulable(pending)
    live.patch(make_node("n1"), {"metadata": {"labels": {"image": "ready"}}})
    live.wait_bound(pending)
    live.wait_bound(refused)
    assert recording.pause_between_attempts(refused) >= BACKOFF - 0.1
    # It failed later, so with a back-off it would also have been retried later.
    assert dict(recording.calls(pending))["pre_bind"] < dict(recording.calls(refused))["pre_bind"]
