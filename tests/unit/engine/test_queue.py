"""When pods are tried, and when they are left alone."""

import asyncio
import logging

import pytest

from moorage import Change, Kind, NodeNotFoundError, Plugin, Source, Status, Trigger, hookimpl
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import condition, plugin, queue_of, replies

NO = Status.unschedulable("no")
SETTINGS = Kind("v1", "ConfigMap")


def setting(name):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}


def on_go(self):
    def is_go(pod, old, new):
        return new["metadata"]["name"] == "go"

    return [Trigger(self.handle.watch(SETTINGS), Change.ADD, is_go)]


class Order(Plugin):
    def __init__(self):
        self.tried = []

    @hookimpl
    def pre_filter(self, pod):
        self.tried.append(pod.name)


async def test_higher_priority_goes_first_then_the_older_pod():
    pods = [make_pod(name, priority=p) for name, p in [("a", 0), ("b", 5), ("c", 0), ("d", 5)]]
    harness = Harness(Order, nodes=[make_node()])
    await harness.submit(*pods)
    assert harness.plugin("Order").tried == ["b", "d", "a", "c"]


async def test_another_sorter_takes_over_and_can_re_sort():
    ranks = {"a": 1, "b": 2, "c": 3}

    def reserve(self, pod):
        if pod.name == "a":
            ranks["c"] = 0
            self.handle.resort(self.handle.pods.values())

    sorter = plugin(queue_sort=lambda self, pod: ranks[pod.name], reserve=reserve)
    harness = Harness(Order, sorter, nodes=[make_node()])
    await harness.submit(*(make_pod(name) for name in "cba"))
    assert harness.plugin("Order").tried == ["a", "c", "b"]


async def test_keys_that_do_not_compare_cost_only_the_order(caplog):
    sorter = plugin("Odd", queue_sort=lambda self, pod: None if pod.name == "b" else 1)
    harness = Harness(sorter, nodes=[make_node()])
    await harness.submit(*(make_pod(name) for name in "abc"))
    assert len(harness.bindings) == 3
    assert 'QueueSort plugin "Odd"' in caplog.text


async def test_an_event_during_an_attempt_is_not_lost_and_the_log_ends_empty():
    async def pre_bind(self):
        ready = "default/go" in self.handle.watch(SETTINGS)
        await self.handle.sleep(5)
        return None if ready else Status.pending("not yet")

    harness = Harness(plugin(pre_bind=pre_bind, triggers=on_go), nodes=[make_node()])
    await harness.submit(make_pod("web"))
    await harness.submit(setting("go"))
    assert len(queue_of(harness).in_flight_log) == 1
    await harness.advance(seconds=10)
    assert harness.bindings == {"web": "n1"}
    assert len(queue_of(harness).in_flight_log) == 0


async def test_a_failed_bind_finishes_the_attempt_exactly_once():
    failed, unreserve = replies(), replies()
    harness = Harness(plugin(attempt_failed=failed, unreserve=unreserve), nodes=[make_node(cpu=1)])
    harness.cluster.fail_next_bind()
    await harness.submit(make_pod("web", cpu=1))
    assert (failed.calls, unreserve.calls, harness.bindings) == (1, 1, {})
    assert [e.reason for e in harness.cluster.events] == ["FailedScheduling"]

    await harness.advance(seconds=1)
    assert harness.cluster.bindings == [("default/web", "n1")]
    assert (failed.calls, unreserve.calls, queue_of(harness).entries) == (1, 1, {})


async def test_a_bind_whose_reply_is_lost_is_not_rolled_back():
    unreserve = replies()
    harness = Harness(plugin(unreserve=unreserve), nodes=[make_node()])
    harness.cluster.fail_next_bind(takes_effect=True)
    await harness.submit(make_pod("web"))
    assert (harness.bindings, unreserve.calls) == ({"web": "n1"}, 0)
    assert [e.reason for e in harness.cluster.events] == ["Scheduled"]


async def test_two_pending_pods_do_not_wake_each_other():
    pre_bind = replies(*[Status.pending("later")] * 100)
    harness = Harness(plugin(pre_bind=pre_bind), nodes=[make_node()])
    await harness.submit(make_pod("a"), make_pod("b"))
    await harness.advance(seconds=120)
    assert pre_bind.calls == 2


@pytest.mark.parametrize("hook", ["pre_enqueue", "filter", "reserve", "permit", "pre_bind"])
async def test_a_rejection_records_its_plugin_so_only_its_events_wake_the_pod(hook):
    once = replies(NO)
    harness = Harness(plugin(**{hook: once}, triggers=on_go), nodes=[make_node()])
    await harness.submit(make_pod("web"))
    await harness.submit(setting("other"), make_node(labels={"new": "label"}))
    await harness.advance(seconds=30)
    assert (once.calls, harness.bindings) == (1, {})
    await harness.submit(setting("go"))
    assert harness.bindings == {"web": "n1"}


async def test_errors_back_off_twice_as_long_each_time_up_to_the_limit():
    times = []

    def pre_filter(self):
        times.append(self.handle.now())
        return Status.error("broken")

    harness = Harness(plugin(pre_filter=pre_filter), nodes=[make_node()])
    await harness.submit(make_pod("web"))
    await harness.advance(seconds=40)
    assert [t - times[0] for t in times] == [0, 1, 3, 7, 15, 25, 35]


async def test_a_woken_pod_that_is_backing_off_yields_to_active_pods():
    harness = Harness(Order, nodes=[make_node(cpu=1)])
    await harness.submit(make_pod("big", cpu=2, priority=9, preemptionPolicy="Never"))
    await harness.submit(make_node("n2", cpu=2), make_pod("small"))
    assert harness.plugin("Order").tried == ["big", "small", "big"]


async def test_a_pod_that_no_event_wakes_is_retried_after_five_minutes():
    harness = Harness(plugin(filter=replies(NO), triggers=on_go), nodes=[make_node()])
    await harness.submit(make_pod("web"))
    await harness.advance(seconds=299)
    assert harness.bindings == {}
    await harness.advance(seconds=31)
    assert harness.bindings == {"web": "n1"}


async def test_a_hint_that_raises_wakes_the_pod(caplog):
    broken = lambda self: [Trigger(Source.NODE, hint=lambda pod, old, new: 1 / 0)]  # noqa: E731
    harness = Harness(plugin(filter=replies(NO), triggers=broken), nodes=[make_node()])
    await harness.submit(make_pod("web"))
    await harness.submit(make_node("n2"))
    assert "web" in harness.bindings
    assert 'plugin "Custom"' in caplog.text


async def test_a_plugin_that_always_activates_its_pod_cannot_spin():
    def pre_filter(self, pod):
        self.handle.activate([pod])
        return Status.pending("again")

    harness = Harness(Order, plugin(pre_filter=pre_filter), nodes=[make_node()])
    await harness.submit(make_pod("web"))
    assert len(harness.plugin("Order").tried) == 32


async def test_a_pod_waits_for_the_first_node():
    harness = Harness()
    await harness.submit(make_pod("web"))
    assert harness.message("web") == "no nodes available to schedule pods"
    await harness.submit(make_node())
    assert harness.bindings == {"web": "n1"}


async def test_the_condition_is_written_only_when_it_changes():
    harness = Harness(nodes=[make_node(cpu=1)])
    await harness.submit(make_pod("web", nodeSelector={"no": "such"}))
    first = harness.cluster.find("Pod", "web", "default")
    await harness.advance(seconds=400)
    assert harness.cluster.find("Pod", "web", "default") == first
    assert condition(harness, "web")["status"] == "False"
    assert len(harness.cluster.events) == 2


async def test_no_pod_is_bound_to_a_node_that_left_the_cache():
    harness = Harness(plugin(permit=replies(Status.wait(60))), nodes=[make_node("n1")])
    await harness.submit(make_pod("web"))
    await harness.delete(make_node("n1"))
    await harness.submit(make_node("n2"))
    harness.plugin("Custom").handle.allow(*harness.handle.waiting_pods.values())
    await harness.advance(seconds=1)
    assert harness.cluster.bindings == [("default/web", "n2")]


@pytest.mark.parametrize(("really_gone", "left"), [(True, []), (False, ["n1"])])
async def test_a_node_reported_gone_leaves_the_cache(really_gone, left):
    harness = Harness(plugin(pre_bind=replies(NodeNotFoundError("n1"))), nodes=[make_node()])
    harness.cluster.apply(make_pod("web"))
    if really_gone:
        harness.cluster.disconnect()  # So that the watch does not say so first.
        harness.cluster.remove(make_node())
    await harness.settle()
    assert harness.handle.nodes.names == left


@pytest.mark.parametrize("scheduler", ["other", "moorage"])
async def test_a_pod_moves_on_if_its_node_is_filled_during_permit(scheduler):
    harness = Harness(plugin(permit=replies(Status.wait(60))), nodes=[make_node("n1", cpu=1)])
    await harness.submit(make_pod("web", cpu=1))
    await harness.submit(make_pod("theirs", cpu=1, node="n1", schedulerName=scheduler))
    await harness.submit(make_node("n2"))
    harness.plugin("Custom").handle.allow(*harness.handle.waiting_pods.values())
    await harness.settle()
    assert harness.bindings == {"web": "n2"}


async def test_another_schedulers_nominee_keeps_its_room():
    nominee = make_pod("theirs", cpu=1, schedulerName="other", status={"nominatedNodeName": "n1"})
    harness = Harness(nodes=[make_node(cpu=1)], objects=[nominee])
    await harness.submit(make_pod("web", cpu=1))
    assert "Insufficient cpu" in harness.message("web")
    await harness.delete(nominee)
    assert harness.bindings == {"web": "n1"}


async def test_logging_that_is_off_builds_nothing(monkeypatch, caplog):
    built = []
    caplog.set_level(logging.INFO, "moorage")
    harness = Harness(nodes=[make_node("n1"), make_node("n2")])
    monkeypatch.setattr(logging.Logger, "makeRecord", lambda *args, **_: built.append(args))
    for cls in ("Pod", "NodeInfo", "Status"):
        monkeypatch.setattr(f"moorage.{cls}.__repr__", lambda self: built.append(self) or "")
    await harness.submit(make_pod("fits", cpu=1), make_pod("too-big", cpu=99))
    assert (list(harness.bindings), built) == (["fits"], [])


async def test_pre_enqueue_may_activate_any_number_of_pods():
    def pre_enqueue(self):
        if len(self.handle.pods) < 300:
            return NO
        return self.handle.activate(self.handle.pods.values())

    harness = Harness(plugin(pre_enqueue=pre_enqueue), nodes=[make_node()], defaults=False)
    await harness.settle()
    await harness.submit(*(make_pod(f"p{i}") for i in range(300)))
    assert len(harness.bindings) == 300


async def test_a_nominee_that_lands_elsewhere_frees_its_room():
    here = {"kubernetes.io/hostname": "n1"}
    nodes = [make_node("n1", cpu=4, labels={"ok": "yes"}), make_node("n2", cpu=4)]
    harness = Harness(nodes=nodes, objects=[make_pod("victim", cpu=2, node="n1")])
    harness.cluster.termination_seconds = 3600
    await harness.submit(make_pod("high", cpu=4, priority=9, nodeSelector={"ok": "yes"}))
    await harness.submit(make_pod("low", cpu=2, nodeSelector=here))
    await harness.submit(make_node("n2", cpu=4, labels={"ok": "yes"}))
    assert harness.bindings == {"high": "n2", "low": "n1"}


async def test_a_pod_pending_at_reserve_is_woken_by_the_rollback_that_it_waits_for():
    seat = plugin(
        reserve=replies(None, Status.pending("taken")),
        permit=replies(Status.wait(10)),
        triggers=lambda self: [Trigger(Source.PLACED_POD, Change.DELETE)],
    )
    harness = Harness(seat, nodes=[make_node()])
    await harness.submit(make_pod("a"), make_pod("b"))
    await harness.advance(seconds=10)
    assert "b" in harness.bindings


@pytest.mark.parametrize(
    "change", [make_node(providerID="x"), make_pod("old", node="n1", annotations={"a": "b"})]
)
async def test_a_plugin_without_triggers_hears_of_small_changes_too(change):
    old = make_pod("old", node="n1")
    harness = Harness(plugin(filter=replies(NO)), nodes=[make_node()], objects=[old])
    await harness.submit(make_pod("web"))
    await harness.submit(change)
    assert harness.bindings == {"web": "n1"}


async def test_no_cycle_runs_halfway_through_a_relist():
    harness = Harness(nodes=[make_node(cpu=1)])
    (feed,) = harness.cluster._tables.of(Kind("v1", "Pod")).sinks
    running = asyncio.create_task(harness._scheduler.run())

    async def a_few_turns():
        for _ in range(20):
            await asyncio.sleep(0)

    await a_few_turns()
    feed.relisting()
    harness.cluster.apply(make_pod("web", cpu=1))
    await a_few_turns()
    harness.cluster.apply(make_pod("on-a-later-page", cpu=1, node="n1"))
    feed.listed({"default/web", "default/on-a-later-page"}, served=True)
    await a_few_turns()
    running.cancel()
    assert "Insufficient cpu" in harness.message("web")


async def test_a_hint_is_asked_once_for_pods_that_are_alike_and_wakes_them_all():
    asked = []

    def blocker_left(pod, old, new):
        asked.append(pod.labels["waits-for"])
        return old.name == pod.labels["waits-for"]

    class Waits(Plugin):
        @hookimpl
        def pre_filter(self, pod):
            names = {each.name for each in self.handle.pods.values()}
            return Status.unresolvable("blocked") if pod.labels["waits-for"] in names else None

        @hookimpl
        def triggers(self):
            def alike(pod):
                return pod.labels["waits-for"]

            return [Trigger(Source.PLACED_POD, Change.DELETE, blocker_left, alike)]

    harness = Harness(Waits, nodes=[make_node()], objects=[make_pod(n, node="n1") for n in "abc"])
    waiting = [make_pod(f"{n}{i}", labels={"waits-for": n}) for n in "ab" for i in range(3)]
    await harness.submit(*waiting)
    await harness.delete(make_pod("c"))
    assert sorted(asked) == ["a", "b"]
    await harness.submit(make_pod("a2", labels={"waits-for": "b"}))
    await harness.delete(make_pod("b"))
    await harness.advance(10)
    assert sorted(harness.bindings) == ["a2", "b0", "b1", "b2"]
