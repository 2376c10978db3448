import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage import Plugin, Status, hookimpl
from moorage.testing import Harness, check_plugin, make_node, make_pod
from tests.unit.engine.scripted import condition, plugin
from tests.unit.engine.test_groups import Jobs, job, nodes

ELSEWHERE = Status.unresolvable("node(s) were not the model's choice")


class Model(Plugin):
    """Pods labelled `ask` may go only where the model says. Equal values share a batch."""

    def __init__(self):
        self.calls, self.choices, self.seconds = [], {}, {}

    @hookimpl
    def prefetch_key(self, pod):
        return pod.labels.get("ask")

    @hookimpl
    async def prefetch(self, pods):
        self.calls.append([pod.name for pod in pods])
        await asyncio.sleep(0.001)
        if seconds := self.seconds.get(pods[0].name):
            await self.handle.sleep(seconds)
        choices = [self.choices.get(pod.name, pod.labels.get("to", "n1")) for pod in pods]
        if isinstance(choices[0], Exception):
            raise choices[0]
        return choices

    @hookimpl
    def filter(self, state, pod, node):
        return ELSEWHERE if "ask" in pod.labels and state[self] != node.name else None


def asking(name, key=None, to="n1", **more):
    return make_pod(name, labels={"ask": key or name, "to": to}, **more)


def rig(*more, **options):
    harness = Harness(Model, *more, **{"nodes": nodes(3), **options})
    return harness, harness.plugin("Model")


async def test_a_slow_answer_holds_up_only_its_own_pod():
    harness, model = rig(strict=True)
    model.seconds["slow"] = 5
    await harness.submit(asking("slow", to="n2"), asking("quick"), make_pod("plain"))
    assert set(harness.bindings) == {"quick", "plain"}
    assert harness.message("slow") == 'waiting for the prefetch of plugin "Model"'
    await harness.advance(5)
    assert (harness.bindings["slow"], model.calls) == ("n2", [["slow"], ["quick"]])


async def test_pods_of_one_key_share_a_call_and_the_next_waits_for_it():
    harness, model = rig(objects=[asking(name, "all") for name in "abc"])
    model.seconds["a"] = 5
    await harness.settle()
    for name in "def":
        await harness.submit(asking(name, "all"))
    await harness.delete(asking("e"))
    await harness.advance(5)
    assert model.calls == [["a", "b", "c"], ["d", "f"]]
    assert list(harness.bindings) == list("abcdf")


@pytest.mark.filterwarnings("ignore:plugin")
@pytest.mark.parametrize(
    ("choice", "seconds", "reason", "message"),
    [
        (OSError("no route"), 0, "SchedulerError", 'Prefetch plugin "Model": OSError: no route'),
        ("n1", 11, "SchedulerError", "no answer within its prefetch_timeout of 10s"),
        (Status.unschedulable("not trained yet"), 0, "Unschedulable", "not trained yet"),
    ],
)
async def test_a_pod_with_no_answer_stays_pending_and_evicts_nobody(
    choice, seconds, reason, message
):
    harness, model = rig(objects=[make_pod("low", cpu=1, node="n1")])
    model.choices["a"], model.seconds["a"] = choice, seconds
    await harness.submit(asking("a", cpu=1, priority=9))
    await harness.advance(30)
    assert (harness.bindings, condition(harness, "a")["reason"]) == ({}, reason)
    assert message in harness.message("a")
    assert harness.cluster.find("Pod", "low", "default")
    assert 3 <= len(model.calls) <= 5

    model.choices, model.seconds, model.calls = {}, {}, []
    await harness.advance(60)
    assert (harness.bindings, model.calls) == ({"a": "n1"}, [["a"]])


async def test_a_hook_that_hangs_and_will_not_be_cancelled_is_given_up_on_time():
    async def prefetch(self):
        with pytest.raises(asyncio.CancelledError):
            await asyncio.Event().wait()
        await self.handle.sleep(1000)

    stuck = plugin(prefetch_key=lambda self: "all", prefetch=prefetch)
    stuck.prefetch_timeout = 0.01
    harness = Harness(stuck, nodes=nodes(1), strict=True)
    with pytest.raises(AssertionError, match=r'"Custom" failed 1 time at Prefetch.*0.01s'):
        await harness.submit(make_pod())


async def test_too_few_answers_are_a_mistake():
    short = plugin(prefetch_key=lambda self: "all", prefetch=lambda self: [])
    with pytest.raises(AssertionError, match="one answer for each pod"):
        await Harness(short, nodes=nodes(1), strict=True).submit(make_pod())


async def test_it_is_asked_again_after_an_edit_or_its_own_rejection():
    harness, model = rig()
    model.seconds["edited"] = 5
    await harness.submit(asking("edited", to="n0"), asking("refused", to="n9"))
    await harness.submit(asking("edited", to="n2"))
    model.choices["refused"] = "n0"
    await harness.submit(make_node("n3"))
    await harness.advance(10)
    assert harness.bindings == {"refused": "n0", "edited": "n2"}


async def test_a_gated_pod_is_not_asked_about():
    harness, model = rig()
    await harness.submit(asking("a", schedulingGates=[{"name": "later"}]))
    assert not model.calls


def gang(size):
    members = job("g", size)
    for index, member in enumerate(members):
        member["metadata"]["labels"] |= {"ask": f"key{index}", "to": f"n{size - 1 - index}"}
    return members


async def test_a_group_is_planned_once_every_member_has_its_answer():
    harness, model = rig(Jobs, strict=True)
    model.seconds["g-1"] = 5
    await harness.submit(*gang(3))
    assert not harness.handle.ledger
    assert [group.message for group in harness.handle.groups.values()] == [""]
    await harness.advance(5)
    assert (harness.bindings, len(model.calls)) == ({"g-0": "n2", "g-1": "n1", "g-2": "n0"}, 3)


async def test_a_group_evicts_nobody_while_a_member_has_no_answer():
    low = [make_pod(f"low{i}", cpu=1, node=f"n{i}") for i in range(3)]
    harness, model = rig(Jobs, objects=low)
    model.choices["g-1"] = Status.pending("not trained yet")
    members = gang(3)
    for member in members:
        member["spec"]["priority"] = 9
    await harness.submit(*members)
    await harness.advance(30)
    assert {placed.pod.name for placed in harness.handle.ledger.values()} == {
        "low0",
        "low1",
        "low2",
    }
    model.choices.clear()
    await harness.advance(60)
    assert len(harness.bindings) == 3


async def test_a_group_that_its_answers_shut_out_gets_new_ones_for_all():
    harness, model = rig(Jobs)
    model.choices = {"g-0": "n0", "g-1": "n0", "g-2": "n0"}
    await harness.submit(*gang(3))
    await harness.advance(20)
    assert (harness.bindings, len(model.calls)) == ({}, 3)
    model.choices.clear()
    await harness.submit(make_node("n3"))
    await harness.advance(20)
    assert (len(harness.bindings), len(model.calls)) == (3, 6)


async def test_a_what_if_refuses_a_pod_that_has_no_answer():
    harness, model = rig()
    model.seconds["a"] = 5
    await harness.submit(asking("a"))
    (pod,), trial = harness.handle.pods.values(), harness.handle.what_if()
    assert trial.place(pod) is None
    assert 'waiting for the prefetch of plugin "Model"' in trial.why_not
    assert all(harness.handle.run_filters(pod, harness.handle.nodes))


def test_a_plain_test_gets_a_fresh_answer_each_time():
    harness, model = rig()
    assert list(harness.explain(asking("a")).feasible) == ["n1"]
    model.choices["a"], model.seconds["a"] = "n2", 3
    assert list(harness.explain(asking("a")).feasible) == ["n2"]


async def test_an_async_test_may_prefetch_on_its_own_loop():
    harness, model = rig()
    await harness.prefetch(asking("a", "all"), asking("b", "all", to="n2"))
    assert list(harness.explain(asking("b", "all", to="n2")).feasible) == ["n2"]
    assert model.calls == [["a", "b"]]


def test_the_conformance_check_awaits_the_answers():
    check_plugin(Model, pods=[asking("a")], nodes=nodes(2))


@settings(max_examples=8, deadline=None)
@given(st.lists(st.sampled_from([0, 0.001, 0.004]), min_size=5, max_size=5))
def test_a_run_does_not_depend_on_which_answer_comes_first(delays):
    async def prefetch(self, pods):
        await asyncio.sleep(delays[int(pods[0].name)])

    racing = plugin(prefetch_key=lambda self, pod: pod.uid, prefetch=prefetch)
    harness = Harness(racing, nodes=nodes(3))
    asyncio.run(harness.submit(*(make_pod(str(number), cpu=1) for number in range(5))))
    assert list(harness.bindings) == ["0", "1", "2"]
