"""Reservations with Backfill and CapacityScheduling."""

import pytest

from plugins.quota.tests.support import BOTH, GPU, HOUR, Shared, gang, nodes, pod, pods, quota
from plugins.reservation.tests.support import (
    OWNED,
    at,
    either_way,
    reservation,
    status,
    task,
)

PLUGINS = (*BOTH, "Reservation")


def booking(replicas=1, **spec):
    """Team a's, for whole nodes."""
    return reservation(task(replicas=replicas, cpu="0", resources={GPU: 8}), namespace="a", **spec)


def reason(h):
    return status(h, namespace="a")["reason"]


@pytest.mark.parametrize("spec", [{}, {"startTime": at(30), "drainFor": "20m"}])
@pytest.mark.parametrize("restart", [False, True])
async def test_it_gathers_its_nodes_from_a_stream_of_small_pods(spec, restart):
    h = Shared(nodes(8, 8), quota("a", 0), quota("b", 0), plugins=PLUGINS)
    await h.run(pod("b-0-"), seconds=0)
    await h.run(booking(2, **spec), seconds=0)
    for number in range(1, 10):  # Each overlaps the next, so no moment is free of them.
        await h.run(pod(f"b-{number}-"), seconds=150)
        if restart:
            await h.restart()
        await h.end(f"b-{number - 1}-")
    await h.advance(180)
    await h.run(*gang("a-launch", 2, 8, labels=OWNED))
    assert (len(h.running("a-launch")), reason(h), h.evicted) == (2, "AllUsed", [])


@either_way
async def test_another_team_borrows_a_hold_and_its_owner_starts_on_time(hold_with):
    h = Shared(nodes(8), quota("a", 8), quota("b", 0), plugins=PLUGINS)
    await h.run(booking(startTime=at(10), holdWith=hold_with))
    await h.run(
        *pods("b-short", 2, 4, hours=300 / HOUR), pod("b-long"), pod("a-x", 8, labels=OWNED)
    )
    assert (sorted(h.running("b-")), h.running("a-")) == (["b-short-0", "b-short-1"], {})
    await h.end("b-short")
    await h.advance(600)
    assert (h.running(), reason(h), h.evicted) == ({"a-x": "n0"}, "AllUsed", [])


async def test_one_that_is_over_its_limit_drains_nothing():
    h = Shared(nodes(8), quota("a", 4, 4), plugins=PLUGINS)
    await h.run(pod("b-0"))
    await h.run(booking(startTime=at(60)), seconds=400)
    await h.run(pod("b-1"))
    assert "more than Max" in status(h, namespace="a")["message"]
    assert sorted(h.running()) == ["b-0", "b-1"]


async def test_a_waiting_job_does_not_claim_a_lent_hold():
    h = Shared(nodes(8, 8), plugins=PLUGINS)
    await h.run(pod("b-short", 8, hours=0.5, node="n0"), pod("b-notebook", node="n1"))
    await h.run(booking(startTime=at(60)), pod("c-big", 8), seconds=400)
    await h.run(pod("b-late"))
    await h.end("b-notebook")
    assert (h.running("c-"), h.running("b-"), reason(h)) == (
        {"c-big": "n1"},
        {"b-short": "n0"},
        "Lending",
    )


@either_way
@pytest.mark.parametrize("replicas", [1, 2])
async def test_owners_take_holds_that_fill_their_queues_limit(hold_with, replicas):
    h = Shared(nodes(8, 8, 8), quota("a", 0, 8 * replicas), plugins=PLUGINS)
    await h.run(booking(replicas, holdWith=hold_with))
    await h.run(*gang("a-launch", replicas, 8, labels=OWNED), pod("a-more"))
    assert (len(h.running("a-launch")), h.use()) == (replicas, {"a": 8 * replicas})


@either_way
@pytest.mark.parametrize("lent", [4, 8])
async def test_a_lent_hold_still_counts_against_its_queues_limit(hold_with, lent):
    h = Shared(nodes(8, 8), quota("a", 8, 8), plugins=PLUGINS)
    await h.run(pod("b-short", lent, hours=0.1, node="n0"), pod("b-long", node="n1"))
    await h.run(booking(startTime=at(60), holdWith=hold_with))
    await h.run(pod("a-more", 4))
    assert (reason(h), h.running("a-")) == ("Lending", {})


async def test_no_claim_is_made_beside_a_timed_reservations_drain():
    h = Shared(nodes(8, 8), plugins=PLUGINS)
    await h.run(pod("b-big", 7, node="n0"), *pods("b-small", 2, node="n1"))
    await h.run(booking(startTime=at(60)), seconds=400)
    await h.run(pod("c-long"), pod("c-short", 6, hours=0.1))
    assert h.running("c-") == {"c-long": "n0", "c-short": "n1"}


async def test_an_older_claim_does_not_keep_a_timed_reservation_out():
    h = Shared(nodes(8), plugins=PLUGINS)
    await h.run(pod("b-short", hours=0.5, node="n0"), pod("c-big", 8), seconds=400)
    await h.run(booking(startTime=at(60)))
    await h.end("b-short")
    assert (reason(h), h.running("c-")) == ("Lending", {})
