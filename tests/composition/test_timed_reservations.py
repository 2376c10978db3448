"""Reservations that start later, with gangs and NUMA zones."""

from plugins.numa.tests.topologies import exclusive
from plugins.reservation.tests.support import (
    MINUTE,
    at,
    either_way,
    pause_pods,
    status,
    warnings,
)
from tests.composition.scene import gang, scene, zone_of, zone_reservation, zones_of_holds


def ending_in(minutes, *pods):
    return [
        pod | {"spec": pod["spec"] | {"activeDeadlineSeconds": minutes * MINUTE}} for pod in pods
    ]


@either_way
async def test_gangs_borrow_whole_zones_and_the_owners_get_them_at_the_start(hold_with):
    h = scene()
    h.cluster.runs_bound_pods = True
    earlier = ending_in(5, *gang("earlier", 3, owns=False))
    await h.submit(*earlier)
    await h.submit(zone_reservation(4, startTime=at(10), holdWith=hold_with))
    held = sorted(zones_of_holds(status(h)).values())
    assert (status(h)["reason"], len(set(held))) == ("Lending", 4)

    borrowers = ending_in(5, *gang("borrower", 4, owns=False))
    owners = gang("owner", 4, requires="r")
    await h.submit(*borrowers, *owners, exclusive("stranger", 1), *gang("long", 2, owns=False))
    assert sorted(h.bindings) == [pod["metadata"]["name"] for pod in earlier]
    await h.delete(*earlier)
    await h.advance(10)
    assert (sorted(h.bindings), pause_pods(h)) == ([f"borrower-{n}" for n in range(4)], [])

    await h.restart()
    await h.delete(*borrowers)
    await h.advance(10 * MINUTE - 11)
    assert h.bindings == {}
    await h.advance(1)
    bound = [h.cluster.find("Pod", name, "default") for name in h.bindings]
    assert sorted(h.bindings) == [f"owner-{n}" for n in range(4)]
    assert (sorted(map(zone_of, bound)), warnings(h)) == (held, [])
