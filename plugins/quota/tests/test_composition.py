"""Beside Reservations, NUMA zones, other profiles and other schedulers."""

import pytest

from moorage.testing import check_plugin, make_node
from plugins.builtin.tests.devices import builders as devices
from plugins.numa.tests.topologies import cnr, exclusive
from plugins.quota.tests.support import (
    GPU,
    QUEUE_NAME,
    Shared,
    gang,
    nodes,
    pod,
    pods,
    queue,
    quota,
)
from plugins.reservation.tests.support import OWNED, reservation, task

PLUGINS = ("Coscheduling", "CapacityScheduling", "Reservation")
in_either_order = pytest.mark.parametrize(
    "plugins", [PLUGINS, PLUGINS[::-1]], ids=["first", "last"]
)
held_either_way = pytest.mark.parametrize("hold_with", ["Memory", "Pod"])


def reserved(replicas, size, hold_with="Memory", on=None, **spec):
    notes = {QUEUE_NAME: "a"}
    one = task(replicas=replicas, nodes=on, cpu=None, resources={GPU: size}, annotations=notes)
    return reservation(one, namespace="a", holdWith=hold_with, **spec)


@in_either_order
@held_either_way
@pytest.mark.parametrize(
    ("owners", "once"),
    [
        pytest.param(pods("a-own", 2, 2, queue="a", labels=OWNED), True, id="lone"),
        pytest.param(gang("a-own", 2, 2, queue="a", labels=OWNED), False, id="gang"),
        pytest.param(gang("a-own", 2, 2, within="rack", queue="a", labels=OWNED), True, id="rack"),
    ],
)
async def test_at_the_limit_only_owners_start_and_only_on_their_holds(
    plugins, hold_with, once, owners
):
    h = Shared(nodes(*[3] * 6, rack=3), queue("a", capability=4), plugins=plugins)
    await h.run(reserved(2, 2, hold_with, on=["n4", "n5"], allocateOnce=once))
    await h.run(pod("a-other", queue="a"))
    assert "has a capability of 4" in h.why("a-other")
    await h.run(*owners)
    await h.run(pod("a-third", 2, "a", labels=OWNED))
    assert sorted(h.running("a-own").values()) == ["n4", "n5"], h.why("a-own-0")
    assert (h.use(), h.evicted) == ({"a": 4}, [])


@in_either_order
async def test_an_owner_that_is_larger_than_its_hold_is_charged_the_rest(plugins):
    h = Shared(nodes(8), queue("a", capability=3), reserved(1, 2), plugins=plugins)
    await h.run(pod("a-large", 4, "a", labels=OWNED))
    await h.run(pod("a-fits", 3, "a", labels=OWNED))
    assert list(h.running()) == ["a-fits"]


@in_either_order
@pytest.mark.parametrize("make", [pods, gang])
async def test_owners_that_waited_take_the_room_that_was_gathered_for_them(plugins, make):
    h = Shared(nodes(*[2] * 4), queue("a", capability=4), plugins=plugins)
    await h.run(*pods("a-first", 2, 2, queue="a"))
    await h.run(reserved(2, 2))
    await h.run(pod("a-other", 2, "a"), *make("a-own", 2, 2, queue="a", labels=OWNED))
    assert not h.running("a-o")
    await h.end("a-first")
    assert (len(h.running("a-own")), h.use()) == (2, {"a": 4})


@held_either_way
async def test_a_reservation_neither_evicts_nor_is_evicted(hold_with):
    h = Shared(nodes(2, 2), queue("a", 0), queue("b", 4), plugins=PLUGINS)
    await h.run(reserved(1, 2, hold_with), pod("a-0", 2, "a"))
    await h.run(*pods("b", 2, 2, queue="b"))
    assert (h.use(), h.evicted) == ({"a": 2, "b": 2}, ["a-0"])


@held_either_way
async def test_a_consumer_is_evicted_for_nobody_who_cannot_use_its_hold(hold_with):
    h = Shared(nodes(2), queue("a", 0), queue("b", 2), plugins=PLUGINS)
    await h.run(reserved(1, 2, hold_with, allocateOnce=False))
    await h.run(pod("a-own", 2, "a", labels=OWNED))
    await h.run(pod("b-0", 2, "b"))
    assert (list(h.running()), h.evicted) == (["a-own"], [])


async def test_a_guarantee_is_taken_back_as_a_whole_numa_zone():
    def team(name):
        made = exclusive(name, 1)
        made["metadata"]["namespace"] = name[0]
        return made

    quotas = quota("a", {"cpu": 1}), quota("b", {"cpu": 2})
    plugins = "CapacityScheduling", "NodeResourceTopologyMatch"
    h = Shared([make_node("n1", cpu=8), cnr(4, 4, name="n1")], *quotas, plugins=plugins)
    for name in ("a-old", "a-new", "b-0", "b-1"):
        await h.run(team(name))
    assert (sorted(h.running()), h.evicted) == (["a-old", "b-0"], ["a-new"])


@pytest.mark.parametrize(("priority", "runs", "evicted"), [(0, "b-0", ["a-0"]), (9, "a-0", [])])
async def test_a_pod_that_would_preempt_its_way_back_is_not_reclaimed(priority, runs, evicted):
    sharing = {"plugins": {"multiPoint": {"enabled": [{"name": "CapacityScheduling"}]}}}
    config = {"profiles": [{"schedulerName": "plain"}, sharing]}
    h = Shared(nodes(1), quota("a", 0), quota("b", 1), plugins=(), config=config)
    await h.run(pod("a-0", priority=priority, schedulerName="plain"))
    await h.run(pod("b-0"))
    assert (list(h.running()), h.evicted) == ([runs], evicted)


async def test_nor_is_one_whose_replacement_another_scheduler_would_put_first():
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "1", "controller": True}
    theirs = {"priority": 9, "schedulerName": "other"}
    h = Shared(nodes(1, 1), quota("a", 0), quota("b", 2))
    await h.run(pod("a-job", node="n0", metadata={"ownerReferences": [owner]}, **theirs))
    await h.run(pod("a-bare", node="n1", **theirs), *pods("b", 2))
    assert h.evicted == ["a-bare"]


def test_it_conforms():
    objects = [quota("a", 1, 2), queue("b", held=2), pod("a-runs", 2, node="n0")]
    samples = [pod("a-0"), pod("b-0", 2, "b"), pod("c-0", queue="missing"), pod("d-0")]
    check_plugin("CapacityScheduling", pods=samples, nodes=nodes(4, 4), objects=objects)


async def test_a_device_that_is_asked_for_as_an_extended_resource_counts_against_a_limit():
    served = devices.device_class(**devices.SERVES_GPU), devices.resource_slice("n0", 4)
    h = Shared([make_node("n0")], *served, quota("default", most={devices.GPU: 2}))
    await h.submit(*(devices.pod_wanting(f"p{i}") for i in range(3)))
    await h.advance(30)
    assert (len(h.bindings), "more than Max" in h.message("p2")) == (2, True)
