"""An author's mistakes: each names the plugin, and says what to write instead."""

import asyncio
import copy
import json
import warnings

import numpy as np
import pytest

from moorage import NodeNotFoundError, Pod, Status
from moorage.testing import Harness, check_plugin, make_node, make_pod
from tests.unit.engine.scripted import plugin, replies

NODES = [make_node("n1"), make_node("n2")]


def annotates(self, state):
    state.binding_annotations["example.com/gpu"] = 0


def replaces_annotations(self, state):
    state.binding_annotations = {"example.com/gpu": None}


def changes_requests(self, pod):
    pod.requests["cpu"] = 100_000


def changes_priority(self, pod):
    pod.priority = 7


async def changes_spec_later(self, pod):
    await asyncio.sleep(0)
    pod.spec["containers"][0]["image"] = "other"


ERRORS = {
    "a crash": ("filter", lambda self, node: node.labels["zone"], "KeyError: 'zone'"),
    "False": ("filter", lambda self: False, "Return None to accept the node, or Status.unsched"),
    "True": ("reserve", lambda self: True, "Return None to go on, or a rejection"),
    "a mask": ("filter_nodes", lambda self: np.ones(2, bool), "Return Rejections.where"),
    "a list of names": ("pre_filter", lambda self: ["n1"], "Return a set of node names"),
    "a fraction": ("score", lambda self: 0.5, "use round()"),
    "Skip at PreEnqueue": ("pre_enqueue", lambda self: Status.skip(), "None to let the pod in"),
    "a number as an annotation": ("reserve", annotates, "Write str(value)"),
    "None as an annotation": ("pre_bind", replaces_annotations, "Write str(value)"),
    "annotations in bulk": (
        "pre_filter",
        lambda self, state: state.binding_annotations.update(a=[1]),
        "Write str(value)",
    ),
    "changed requests": ("pre_filter", changes_requests, "Work on a copy"),
    "a first annotation": ("reserve", lambda self, pod: pod.annotations.update(a=""), "a copy"),
}
OUTLIVED = {
    "no score": ("score", lambda self: None, "counts as 0. Return an integer from 0 to 100"),
    "no scores": ("score_nodes", lambda self: None, "counts as 0. Return an integer"),
    "a label": ("filter", lambda self, pod: pod.labels.update(a="c"), "changed pod.labels"),
    "a field": ("pre_filter", changes_priority, "changed pod.priority"),
    "the spec": ("pre_bind", changes_spec_later, "changed pod.spec"),
    "a crash after the Binding": ("post_bind", replies(*[OSError("full")] * 2), "OSError: full"),
}
MISTAKES = ERRORS | OUTLIVED


def web():
    return make_pod("web", cpu=1, labels={"a": "b"})


@pytest.mark.parametrize("mistake", MISTAKES)
async def test_a_mistake_is_a_warning_and_with_strict_fails_the_test(mistake):
    hook, function, advice = MISTAKES[mistake]
    careless = plugin("Careless", **{hook: function})
    harness = Harness(careless, nodes=NODES)
    with pytest.warns(RuntimeWarning, match='plugin "Careless"') as caught:
        await harness.submit(web())
    (warning,) = caught
    assert advice in str(warning.message)
    assert ("web" in harness.bindings) == (mistake in OUTLIVED)
    if mistake in ERRORS:
        assert '"Careless"' in harness.message("web")
        assert advice in harness.message("web")

    with pytest.raises(AssertionError, match='plugin "Careless"'):
        await Harness(careless, nodes=NODES, strict=True).submit(web())


def test_a_crash_does_not_pass_for_a_rejection():
    harness = Harness(plugin("Crash", filter=replies(KeyError("zone"))), nodes=NODES, strict=True)
    with pytest.raises(AssertionError, match="Crash") as failure:
        harness.verdicts(make_pod())
    assert isinstance(failure.value.__cause__, KeyError)
    assert harness.verdicts(make_pod()) == {"n1": None, "n2": None}


async def test_a_crash_in_a_hook_that_another_plugin_ran_is_its_own():
    def pre_filter(self, state, pod):
        if not state.what_if:
            self.handle.what_if().place(pod)

    plugins = plugin("Asks", pre_filter=pre_filter), plugin("Crash", filter=replies(KeyError()))
    with pytest.warns(RuntimeWarning) as caught:
        await Harness(*plugins, nodes=NODES).submit(web())
    assert [str(each.message).split()[1] for each in caught] == ['"Crash"']


@pytest.mark.parametrize("answer", [Status.error("no answer"), NodeNotFoundError("n9")])
async def test_strict_allows_the_errors_that_are_meant(answer):
    harness = Harness(plugin(pre_filter=replies(answer)), nodes=NODES, strict=True)
    harness.cluster.fail_next_bind()
    await harness.submit(web())
    await harness.advance(seconds=10)
    assert "web" in harness.bindings


async def test_a_plugin_may_keep_a_note_on_a_pod_and_await_what_times_out():
    async def pre_bind(self, pod):
        pod.mine = pod.derived(lambda pod: pod.spec)
        with pytest.raises(TimeoutError):
            await self.handle.wait_for(asyncio.Event().wait(), 5)

    harness = Harness(plugin(pre_bind=pre_bind), nodes=NODES)
    with warnings.catch_warnings(action="error"):
        await harness.submit(web())
        await harness.advance(seconds=5)
    assert "web" in harness.bindings


async def test_a_gate_that_gives_no_reason_is_named():
    harness = Harness(plugin("Gate", pre_enqueue=lambda self: Status.pending()), nodes=NODES)
    await harness.submit(web())
    assert harness.message("web") == 'plugin "Gate" keeps the pod out of the queue'


def test_the_conformance_check_finds_an_annotation_that_is_not_text():
    with pytest.raises(AssertionError, match=r"^Device: reserve fails .* Write str"):
        check_plugin(plugin("Device", reserve=annotates))


def test_requests_are_still_a_dict_whose_copies_can_be_changed():
    requests = Pod(web()).requests
    assert json.dumps(requests) == '{"cpu": 1000}'
    for twin in (copy.copy(requests), copy.deepcopy(requests), requests.copy(), requests | {}):
        twin["cpu"] += 1
    assert requests == {"cpu": 1000}
