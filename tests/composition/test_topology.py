"""Racks together with Reservations, NUMA zones and devices."""

from moorage.testing import Harness, make_node
from plugins.builtin.tests.devices.builders import (
    device_class,
    pod_claiming,
    resource_claim,
    resource_slice,
)
from plugins.gang.tests.gangs import GANG, SIZE
from plugins.gang.tests.racks import by_rank, per_rack, required
from plugins.numa.tests.topologies import PLUGIN as NUMA
from plugins.numa.tests.topologies import cnr, exclusive
from plugins.reservation.tests.support import foreign, owner, reservation, task

NOTES = {GANG: "a", SIZE: "3", **required("rack")}


def racks(*sizes):
    return [
        make_node(f"r{r}-{i}", cpu=8, labels={"rack": f"r{r}"})
        for r, size in enumerate(sizes, 1)
        for i in range(size)
    ]


async def test_a_gang_goes_to_the_rack_of_its_holds_though_another_is_tighter():
    h = Harness("Coscheduling", "Reservation", nodes=racks(2, 4))
    await h.submit(reservation(task(replicas=3, nodes=["r2-2", "r2-2", "r2-3"])))
    await h.submit(*(owner(f"a-{i}", annotations=NOTES) for i in range(3)))
    await h.advance(3)
    assert per_rack(h) == {"r2": 3}
    assert h.handle.nodes.requested("cpu").sum() == 12_000


async def test_a_waiting_reservation_can_be_placed_in_a_what_if():
    h = Harness("Coscheduling", "Reservation", nodes=racks(1), objects=[foreign(node="r1-0")])
    await h.submit(reservation(task(replicas=2)))
    [group], trial = h.handle.groups.values(), h.handle.what_if()
    assert not trial.place_group(group)
    trial.remove(h.handle.nodes[0].pods)
    assert trial.place_group(group)
    assert [pod.placeholder for pod in trial.added.values()] == [True, True]


async def test_a_rack_with_cpus_enough_and_too_few_zones_is_passed_over():
    nodes = racks(1, 2)
    reports = [cnr(4, 4, name=node["metadata"]["name"]) for node in nodes]
    h = Harness("Coscheduling", NUMA, nodes=nodes, objects=reports)
    await h.submit(*(exclusive(f"a-{i}", 2, annotations=NOTES) for i in range(3)))
    await h.advance(3)
    assert by_rank(h) == ["r2-0", "r2-0", "r2-1"]


async def test_a_rack_with_too_few_devices_is_passed_over():
    supply = [resource_slice(name, n) for name, n in (("r1-0", 2), ("r2-0", 2), ("r2-1", 1))]
    claims = [resource_claim(f"c{i}") for i in range(3)]
    h = Harness("Coscheduling", nodes=racks(1, 2), objects=[device_class(), *supply, *claims])
    await h.submit(*(pod_claiming(f"a-{i}", f"c{i}", annotations=NOTES) for i in range(3)))
    await h.advance(3)
    assert by_rank(h) == ["r2-0", "r2-0", "r2-1"]
