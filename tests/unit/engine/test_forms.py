"""One rule in each form, on real nodes and on views, and how many nodes it is asked about."""

from collections import Counter

import pytest

from moorage import Plugin, Rejections, Signature, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import plugin

CROWDED = Status.unschedulable("node(s) were crowded")


class Plain(Plugin):
    asked = 0

    @hookimpl
    def filter(self, node):
        self.asked += 1
        return CROWDED if len(node.pods) >= 2 else None

    @hookimpl
    def score(self, node):
        return len(node.pods)

    @hookimpl
    def normalize_score(self, scores):
        scores[scores > 0] = 100


class Signed(Plain):
    @hookimpl
    def signature(self):
        return Signature((), reads_pods=True)


class Columnar(Plugin):
    @hookimpl
    def filter_nodes(self, nodes):
        return Rejections.where(nodes.requested("pods") >= 2, CROWDED)

    @hookimpl
    def score_nodes(self, nodes):
        return nodes.requested("pods") * 100


class Stateful(Plugin):
    @hookimpl
    def pre_filter(self, state):
        state[self] = Counter({node.name: len(node.pods) for node in self.handle.nodes})

    @hookimpl
    def add_pod(self, state, node):
        state[self][node.name] += 1

    @hookimpl
    def remove_pod(self, state, node):
        state[self][node.name] -= 1

    @hookimpl
    def filter(self, state, node):
        return CROWDED if state[self][node.name] >= 2 else None

    @hookimpl
    def score(self, node):
        return 100 * len(node.pods)


FORMS = pytest.mark.parametrize("form", [Plain, Signed, Columnar, Stateful])


def nodes(count):
    return [make_node(f"n{i}") for i in range(count)]


@FORMS
async def test_each_form_filters_and_scores_alike(form):
    placed = [make_pod(name, node=node) for name, node in [("a", "n0"), ("b", "n0"), ("c", "n1")]]
    harness = Harness(form, nodes=nodes(3), objects=placed)
    assert harness.verdicts(make_pod()) == {"n0": CROWDED, "n1": None, "n2": None}
    assert harness.scores(make_pod(), form.__name__) == {"n1": 100, "n2": 0}
    await harness.submit(*(make_pod(name) for name in "wxyz"))
    assert harness.bindings == {"w": "n1", "x": "n2", "y": "n2"}


@FORMS
async def test_each_form_answers_preemption_and_respects_nominees(form):
    placed = [make_pod("low", node="n0", priority=1), make_pod("mid", node="n0", priority=2)]
    harness = Harness(form, nodes=nodes(1), objects=placed)
    harness.cluster.termination_seconds = 30
    plan = harness.explain(make_pod(priority=9)).preemption
    assert [victim.name for victim in plan.victims] == ["low"]
    assert harness.verdicts(make_pod()) == {"n0": CROWDED}

    await harness.submit(make_pod("urgent", priority=9, schedulingGates=[]))
    await harness.submit(make_pod("late", priority=2))
    await harness.advance(seconds=31)
    assert harness.bindings == {"urgent": "n0"}


@FORMS
async def test_an_offered_hold_is_hidden_from_every_form(form):
    def offer(self, state, pod):
        if pod.name == "owner":
            state.offer_hold(self.handle.pods["hold"])

    offering = plugin("Offer", pre_filter=offer)
    harness = Harness(form, offering, nodes=nodes(1), objects=[make_pod("a", node="n0")])
    harness.handle.put_placeholder(make_pod("hold", node="n0", metadata={"uid": "hold"}))
    assert harness.verdicts(make_pod("stranger")) == {"n0": CROWDED}
    assert harness.verdicts(make_pod("owner")) == {"n0": None}
    assert harness.scores(make_pod("owner"), form.__name__) == {"n0": 100}


async def test_kept_answers_are_redone_only_for_nodes_that_changed():
    harness = Harness(Signed, nodes=nodes(200), check_signatures=False)
    signed = harness.plugin("Signed")
    await harness.submit(make_pod("a"))
    assert signed.asked == 200
    await harness.submit(make_pod("b"))
    assert signed.asked == 201
    signed.handle.invalidate()
    await harness.submit(make_pod("c"))
    assert signed.asked == 401


async def test_an_error_is_not_kept():
    results = [Status.error("once")]
    flaky = plugin(
        signature=lambda self: Signature((), reads_pods=False),
        filter=lambda self: results.pop() if results else None,
    )
    harness = Harness(flaky, nodes=nodes(1))
    await harness.submit(make_pod("web"))
    await harness.advance(seconds=1)
    assert harness.bindings == {"web": "n0"}


def test_the_harness_catches_a_signature_that_hides_something():
    liar = plugin(
        "Liar",
        signature=lambda self: Signature((), reads_pods=False),
        filter=lambda self, pod: CROWDED if pod.labels else None,
    )
    harness = Harness(liar, nodes=nodes(1))
    harness.verdicts(make_pod())
    with pytest.raises(AssertionError, match=r"Liar\.filter"):
        harness.verdicts(make_pod(labels={"a": "b"}))


@pytest.mark.parametrize(
    ("form", "percentage", "scored"),
    [(Columnar, 0, 500), (Signed, 0, 500), (Plain, 0, 230), (Columnar, 30, 150), (Plain, 100, 500)],
)
async def test_nodes_are_sampled_only_for_slow_plugins_or_on_request(form, percentage, scored):
    seen = []
    witness = plugin("Witness", pre_score=lambda self, nodes: seen.append(nodes.names))
    config = {"percentageOfNodesToScore": percentage}
    harness = Harness(form, witness, nodes=nodes(500), config=config)
    await harness.submit(make_pod("a"), make_pod("b"))
    assert [len(names) for names in seen] == [scored, scored]
    assert len({*seen[0], *seen[1]}) == min(2 * scored, 500)
    explanation = harness.explain(make_pod())
    assert len(explanation.feasible) + len(explanation.rejected) == 500


async def test_with_nothing_to_rank_by_the_first_fit_wins():
    asked = []

    def only_from_n2(self, node):
        asked.append(node.name)
        return None if node.name >= "n2" else CROWDED

    harness = Harness(plugin(filter=only_from_n2), nodes=nodes(9), defaults=False)
    await harness.submit(make_pod("a"), make_pod("b"))
    assert harness.bindings == {"a": "n2", "b": "n3"}
    assert asked == ["n0", "n1", "n2", "n3"]


async def test_a_chosen_node_wins_whatever_its_score():
    chooser = plugin(choose_nodes=lambda self, nodes: [n == "n7" for n in nodes.names])
    busy = make_pod("busy", node="n7", cpu=7)
    harness = Harness(chooser, Plain, nodes=nodes(300), objects=[busy])
    await harness.submit(make_pod("web"))
    assert harness.bindings == {"web": "n7"}


def test_filters_run_in_order_each_on_the_survivors():
    second = []
    first = plugin("First", filter=lambda self, node: CROWDED if node.name == "n0" else None)
    witness = plugin("Second", filter_nodes=lambda self, nodes: second.extend(nodes.names))
    Harness(first, witness, nodes=nodes(3)).verdicts(make_pod())
    assert second == ["n1", "n2"]


def test_a_pluggy_wrapper_sees_each_answer():
    class Lenient(Plain):
        @hookimpl(specname="filter", wrapper=True)
        def forgive(self, node):
            verdict = yield
            return None if node.name == "n0" else verdict

    placed = [make_pod(f"p{i}", node=f"n{i % 2}") for i in range(4)]
    harness = Harness(Lenient, nodes=nodes(2), objects=placed)
    assert harness.verdicts(make_pod()) == {"n0": None, "n1": CROWDED}


async def test_ties_are_random_but_a_seed_repeats_them():
    async def place(seed):
        harness = Harness(nodes=nodes(50), seed=seed)
        await harness.submit(*(make_pod(name) for name in "abc"))
        return harness.bindings

    assert await place(1) == await place(1) != await place(2)


def by_pool(traits):
    """Rejects the pool `a`, and lists the nodes that it is asked about."""
    asked = []

    def judge(self, node):
        asked.append(node.name)
        return CROWDED if node.labels["pool"] == "a" else None

    def signature(self):
        return Signature((), reads_pods=False, alike=traits)

    pools = [make_node(f"n{i:02}", labels={"pool": "ab"[i % 2]}) for i in range(20)]
    return plugin("ByPool", signature=signature, filter=judge), pools, asked


@pytest.mark.parametrize(
    "traits",
    [
        pytest.param(lambda nodes: [nodes.has_label("pool", "a")], id="a mask"),
        pytest.param(lambda nodes: [-(2**60) * nodes.domains("pool")] * 70, id="many integers"),
        pytest.param(lambda nodes: [[node.labels["pool"] for node in nodes]], id="text"),
    ],
)
def test_only_the_first_of_alike_nodes_is_asked_about(traits):
    rule, pools, asked = by_pool(traits)
    verdicts = Harness(rule, nodes=pools, check_signatures=False).verdicts(make_pod())
    assert list(verdicts.values()) == [CROWDED, None] * 10
    assert asked == ["n00", "n01"]


def test_the_harness_catches_nodes_that_are_not_alike():
    rule, pools, _ = by_pool(lambda nodes: [])
    with pytest.raises(AssertionError, match=r"ByPool\.filter .* `alike`"):
        Harness(rule, nodes=pools[:2]).verdicts(make_pod())
