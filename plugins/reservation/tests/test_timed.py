"""`startTime` and `drainFor`."""

import pytest

from moorage.testing import make_node, make_pod
from plugins.reservation.tests import support
from plugins.reservation.tests.support import (
    MINUTE,
    OWNED,
    Obstacle,
    at,
    cpus,
    edit,
    either_way,
    foreign,
    held_on,
    hold_at_permit,
    lasting,
    listening,
    nodes,
    owner,
    pause_pods,
    release_from_permit,
    reservation,
    set_phase,
    status,
    task,
    timed,
    took,
    warnings,
)

DAEMON = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}


async def started(*objects, **options):
    h = await support.started(*objects, **options)
    h.cluster.runs_bound_pods = True
    return h


def state(h, name="r"):
    return status(h, name)["phase"], status(h, name)["reason"]


def draining(h, name="r"):
    return sorted(each["nodeName"] for each in status(h, name).get("draining", []))


def paused_cpus(h):
    return [pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] for pod in pause_pods(h)]


@either_way
@pytest.mark.parametrize(("spec", "drain_for"), [({}, 24 * 60), ({"drainFor": "90m"}, 90)])
async def test_it_takes_no_room_until_its_drain_and_serves_owners_from_its_start(
    hold_with, spec, drain_for
):
    h = await started(timed(start=2000, holdWith=hold_with, **spec))
    await h.advance((2000 - drain_for) * MINUTE - 1)
    assert (state(h), cpus(h), pause_pods(h)) == (("Pending", "Waiting"), {}, [])
    assert status(h)["message"].endswith(f"takes no room until {at(2000 - drain_for)}")
    await h.advance(1)
    assert (state(h), cpus(h)) == (("Pending", "Lending"), {"n1": 4})

    await h.advance(drain_for * MINUTE - 1)
    await h.submit(owner(requires="r"))
    assert f'reservation "r" starts at {at(2000)}' in h.message("owner")
    await h.advance(1)
    assert (h.bindings, state(h), warnings(h)) == ({"owner": "n1"}, ("Succeeded", "AllUsed"), [])


async def test_with_no_drain_it_is_placed_at_its_start():
    h = await started(timed(drainFor=0), owner(requires="r"))
    await h.advance(10 * MINUTE - 1)
    assert (state(h), cpus(h)) == (("Pending", "Waiting"), {})
    await h.advance(1)
    assert took(h) == status(h)["holds"][0]["name"]


async def test_its_placeholders_have_waited_since_its_drain_began():
    h = await started(timed(task(cpu="5"), drainFor="1m"))
    await h.advance(9.5 * MINUTE)
    await h.restart()
    assert [pod.created_at for pod in h.handle.pods.values()] == [h.handle.now() - MINUTE / 2]


@either_way
@pytest.mark.parametrize(
    ("pod", "may_borrow"),
    [
        pytest.param(lasting("p", 10), True, id="ends at the start"),
        pytest.param(lasting("p", 10 + 1 / MINUTE), False, id="ends a second late"),
        pytest.param(make_pod("p", cpu="1"), False, id="declares no end"),
        pytest.param(
            make_pod("p", cpu="1", annotations={"scheduling.moorage.dev/runs-for": "1s"}),
            False,
            id="runs-for is no declaration",
        ),
        pytest.param(owner("p"), False, id="an owner is not let in early"),
        pytest.param(lasting("p", 1, labels=OWNED), True, id="but borrows like any pod"),
    ],
)
async def test_who_may_borrow(hold_with, pod, may_borrow):
    h = await started(timed(holdWith=hold_with), pod)
    assert (bool(h.bindings), took(h, "p"), cpus(h)) == (may_borrow, None, {"n1": 4})
    assert (held_on(h), state(h), warnings(h)) == (["n1"], ("Pending", "Lending"), [])
    assert may_borrow or "would fit in is held by Reservation default/r" in h.message("p")


@pytest.mark.parametrize("order", [("short", "long"), ("long", "short")])
async def test_the_room_beside_a_lent_hold_is_anybodys(order):
    pods = {"short": lasting("short", 1), "long": make_pod("long", cpu="4")}
    h = await started(timed(), nodes=nodes(cpu="8"))
    for name in order:
        await h.submit(pods[name])
    await h.submit(lasting("more", 1, cpu="1"), make_pod("longer", cpu="1"))
    assert (sorted(h.bindings), cpus(h)) == (["long", "short"], {"n1": 8})
    await h.delete(pods["short"])
    assert (sorted(h.bindings), cpus(h)) == (["long", "more"], {"n1": 8})


async def test_one_pod_may_borrow_several_holds_but_only_those_that_start_after_it():
    first, second = timed(task(replicas=2, cpu="2"), start=5), timed(name="later")
    h = await started(first, second, lasting("between", 7, cpu="5"), nodes=nodes(cpu="8"))
    await h.submit(lasting("before", 5, cpu="8"))
    assert (h.bindings, cpus(h)) == ({"before": "n1"}, {"n1": 8})
    await h.delete(lasting("before", 5))
    await h.submit(lasting("small", 7))
    assert (h.bindings, cpus(h)) == ({"small": "n1"}, {"n1": 8})


async def test_a_lent_hold_keeps_its_ports_and_its_anti_affinity():
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"a": "b"}}}
    shuns = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    h = await started(timed(listening(task(affinity=shuns), 80)), lasting("borrower", 1))
    await h.submit(listening(make_pod("port"), 80), make_pod("shunned", labels={"a": "b"}))
    await h.submit(listening(lasting("brief", 1, cpu="0", labels={"a": "b"}), 80))
    assert sorted(h.bindings) == ["borrower", "brief"]


@pytest.mark.parametrize("replicas", [1, 4])
async def test_it_chooses_the_node_that_will_be_free(replicas):
    busy = [foreign(cpu="1"), lasting("late", 11, node="n2"), lasting("in-time", 9, node="n3")]
    held = timed(task(replicas=replicas, cpu=4 / replicas))
    h = await started(*busy, foreign("rest", cpu="3"), held, nodes=nodes(3))
    assert (held_on(h), draining(h), cpus(h)["n3"]) == (["n3"] * replicas, [], 4)


async def test_a_reusable_holds_consumer_frees_nothing():
    h = await started(reservation(name="now", allocateOnce=False), lasting("p", 1, labels=OWNED))
    await h.submit(timed())
    assert (h.bindings, held_on(h), draining(h)) == ({"p": "n1"}, [], [])


async def test_a_templates_deadline_does_not_end_its_hold():
    h = await started(reservation(task(activeDeadlineSeconds=60), name="now"), timed())
    assert (held_on(h, "now"), held_on(h)) == (["n1"], [])


async def test_it_is_placed_once_only_pods_that_end_in_time_are_left():
    h = await started(foreign(cpu="2"), lasting("short", 9, cpu="2", node="n1"), timed())
    await h.advance(6 * MINUTE)
    assert (state(h), held_on(h)) == (("Pending", "Unschedulable"), [])
    await h.delete(foreign())
    assert (state(h), held_on(h), draining(h)) == (("Pending", "Lending"), ["n1"], [])


# Nodes that will not be free


@pytest.mark.parametrize("restart", [False, True])
async def test_it_drains_the_node_with_least_on_it_and_promises_nothing(restart):
    h = await started(foreign(cpu="2"), foreign("b", cpu="1", node="n2"), timed(), nodes=nodes(2))
    assert (state(h), held_on(h), draining(h)) == (("Pending", "Unschedulable"), [], ["n2"])
    assert "draining n2; " in status(h)["message"]
    if restart:
        h.cluster.disconnect()
    daemon = make_pod("daemon", cpu="3")
    daemon["metadata"]["ownerReferences"] = [DAEMON]
    await h.submit(make_pod("long", cpu="3", priority=5, preemptionPolicy="Never"))
    if restart:
        await h.restart()
    assert "1 node(s) were kept for Reservation default/r" in h.message("long")

    for welcome in (lasting("short", 1, cpu="3"), daemon):
        await h.submit(welcome)
        assert h.bindings == {welcome["metadata"]["name"]: "n2"}
        await h.delete(welcome)
    await h.advance(11 * MINUTE)
    assert (state(h), h.bindings) == (("Pending", "Unschedulable"), {})
    await h.delete(foreign("b"))
    await h.advance(10)
    assert (state(h), held_on(h), h.bindings) == (("Available", "AllPlaced"), ["n2"], {})


@pytest.mark.parametrize("change", ["another node empties", "deleted", "postponed", "expired"])
async def test_a_drained_node_opens_again(change):
    pinned = make_pod("long", cpu="1", nodeSelector={"kubernetes.io/hostname": "n2"})
    h = await started(foreign(), foreign("b", cpu="1", node="n2"), timed(ttl="1m"), nodes=nodes(2))
    await h.submit(pinned)
    assert h.bindings == {}
    if change == "another node empties":
        await h.delete(foreign())
    elif change == "deleted":
        await h.delete(timed())
    elif change == "postponed":
        await edit(h, startTime=at(2000))
    await h.advance(11 * MINUTE if change == "expired" else 10)
    assert h.bindings == {"long": "n2"}


async def test_a_drain_moves_off_a_cordoned_node():
    h = await started(foreign(cpu="2"), foreign("b", cpu="1", node="n2"), timed(), nodes=nodes(2))
    await h.submit(make_node("n2", cpu="4", unschedulable=True))
    await h.advance(300)
    assert draining(h) == ["n1"]


@pytest.mark.parametrize("held", [task(cpu="5"), task(replicas=2)])
async def test_one_that_could_never_fit_drains_nothing(held):
    h = await started(foreign(cpu="1"), timed(held))
    await h.submit(make_pod("long", cpu="3"))
    assert (draining(h), h.bindings) == ([], {"long": "n1"})


async def test_two_never_drain_the_same_room():
    busy = [foreign(f"f{n}", cpu="1", node=f"n{n}") for n in (1, 2, 3)]
    two = task(replicas=2)
    h = await started(*busy, timed(two), timed(two, name="s"), nodes=nodes(3))
    await h.advance(6 * MINUTE)
    assert (draining(h), draining(h, "s")) == (["n1", "n2"], [])
    await h.delete(*busy)
    await h.advance(10)
    assert (len(held_on(h)), held_on(h, "s")) == (2, [])


# What can go wrong


@either_way
async def test_a_hold_moves_when_its_room_would_not_be_free_after_all(hold_with):
    held = timed(task(nodes=["n1", "n2"]), holdWith=hold_with)
    h = await started(held, lasting("b", 9, node="n1"), nodes=nodes(3))
    assert held_on(h) == ["n1"]
    await edit(h, startTime=at(8))
    assert held_on(h) == ["n2"]
    await h.submit(foreign(node="n2"))
    assert (held_on(h), cpus(h), warnings(h)) == (["n3"], dict.fromkeys(["n1", "n2", "n3"], 4), [])


@either_way
async def test_a_borrower_that_overstays_keeps_the_owner_and_the_pause_pod_out(hold_with):
    h = await started(timed(holdWith=hold_with), lasting("b", 10), owner(requires="r"))
    await h.advance(10 * MINUTE + 30)
    assert (h.bindings, pause_pods(h)) == ({"b": "n1"}, [])
    assert "did not end in time" in dict(warnings(h))["HoldOverrun"]
    await set_phase(h, "b", "Failed")
    assert h.bindings["owner"] == "n1"


async def test_a_pod_that_waits_at_permit_past_its_chance_is_not_bound():
    h = await started(timed(start=1), plugins=[Obstacle])
    hold_at_permit(h)
    await h.submit(lasting("b", 0.99))
    await h.advance(5)
    await release_from_permit(h, allow=True)
    await h.advance(1)
    assert (h.bindings, held_on(h), cpus(h)) == ({}, ["n1"], {"n1": 4})


async def test_preemption_takes_the_pod_whose_room_would_come_free():
    low = make_pod("low", cpu="4", node="n1", priority=1)
    h = await started(timed(), low, lasting("b", 1), nodes=nodes(cpu="8"))
    await h.submit(make_pod("urgent", cpu="4", priority=9), make_pod("vain", cpu="4", priority=5))
    await h.advance(10)
    assert h.bindings == {"b": "n1", "urgent": "n1"}


async def test_a_pause_pod_keeps_what_is_not_lent_and_goes_before_a_borrower_binds():
    h = await started(timed(holdWith="Pod"))
    (pause,) = pause_pods(h)
    pause["metadata"]["finalizers"] = ["example.com/slow"]
    await h.submit(pause, lasting("a", 1, cpu="1"))
    assert h.bindings == {}
    await h.delete(pause)
    assert (h.bindings, paused_cpus(h)) == ({"a": "n1"}, ["3"])
    await h.submit(lasting("b", 1, cpu="3"))
    assert (len(h.bindings), paused_cpus(h)) == (2, [])
    await h.restart()
    await h.delete(lasting("a", 1), lasting("b", 1))
    assert (paused_cpus(h), warnings(h)) == (["4"], [])


async def test_a_borrower_leaves_alone_the_pause_pods_whose_room_it_does_not_need():
    h = await started(timed(task(replicas=4, cpu="1"), holdWith="Pod"))
    before = pause_pods(h)
    await h.submit(lasting("a", 1, cpu="1"))
    assert (h.bindings, pause_pods(h)) == ({"a": "n1"}, before[1:])


async def test_a_new_start_time_keeps_the_sum_of_holds_and_borrowers():
    h = await started(timed(task(replicas=2, cpu="2")), lasting("a", 1, cpu="2"))
    for start in (20, 5):
        await edit(h, startTime=at(start))
        assert (held_on(h), cpus(h), warnings(h)) == (["n1", "n1"], {"n1": 4}, [])


@either_way
async def test_postponing_it_frees_its_room(hold_with):
    h = await started(timed(holdWith=hold_with), make_pod("long", cpu="4"))
    await edit(h, startTime=at(2000))
    assert (state(h), pause_pods(h), h.bindings) == (("Pending", "Waiting"), [], {"long": "n1"})


@pytest.mark.parametrize("start", [-0.5, 5])
async def test_its_ttl_counts_from_its_start(start):
    h = await started(timed(start=start, ttl="1m"))
    await h.advance((start + 1) * MINUTE - 1)
    assert (state(h), status(h)["expiresAt"]) == (("Available", "AllPlaced"), at(start + 1))
    await h.advance(1)
    assert (state(h), cpus(h)) == (("Failed", "Expired"), {})


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"startTime": "tomorrow"}, "spec.startTime: 'tomorrow' is not a time; write it as 2030"),
        ({"startTime": 5}, "spec.startTime: Expected `str | null`"),
        ({"startTime": "9999-12-31T23:00:00Z", "ttl": "9h"}, "spec.startTime: 9999"),
        ({"startTime": at(1), "drainFor": "1d"}, "spec.drainFor: '1d' is not a duration"),
        ({"startTime": at(1), "drainFor": "-1h"}, "spec.drainFor: -1h is out of range"),
        ({"drainFor": "1h"}, "spec.drainFor: it counts back from startTime"),
        ({"startTime": at(2), "expires": at(1)}, f"spec.expires: {at(1)} is not after startTime"),
    ],
)
async def test_bad_times_are_named(spec, problem):
    h = await started(reservation(**spec))
    assert (state(h), cpus(h)) == (("Pending", "Invalid"), {})
    assert status(h)["message"].startswith(problem)
