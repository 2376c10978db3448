"""What is sent to an executor, and what is made of its replies."""

import pytest

from moorage_sandbox.executor import CannotStartError, ExecutorError, base_url, get_state, set_task
from moorage_sandbox.results import State
from moorage_sandbox.sandboxes import parse_sandbox
from plugins.sandbox.tests.sandboxes import executors, sandbox

TEMPLATE = """
process:
  command: [run]
  args: [all]
  env: [{name: A, value: "1"}, {name: B, value: "2"}]
timeoutSeconds: 60
"""
A, B = {"name": "A", "value": "1"}, {"name": "B", "value": "2"}
BASE = {"command": ["run"], "args": ["all"], "env": [A, B], "timeoutSeconds": 60}


@pytest.mark.parametrize(
    ("patch", "change"),
    [
        pytest.param({}, {}, id="empty"),
        pytest.param({"process": {"args": ["one"]}}, {"args": ["one"]}, id="a list is replaced"),
        pytest.param({"process": {"args": None}}, {"args": None}, id="null deletes"),
        pytest.param({"timeoutSeconds": 5}, {"timeoutSeconds": 5}, id="timeout"),
        pytest.param(
            {"process": {"env": [B | {"value": "9"}, A | {"name": "C"}]}},
            {"env": [A, B | {"value": "9"}, A | {"name": "C"}]},
            id="env merges by name",
        ),
        pytest.param(
            {"process": {"env": [{"name": "A", "$patch": "delete"}]}},
            {"env": [B]},
            id="a variable is deleted",
        ),
    ],
)
def test_a_shard_patch_changes_only_its_task(patch, change):
    box = parse_sandbox(sandbox(2, TEMPLATE, shardTaskPatches=[{"spec": patch}]))
    process = {field: value for field, value in (BASE | change).items() if value is not None}
    assert box.task(0) == {"name": "job-0", "process": process}
    assert box.task(1) == {"name": "job-1", "process": BASE}


@pytest.mark.parametrize(
    ("pod_ip", "url"), [("10.1.2.3", "http://10.1.2.3:80"), ("fd00::0001", "http://[fd00::1]:80")]
)
def test_urls(pod_ip, url):
    assert base_url(pod_ip, 80) == url


@pytest.mark.parametrize(
    "pod_ip",
    ["example.invalid", "10.0.0.1/x?", "a@10.0.0.1", "0.0.0.0", "169.254.0.9", "fd00::1%x]/"],
)
def test_no_url_is_built_from_what_is_not_a_pods_address(pod_ip):
    with pytest.raises(ExecutorError):
        base_url(pod_ip, 80)


@pytest.fixture
def executor():
    with executors(1) as (server,):
        server.url = base_url("127.0.0.1", server.server_port)
        yield server


async def test_a_tasks_life(executor):
    assert await get_state(executor.url, "job-0") is None
    assert await set_task(executor.url, {"name": "job-0"}) == (State.RUNNING, 0)
    assert await get_state(executor.url, "job-1") is None
    executor.tasks = [{"name": "job-0", "processStatus": {"waiting": {}}}]
    assert await get_state(executor.url, "job-0") == (State.PENDING, 0)
    executor.finish(0)
    assert await get_state(executor.url, "job-0") == (State.SUCCEEDED, 0)
    executor.finish(3)
    assert await get_state(executor.url, "job-0") == (State.FAILED, 3)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((307, {"Location": "/elsewhere"}, b""), "HTTP 307"),
        ((500, {}, b"secret"), "HTTP 500$"),
        ((200, {}, b"<html>"), "not a list of tasks"),
        ((200, {}, b'[{"name": 1}]'), "not a list of tasks"),
        ((200, {}, b" " * (4 * 2**20 + 1)), "too long"),
    ],
    ids=["redirect", "error", "not JSON", "wrong shape", "too long"],
)
async def test_bad_replies(executor, reply, message):
    executor.reply = reply
    with pytest.raises(ExecutorError, match=message):
        await get_state(executor.url, "job-0")
    assert executor.paths == ["/getTasks"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b'{"message": "failed to sync tasks: no such directory"}', "^'no such directory'$"),
        (b'{"message": "secret"}', "HTTP 500$"),
        (b"secret", "HTTP 500$"),
    ],
)
async def test_only_an_executors_own_cause_is_quoted(executor, body, message):
    executor.refusal = body
    with pytest.raises(CannotStartError, match=message):
        await set_task(executor.url, {"name": "job-0"})


@pytest.mark.parametrize(
    ("replicas", "failed", "paused"), [(1, "False", True), (1, "True", False), (2, "False", False)]
)
def test_only_a_pause_that_opensandbox_carries_out_counts(replicas, failed, paused):
    status = {"conditions": [{"type": "PauseFailed", "status": failed}]}
    assert parse_sandbox(sandbox(replicas, pause=True) | {"status": status}).paused is paused
