"""Which pod gets which task."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

from moorage import ApiError, Plugin, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod
from moorage_sandbox.sandboxes import Sandbox
from plugins.sandbox.tests.sandboxes import TASK, executors, replica, sandbox, shards


def harness(box, *plugins, **kwargs):
    h = Harness("BatchSandbox", *plugins, nodes=[make_node()], **kwargs)
    return h, h.cluster.apply(box)


def tasks(h):
    metadata = [pod["metadata"] for pod in h.cluster.objects("Pod")]
    return {m["name"]: m["annotations"][TASK] for m in metadata if TASK in m.get("annotations", {})}


def warnings(h):
    return [event.note for event in h.cluster.events if event.type == "Warning"]


async def test_each_replica_gets_its_own_task_in_any_order():
    h, box = harness(sandbox(3))
    await h.submit(*[replica(box, i) for i in (2, 0, 1)], make_pod("plain"))
    assert tasks(h) == {f"job-{i}": f"job-{i}" for i in range(3)}
    assert len(h.bindings) == 4


@pytest.mark.parametrize("before", [0, 2])
async def test_scale_out_builds_only_the_missing_tasks(before, monkeypatch):
    h, box = harness(sandbox(before))
    await h.submit(*[replica(box, i) for i in range(before)])
    built, build = [], Sandbox.task
    monkeypatch.setattr(Sandbox, "task", lambda self, i: built.append(i) or build(self, i))

    await h.submit(*[replica(box, i) for i in range(before, 5)])
    assert "has no free task" in h.message("job-4")
    await h.submit(sandbox(5))
    await h.submit(sandbox(5))
    assert tasks(h) == {f"job-{i}": f"job-{i}" for i in range(5)}
    assert (set(built), len(h.cluster.bindings)) == (set(range(before, 5)), 5)


@pytest.mark.parametrize("restart", [False, True])
async def test_a_replacement_inherits_the_task(restart):
    h, box = harness(sandbox(2))
    await h.submit(replica(box, "a"), replica(box, "b"), replica(box, "c"))
    if restart:
        await h.restart()
    assert tasks(h) == {"job-a": "job-0", "job-b": "job-1"}
    await h.delete(replica(box, "a"))
    assert tasks(h) == {"job-c": "job-0", "job-b": "job-1"}


async def test_a_failed_bind_returns_the_task():
    h, box = harness(sandbox(1))
    h.cluster.fail_next_bind()
    await h.submit(replica(box, "a"))
    await h.submit(replica(box, "b"))
    await h.advance(30)
    assert tasks(h) == {"job-b": "job-0"}


async def test_a_pod_that_waits_at_permit_keeps_its_task_from_other_profiles():
    class Wait(Plugin):
        @hookimpl
        def permit(self, pod):
            return Status.wait(10) if pod.name == "job-a" else None

    h, box = harness(sandbox(1), Wait, config={"profiles": [{}, {"schedulerName": "second"}]})
    await h.submit(replica(box, "a"), replica(box, "b", schedulerName="second"))
    assert h.bindings == {}
    await h.advance(10)
    assert tasks(h) == {"job-b": "job-0"}


async def test_a_pod_seen_before_its_sandbox_waits_for_it():
    box = sandbox(1)
    box["metadata"]["uid"] = "first"
    h = Harness("BatchSandbox", nodes=[make_node()])
    await h.submit(replica(box, 0))
    assert "BatchSandbox default/job not found" in h.message("job-0")
    await h.submit(box)
    assert tasks(h) == {"job-0": "job-0"}


async def test_a_namesakes_pod_has_no_task():
    h, first = harness(sandbox(1))
    await h.submit(replica(first, "old"))
    await h.delete(first)
    await h.submit(replica(h.cluster.apply(sandbox(1)), "new"), replica(first, "late"))
    assert tasks(h) == {"job-old": "job-0", "job-new": "job-0"}


async def test_without_the_annotation_pods_are_only_placed():
    h, box = harness(sandbox(1, None, taskTemplate={}))
    await h.submit(replica(box, 0), replica(box, 1))
    assert (len(h.bindings), tasks(h), warnings(h)) == (2, {}, [])
    assert "status" not in h.cluster.find("BatchSandbox", "job", "default")


@pytest.mark.parametrize("spec", [{"taskTemplate": {"spec": {}}}, {"poolRef": "warm"}])
async def test_it_declines_what_opensandbox_dispatches_itself(spec):
    h, box = harness(sandbox(1, **spec))
    await h.submit(replica(box, 0))
    assert (len(h.bindings), tasks(h)) == (1, {})
    (warning,) = warnings(h)
    assert f"spec.{next(iter(spec))} is set" in warning


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{not: [closed", "is neither JSON nor YAML"),
        ("just words", "Expected `object`, got `str`"),
        ('{"spec": {"process": {"comand": ["x"]}}}', "unknown field `comand`"),
        ('{"spec": {"process": {"command": "x"}}}', "$.spec.process.command"),
        ('{"spec": {}}', "leaves task 0 without spec.process.command"),
    ],
)
async def test_a_malformed_template_stops_only_its_own_pods(template, cause):
    h, bad = harness(sandbox(1, template))
    await h.submit(replica(bad, 0), replica(h.cluster.apply(sandbox(1, name="good")), 0))
    assert tasks(h) == {"good-0": "good-0"}
    assert any("task-template" in note and cause in note for note in warnings(h))
    await h.submit(sandbox(1))
    assert "job-0" in tasks(h)


async def test_a_malformed_patch_stops_only_its_own_pod():
    h, box = harness(sandbox(2, shardTaskPatches=[{"spec": {"process": {"args": 7}}}]))
    await h.submit(replica(box, 0), replica(box, 1))
    assert tasks(h) == {"job-1": "job-1"}
    assert any("spec.shardTaskPatches[0]" in note for note in warnings(h))


async def test_offline_nothing_is_sent_and_tasks_stay_pending():
    with executors(1) as (executor,):
        args = {"BatchSandbox": {"executorPort": executor.server_port}}
        h, box = harness(sandbox(2, shardTaskPatches=shards(2)), args=args)
        await h.submit(replica(box, 0, status={"podIP": "127.0.0.1"}))
        await h.advance(30)
    assert (tasks(h), executor.paths) == ({"job-0": "job-0"}, [])
    assert h.cluster.find("BatchSandbox", "job", "default")["status"]["taskPending"] == 2


async def test_a_status_that_was_refused_is_written_later():
    h, _ = harness(sandbox(2))
    patch = h.cluster.patch

    async def refuse(*_, **__):
        raise ApiError(503, "unavailable")

    h.cluster.patch = refuse
    await h.advance(300)
    assert "status" not in h.cluster.find("BatchSandbox", "job", "default")
    h.cluster.patch = patch
    await h.advance(60)
    assert h.cluster.find("BatchSandbox", "job", "default")["status"]["taskPending"] == 2


def finished(pod, phase, succeeded=None):
    result = {"type": "scheduling.moorage.dev/TaskSucceeded", "status": str(succeeded)}
    return pod | {"status": {"phase": phase, "conditions": [] if succeeded is None else [result]}}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("phase", "succeeded", "counter"),
    [
        ("Succeeded", True, "taskSucceed"),
        ("Failed", True, "taskSucceed"),
        ("Succeeded", False, "taskFailed"),
        ("Failed", None, "taskFailed"),
        ("Succeeded", None, "taskUnknown"),
    ],
)
async def test_the_task_of_a_finished_pod(phase, succeeded, counter, restart):
    h, box = harness(sandbox(1))
    await h.submit(replica(box, "a"))
    await h.submit(finished(h.cluster.find("Pod", "job-a", "default"), phase, succeeded))
    if restart:
        await h.restart()
    await h.advance(3)
    status = h.cluster.find("BatchSandbox", "job", "default")["status"]
    assert (status[counter], status["taskPending"]) == (1, 0)

    await h.submit(replica(box, "heir"))
    assert ("job-heir" in tasks(h)) is (succeeded is None)
    await h.delete(replica(box, "a"))
    await h.advance(3)
    assert tasks(h) == {"job-heir": "job-0"}


def test_the_example():
    moorage = Path(sysconfig.get_path("scripts"), "moorage")
    argv = [moorage, "simulate", "--config", "profile.yaml", "-f", "cluster.yaml", "-o", "json"]
    result = json.loads(subprocess.check_output(argv, cwd=Path(__file__).parents[1] / "examples"))
    assert [entry["pod"] for entry in result["bound"]] == ["default/eval-0", "default/eval-1"]
    assert "has no free task" in result["pending"][0]["message"]
