"""The dry run's loop. That it sends no write is tested against a real API server."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from moorage import Plugin, Status, hookimpl
from moorage.backend.clock import VirtualClock
from moorage.config import resolve_config
from moorage.memory import MemoryCluster
from moorage.plugin.discovery import Registry
from moorage.runtime import DryRun, Scheduler, Verdict, dry_run
from moorage.testing import make_node, make_pod

GANG = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "2"}
TAINT = {"key": "k", "effect": "NoSchedule"}


class Moody(Plugin):
    @hookimpl
    def pre_enqueue(self, pod):
        return Status.pending("not today") if "gated" in pod.labels else None

    @hookimpl
    def filter(self, pod):
        if "crash" in pod.labels:
            raise KeyError("oops")

    @hookimpl
    def choose_nodes(self, pod, nodes):
        return nodes.has_label("kubernetes.io/hostname", pod.labels.get("only", ""))


class Picky:
    """Extenders that refuse the node `big`, and like `twin` best."""

    rank_nodes = True

    def manage(self, pod):
        return "picky" in pod.labels

    async def filter(self, pod, nodes):
        await asyncio.sleep(0)
        return {node.name: Status.unschedulable("no") for node in nodes if node.name == "big"}

    async def prioritize(self, pod, nodes):
        return {node.name: 500 * (node.name == "twin") for node in nodes}


class Run:
    def __init__(self, objects):
        self.clock, self.told = VirtualClock(), []
        self.cluster = MemoryCluster(self.clock)
        for obj in objects:
            self.cluster.apply(obj)

    async def submit(self, *objects, seconds=0):
        for obj in objects:
            self.cluster.apply(obj)
        self.clock.move_to(self.clock.now() + seconds)
        for _ in range(50):
            await asyncio.sleep(0)

    async def bind(self, **nodes):
        for name, node in nodes.items():
            uid = self.cluster.find("Pod", name, "default")["metadata"]["uid"]
            await self.cluster.bind("default", name, uid, node, {})
        await self.submit()


@asynccontextmanager
async def running(*objects):
    enabled = [{"name": "Moody"}, {"name": "Coscheduling"}]
    document = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": "moorage", "plugins": {"multiPoint": {"enabled": enabled}}}],
    }
    config, run = resolve_config(document, Registry(classes=[Moody])), Run(objects)
    options = DryRun(run.told.append, "other")
    scheduler = Scheduler(config, run.cluster, run.clock, extenders=Picky(), dry_run=options)
    scheduler.start()
    task = asyncio.create_task(scheduler.run())
    await run.submit()
    yield run
    assert not task.done()
    task.cancel()
    await scheduler.shutdown(0)


def theirs(name="p", **fields):
    return make_pod(name, schedulerName="other", **{"cpu": 1} | fields)


async def test_nothing_is_assumed_and_a_decision_is_told_once():
    async with running(make_node(cpu=1), make_pod("a", cpu=1), make_pod("b", cpu=1)) as run:
        await run.submit(make_pod("huge", cpu=2))
        for _ in range(3):
            await run.submit(seconds=400)
        assert [verdict.node for verdict in run.told] == ["n1", "n1", None]
        assert run.cluster.bindings == []


async def test_room_is_kept_for_whom_the_real_scheduler_has_nominated():
    first = make_pod("first", cpu=1, priority=9)
    async with running(make_node(cpu=1), first) as run:
        run.cluster.set_status(
            run.cluster.find("Pod", "first", "default"), {"nominatedNodeName": "n1"}
        )
        await run.submit(make_pod("second", cpu=1))
        assert [verdict.node for verdict in run.told] == ["n1", None]


async def test_a_gang_is_judged_whole_and_again_when_room_comes():
    members = [make_pod(name, cpu=1, annotations=GANG) for name in "abc"]
    async with running(make_node(cpu=1), *members) as run:
        assert [verdict.node for verdict in run.told] == [None] * 3
        await run.submit(make_node("n2", cpu=1))
        await run.submit(seconds=10)
        a, b, c = run.told[3:]
        assert {a.node, b.node} == {"n1", "n2"}
        assert (c.pod, c.message) == ("default/c", None)


@pytest.mark.parametrize("deleted", "abc")
async def test_a_gang_is_still_judged_whichever_member_is_deleted(deleted):
    members = {name: make_pod(name, cpu=1, annotations=GANG) for name in "abc"}
    async with running(make_node(cpu=1), *members.values()) as run:
        run.cluster.remove(members[deleted])
        await run.submit(make_node("n2", cpu=1))
        await run.submit(seconds=10)
        assert {verdict.node for verdict in run.told[-2:]} == {"n1", "n2"}


async def test_a_plugins_fault_is_told_and_other_pods_go_on():
    async with running(make_node(), make_pod("a", labels={"crash": ""}), make_pod("b")) as run:
        await run.submit(seconds=10)
        assert [(v.node, "KeyError" in str(v.message)) for v in run.told] == [
            (None, True),
            ("n1", False),
        ]


async def test_a_gang_that_would_preempt_names_its_victims():
    members = [make_pod(name, cpu=1, priority=9, annotations=GANG) for name in "ab"]
    async with running(make_node(cpu=2), make_pod("low", cpu=1, node="n1"), *members) as run:
        assert [(v.node, v.victims) for v in run.told] == [("n1", ("default/low",))] * 2


@pytest.mark.parametrize(
    ("fields", "chosen", "node", "why"),
    [
        pytest.param({}, "big", "big", None, id="the best"),
        pytest.param({"cpu": 0, "memory": 0}, "twin", "twin", None, id="one of several as good"),
        pytest.param({}, "small", "big", "NodeResourcesFit 74 and 96", id="a lower score"),
        pytest.param({}, "tainted", "big", "rejected by TaintToleration: node(s)", id="a filter"),
        pytest.param({}, "absent", "big", "absent is not a known node", id="no such node"),
        pytest.param({"cpu": 99}, "big", None, "3 Insufficient cpu", id="it fits nowhere"),
        pytest.param({"labels": {"only": "twin"}}, "big", "twin", "choose_nodes", id="passed over"),
        pytest.param({"labels": {"gated": ""}}, "big", None, "not today", id="gated"),
        pytest.param({"labels": {"crash": ""}}, "big", None, '"Moody" filter', id="a fault"),
        pytest.param({"labels": {"picky": ""}}, "big", "twin", "by the extenders", id="refused"),
        pytest.param({"labels": {"picky": ""}}, "small", "twin", "extenders 0 and 500", id="liked"),
        pytest.param({"annotations": GANG}, "big", None, "1 of 2", id="half a gang"),
        pytest.param(
            {"status": {"nominatedNodeName": "small"}}, "small", "small", None, id="nominated"
        ),
    ],
)
async def test_another_schedulers_binding_is_judged(fields, chosen, node, why):
    small = (
        make_node("small", cpu=2),
        make_node("twin", cpu=2),
        make_node("tainted", taints=[TAINT]),
    )
    async with running(make_node("big", cpu=16), *small) as run:
        await run.submit(theirs(**fields))
        assert run.told == []
        await run.bind(p=chosen)
        [verdict] = run.told
        assert (verdict.node, verdict.bound_to, verdict.agrees) == (node, chosen, why is None)
        assert why in verdict.message if why else verdict.message is None


async def test_each_binding_of_a_burst_meets_the_cluster_as_it_was_just_before():
    pods = [theirs(name, labels={"picky": ""}, priority=int(name == "c")) for name in "abc"]
    async with running(make_node(cpu=2), *pods) as run:
        await run.bind(a="n1", b="n1", c="n1")
        assert run.told[:2] == [Verdict(f"default/{name}", "n1", bound_to="n1") for name in "ab"]
        assert (len(run.told[2].victims), run.told[2].agrees) == (1, False)


async def test_only_bindings_that_the_shadowed_scheduler_makes_now_are_judged():
    third = make_pod("third", schedulerName="third")
    async with running(make_node(), theirs("old", node="n1"), third) as run:
        await run.submit(theirs("pinned", node="n1"))
        await run.bind(third="n1")
        assert run.told == []


async def test_a_shadow_that_falls_behind_skips_bindings(monkeypatch):
    monkeypatch.setattr(dry_run, "_MOST_HELD_BACK", 1)
    async with running(
        make_node(), *(theirs(name, labels={"picky": ""}) for name in "abcd")
    ) as run:
        await run.bind(a="n1", b="n1", c="n1", d="n1")
        assert None in run.told
        assert (len(run.told), run.told[-1].agrees) == (4, True)
