"""What each result does at each extension point."""

import asyncio
import logging

import pytest

from moorage import Code, Preemption, Source, Status, Trigger
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import condition, plugin, replies

NODES = [make_node("n1"), make_node("n2")]
NO = Status.unschedulable("no")
ON_NODES = lambda self: [Trigger(Source.NODE)]  # noqa: E731
POINTS = ["pre_filter", "filter", "pre_score", "score", "reserve", "permit", "pre_bind"]


@pytest.mark.parametrize("hook", [*POINTS, "pre_enqueue", "queue_sort", "choose_nodes"])
async def test_a_plugin_that_raises_fails_one_pod_is_named_and_leaks_nothing(hook, caplog):
    def fragile(self, pod):
        if pod.name == "bad" and self.handle.now() == start:
            raise KeyError("boom")
        return 0 if hook == "queue_sort" else None

    harness = Harness(plugin("Fragile", **{hook: fragile}, post_bind=replies()), nodes=NODES)
    start = harness.clock.now()
    await harness.submit(make_pod("bad"), make_pod("good"))

    assert list(harness.bindings) == ["good"]
    assert condition(harness, "bad")["reason"] == "SchedulerError"
    assert '"Fragile"' in harness.message("bad")
    assert "KeyError: 'boom'" in harness.message("bad")
    assert '"Fragile"' in caplog.text
    assert [p.pod.name for p in harness.handle.ledger.values()] == ["good"]
    await harness.advance(seconds=1)
    assert "bad" in harness.bindings


@pytest.mark.parametrize(
    ("hook", "result", "says"),
    [
        ("pre_filter", Status.wait(1), "Wait is not allowed here"),
        ("filter", Status.skip(), "Skip is not allowed here"),
        ("filter", False, "it returned False"),
        ("pre_score", NO, "Unschedulable is not allowed here"),
        ("score", 101, "score 101 is outside 0 to 100"),
        ("score", -1, "score -1 is outside 0 to 100"),
        ("score", 0.5, "a score is an integer, not 0.5"),
        ("score_nodes", [1, 2, 3], "shape (3,) for 2 nodes"),
        ("reserve", Status.skip(), "Skip is not allowed here"),
        ("permit", Status.skip(), "Skip is not allowed here"),
        ("pre_bind", Status.wait(1), "Wait is not allowed here"),
        ("pre_bind", Status.error("disk"), 'running PreBind plugin "Custom": disk'),
    ],
)
async def test_a_result_that_a_point_does_not_take_is_an_error(hook, result, says):
    harness = Harness(plugin(**{hook: replies(result)}), nodes=NODES)
    await harness.submit(make_pod("web"))
    assert condition(harness, "web")["reason"] == "SchedulerError"
    assert says in harness.message("web")


async def test_unreserve_runs_in_reverse_even_where_reserve_did_not():
    undone = []

    def unreserve(self, pod):
        undone.append((self.name, pod.uid in self.handle.ledger))

    plugins = [
        plugin(name, reserve=replies(result), unreserve=unreserve)
        for name, result in [("A", None), ("B", NO), ("C", None)]
    ]
    harness = Harness(*plugins, nodes=NODES)
    await harness.submit(make_pod("web"))
    assert undone == [("C", True), ("B", True), ("A", True)]
    assert harness.message("web") == "0/1 nodes are available: 1 no."


async def test_skip_at_pre_filter_and_pre_score_drops_filter_and_score():
    skip = lambda self: Status.skip()  # noqa: E731
    never = replies(AssertionError())
    harness = Harness(
        plugin(pre_filter=skip, filter=never, pre_score=skip, score=never), nodes=NODES
    )
    await harness.submit(make_pod("web"))
    assert ("web" in harness.bindings, never.calls) == (True, 0)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"n1"}, None, "1 no, 1 node(s) didn't satisfy plugin(s) [A]"),
        (set(), None, "node(s) didn't satisfy plugin A"),
        ({"n1"}, {"n2"}, "node(s) didn't satisfy plugin(s) [A B] simultaneously"),
        (Status.unschedulable("a"), Status.unschedulable("b"), "b"),
        (Status.unresolvable("a"), Status.unschedulable("b"), "a"),
    ],
)
def test_pre_filter_narrows_or_refuses(first, second, message):
    a = plugin("A", pre_filter=lambda self: first, filter=lambda self: NO)
    harness = Harness(a, plugin("B", pre_filter=lambda self: second), nodes=NODES, defaults=False)
    assert harness.explain(make_pod()).message == f"0/2 nodes are available: {message}."


async def test_pending_at_pre_filter_skips_post_filter():
    post_filter = replies()
    waiting = plugin(pre_filter=lambda self: Status.pending("later"), post_filter=post_filter)
    harness = Harness(waiting, nodes=NODES)
    await harness.submit(make_pod("web"))
    assert (harness.message("web"), post_filter.calls) == ("0/2 nodes are available: later.", 0)


@pytest.mark.parametrize(
    ("first", "suffix"),
    [
        (Status.unschedulable("a"), " a, b"),
        (Status.unresolvable("a"), " a"),
        (None, ""),
        (Status.error("a"), ' running PostFilter plugin "A": a'),
    ],
)
async def test_the_post_filter_chain(first, suffix):
    a = plugin("A", filter=lambda self: NO, post_filter=lambda self: first)
    b = plugin("B", post_filter=lambda self: Status.unschedulable("b"))
    harness = Harness(a, b, nodes=NODES, defaults=False)
    await harness.submit(make_pod("web"))
    assert harness.message("web") == "0/2 nodes are available: 2 no." + suffix
    assert condition(harness, "web")["reason"] == "Unschedulable"


async def test_plugins_can_spare_a_victim_and_widen_or_refuse_a_plan():
    def review(self, plan):
        if plan.node_name == "n2":
            return NO
        group = [p for p in self.handle.pods.values() if p.name.startswith("gang")]
        return Preemption(plan.node_name, tuple(group))

    guard = plugin(spare_victim=lambda self, victim: victim.name == "vip", review_preemption=review)
    placed = [("vip", "n1", -9), ("low", "n2", -5), ("gang-0", "n3", 0), ("gang-1", "n4", 1)]
    harness = Harness(
        guard,
        nodes=[make_node(f"n{i}", cpu=1) for i in range(1, 5)],
        objects=[make_pod(name, node=node, cpu=1, priority=p) for name, node, p in placed],
    )
    await harness.submit(make_pod("urgent", cpu=1, priority=10))
    assert harness.bindings == {"urgent": "n3"}
    assert {p.name for p in harness.handle.pods.values()} == {"vip", "low", "urgent"}


async def test_a_pod_binds_once_every_plugin_allows_it():
    waits = [plugin(name, permit=lambda self: Status.wait(30)) for name in "AB"]
    harness = Harness(*waits, nodes=[make_node(cpu=1)])
    await harness.submit(make_pod("web", cpu=1), make_pod("other", cpu=1))
    (pod,) = harness.handle.waiting_pods.values()
    assert "Insufficient cpu" in harness.message("other")

    harness.plugin("A").handle.allow(pod)
    await harness.settle()
    assert harness.bindings == {}
    harness.plugin("B").handle.allow(pod)
    await harness.settle()
    assert harness.bindings == {"web": "n1"}


@pytest.mark.parametrize(("asked", "waited", "said"), [(90, 90, "1m30s"), (7200, 900, "15m0s")])
async def test_a_wait_times_out_and_frees_the_room(asked, waited, said):
    slow = plugin("Slow", permit=replies(Status.wait(asked)), triggers=ON_NODES)
    harness = Harness(slow, nodes=[make_node(cpu=1)])
    await harness.submit(make_pod("web", cpu=1), make_pod("other", cpu=1))
    await harness.advance(seconds=waited - 1)
    assert harness.bindings == {}
    await harness.advance(seconds=1)
    assert f"rejected due to timeout after waiting {said} at plugin Slow" in harness.message("web")
    assert harness.bindings == {"other": "n1"}


@pytest.mark.parametrize("hook", ["permit", "pre_bind"])
async def test_a_pod_that_is_deleted_while_it_waits_is_rolled_back(hook):
    async def pre_bind(self):
        await self.handle.sleep(600)

    unreserve = replies()
    wait = pre_bind if hook == "pre_bind" else lambda self: Status.wait(600)
    harness = Harness(plugin(**{hook: wait}, unreserve=unreserve), nodes=NODES)
    await harness.submit(make_pod("web"))
    await harness.delete(make_pod("web"))
    assert (unreserve.calls, len(harness.handle.ledger)) == (1, 0)
    assert not harness.handle.waiting_pods


async def test_pending_at_pre_bind_is_quiet_and_retried_at_once(caplog):
    pre_bind = replies(Status.pending("warming up"), Status.pending("still"))
    harness = Harness(plugin(pre_bind=pre_bind, triggers=ON_NODES), nodes=NODES)
    await harness.submit(make_pod("web"))
    await harness.advance(seconds=60)
    assert (pre_bind.calls, harness.message("web")) == (1, "warming up")

    await harness.submit(make_pod("web", annotations={"poke": "1"}))
    assert pre_bind.calls == 2
    await harness.submit(make_node("n3"))
    assert "web" in harness.bindings
    assert not [r for r in caplog.records if r.levelno >= logging.WARNING]


async def test_unschedulable_at_pre_bind_needs_its_event_and_its_back_off():
    harness = Harness(plugin(pre_bind=replies(NO), triggers=ON_NODES), nodes=NODES)
    await harness.submit(make_pod("web"))
    await harness.submit(make_node("n3"))
    assert harness.bindings == {}
    await harness.advance(seconds=1)
    assert "web" in harness.bindings


async def test_skip_bind_holds_a_real_pods_room_for_thirty_seconds():
    later, post_bind = replies(), replies()
    skipper = plugin("A", pre_bind=replies(Status.skip_bind()), post_bind=post_bind)
    harness = Harness(skipper, plugin("B", pre_bind=later), nodes=[make_node(cpu=1)])
    await harness.submit(make_pod("web", cpu=1), make_pod("other", cpu=1))
    await harness.advance(seconds=29)
    assert (later.calls, post_bind.calls, harness.bindings) == (1, 1, {})
    await harness.advance(seconds=1)
    assert "not bound in 30s" in harness.message("web")
    assert harness.bindings == {"other": "n1"}


async def test_skip_bind_is_final_once_someone_else_binds_the_pod():
    unreserve = replies()
    skipper = plugin(pre_bind=lambda self: Status.skip_bind(), unreserve=unreserve)
    harness = Harness(skipper, nodes=[make_node()])
    await harness.submit(make_pod("web"))
    await harness.submit(make_pod("web", node="n1"))
    await harness.advance(seconds=60)
    (placement,) = harness.handle.ledger.values()
    assert (placement.assumed, unreserve.calls) == (False, 0)


async def test_a_binder_that_skips_leaves_the_pod_to_the_next():
    config = {
        "profiles": [
            {"plugins": {"bind": {"enabled": [{"name": "Custom"}, {"name": "DefaultBinder"}]}}}
        ]
    }

    def bind(self, state):
        state.binding_annotations["example.com/claim"] = "7"
        return Status.skip()

    harness = Harness(plugin(bind=bind), nodes=NODES, config=config)
    await harness.submit(make_pod("web"))
    bound = harness.cluster.find("Pod", "web", "default")
    assert bound["metadata"]["annotations"] == {"example.com/claim": "7"}


async def test_a_failing_post_bind_changes_nothing(caplog):
    harness = Harness(plugin(post_bind=replies(OSError())), nodes=NODES)
    await harness.submit(make_pod("web"))
    assert "web" in harness.bindings
    assert 'PostBind of plugin "Custom"' in caplog.text


@pytest.mark.parametrize("fault", [asyncio.CancelledError, SystemExit])
async def test_no_exception_from_a_hook_stops_the_scheduler(fault):
    def fragile(self, pod):
        if pod.name == "bad":
            raise fault

    harness = Harness(plugin("Fragile", filter=fragile), nodes=NODES)
    await harness.submit(make_pod("bad"), make_pod("good"))
    assert list(harness.bindings) == ["good"]
    assert '"Fragile"' in harness.message("bad")


async def test_a_pre_bind_may_bind_the_pod_itself():
    async def bind_it(self, state, pod, node_name):
        await self.handle.bind(state, pod, node_name)
        await asyncio.sleep(0)
        return Status.skip_bind()

    later, post_bind = replies(), replies()
    plugins = plugin("A", pre_bind=bind_it), plugin("B", pre_bind=later, post_bind=post_bind)
    harness = Harness(*plugins, nodes=[make_node()])
    await harness.submit(make_pod("web"))
    assert (later.calls, post_bind.calls, harness.bindings) == (1, 1, {"web": "n1"})


async def test_a_bound_pod_is_not_rolled_back_by_a_shutdown_during_post_bind():
    async def post_bind(self):
        await self.handle.sleep(100)

    unreserve = replies()
    harness = Harness(plugin(post_bind=post_bind, unreserve=unreserve), nodes=NODES)
    harness.cluster.apply(make_pod("web"))
    harness.cluster.disconnect()  # The watch lags.
    await harness.settle()
    await harness._scheduler.shutdown(0)
    assert (unreserve.calls, condition(harness, "web")["status"]) == (0, "True")


async def test_a_pod_that_someone_else_bound_is_not_reported_as_unscheduled():
    harness = Harness(nodes=[make_node()])
    uid = harness.cluster.apply(make_pod("web"))["metadata"]["uid"]
    harness.cluster.disconnect()  # The watch lags.
    await harness.cluster.bind("default", "web", uid, "elsewhere", {})
    await harness.settle()
    assert (condition(harness, "web")["status"], len(harness.handle.ledger)) == ("True", 0)


@pytest.mark.parametrize("fault", [asyncio.CancelledError, SystemExit, KeyError])
@pytest.mark.parametrize(
    "hook", [*POINTS, "bind", "post_bind", "unreserve", "attempt_failed", "pre_enqueue"]
)
async def test_every_hook_has_the_same_fault_policy(hook, fault, caplog):
    def fragile(self, pod):
        if pod.name == "bad":
            raise fault

    rolls_back = hook in ("unreserve", "attempt_failed")
    hooks = {"permit": lambda self, pod: NO if rolls_back and pod.name == "bad" else None}
    if hook == "bind":
        hooks["bind"] = lambda self, pod: fragile(self, pod) or Status.skip()
    binders = {"bind": {"enabled": [{"name": "Fragile"}, {"name": "DefaultBinder"}]}}
    harness = Harness(
        plugin("Fragile", **hooks | ({} if hook == "bind" else {hook: fragile})),
        nodes=NODES,
        config={"profiles": [{"plugins": binders if hook == "bind" else {}}]},
    )
    await harness.submit(make_pod("bad"), make_pod("good"))
    bound = {"good", "bad"} if hook == "post_bind" else {"good"}
    assert {placement.pod.name for placement in harness.handle.ledger.values()} == bound
    assert (set(harness.bindings), len(harness._scheduler.assumed)) == (bound, 0)
    assert '"Fragile"' in caplog.text


@pytest.mark.parametrize("hook", ["pre_filter", "pre_score", "pre_bind"])
async def test_a_status_is_read_by_its_code(hook):
    harness = Harness(plugin(**{hook: lambda self: Status(Code.SKIP)}), nodes=NODES)
    await harness.submit(make_pod("web"))
    assert "web" in harness.bindings


async def slow_pre_bind(self):
    await self.handle.sleep(5)


def with_port(name, **more):
    pod = make_pod(name, **more)
    pod["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
    return pod


@pytest.mark.parametrize("made_again", [False, True])
@pytest.mark.parametrize(
    ("make", "says"),
    [
        pytest.param(lambda name, **more: make_pod(name, cpu=1, **more), "cpu", id="resources"),
        pytest.param(with_port, "free ports", id="ports"),
        pytest.param(lambda name, **more: make_pod(f"shy-{name}", **more), "no", id="anyone's"),
    ],
)
async def test_every_filter_hears_of_a_pod_that_arrives_before_bind(make, says, made_again):
    def alone(self, pod, node):
        return NO if pod.name.startswith("shy") and node.pods else None

    node, ours = make_node(cpu=1), make("ours")
    harness = Harness(plugin(pre_bind=slow_pre_bind, filter=alone), nodes=[node])
    await harness.submit(ours)
    await harness.submit(make("theirs", node="n1", schedulerName="other"))
    if made_again:
        await harness.delete(node)
        await harness.submit(node)
    await harness.advance(20)
    assert harness.bindings == {}
    assert says in harness.message(ours["metadata"]["name"])


async def test_a_filter_that_counts_the_pods_own_reservation_does_not_fail_the_recheck():
    taken = set()
    books = plugin(
        filter=lambda self, node: NO if node.name in taken else None,
        reserve=lambda self, node_name: taken.add(node_name),
        pre_bind=slow_pre_bind,
    )
    harness = Harness(books, nodes=[make_node()])
    await harness.submit(make_pod("ours"))
    await harness.submit(make_pod("theirs", node="n1", schedulerName="other"))
    await harness.advance(5)
    assert harness.bindings == {"ours": "n1"}
