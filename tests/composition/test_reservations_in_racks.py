"""A Reservation whose template asks for a topology."""

from collections import Counter

import pytest

from moorage.testing import Harness
from plugins.gang.tests.racks import (
    GPU,
    KAI,
    busy,
    by_rank,
    job,
    per_rack,
    preferred,
    racks,
    required,
    slices,
)
from plugins.reservation.tests.support import (
    MINUTE,
    OWNED,
    REQUIRES,
    either_way,
    held_on,
    reservation,
    status,
    task,
    timed,
)

RACK = required("rack")


def workers(replicas, wish=RACK, name="main"):
    return task(name, replicas, cpu="1", resources={GPU: 1}, annotations=wish)


def owners(size, wish=RACK, **more):
    return job(size, wish | {REQUIRES: "r"}, labels=OWNED, **more)


def held(h):
    return Counter(node.rpartition("-")[0] for node in held_on(h))


async def started(nodes, *objects, plugins=("Coscheduling", "Reservation")):
    h = Harness(*plugins, nodes=nodes, objects=objects)
    h.cluster.runs_bound_pods = True
    await h.advance(3)
    return h


@either_way
@pytest.mark.parametrize(
    ("wish", "replicas", "want"),
    [
        (RACK, 3, {"r2": 3}),
        ({KAI + "topology-required-placement": "rack"}, 4, {"r3": 4}),
        (preferred("rack"), 7, {"r2": 3, "r3": 4}),
        (slices(3, "rack"), 6, {"r2": 3, "r3": 3}),
    ],
)
async def test_holds_keep_to_the_domain_and_their_gang_starts_on_them(
    wish, replicas, want, hold_with
):
    h = await started(racks(2, 3, 4), reservation(workers(replicas, wish), holdWith=hold_with))
    assert (status(h)["phase"], held(h)) == ("Available", want)
    nodes = held_on(h)
    await h.submit(*owners(replicas, wish))
    await h.advance(10)
    assert sorted(by_rank(h)) == nodes


@pytest.mark.parametrize(
    ("wish", "why"),
    [
        (RACK, "found room for 3 of 4 members in the best rack, r2"),
        (required("row"), "needs one row, and no node has that label"),
        (required("a rack"), "podset-required-topology has 'a rack'"),
    ],
)
async def test_a_reservation_that_no_domain_holds_stays_pending_and_says_why(wish, why):
    h = await started(racks(2, 3), reservation(workers(4, wish)))
    assert (status(h)["phase"], held_on(h)) == ("Pending", [])
    assert why in status(h)["message"]


async def test_a_waiting_reservation_takes_a_rack_that_grows():
    *nodes, last = racks(2, 4)
    h = await started(nodes, reservation(workers(4)))
    await h.submit(last)
    await h.advance(11)
    assert held(h) == {"r2": 4}


@either_way
@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("consumers", [0, 2])
async def test_a_hold_that_has_to_move_waits_for_its_own_rack(hold_with, restarts, consumers):
    nodes, blocker = racks(5, 4), busy("r2-3")
    h = await started(nodes, blocker, reservation(workers(3), holdWith=hold_with))
    await h.submit(*(owners(consumers) if consumers else ()))
    await h.advance(10)
    if restarts:
        await h.restart()
    [idle, *_] = sorted({"r2-0", "r2-1", "r2-2"} - set(by_rank(h)))
    await h.delete(next(node for node in nodes if node["metadata"]["name"] == idle))
    await h.advance(30)
    assert held(h).keys() <= {"r2"}
    assert '2 of 3 members in its rack, r2; task "main": ' in status(h)["message"]
    await h.delete(blocker)
    await h.advance(30)
    assert held(h).keys() == {"r2"}
    assert "r2-3" in held_on(h)


async def test_replicas_beyond_min_available_join_the_same_rack_or_wait():
    blocker = busy("r2-0")
    h = await started(racks(2, 4), blocker, reservation(workers(5), minAvailable=3))
    assert held(h) == {"r2": 3}
    await h.delete(blocker)
    await h.advance(30)
    assert held(h) == {"r2": 4}


async def test_a_task_without_the_annotation_goes_anywhere():
    h = await started(racks(1, 3), reservation(workers(1, {}, "launcher"), workers(3)))
    assert held(h) == {"r1": 1, "r2": 3}


async def test_holds_that_were_stored_across_racks_stay():
    h = await started(racks(2, 2), reservation(workers(4)), plugins=["Reservation"])
    h = await started(racks(2, 2), *h.cluster.objects("Reservation"))
    assert (status(h)["phase"], held(h)) == ("Available", {"r1": 2, "r2": 2})


async def test_with_backfill_a_reservation_gathers_one_rack():
    hours = {"r1-0": 1, "r1-1": 9, "r2-0": 2, "r2-1": 3}
    running = {n: busy(n, activeDeadlineSeconds=ends * 3600) for n, ends in hours.items()}
    plugins = ("Coscheduling", "Reservation", "Backfill")
    h = await started(racks(2, 2), *running.values(), reservation(workers(2)), plugins=plugins)
    await h.advance(6 * MINUTE)
    await h.submit(*(busy(None, name=f"long-{i}") for i in range(3)))
    for node in ("r1-0", "r2-0", "r2-1"):
        await h.delete(running[node])
        await h.advance(MINUTE)
    assert held(h) == {"r2": 2}
    assert [node for pod, node in h.bindings.items() if pod.startswith("long")] == ["r1-0"]
    await h.submit(*owners(2))
    await h.advance(10)
    assert per_rack(h) == {"r2": 2}


async def test_a_timed_reservation_takes_the_rack_whose_pods_end_in_time():
    ending = [busy(node, activeDeadlineSeconds=5 * MINUTE) for node in ("r2-0", "r2-1")]
    h = await started(racks(2, 2), busy("r1-0"), *ending, timed(workers(2)))
    assert held(h) == {"r2": 2}


@pytest.mark.parametrize(
    ("sizes", "taken", "wish"),
    [
        pytest.param((2, 3), ["r2-0", "r2-1"], RACK, id="the idle rack is too small"),
        pytest.param((2, 3), ["r2-0", "r2-1"], slices(3, "rack"), id="a slice"),
        pytest.param((3, 3), ["r1-1", "r1-2", "r2-0"], RACK, id="least has to leave"),
    ],
)
async def test_a_timed_reservation_drains_one_rack(sizes, taken, wish):
    h = await started(racks(*sizes), *map(busy, taken), timed(workers(3, wish)))
    await h.advance(MINUTE)
    assert sorted(each["nodeName"] for each in status(h)["draining"]) == ["r2-0", "r2-1", "r2-2"]
