"""Large jobs start, and the room that they gather is not wasted."""

import pytest

from moorage import Plugin, Status, hookimpl
from moorage.testing import make_node
from plugins.builtin.tests.devices.builders import (
    device_class,
    pod_claiming,
    resource_claim,
    resource_slice,
)
from plugins.numa.tests.topologies import cnr, exclusive
from plugins.quota.tests.support import BOTH, GPU, HOUR, Shared, gang, nodes, pod, pods, quota

ALONE = ("Coscheduling", "Backfill")
CLAIMED = "claimed for a job that has waited longer"


async def waiting(cluster, running, job, *queues):
    h = Shared(cluster, *queues, plugins=BOTH if queues else ALONE)
    await h.run(*running, seconds=0)
    await h.run(*job, seconds=301)
    return h


@pytest.mark.parametrize("job", [[pod("a-big", 8)], gang("a-big", 2, 4)], ids=["pod", "gang"])
async def test_claimed_room_is_lent_only_to_pods_that_end_in_time(job):
    h = await waiting(nodes(8), [pod("a-old", hours=2)], job)
    await h.run(pod("a-short", hours=1), pod("a-long", hours=3), pod("a-endless"))
    assert sorted(h.running()) == ["a-old", "a-short"]
    assert CLAIMED in h.why("a-long")
    await h.end("a-old", "a-short")
    assert len(h.running("a-big")) == len(job)
    await h.end("a-big")
    assert sorted(h.running()) == ["a-endless", "a-long"]


async def test_nothing_is_claimed_before_the_wait_is_over():
    h = Shared(nodes(8), plugins=ALONE)
    await h.run(pod("a-old", hours=2))
    await h.run(pod("a-big", 8), seconds=290)
    await h.run(pod("a-early"))
    await h.run(pod("a-late"))
    assert sorted(h.running()) == ["a-early", "a-old"]


async def test_what_the_job_will_not_need_is_anyones():
    h = await waiting(nodes(8), [pod("a-old", 4, hours=2)], [pod("a-big", 6)])
    await h.run(*pods("a-long", 3), pod("a-cpu", {"cpu": 1}))
    assert sorted(h.running()) == ["a-cpu", "a-long-0", "a-long-1", "a-old"]


async def test_behind_a_pod_with_no_declared_end_nothing_is_lent():
    h = await waiting(nodes(8), [pod("a-old")], [pod("a-big", 8)])
    await h.run(pod("a-short", hours=0.1))
    assert list(h.running()) == ["a-old"]
    assert "once pods that declare no end have ended" in h.why("a-big")


async def test_the_claim_is_on_the_soonest_room_and_moves_when_other_room_is_sooner():
    running = [pod("a-x", node="n0", hours=5), pod("a-y", node="n1", hours=9)]
    h = await waiting(nodes(8, 8), [*running, pod("a-z", node="n1", hours=1)], [pod("a-big", 8)])
    on_n0 = pod("a-pinned", nodeSelector={"kubernetes.io/hostname": "n0"})
    await h.run(on_n0)
    assert CLAIMED in h.why("a-pinned")
    await h.end("a-y")
    await h.run(*pods("a-long", 9))
    assert set(h.running("a-long").values()) == {h.running()["a-pinned"]} == {"n0"}


async def test_a_gang_claims_the_one_rack_that_empties_first():
    ends = {"n0": 1, "n1": 9, "n2": 4, "n3": 5}
    running = [pod(f"a-{node}", node=node, hours=hours) for node, hours in ends.items()]
    h = await waiting(nodes(2, 2, 2, 2, rack=2), running, gang("a-big", 2, 2, within="rack"))
    await h.run(*pods("a-long", 4))
    assert sorted(h.running("a-long").values()) == ["n0", "n1"]


async def test_a_gang_of_two_shapes_claims_what_it_needs():
    members = [*gang("a-big", 2, 8, least=3), gang("a-big", 3, {"cpu": 1})[2]]
    h = await waiting(nodes(8, 8), [pod("a-old", hours=1)], members)
    await h.run(pod("a-long"), pod("a-cpu", {"cpu": 1}))
    assert sorted(h.running()) == ["a-cpu", "a-old"]


async def test_a_job_that_needs_more_than_amounts_claims_a_whole_node():
    def with_port(name, **more):
        made = pod(name, **more)
        made["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return made

    h = await waiting(nodes(8), [with_port("a-old", hours=1)], [with_port("a-next")])
    await h.run(pod("a-long"), pod("a-short", hours=0.5))
    assert sorted(h.running()) == ["a-old", "a-short"]


DAEMON = {
    "ownerReferences": [
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}
    ]
}


@pytest.mark.parametrize(
    "hopeless",
    [
        pytest.param([pod("a-h", 9)], id="too large"),
        pytest.param([pod("a-h", 8)], id="a daemon is in the way"),
        pytest.param([pod("a-h", 7, nodeSelector={"pool": "none"})], id="no such node"),
        pytest.param(gang("a-h", 2, 7), id="too few nodes"),
        pytest.param(gang("a-h", 1, 7, least=2), id="too few members"),
        pytest.param(gang("a-h", 2, 3, within="no-such-label"), id="no such domain"),
    ],
)
async def test_what_could_never_fit_claims_nothing_and_keeps_nobody_from_claiming(hopeless):
    running = [pod("a-daemon", metadata=DAEMON), pod("a-old", 2, hours=1)]
    h = await waiting(nodes(8), running, hopeless)
    await h.run(pod("a-long"))
    assert "a-long" in h.running()
    await h.run(pod("a-big", 5), seconds=301)
    await h.run(pod("a-longer", 2))
    assert CLAIMED in h.why("a-longer")


async def test_a_higher_priority_is_ahead_in_line():
    h = await waiting(nodes(8), [pod("a-old", hours=2)], [pod("a-big", 8)])
    await h.run(pod("a-urgent", priority=1))
    assert "a-urgent" in h.running()


async def test_a_claim_ends_with_its_job_or_when_a_new_node_takes_the_job():
    for relief in ("delete", "node"):
        h = await waiting(nodes(8), [pod("a-old", hours=2)], [pod("a-big", 8)])
        await h.run(pod("a-long"))
        await (
            h.end("a-big") if relief == "delete" else h.run(make_node("new", resources={GPU: 8}))
        )
        assert h.running()["a-long"] == "n0"


async def test_a_claim_survives_a_restart():
    queues = quota("a", 0), quota("b", 0)
    h = await waiting(nodes(8), [pod("a-old", hours=2)], gang("a-big", 2, 4), *queues)
    await h.run(pod("b-long"))
    await h.restart()
    await h.run()
    assert list(h.running()) == ["a-old"]


async def test_a_claim_gives_way_to_another_teams_guarantee_but_not_to_its_borrowing():
    queues = quota("a", 8), quota("b", 2)
    h = await waiting(nodes(8), [pod("a-old", hours=2)], [pod("a-big", 8)], *queues)
    await h.run(*pods("b", 4))
    assert h.use() == {"a": 1, "b": 2}


async def test_a_job_that_its_limit_keeps_out_claims_nothing():
    queues = quota("a", 0, 8), quota("b", 0)
    h = await waiting(nodes(9), [pod("a-old", 2, hours=2)], [pod("a-big", 8)], *queues)
    await h.run(pod("b-long", 7))
    assert "b-long" in h.running()


async def test_claims_do_not_undo_the_fair_shares_of_equal_jobs():
    h = await waiting(nodes(8), pods("a-old", 8), pods("a-flood", 20), quota("a", 0), quota("b", 0))
    await h.run(*pods("b", 8), seconds=400)
    for i in range(8):
        await h.end(f"a-old-{i}")
    assert h.use() == {"a": 4, "b": 4}


async def test_a_message_has_the_place_in_line_and_the_latest_start():
    h = Shared(nodes(8), plugins=ALONE)
    latest = h.in_hours(2)
    await h.run(pod("a-old", 8, hours=2))
    for job in (gang("a-first", 2, 4), [pod("a-second", 8)], [pod("a-third", 8)]):
        await h.run(*job)
    assert h.why("a-third").endswith(" It is number 3 in line.")
    await h.run(seconds=300)
    assert h.why("a-first-1").endswith(
        f"has claimed room, and will start by {latest} at the latest."
    )
    await h.end("a-first")
    await h.run(seconds=HOUR / 10)
    assert h.why("a-third").endswith(" It is number 2 in line.")
    assert "It is first in line" in h.why("a-second")


async def test_a_stream_of_small_pods_does_not_starve_a_gang_that_never_preempts():
    job = gang("a-big", 2, 8, priority=9, preemptionPolicy="Never")
    h = await waiting(nodes(8, 8), [pod("a-nb0")], job)
    await h.run(pod("a-nb1"))
    await h.end("a-nb0")
    assert sorted(h.running()) == ["a-big-0", "a-big-1"]


async def test_a_job_that_an_older_claim_crowds_out_claims_as_soon_as_that_ends():
    queues = [quota(team, 0) for team in "abc"]
    h = await waiting(nodes(8), [pod("a-old", hours=9)], [pod("a-big", 8)], *queues)
    await h.run(pod("b-big", 8), seconds=2 * HOUR)
    await h.run(pod("c-long"))
    await h.end("a-big")
    assert list(h.running()) == ["a-old"]


async def test_many_hopeless_jobs_do_not_keep_the_one_behind_them_from_claiming():
    h = await waiting(nodes(8), [pod("a-old", hours=2)], pods("a-hopeless", 40, 9))
    await h.run(pod("a-big", 8), seconds=310)
    await h.run(pod("a-long"))
    assert CLAIMED in h.why("a-long")


async def test_a_job_that_does_not_take_its_free_room_gives_it_up():
    class Refuses(Plugin):
        @hookimpl
        def reserve(self, pod):
            return Status.unschedulable("not now") if pod.name == "a-big" else None

    h = Shared(nodes(8), plugins=(*ALONE, Refuses))
    await h.run(pod("a-old", hours=2))
    await h.run(pod("a-big", 8), seconds=301)
    await h.run(pod("a-long"))
    await h.end("a-old")
    await h.run(seconds=120)
    assert list(h.running()) == ["a-long"]


async def test_a_job_that_waits_for_a_numa_zone_claims_the_node():
    def zoned(name):
        made = exclusive(name, 1)
        made["metadata"]["namespace"] = "a"
        return made

    h = Shared([make_node(cpu=8), cnr(4, 4)], plugins=(*ALONE, "NodeResourceTopologyMatch"))
    await h.run(zoned("a-0"), zoned("a-1"))
    await h.run(zoned("a-next"), seconds=301)
    await h.run(pod("a-long", {"cpu": 1}))
    assert CLAIMED in h.why("a-long")
    await h.end("a-0")
    assert sorted(h.running()) == ["a-1", "a-long", "a-next"]


@pytest.mark.parametrize(("devices", "claims"), [(2, True), (1, False)])
async def test_a_job_claims_only_where_its_claimed_devices_are_free(devices, claims):
    wishes = [resource_claim(name, namespace="a") for name in ("a-old", "a-big")]
    h = Shared(
        [make_node(cpu=8)], device_class(), resource_slice("n1", devices), *wishes, plugins=ALONE
    )
    await h.run(pod_claiming("a-old", namespace="a", cpu=2))
    await h.run(pod_claiming("a-big", namespace="a", cpu=8), seconds=301)
    await h.run(pod("a-long", {"cpu": 1}))
    assert ("a-long" not in h.running()) == claims


async def test_a_long_guaranteed_pod_on_claimed_room_does_not_open_it_to_long_borrowers():
    queues = quota("a", 8), quota("b", 1)
    h = await waiting(nodes(8), [pod("a-old", hours=2)], [pod("a-big", 8)], *queues)
    await h.run(pod("b-guaranteed", hours=72))
    await h.run(pod("b-long", hours=24), pod("b-short", hours=1))
    assert sorted(h.running()) == ["a-old", "b-guaranteed", "b-short"]
