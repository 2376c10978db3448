"""The ledger equals the cluster, and node totals equal a recount, whatever has happened."""

import asyncio
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from moorage import Status
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import plugin, queue_of

NODES = st.sampled_from(["n0", "n1", "n2"])
PODS = st.sampled_from("abcdef")
CPUS = st.integers(0, 3)


@pytest.mark.parametrize(
    ("pod", "origin"),
    [
        (make_pod(node="n1"), "own"),
        (make_pod(node="n1", schedulerName="other"), "foreign"),
        (make_pod(node="n1", metadata={"ownerReferences": [{"kind": "Node"}]}), "static"),
        (make_pod(node="n1", status={"phase": "Succeeded"}), None),
        (make_pod(schedulerName="other"), None),
    ],
)
async def test_who_holds_room(pod, origin):
    harness = Harness(nodes=[make_node()])
    await harness.submit(pod)
    assert [p.origin for p in harness.handle.ledger.values()] == ([origin] if origin else [])


async def test_an_orphan_is_adopted_when_its_node_appears_or_returns():
    harness = Harness(objects=[make_pod(node="n1", cpu=3)])
    for _ in range(2):
        await harness.submit(make_node())
        assert harness.handle.node("n1").requested["cpu"] == 3000
        await harness.delete(make_node())


@pytest.mark.parametrize("change", [{"cpu": 1}, {"cpu": 2, "status": {"phase": "Failed"}}])
async def test_a_pod_that_shrinks_or_finishes_makes_room(change):
    harness = Harness(nodes=[make_node(cpu=2)], objects=[make_pod("old", node="n1", cpu=2)])
    await harness.submit(make_pod("web", cpu=1))
    await harness.submit(make_pod("old", node="n1", **change))
    assert harness.bindings == {"web": "n1"}


def wait_if_asked(self, pod):
    return Status.wait(5) if "wait" in pod.labels else None


async def dawdle_if_asked(self, pod):
    if "slow" in pod.labels:
        await self.handle.sleep(3)


class Churn(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner = asyncio.Runner()
        self.harness = Harness(plugin(permit=wait_if_asked, pre_bind=dawdle_if_asked))
        self.cluster = self.harness.cluster

    def teardown(self):
        self.runner.close()

    def do(self, change):
        async def change_and_settle():
            change()
            await self.harness.settle()

        self.runner.run(change_and_settle())

    @rule(name=NODES, cpu=st.integers(1, 6))
    def put_node(self, name, cpu):
        self.do(lambda: self.cluster.apply(make_node(name, cpu=cpu)))

    @rule(name=NODES)
    def delete_node(self, name):
        self.do(lambda: self.cluster.remove(make_node(name)))

    @rule(
        name=PODS,
        cpu=CPUS,
        node=st.none() | NODES,
        label=st.sampled_from(["wait", "slow", "plain"]),
        priority=st.integers(0, 2),
    )
    def recreate_pod(self, name, cpu, node, label, priority):
        pod = make_pod(name, cpu=cpu, node=node, labels={label: ""}, priority=priority)
        self.do(lambda: (self.cluster.remove(pod), self.cluster.apply(pod)))

    @rule(name=PODS, cpu=CPUS, node=NODES, phase=st.sampled_from(["Running", "Succeeded"]))
    def someone_binds_resizes_or_finishes(self, name, cpu, node, phase):
        if pod := self.cluster.find("Pod", name, "default"):
            pod["spec"].setdefault("nodeName", node)
            pod["spec"]["containers"][0]["resources"] = {"requests": {"cpu": str(cpu)}}
            self.do(lambda: self.cluster.apply(pod | {"status": {"phase": phase}}))

    @rule(name=PODS)
    def delete_pod(self, name):
        self.do(lambda: self.cluster.remove(make_pod(name)))

    @rule(takes_effect=st.booleans())
    def fail_a_bind(self, takes_effect):
        self.cluster.fail_next_bind(takes_effect=takes_effect)

    @rule()
    def allow_all(self):
        handle = self.harness.plugin("Custom").handle
        self.do(lambda: [handle.allow(pod) for pod in handle.waiting_pods.values()])

    @rule(seconds=st.integers(1, 6))
    def wait(self, seconds):
        self.runner.run(self.harness.advance(seconds))

    @invariant()
    def totals_equal_a_recount(self):
        handle, queue = self.harness.handle, queue_of(self.harness)
        assumed = {uid: p.pod.node_name for uid, p in handle.ledger.items() if p.assumed}
        assert assumed.keys() == self.harness._scheduler.assumed
        cpu, count, unbound = Counter(), Counter(), set()
        for pod in self.cluster.objects("Pod"):
            uid, spec = pod["metadata"]["uid"], pod["spec"]
            if not spec.get("nodeName"):
                unbound.add(uid)
            node = spec.get("nodeName") or assumed.get(uid)
            if node and pod["status"]["phase"] != "Succeeded":
                cpu[node] += 1000 * int(spec["containers"][0]["resources"]["requests"]["cpu"])
                count[node] += 1
        names = handle.nodes.names
        assert sorted(names) == sorted(n["metadata"]["name"] for n in self.cluster.objects("Node"))
        assert handle.nodes.requested("cpu").tolist() == [cpu[name] for name in names]
        assert handle.nodes.requested("pods").tolist() == [count[name] for name in names]
        assert [node.requested.get("cpu", 0) for node in handle.nodes] == [cpu[n] for n in names]
        assert len(handle.ledger) == count.total()
        assert queue.entries.keys() == unbound
        assert assumed or len(queue.in_flight_log) == 0


TestChurn = Churn.TestCase
TestChurn.settings = settings(
    max_examples=60, stateful_step_count=50, derandomize=True, deadline=None, database=None
)
