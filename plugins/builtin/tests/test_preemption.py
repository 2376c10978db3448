"""DefaultPreemption."""

import pytest

from moorage import Plugin, Signature, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod

ZONE = "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WEB = {"app": "web"}
WEB_IN_ZONE = {"topologyKey": ZONE, "labelSelector": {"matchLabels": WEB}}


def old(name, node="n1", *, cpu=4, priority=1, minute=0, **fields):
    status = {"phase": "Running", "startTime": f"2026-01-01T00:{minute:02}:00Z"}
    return make_pod(name, node=node, cpu=cpu, priority=priority, status=status, **fields)


def urgent(cpu=4, **fields):
    return make_pod("urgent", cpu=cpu, priority=100, **fields)


def budget(allowed, selector=None, **status):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web", "namespace": "default"},
        "spec": {"selector": {"matchLabels": WEB} if selector is None else selector},
        "status": {"disruptionsAllowed": allowed, **status},
    }


def planned(harness, pod):
    plan = harness.explain(pod).preemption
    return plan and (plan.node_name, [victim.name for victim in plan.victims])


def guarded_pair(*budgets):
    return [old("web", labels=WEB), old("db", priority=2), *budgets]


@pytest.mark.parametrize(
    ("placed", "want"),
    [
        pytest.param([old("low"), old("high", priority=2)], ["low"], id="lowest priority"),
        pytest.param([old("young", minute=9), old("aged")], ["young"], id="latest start"),
        pytest.param(
            [old("big", cpu=6, priority=2), old("small", cpu=2)],
            ["big"],
            id="a less important pod stays if it fits",
        ),
        pytest.param([old("peer", cpu=8, priority=100)], None, id="never an equal priority"),
        pytest.param(
            [
                old(
                    "static",
                    cpu=8,
                    metadata={
                        "ownerReferences": [
                            {"apiVersion": "v1", "kind": "Node", "name": "n1", "uid": "1"}
                        ]
                    },
                )
            ],
            None,
            id="never a static pod",
        ),
        pytest.param(guarded_pair(budget(0)), ["db"], id="a spent budget protects"),
        pytest.param(guarded_pair(budget(1)), ["web"], id="a budget with room does not"),
        pytest.param(guarded_pair(budget(0, {})), ["web"], id="nor an empty selector"),
        pytest.param(
            guarded_pair(budget(0, disruptedPods={"web": "2026-01-01T00:00:00Z"})),
            ["web"],
            id="nor one that already counts the pod",
        ),
        pytest.param(
            [old("web", cpu=8, labels=WEB), budget(0)],
            ["web"],
            id="a budget is broken as a last resort",
        ),
    ],
)
def test_victims(placed, want):
    assert planned(Harness(nodes=[make_node()], objects=placed), urgent()) == (
        want and ("n1", want)
    )


@pytest.mark.parametrize(
    "placed",
    [
        pytest.param(
            [old("a", labels=WEB), budget(0), old("b", "n2", priority=9)],
            id="fewest budgets broken",
        ),
        pytest.param(
            [old("a", priority=5), old("b", "n2", priority=4), old("c", "n2", priority=4)],
            id="lowest top priority",
        ),
        pytest.param(
            [old("a", priority=-5), old("b", priority=-5), old("c", "n2", priority=-5)],
            id="fewest victims, even if negative",
        ),
        pytest.param([old("a"), old("b", "n2", minute=1)], id="latest start"),
    ],
)
def test_choice_of_node(placed):
    harness = Harness(nodes=[make_node("n1"), make_node("n2")], objects=placed)
    assert planned(harness, urgent(cpu=8))[0] == "n2"


@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(
            {"affinity": {"podAntiAffinity": {REQUIRED: [WEB_IN_ZONE]}}}, id="anti-affinity"
        ),
        pytest.param(
            {
                "topologySpreadConstraints": [
                    WEB_IN_ZONE | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
                ]
            },
            id="spread",
        ),
    ],
)
def test_one_nodes_victims_do_not_free_the_zone_for_another(rule):
    nodes = [
        make_node(name, labels={ZONE: name[0]}, pods=pods)
        for name, pods in (("a1", 9), ("a2", 9), ("b1", 0))
    ]
    second = old("second", "a2", labels=WEB)
    harness = Harness(nodes=nodes, objects=[old("first", "a1", labels=WEB), second])
    assert planned(harness, urgent(labels=WEB, **rule)) is None

    harness.cluster.remove(second)
    assert planned(harness, urgent(labels=WEB, **rule)) == ("a1", ["first"])


class NoWebNeighbours(Plugin):
    @hookimpl
    def filter(self, node):
        has_web = any(pod.labels == WEB for pod in node.pods)
        return Status.unschedulable("node(s) ran a web pod") if has_web else None


class SignedNoWebNeighbours(NoWebNeighbours):
    @hookimpl
    def signature(self):
        return Signature((), reads_pods=True)


@pytest.mark.parametrize("plugin", [NoWebNeighbours, SignedNoWebNeighbours])
def test_what_ifs_ask_a_third_partys_filter_and_change_nothing(plugin):
    placed = [old("web", cpu=1, priority=2, labels=WEB), old("db", cpu=1)]
    harness = Harness(plugin, nodes=[make_node()], objects=placed)
    assert planned(harness, urgent()) == ("n1", ["web"])
    assert harness.verdicts(urgent()) == {"n1": Status.unschedulable("node(s) ran a web pod")}


def test_message_says_why_each_node_gave_no_plan():
    nodes = [make_node("n1"), make_node("n2"), make_node("tiny", cpu=1)]
    placed = [
        old("peer", cpu=8, priority=100),
        old("big", "n2", cpu=7, priority=100),
        old("small", "n2", cpu=1),
    ]
    assert Harness(nodes=nodes, objects=placed).explain(urgent()).message == (
        "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available: "
        "1 Insufficient cpu, 1 No preemption victims found for incoming pod, "
        "1 Preemption is not helpful for scheduling."
    )


async def test_policy_never_evicts_nobody():
    harness = Harness(nodes=[make_node()], objects=[old("low", cpu=8)])
    await harness.submit(urgent(preemptionPolicy="Never"))
    assert harness.message("urgent").endswith(
        "preemption: not eligible due to preemptionPolicy=Never."
    )
    assert harness.cluster.find("Pod", "low", "default")


def test_search_goes_past_the_sample_to_spare_a_budget():
    nodes = [make_node(f"n{n}") for n in range(30)]
    placed = [old(f"p{n}", f"n{n}", cpu=8, labels=WEB if n != 17 else {}) for n in range(30)]
    args = {"DefaultPreemption": {"minCandidateNodesAbsolute": 2}}
    harness = Harness(nodes=nodes, objects=[*placed, budget(0)], args=args)
    assert planned(harness, urgent()) == ("n17", ["p17"])


async def test_preemptor_waits_for_its_victims_and_keeps_their_room():
    harness = Harness(nodes=[make_node("n1"), make_node("n2")])
    harness.cluster.termination_seconds = 30
    await harness.submit(old("low", cpu=6), old("other", "n2", cpu=8, priority=2), urgent(cpu=8))
    await harness.submit(make_pod("small", cpu=2), make_node("n1", cpu=8, memory="1Ti", pods=200))
    await harness.advance(seconds=15)
    assert harness.bindings == {}
    assert harness.message("urgent").endswith("a terminating pod on the nominated node.")
    assert harness.cluster.find("Pod", "urgent", "default")["status"]["nominatedNodeName"] == "n1"

    await harness.advance(seconds=30)
    assert harness.bindings == {"urgent": "n1"}
    assert "deletionTimestamp" not in harness.cluster.find("Pod", "other", "default")["metadata"]


class HoldLowPriority(Plugin):
    @hookimpl
    def permit(self, pod):
        return Status.wait(600) if pod.priority == 0 else None


async def test_pod_that_waits_at_permit_is_turned_back_not_deleted():
    harness = Harness(HoldLowPriority, nodes=[make_node()])
    await harness.submit(make_pod("waiting", cpu=8))
    await harness.submit(urgent())
    await harness.advance(seconds=11)
    assert harness.bindings == {"urgent": "n1"}
    assert harness.cluster.find("Pod", "waiting", "default")


@pytest.mark.parametrize(
    ("share", "peers", "want"),
    [
        pytest.param(100, 0, 6, id="within its share, it looks everywhere"),
        pytest.param(4, 0, 2, id="past its share, it settles for what it has"),
        pytest.param(1, 5, 1, id="past its share, it goes on until it has a plan"),
    ],
)
def test_a_long_search_settles(monkeypatch, share, peers, want):
    class Counting(Plugin):
        @hookimpl
        def review_preemption(self, plan):
            planned_on.append(plan.node_name)
            return Status.unschedulable("only counting")

    monkeypatch.setattr("moorage.runtime.decide.victims._SHARE", share)
    planned_on = []
    nodes = [make_node(f"n{i}", cpu=8) for i in range(6)]
    pods = [old(f"low{i}", f"n{i}", labels=WEB) for i in range(6)]
    pods += [old(f"other{i}", f"n{i}", priority=100 if i < peers else 1) for i in range(6)]
    Harness(Counting, objects=[*nodes, *pods, budget(0)]).explain(urgent(cpu=8))
    assert len(planned_on) == want
