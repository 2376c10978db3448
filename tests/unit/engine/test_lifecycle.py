import asyncio

import pytest

from moorage import Plugin, Status, WorkQueue, hookimpl
from moorage.model.errors import InputError
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import plugin

NODES = [make_node("n1"), make_node("n2")]
HOT = Status.unresolvable("node(s) were hot")


class Load(Plugin):
    def __init__(self):
        self.hot, self.calls = set(), []

    @hookimpl
    async def start(self):
        self.calls.append("start")
        await self.handle.wait_for(asyncio.sleep(0.01), 5)
        self.hot = {"n1"} & set(self.handle.nodes.names)
        self.handle.spawn(self.poll)

    async def poll(self):
        while True:
            await self.handle.sleep(15)
            self.hot = {"n2"}

    @hookimpl
    def stop(self):
        self.calls.append("stop")

    @hookimpl
    def filter(self, node):
        return HOT if node.name in self.hot else None


async def test_a_backlog_waits_for_start_also_after_a_restart():
    backlog = [make_pod(f"p{number}") for number in range(4)]
    async with Harness(Load, nodes=NODES, objects=backlog) as harness:
        first = harness.plugin("Load")
        harness.cluster.apply(make_pod("later"))
        await harness.restart()
        assert list(harness.bindings.values()) == ["n2"] * 5
    assert first.calls == harness.plugin("Load").calls == ["start", "stop"]


def test_a_plain_test_gets_a_started_plugin():
    assert Harness(Load, nodes=NODES).verdicts(make_pod()) == {"n1": HOT, "n2": None}


async def test_a_task_outlasts_the_plain_call_that_started_its_plugin():
    harness = Harness(Load, nodes=NODES)
    assert harness.verdicts(make_pod()) == {"n1": HOT, "n2": None}
    await harness.advance(15)
    assert harness.verdicts(make_pod()) == {"n1": None, "n2": HOT}
    assert harness.plugin("Load").calls == ["start"]


async def refused(self):
    raise OSError("no route")


async def silent(self):
    await asyncio.Event().wait()


async def sleepy(self):
    await self.handle.sleep(100)


@pytest.mark.filterwarnings("ignore:plugin")
@pytest.mark.parametrize(
    ("start", "limit", "said"),
    [
        (refused, 30, "OSError: no route"),
        (lambda self: Status.error("no model"), 30, "no model"),
        (silent, 0.01, "start timed out after 0.01s"),
        (sleepy, 30, "start timed out after 30s"),
    ],
)
async def test_a_failed_start_is_named_and_only_those_before_it_stop(start, limit, said):
    stopped = []

    def stop(self):
        stopped.append(self.name)
        raise OSError("which keeps no other from stopping")

    broken = plugin("Broken", start=start, stop=stop)
    broken.start_timeout = limit
    first, second, last = (plugin(name, stop=stop) for name in ("First", "Second", "Last"))
    harness = Harness(first, second, broken, last, nodes=NODES, objects=[make_pod()])
    with pytest.raises(InputError, match=f"plugin 'Broken' failed to start: {said}"):
        await harness.settle()
    await harness.stop()
    assert (harness.bindings, stopped) == ({}, ["Second", "First"])


def test_a_standby_runs_only_the_tasks_that_start_spawned():
    ran = []

    async def note(what):
        ran.append(what)

    class Mixed(Plugin):
        def __init__(self):
            self.handle.spawn(lambda: note("from __init__"))

        @hookimpl
        async def start(self):
            WorkQueue(self.handle, note).add("a write")
            self.handle.spawn(lambda: note("from start"))
            await self.handle.sleep(1)

    Harness(Mixed).explain(make_pod())  # Like a standby, it starts the plugins and never leads.
    assert ran == ["from start"]


async def test_a_task_that_dies_is_restarted_with_a_back_off():
    runs = []

    async def flaky():
        runs.append(harness.clock.now() - began)
        if len(runs) < 5:
            raise OSError("no route")

    harness = Harness(plugin(start=lambda self: self.handle.spawn(flaky)))
    began = harness.clock.now()
    await harness.advance(1000)
    assert runs == [0, 1, 3, 7, 15]
    assert harness._scheduler.lifecycle.restarts == {("Custom",): 4}


async def test_a_method_of_the_plugins_own_may_be_called_start():
    class Older(Plugin):
        def start(self):
            raise AssertionError("it is no hook")

        @hookimpl
        def filter(self):
            return None

    harness = Harness(Older, nodes=NODES[:1])
    await harness.submit(make_pod("web"))
    assert harness.bindings == {"web": "n1"}
