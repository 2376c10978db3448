"""Against a real API server, with the real CRD and the shipped RBAC."""

from pathlib import Path

from moorage.testing import make_node, make_pod
from plugins.sandbox.tests.sandboxes import TASK, executors, replica, sandbox, shards

HERE = Path(__file__).parent
COUNTERS = ("taskPending", "taskRunning", "taskSucceed", "taskFailed", "taskUnknown")


def start(live, port, *flags):
    profile = {
        "plugins": {"multiPoint": {"enabled": [{"name": "BatchSandbox"}]}},
        "pluginConfig": [
            {"name": "BatchSandbox", "args": {"executorPort": port, "pollSeconds": 0.2}}
        ],
    }
    return live.start_moorage(
        {"profiles": [profile]}, *flags, rbac=[HERE.parent / "deploy/rbac.yaml"]
    )


def run(live, pod, executor):
    live.wait_bound(pod)
    live.patch(pod, {"status": {"phase": "Running", "podIP": executor.server_address[0]}}, "status")


def wait_for_counts(live, box, *counts):
    def counted():
        status = live.get(box).get("status", {})
        return tuple(status.get(field) for field in COUNTERS) == counts

    live.until(counted, what=f"task counts of {counts}")


def sent(index):
    return [[{"name": f"job-{index}", "process": {"command": ["run"], "args": [f"shard-{index}"]}}]]


def test_late_crd_scale_out_kill_9_and_replacement(live):
    with executors(6) as servers:
        plain = make_pod("plain")
        live.create(make_node(), plain)
        scheduler = start(live, servers[0].server_port)
        live.wait_bound(plain)

        live.create_from(HERE / "crds/sandbox.opensandbox.io_batchsandboxes.yaml")
        box, declined, malformed = live.create(
            sandbox(2, shardTaskPatches=shards(5)),
            sandbox(1, name="declined", poolRef="warm"),
            sandbox(1, "{", name="malformed"),
        )
        pods = [replica(box, i) for i in range(5)]
        live.create(*pods[:2])
        run(live, pods[0], servers[0])
        live.wait_bound(pods[1])
        wait_for_counts(live, box, 1, 1, 0, 0, 0)  # The pod without an IP leaves its task pending.
        live.until(lambda: any("spec.poolRef" in e["note"] for e in live.events(declined)))
        live.until(lambda: any("task-template" in e["note"] for e in live.events(malformed)))

        run(live, pods[1], servers[1])
        live.until(lambda: servers[1].tasks)
        servers[1].finish(0)
        wait_for_counts(live, box, 0, 1, 1, 0, 0)

        scheduler.kill()
        live.patch(box, {"spec": {"replicas": 5}})
        live.create(*pods[2:])
        scheduler = start(live, servers[0].server_port)
        for pod, server in zip(pods[2:], servers[2:5], strict=True):
            run(live, pod, server)
        wait_for_counts(live, box, 0, 4, 1, 0, 0)

        servers[2].finish(7)
        servers[3].reply = 503, {}, b""
        live.delete(pods[4])
        wait_for_counts(live, box, 1, 1, 1, 1, 1)
        live.until(lambda: any("exited with code 7" in e["note"] for e in live.events(pods[2])))

        servers[3].reply = None
        (heir,) = live.create(replica(box, "heir"))
        run(live, heir, servers[5])
        wait_for_counts(live, box, 0, 3, 1, 1, 0)
        assert live.get(heir)["metadata"]["annotations"][TASK] == "job-4"
        assert [server.posts for server in servers] == [sent(i) for i in (0, 1, 2, 3, 4, 4)]

        servers[0].tasks = []  # As when its container restarts.
        live.until(lambda: servers[0].posts == sent(0) * 2)
        assert "Traceback" not in scheduler.log()
        scheduler.kill()


def test_a_dry_run_sends_no_task_to_a_running_pod(live):
    with executors(1) as (server,):
        live.create_from(HERE / "crds/sandbox.opensandbox.io_batchsandboxes.yaml")
        _, box = live.create(make_node(), sandbox(1))
        pod = replica(box, 0)
        pod["spec"]["nodeName"], pod["metadata"]["annotations"][TASK] = "n1", "job-0"
        run(live, *live.create(pod), server)
        dry = start(live, server.server_port, "--dry-run")
        # The status is not written until the executor has been asked, if it is to be.
        live.until(lambda: "not sending PATCH" in dry.log())
        assert (dry.terminate(), server.posts) == (0, [])


def test_results_outlive_pods_and_the_scheduler_and_a_pause_stops_the_task(live):
    with executors(3) as (good, refusing, pausing):
        refusing.refusal = b'{"message": "failed to sync tasks: no such directory"}'
        live.create_from(HERE / "crds/sandbox.opensandbox.io_batchsandboxes.yaml")
        _, box, lone = live.create(make_node(), sandbox(2), sandbox(1, name="lone"))
        pods = live.create(replica(box, 0), replica(box, 1), replica(lone, 0))
        scheduler = start(live, good.server_port)
        for pod, server in zip(pods, (good, refusing, pausing), strict=True):
            run(live, pod, server)
        live.until(lambda: good.tasks and pausing.tasks)
        good.finish(0)
        wait_for_counts(live, box, 0, 0, 1, 1, 0)
        assert len(refusing.posts) == 3
        live.until(lambda: any("no such directory" in e["note"] for e in live.events(pods[1])))

        live.patch(lone, {"spec": {"pause": True}})
        wait_for_counts(live, lone, 1, 0, 0, 0, 0)
        assert pausing.tasks == []
        live.patch(lone, {"spec": {"pause": False}})
        wait_for_counts(live, lone, 0, 1, 0, 0, 0)

        live.until(lambda: all("TaskSucceeded" in str(live.get(pod)) for pod in pods[:2]))
        assert "Traceback" not in scheduler.log()
        scheduler.kill()
        live.patch(pods[0], {"status": {"phase": "Failed", "reason": "Evicted"}}, "status")
        live.patch(box, {"status": {"taskSucceed": 0, "taskPending": 1}}, "status")
        scheduler = start(live, good.server_port)
        wait_for_counts(live, box, 0, 0, 1, 1, 0)
        assert len(refusing.posts) == 3
        scheduler.kill()
