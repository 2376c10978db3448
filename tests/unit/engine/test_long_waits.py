"""`nominatedNodeName` while a pod waits at Permit or in PreBind."""

import pytest

from moorage import Kind, Membership, Quorum, Status
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import plugin


def at_permit(seconds=30):
    return plugin(permit=lambda self, pod: Status.wait(seconds) if pod.name == "pod" else None)


def in_pre_bind(seconds=30, result=None):
    async def pre_bind(self):
        await self.handle.sleep(seconds)
        return result

    return plugin(pre_bind=pre_bind)


def written(harness):
    """Grows by each nomination that the API server is given from now on."""
    seen = {}

    def note(pod):
        if node := pod.get("status", {}).get("nominatedNodeName"):
            seen[pod["metadata"]["name"]] = node

    harness.cluster.follow(Kind("v1", "Pod"), note)
    return seen


def nominated(harness):
    return harness.cluster.find("Pod", "pod", "default")["status"].get("nominatedNodeName")


@pytest.mark.parametrize(
    "waits",
    [at_permit(), in_pre_bind(result=Status.unschedulable("no"))],
    ids=["Permit", "PreBind"],
)
async def test_it_is_written_during_a_wait_and_cleared_by_a_failure(waits):
    harness = Harness(waits, nodes=[make_node()])
    await harness.submit(make_pod())
    await harness.advance(1)
    assert nominated(harness) == "n1"
    await harness.advance(29)
    assert harness.message("pod")
    assert nominated(harness) is None


async def test_it_is_cleared_if_the_binding_fails():
    harness = Harness(in_pre_bind(5), nodes=[make_node()])
    harness.cluster.fail_next_bind()
    await harness.submit(make_pod())
    await harness.advance(4)
    assert nominated(harness) == "n1"
    await harness.advance(1)
    assert nominated(harness) is None


async def test_a_short_wait_writes_nothing():
    harness = Harness(in_pre_bind(0.7), nodes=[make_node()])
    seen = written(harness)
    await harness.submit(make_pod())
    await harness.advance(5)
    assert (harness.bindings, seen) == ({"pod": "n1"}, {})


async def test_a_pod_that_does_not_wait_sets_no_timer():
    harness = Harness(nodes=[make_node()])
    await harness.settle()
    due = harness.clock.next_due()
    await harness.submit(make_pod())
    assert (harness.bindings, harness.clock.next_due()) == ({"pod": "n1"}, due)


async def test_a_group_that_takes_seconds_to_assemble_writes_nothing():
    def slow(self):
        harness.clock.move_to(harness.clock.now() + 0.3)

    def membership(self):
        return Membership("all", "default/all")

    group = plugin(membership=membership, quorum=lambda self: Quorum(12), reserve=slow)
    harness = Harness(group, nodes=[make_node()], objects=[make_pod(f"p{i}") for i in range(12)])
    seen = written(harness)
    await harness.advance(5)
    assert (len(harness.bindings), seen) == (12, {})


async def test_the_next_leader_keeps_the_room_and_the_node():
    harness = Harness(at_permit(), nodes=[make_node(cpu=1)])
    await harness.submit(make_pod("earlier", cpu=1, schedulingGates=[{"name": "a.dev/gate"}]))
    await harness.submit(make_pod(cpu=1))
    await harness.advance(1)
    harness.cluster.disconnect()
    harness.cluster.apply(make_pod("earlier", cpu=1))
    await harness.restart()
    assert "Insufficient cpu" in harness.message("earlier")
    assert [pod.name for pod in harness.handle.waiting_pods.values()] == ["pod"]
    assert nominated(harness) == "n1"


@pytest.mark.parametrize("policy", ["PreemptLowerPriority", "Never"])
async def test_the_next_leader_drops_one_that_cannot_come_true(policy):
    pod = make_pod(cpu=4, preemptionPolicy=policy, status={"nominatedNodeName": "n1"})
    harness = Harness(nodes=[make_node(cpu=4)], objects=[make_pod("there", cpu=1, node="n1"), pod])
    await harness.submit(make_pod("small", cpu=1))
    await harness.advance(5)
    assert (harness.bindings, nominated(harness)) == ({"small": "n1"}, None)
