"""What a plugin can do beyond its hooks."""

import asyncio
import sys

import pytest

from moorage import Kind, Plugin, Selector, Status, hookimpl
from moorage.model.errors import InputError
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import plugin, replies

QUOTAS = Kind("example.com/v1", "Quota")


def quota(name, limit):
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "example.com/v1", "kind": "Quota", "metadata": metadata, "limit": limit}


def read_limit(obj):
    return int(obj["limit"])


def hold(**spec):
    return make_pod("hold", cpu=1, metadata={"uid": "hold"}, **spec)


def land(self, state, pod):
    state.binding_annotations["zone"] = "0"
    return Status.skip_bind() if pod.placeholder else None


class Quotas(Plugin):
    def __init__(self):
        self.limits, self.changes = self.handle.watch(QUOTAS, read_limit), []
        self.limits.subscribe(lambda old, new: self.changes.append((old, new)))

    @hookimpl
    def pre_filter(self):
        return None if self.limits else Status.pending("no quota")


async def test_a_watch_keeps_parsed_values_and_reports_only_real_changes():
    harness = Harness(Quotas, objects=[quota("a", "1")])
    await harness.submit(quota("a", "01"), quota("a", "2"))
    await harness.delete(quota("a", "2"))
    assert harness.plugin("Quotas").changes == [(None, 1), (1, 2), (2, None)]


async def test_a_malformed_object_is_set_aside_with_one_event():
    harness = Harness(Quotas, nodes=[make_node()], objects=[quota("bad", "x"), quota("a", "1")])
    await harness.submit(quota("bad", "x") | {"other": 1}, make_pod("web"))
    limits = harness.plugin("Quotas").limits
    assert (dict(limits), list(limits.malformed)) == ({"default/a": 1}, ["default/bad"])
    assert [e.reason for e in harness.cluster.events] == ["Malformed", "Scheduled"]


async def test_a_placeholder_goes_through_the_cycle_and_holds_room_until_withdrawn():
    harness = Harness(plugin(pre_bind=land), nodes=[make_node(cpu=1)])
    harness.handle.put_placeholder(hold())
    await harness.submit(make_pod("web", cpu=1, priority=0))
    await harness.advance(seconds=60)
    placement = harness.handle.ledger["hold"]
    assert (placement.origin, placement.assumed) == ("placeholder", False)
    assert (placement.pod.annotations, harness.bindings) == ({"zone": "0"}, {})
    assert harness.explain(make_pod(cpu=1, priority=9)).preemption is None

    harness.handle.withdraw_placeholder("hold")
    await harness.settle()
    assert harness.bindings == {"web": "n1"}


async def test_a_placeholder_is_never_sent_to_a_binder():
    failures = []
    witness = plugin(attempt_failed=lambda self, status: failures.append(status.message))
    harness = Harness(witness, nodes=[make_node()])
    harness.handle.put_placeholder(hold())
    await harness.settle()
    assert failures == ["no PreBind plugin returned skip_bind for a placeholder"]
    assert (harness.cluster.bindings, harness.cluster.events) == ([], [])


async def test_a_placeholder_can_be_withdrawn_and_put_back_while_it_waits():
    unreserve = replies()
    waiter = plugin(permit=replies(Status.wait(60)), pre_bind=land, unreserve=unreserve)
    harness = Harness(waiter, nodes=[make_node()])
    harness.handle.put_placeholder(hold())
    await harness.settle()
    harness.handle.withdraw_placeholder("hold")
    harness.handle.put_placeholder(hold())
    await harness.settle()
    assert (unreserve.calls, harness.handle.ledger["hold"].assumed) == (1, False)


async def test_profiles_have_their_own_instances_and_share_one_state():
    config = {"profiles": [{"schedulerName": "a"}, {"schedulerName": "b"}]}
    harness = Harness(Quotas, config=config)
    a, b = harness.plugin("Quotas", "a"), harness.plugin("Quotas", "b")
    factory = lambda handle: []  # noqa: E731
    assert a is not b
    assert a.limits is b.limits
    assert a.handle.shared(factory) is b.handle.shared(factory)


async def test_background_work_waits_for_leadership_and_runs_on_the_clock():
    class Ticker(Plugin):
        def __init__(self):
            self.ticks = []
            self.handle.spawn(self.tick)
            self.handle.call_later(15, lambda: self.ticks.append("timer"))
            self.handle.call_later(1, lambda: self.ticks.append("cancelled")).cancel()

        async def tick(self):
            while True:
                self.ticks.append("tick")
                await self.handle.sleep(10)

        @hookimpl
        def post_bind(self):
            pass

    harness = Harness(Ticker)
    assert harness.plugin("Ticker").ticks == []
    await harness.advance(seconds=20)
    assert harness.plugin("Ticker").ticks == ["tick", "tick", "timer", "tick"]


async def test_the_harness_waits_for_a_hook_that_does_real_io():
    async def pre_bind(self):
        await asyncio.to_thread(sum, range(10**6))

    harness = Harness(plugin(pre_bind=pre_bind), nodes=[make_node()])
    await harness.submit(make_pod("web"))
    assert harness.bindings == {"web": "n1"}


def test_a_plugin_that_cannot_start_is_named_with_its_line():
    class Broken(Quotas):
        def __init__(self):
            raise OSError("no model file")

    with pytest.raises(InputError, match=r"'Broken' failed to start.*no model file.*test_handle"):
        Harness(Broken)


async def test_a_placeholder_put_back_during_pre_bind_keeps_its_new_claim():
    calls = []

    async def land_slowly(self):
        await self.handle.sleep(5)
        return Status.skip_bind()

    holder = plugin(
        reserve=lambda self: calls.append("reserve"),
        unreserve=lambda self: calls.append("unreserve"),
        pre_bind=land_slowly,
    )
    harness = Harness(holder, nodes=[make_node()])
    harness.handle.put_placeholder(hold())
    await harness.settle()
    harness.handle.withdraw_placeholder("hold")
    harness.handle.put_placeholder(hold())
    await harness.advance(seconds=10)
    assert (calls, list(harness.handle.ledger)) == (["reserve", "unreserve", "reserve"], ["hold"])


async def test_a_subscriber_that_joins_during_a_change_hears_of_it_once():
    harness, heard = Harness(), []
    pods = harness.handle.pods
    pods.subscribe(lambda old, new: pods.subscribe(lambda old, new: heard.append(new.name)))
    await harness.submit(make_pod("web", node="n1"))
    assert heard == ["web"]


async def test_sys_exit_in_a_parser_is_one_malformed_object():
    harness = Harness()
    store = harness.handle.watch(QUOTAS, sys.exit)
    await harness.submit(quota("a", "1"))
    assert list(store.malformed) == ["default/a"]


@pytest.mark.parametrize("nested", [False, True])
async def test_a_shared_object_acts_for_every_plugin_that_shares_it(nested):
    def inner(handle):
        return handle

    def outer(handle):
        return handle.shared(inner)

    def start(self):
        self.gate = self.handle.shared(outer if nested else inner)

    first = type("A", (plugin(post_bind=replies()),), {"__init__": start})
    second = type("B", (plugin(permit=replies(Status.wait(30))),), {"__init__": start})
    harness = Harness(first, second, nodes=[make_node()])
    await harness.submit(make_pod("web"))
    harness.plugin("B").gate.allow(*harness.handle.waiting_pods.values())
    await harness.settle()
    assert harness.bindings == {"web": "n1"}


async def test_a_plugin_can_follow_nodes_and_tell_whether_it_leads():
    harness, heard = Harness(nodes=[make_node("a")]), []
    harness.handle.node_store.subscribe(lambda old, new: heard.append((bool(old), bool(new))))
    assert not harness.handle.leading
    await harness.submit(make_node("a", unschedulable=True))
    await harness.delete(make_node("a"))
    assert (heard, harness.handle.leading) == ([(False, True), (True, True), (True, False)], True)


def test_counting_by_a_bare_selector_is_refused_rather_than_zero():
    with pytest.raises(TypeError, match="PodSelector"):
        Harness(nodes=[make_node()]).handle.nodes.count(Selector.of({"app": "web"}))


async def test_reserve_can_see_the_node_as_filter_did():
    seen = {}

    def names(node):
        return sorted(pod.name for pod in node.pods), node.requested["cpu"]

    def filter(self, pod, node):
        seen.setdefault((pod.name, "filter"), names(node))

    def reserve(self, state, pod, node_name):
        seen[pod.name, "reserve"] = names(self.handle.judged_node(state, node_name))

    placed = make_pod("placed", cpu=1, node="n1")
    harness = Harness(plugin(filter=filter, reserve=reserve), nodes=[make_node()], objects=[placed])
    await harness.submit(make_pod("nominee", cpu=2, schedulingGates=[{"name": "later"}]))
    harness.handle.nominate(next(p for p in harness.handle.pods.values() if not p.node_name), "n1")
    await harness.submit(make_pod("web", cpu=1))
    assert seen["web", "reserve"] == seen["web", "filter"] == (["nominee", "placed"], 3000)
    assert harness.handle.node("n1").created_at == harness.clock.now()
