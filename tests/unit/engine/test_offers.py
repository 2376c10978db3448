"""What a plugin that shares a cluster out needs: victims of its choice, and a say in waiting."""

from moorage import Code, Plugin, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod


class Offers(Plugin):
    """Pods with a cost may go for the pod named `owner`, and nobody may for any other."""

    @hookimpl
    def offer_victims(self, pod):
        placed = [each.pod for each in self.handle.ledger.values()] if pod.name == "owner" else []
        return {each.uid: float(each.labels["cost"]) for each in placed if "cost" in each.labels}

    @hookimpl
    def spare_victim(self, pod):
        return pod.name != "owner"


def running(name, node, cpu, cost=None, **more):
    labels = {"cost": str(cost)} if cost else {}
    return make_pod(name, node=node, cpu=cpu, priority=100, labels=labels, **more)


def names(harness):
    return {pod["metadata"]["name"] for pod in harness.cluster.objects("Pod")}


async def test_the_offered_victims_that_cost_least_in_all_go_whatever_their_priority():
    pods = [running("a", "n1", 1, 2), running("b", "n1", 1, 2), running("c", "n2", 2, 3)]
    nodes = [make_node(name, cpu=2) for name in ("n1", "n2", "n3")]
    harness = Harness(Offers, nodes=nodes, objects=[*pods, running("kept", "n3", 2)])
    await harness.submit(make_pod("owner", cpu=2))
    await harness.advance(60)
    assert names(harness) == {"a", "b", "kept", "owner"}


async def test_a_victims_replacement_does_not_take_the_room_back():
    pods = [running("a", "n1", 1, 1, terminationGracePeriodSeconds=0), running("b", "n1", 1, 1)]
    harness = Harness(Offers, nodes=[make_node(cpu=2)], objects=pods)
    harness.cluster.termination_seconds = 30
    await harness.submit(make_pod("owner", cpu=2))
    await harness.submit(make_pod("a-again", cpu=1, priority=100))
    assert "nominated for pod default/owner" in harness.message("a-again")
    await harness.advance(60)
    assert harness.bindings == {"owner": "n1"}


async def test_a_waiting_pod_is_tried_once_free_and_offered_room_add_up():
    pods = [running("a", "n1", 1, 1), running("kept", "n1", 1)]
    harness = Harness(Offers, nodes=[make_node(cpu=2)], objects=pods)
    await harness.submit(make_pod("owner", cpu=2))
    assert names(harness) == {"a", "kept", "owner"}
    await harness.delete(make_pod("kept"))
    await harness.advance(60)
    assert harness.bindings == {"owner": "n1"}


class Gate(Plugin):
    def __init__(self):
        self.places, self.tries = 0, []

    def is_open(self, pod):
        return len(self.handle.ledger) < self.places

    @hookimpl
    def pre_filter(self, pod):
        self.tries.append(pod.name)
        closed = Status(Code.UNSCHEDULABLE, ("closed",), until=self.is_open)
        return None if self.is_open(pod) else closed


async def test_until_keeps_pods_from_cycles_and_lets_out_only_as_many_as_can_start():
    harness = Harness(Gate, nodes=[make_node()], objects=[make_pod("old", node="n1")])
    await harness.submit(*(make_pod(f"p{i}") for i in range(5)))
    gate = harness.plugin("Gate")
    gate.tries.clear()
    await harness.delete(make_pod("old"))
    await harness.advance(3600)
    assert gate.tries == []

    gate.places = 2
    gate.handle.retry_rejected()
    await harness.settle()
    assert gate.tries == list(harness.bindings) == ["p0", "p1"]


async def test_a_remark_ends_the_message_and_outlasts_another_try():
    harness = Harness(nodes=[make_node(cpu=1)])
    await harness.submit(make_pod("large", cpu=2))
    [pod], before = harness.handle.pods.values(), harness.message("large")
    harness.handle.set_remark(pod, "It is next.")
    await harness.settle()
    assert harness.message("large") == f"{before} It is next."
    await harness.submit(make_node("n2", cpu=1))
    harness.handle.activate([pod])
    await harness.settle()
    assert harness.message("large").startswith("0/2")
    assert harness.message("large").endswith(" It is next.")
