"""Groups that an outsider declares, and the order of the queue."""

import asyncio
import re
from functools import partial
from pathlib import Path

import pytest

from moorage import Membership, Plugin, Quorum, Status, hookimpl
from moorage.model.errors import InputError
from moorage.runtime import Scheduler
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import plugin, replies

PAGE = (Path(__file__).parents[3] / "docs/groups.md").read_text()
FROM_THE_PAGE = {"__name__": "page"}
exec("\n".join(re.findall(r"^```python\n(.*?)^```", PAGE, re.M | re.S)), FROM_THE_PAGE)
Pairs, FewestPodsFirst = FROM_THE_PAGE["Pairs"], FROM_THE_PAGE["FewestPodsFirst"]


class Jobs(Plugin):
    @hookimpl
    def membership(self, pod):
        return Membership("job", pod.labels["job"]) if "job" in pod.labels else None

    @hookimpl
    def quorum(self, group):
        return Quorum(int(next(iter(group.members.values())).labels["size"]))


def job(name, size, **more):
    labels = {"job": name, "size": str(size)}
    return [make_pod(f"{name}-{i}", **{"cpu": 1, "labels": labels, **more}) for i in range(size)]


def nodes(count, **more):
    return [make_node(f"n{i}", **{"cpu": 1, **more}) for i in range(count)]


async def test_the_manuals_pairs_start_together_and_any_plugin_can_read_them():
    harness = Harness(Pairs, nodes=nodes(3))
    await harness.submit(
        *[make_pod(f"{p}{i}", cpu=1, labels={"pair": p}) for p in "ab" for i in "01"]
    )
    assert set(harness.bindings) == {"a0", "a1"}
    started, waiting = (harness.handle.groups[f"pair/default/{name}"] for name in "ab")
    assert (len(started.placed), started.shortfall(), started.message) == (2, None, "")
    assert (len(waiting.pending), waiting.shortfall()) == (2, "0 of 2 members")
    assert (
        waiting.message
        == "group default/b found room for 1 of 2 members; pod b1: 3 Insufficient cpu"
    )
    assert harness.handle.group_of(next(iter(waiting.pending))) is waiting


async def test_a_group_that_cannot_start_costs_one_cycle_and_is_written_once():
    failed = replies()
    small = make_pod("small", memory="1Mi", node="n0")
    harness = Harness(Jobs, plugin(attempt_failed=failed), nodes=nodes(3), objects=[small])
    await harness.submit(*job("a", 8))
    assert failed.calls == 1
    versions = {pod["metadata"]["resourceVersion"] for pod in harness.cluster.objects("Pod")[1:]}

    await harness.delete(small)  # It frees nothing that was lacked.
    await harness.advance(200)
    assert failed.calls == 1
    await harness.advance(1000)
    assert failed.calls <= 5
    assert {
        pod["metadata"]["resourceVersion"] for pod in harness.cluster.objects("Pod")
    } == versions


async def test_a_group_wakes_when_a_pod_that_kept_it_from_preempting_leaves():
    shun = {"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": "kubernetes.io/hostname"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [shun]}}
    shunned = make_pod("x", node="n0", priority=99, labels={"app": "x"})
    harness = Harness(Jobs, nodes=nodes(1), objects=[make_pod("low", cpu=1, node="n0"), shunned])
    await harness.submit(*job("a", 1, priority=5, affinity=apart))
    await harness.delete(shunned)
    assert harness.bindings == {"a-0": "n0"}


async def test_a_long_search_lets_the_loop_turn_and_then_other_pods_in():
    reserved, turns = [], []
    watcher = plugin(
        reserve=lambda self, pod: reserved.append(pod.name),
        try_reserve=lambda self: turns.append(turn),
    )
    harness, turn = Harness(Jobs, watcher, nodes=nodes(30, cpu=100)), 0

    async def count():
        nonlocal turn
        while True:
            turn += 1
            await asyncio.sleep(0)

    counting = asyncio.create_task(count())
    await harness.submit(*job("a", 2200), make_pod("lone"))
    counting.cancel()
    assert (reserved[0], len(harness.bindings)) == ("lone", 2201)
    assert max(turns.count(each) for each in set(turns)) <= 64


async def test_a_member_that_goes_during_the_search_stops_the_plan():
    def try_reserve(self, pod):
        if pod.name == "a-10":
            harness.cluster.remove(make_pod("a-3"))

    full = [make_pod(f"low{i}", cpu=1, node=f"n{i}") for i in range(100)]
    harness = Harness(Jobs, plugin(try_reserve=try_reserve), nodes=nodes(100), objects=full)
    await harness.submit(*job("a", 100, priority=9))
    await harness.advance(5)
    assert (len(harness.handle.ledger), harness.bindings) == (100, {})
    assert "has 99 of 100 members" in harness.message("a-0")


@pytest.mark.parametrize("hook", ["membership", "quorum", "filter", "try_reserve"])
async def test_a_fault_keeps_the_group_pending_names_the_plugin_and_is_retried(hook):
    def fragile(self):
        if self.handle.now() < start + 5:
            raise KeyError("boom")
        return {"membership": Membership("all", "all"), "quorum": Quorum(2)}.get(hook)

    hooks = {"membership": lambda self: Membership("all", "all"), "quorum": lambda self: Quorum(2)}
    harness = Harness(plugin("Fragile", **hooks | {hook: fragile}), nodes=nodes(2))
    start = harness.clock.now()
    await harness.submit(make_pod("a"), make_pod("b"))
    assert harness.bindings == {}
    for name in "ab":
        assert '"Fragile"' in harness.message(name)
    await harness.advance(30)
    assert len(harness.bindings) == 2


async def test_a_surplus_member_takes_the_place_of_one_that_reserve_refuses():
    picky = plugin(reserve=lambda self, pod: Status.unschedulable() if pod.name == "a-0" else None)
    harness = Harness(Jobs, picky, nodes=nodes(3))
    await harness.submit(*job("a", 3, labels={"job": "a", "size": "2"}))
    assert set(harness.bindings) == {"a-1", "a-2"}


class Extender:
    """Has only the nodes `wanted`, and lets no pod be evicted from those that it `guards`."""

    rank_nodes = True

    def __init__(self, wanted, guards=()):
        self.wanted, self.guards = wanted, guards

    def manage(self, pod):
        return True

    async def filter(self, pod, nodes):
        no = Status.unschedulable("unwanted")
        return {node.name: no for node in nodes if node.name not in self.wanted}

    async def prioritize(self, pod, nodes):
        return {}

    async def preempt(self, pod, plans, nodes):
        if self.guards is None:
            raise OSError("the extender is away")
        return [plan for plan in plans if plan.node_name not in self.guards]

    async def bind(self, pod, node_name):
        return False


@pytest.mark.parametrize(
    ("extender", "full", "bound_on"),
    [
        pytest.param(Extender({"n2", "n3"}), "", {"n2", "n3"}, id="free nodes are refused"),
        pytest.param(Extender({"n2", "n3"}), "23", {"n2", "n3"}, id="so it preempts"),
        pytest.param(Extender({"n3"}), "3", set(), id="but not in vain"),
        pytest.param(Extender({"n2", "n3"}, {"n0", "n1"}), "0123", {"n2", "n3"}, id="guarded"),
        pytest.param(Extender({"n2", "n3"}, {"n0", "n1", "n2"}), "0123", set(), id="too few"),
        pytest.param(Extender({"n2", "n3"}, None), "0123", set(), id="no answer"),
    ],
)
async def test_extenders_have_their_say_in_a_groups_plan(extender, full, bound_on, monkeypatch):
    monkeypatch.setattr("moorage.testing.harness.Scheduler", partial(Scheduler, extenders=extender))
    running = [make_pod(f"on-n{i}", cpu=1, node=f"n{i}") for i in full]
    harness = Harness(Jobs, nodes=nodes(4), objects=running)
    await harness.submit(*job("a", 2, priority=9))
    await harness.advance(30)
    assert set(harness.bindings.values()) == bound_on
    evicted = {f"n{i}" for i in full if not harness.cluster.find("Pod", f"on-n{i}", "default")}
    assert evicted <= bound_on


def test_half_of_a_pair_of_hooks_is_a_mistake():
    with pytest.raises(InputError, match="only one of membership and quorum"):
        Harness(plugin(membership=lambda self: None))


def order(harness):
    return [key.split("/")[1] for key, _ in harness.cluster.bindings]


async def test_teams_take_turns_and_each_keeps_its_own_order():
    harness = Harness(FewestPodsFirst, nodes=nodes(1))
    ours = [make_pod(f"a{p}", namespace="a", priority=p) for p in (1, 3, 2)]
    await harness.submit(*ours, *[make_pod(f"b{i}", namespace="b") for i in range(2)])
    assert order(harness) == ["a3", "b0", "a2", "b1", "a1"]


async def test_sub_queues_compose_with_a_sorter_and_with_groups():
    harness = Harness(FewestPodsFirst, Jobs, "Coscheduling", nodes=nodes(5))
    theirs = [make_pod(f"b{i}", cpu=1, namespace="b") for i in range(3)]
    await harness.submit(
        *job("a", 2, namespace="a"), make_pod("a-last", namespace="a", priority=-1), *theirs
    )
    assert order(harness)[:4] == ["a-0", "a-1", "b0", "b1"]


@pytest.mark.parametrize("answer", [KeyError("boom"), "no such queue"])
async def test_a_chooser_that_fails_does_not_stop_the_queue(answer, caplog):
    broken = plugin(sub_queue=lambda self, pod: pod.name, choose_sub_queue=replies(answer, answer))
    harness = Harness(broken, nodes=nodes(1))
    await harness.submit(make_pod("low"), make_pod("high", priority=1))
    assert order(harness) == ["high", "low"]
    assert 'ChooseSubQueue plugin "Custom"' in caplog.text


async def test_each_sorter_breaks_the_ties_of_the_one_before():
    by_letter = plugin("A", queue_sort=lambda self, pod: pod.name[0])
    by_digit = plugin("B", queue_sort=lambda self, pod: -int(pod.name[1]))
    harness = Harness(by_letter, by_digit, nodes=nodes(1))
    await harness.submit(*map(make_pod, ["b1", "a1", "b2", "a2"]))
    assert order(harness) == ["a2", "a1", "b2", "b1"]


def test_only_one_plugin_may_divide_the_queue():
    other = plugin(sub_queue=lambda self: 0, choose_sub_queue=lambda self: 0)
    with pytest.raises(InputError, match="FewestPodsFirst and Custom are enabled"):
        Harness(FewestPodsFirst, other)
