"""The what-if, and plans that are made with one."""

import pytest

from moorage import Plugin, Pod, Preemption, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import plugin

OVER = Status.unschedulable("over the limit")


def cluster(*plugins, running=(), **more):
    nodes = [make_node(f"n{i}", cpu=2, labels={"rack": f"r{i // 2}"}) for i in range(4)]
    pods = [make_pod(f"on-{node}", cpu=2, node=node) for node in running]
    return Harness(*plugins, nodes=nodes, objects=pods, **more)


def new(name="new", **more):
    return Pod(make_pod(name, **{"cpu": 2, "schedulerName": "moorage", **more}))


def placed(harness, *names):
    return [pod for pod in harness.handle.pods.values() if pod.name in names]


class ByLedger(Plugin):
    """Each of these lets the cluster hold two pods."""

    @hookimpl
    def filter(self):
        return OVER if len(self.handle.ledger) >= 2 else None


class ByHandleAtPreFilter(Plugin):
    @hookimpl
    def pre_filter(self):
        return OVER if sum(len(node.pods) for node in self.handle.nodes) >= 2 else None


class ByColumns(Plugin):
    @hookimpl
    def filter_nodes(self, nodes):
        return OVER if nodes.cluster.requested("pods").sum() >= 2 else None


class ByOwnCount(Plugin):
    @hookimpl
    def pre_filter(self, state):
        state[self] = len(self.handle.ledger)

    @hookimpl
    def add_pod(self, state):
        state[self] += 1

    @hookimpl
    def remove_pod(self, state):
        state[self] -= 1

    @hookimpl
    def filter(self, state):
        return OVER if state[self] >= 2 else None


class ByOwnCountAtBoth(ByOwnCount):
    @hookimpl
    def pre_filter(self, state):
        state[self] = len(self.handle.ledger)
        return self.filter(state)


class ByDifferences(ByOwnCount):
    @hookimpl
    def pre_filter(self, state):
        state[self] = 0

    @hookimpl
    def filter(self, state):
        return OVER if len(self.handle.ledger) + state[self] >= 2 else None


FORMS = [ByLedger, ByHandleAtPreFilter, ByColumns, ByOwnCount, ByOwnCountAtBoth, ByDifferences]


@pytest.mark.parametrize("form", FORMS)
def test_a_rule_that_spans_nodes_sees_every_change_in_any_form(form):
    harness = cluster(form, running=["n0", "n1"])
    trial = harness.handle.what_if()
    assert trial.place(new()) is None
    assert "over the limit" in trial.why_not

    trial.remove(placed(harness, "on-n0"))
    assert trial.place(new("first"), within=["n3"]) == "n3"
    assert trial.place(new("second")) is None


@pytest.mark.parametrize("form", [ByOwnCount, ByDifferences])
def test_a_view_on_top_of_a_what_if_counts_no_change_twice(form):
    def pre_score(self, state, pod):
        node = self.handle.node("n0")
        one_more = node.view(add=[new("extra", cpu=0)])
        seen.extend(self.handle.run_filters(pod, [node, one_more, node.view()], state))

    seen, harness = [], cluster(form, plugin("Asker", pre_score=pre_score))
    for name in "abc":
        harness.cluster.apply(make_pod(name, node="n0"))
    harness.clock.move_to(harness.clock.now())
    trial = harness.handle.what_if()
    trial.remove(placed(harness, "b", "c"))
    trial.place(new())
    assert seen == [None, OVER, None]


def test_forks_are_independent_and_nothing_real_moves():
    harness, heard = cluster(running=["n0", "n1", "n2"]), []
    harness.handle.ledger.subscribe(lambda *change: heard.append(change))
    before = len(heard), harness.handle.random.getstate()
    base = harness.handle.what_if()
    base.remove(placed(harness, "on-n0"))
    one, other = base.fork(), base.fork()
    assert {one.place(new("a")), one.place(new("b"))} == {"n0", "n3"}
    assert (one.place(new("c")), other.place(new("c"), within=["n0"])) == (None, "n0")

    assert (list(base.added), [pod.name for pod in other.added.values()]) == ([], ["c"])
    assert harness.handle.nodes.requested("cpu").tolist() == [2000, 2000, 2000, 0]
    assert (len(heard), harness.handle.random.getstate()) == before


def test_pre_filters_node_set_holds_everywhere():
    harness = cluster(plugin(pre_filter=lambda self: {"n2"}))
    trial = harness.handle.what_if()
    assert trial.place(new("a"), within=["n0", "n1"]) is None
    assert (trial.place(new("a")), trial.place(new("b"))) == ("n2", None)


async def test_pre_filters_node_set_holds_for_run_filters_with_a_state():
    def post_filter(self, state, pod):
        seen.extend(self.handle.run_filters(pod, [self.handle.node("n1")], state))

    seen = []
    narrow = plugin(pre_filter=lambda self: {"n0"}, post_filter=post_filter)
    await cluster(narrow, running=["n0"]).submit(make_pod(cpu=1))
    assert [status.message for status in seen] == ["node(s) didn't satisfy plugin(s) [Custom]"]


async def test_a_hook_can_tell_that_it_runs_in_a_what_if_and_reserve_there():
    class OneLicence(Plugin):
        @hookimpl
        def pre_filter(self, state):
            return OVER if state.what_if and self in state.what_if.notes else None

        @hookimpl
        def try_reserve(self, state, pod):
            state.what_if.notes[self] = pod.name

    harness = cluster(OneLicence)
    trial = harness.handle.what_if()
    spare = trial.fork()
    assert [bool(trial.place(new(name))) for name in "ab"] == [True, False]
    assert spare.place(new("b"))
    await harness.submit(make_pod("real"))
    assert "real" in harness.bindings


def test_a_plugin_can_take_back_the_room_of_a_pod_that_a_what_if_removes():
    class KeepsN0(Plugin):
        @hookimpl
        def try_release(self, what_if, pod):
            if pod.node_name == "n0" and not self.handle.node("n0").pods:
                what_if.add(Pod(make_pod("hold", cpu=2, node="n0"), placeholder=True))

    harness = cluster(KeepsN0, running=["n0", "n1", "n2", "n3"])
    trial = harness.handle.what_if()
    trial.remove(placed(harness, "on-n0", "on-n1"))
    assert [trial.place(new(name)) for name in "ab"] == ["n1", None]
    assert [victim.name for victim in trial.plan().victims] == ["on-n0", "on-n1"]


@pytest.mark.parametrize(
    ("misuse", "says"),
    [
        (lambda trial: trial.plan(), "Call place first"),
        (lambda trial: trial.add(new()), "Use place"),
        (lambda trial: [trial.place(new()), trial.place(new())], "Remove it first"),
    ],
)
def test_a_misuse_says_what_to_do(misuse, says):
    with pytest.raises(ValueError, match=says):
        misuse(cluster().handle.what_if())


async def test_a_plan_may_evict_anywhere_and_nominate_several_and_is_reported():
    def post_filter(self, pod):
        trial = self.handle.what_if()
        trial.remove(placed(harness, "on-n0", "on-n1", "on-n3"))
        trial.place(*placed(harness, "friend"), within=["n0"])
        trial.place(pod, within=["n1"])
        return trial.plan() if pod.name == "first" and not told else Status.pending()

    told = []
    planner = plugin(
        post_filter=post_filter,
        post_preemption=lambda self, pod, plan, error: told.append((pod.name, error)),
    )
    harness = cluster(planner, running=["n0", "n1", "n2", "n3"])
    harness.cluster.termination_seconds = 10
    harness.cluster.apply(make_pod("friend", cpu=2, schedulingGates=[{"name": "later"}]))
    await harness.submit(make_pod("first", cpu=2))
    pods = {pod.name: pod for pod in harness.handle.pods.values()}
    assert [pods[name].nominated_node_name for name in ("friend", "first")] == ["n0", "n1"]
    assert {name for name, pod in pods.items() if pod.terminating} == {"on-n0", "on-n1", "on-n3"}
    assert told == [("first", None)]


@pytest.mark.parametrize("hook", ["post_filter", "review_preemption"])
async def test_nobody_is_evicted_for_a_plan_that_would_not_make_room(hook):
    def wrong(self):
        return Preemption("n1", tuple(placed(harness, "on-n0")))

    harness = cluster(plugin(**{hook: wrong}), running=["n0", "n1", "n2", "n3"])
    await harness.submit(make_pod("urgent", cpu=2, priority=9 * (hook != "post_filter")))
    assert len(harness.handle.ledger) == 4
    assert "the evictions would not make room" in harness.message("urgent")


async def test_a_plugin_vouches_for_its_own_rule_in_its_own_plan():
    class Blind(Plugin):
        """Counts in a way that no what-if reaches."""

        @hookimpl
        def pre_filter(self):
            return OVER if placed(harness, "on-n0") else None

        @hookimpl
        def post_filter(self):
            return Preemption("n3", tuple(placed(harness, "on-n0")))

    harness = cluster(Blind, running=["n0"])
    await harness.submit(make_pod("web", cpu=2))
    await harness.advance(1)
    assert harness.bindings == {"web": "n3"}


@pytest.mark.parametrize(
    ("ranks", "victim"),
    [
        pytest.param({}, None, id="equal priority stays"),
        pytest.param({"on-n2": -1}, "on-n2", id="widened"),
        pytest.param({"on-n1": -1, "on-n3": -5}, "on-n3", id="the lowest first"),
    ],
)
async def test_a_plugin_can_say_who_may_go_and_who_first(ranks, victim):
    ranker = plugin(rank_victim=lambda self, victim: ranks.get(victim.name))
    harness = cluster(ranker, running=["n0", "n1", "n2", "n3"])
    await harness.submit(make_pod("web", cpu=2))
    assert harness.bindings == ({"web": victim.removeprefix("on-")} if victim else {})


@pytest.mark.parametrize("fate", ["deleted", "cordoned"])
async def test_a_preemptor_moves_on_when_its_node_is_lost(fate):
    victim, other = make_pod("victim", node="a", cpu=4), make_pod("x", node="b", cpu=4, priority=5)
    harness = Harness(nodes=[make_node(name, cpu=4) for name in "ab"], objects=[victim, other])
    harness.cluster.termination_seconds = 1000
    await harness.submit(make_pod("urgent", cpu=4, priority=10))
    if fate == "deleted":
        await harness.delete(make_node("a"))
    else:
        await harness.submit(make_node("a", cpu=4, unschedulable=True))
    assert harness.cluster.find("Pod", "urgent", "default")["status"]["nominatedNodeName"] == "b"
