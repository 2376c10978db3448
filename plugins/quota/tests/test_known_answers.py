"""Cases from other schedulers' guides and tests, and failures that their users have reported."""

import pytest

from moorage.testing import make_node
from plugins.quota.tests.support import (
    GPU,
    KOORDINATOR,
    Shared,
    gang,
    nodes,
    pod,
    pods,
    queue,
    quota,
)

SCHEDULER_PLUGINS = {
    "profiles": [
        {
            "plugins": {
                "preFilter": {"enabled": [{"name": "CapacityScheduling"}]},
                "postFilter": {
                    "enabled": [{"name": "CapacityScheduling"}],
                    "disabled": [{"name": "*"}],
                },
                "reserve": {"enabled": [{"name": "CapacityScheduling"}]},
            }
        }
    ]
}


@pytest.mark.parametrize("setup", [{}, {"plugins": (), "config": SCHEDULER_PLUGINS}])
async def test_scheduler_plugins_readme(setup):
    quotas = [quota(team, {"cpu": 4}, {"cpu": 6}) for team in "ab"]
    h = Shared([make_node(cpu=8)], *quotas, **setup)
    await h.run(*pods("a", 4, {"cpu": 2}))
    assert h.use("cpu") == {"a": 6000}
    assert "ElasticQuota a/a is more than Max, which is 6 cpu" in h.why("a-3")
    await h.run(*pods("b", 2, {"cpu": 2}))
    assert (h.use("cpu"), len(h.evicted)) == ({"a": 4000, "b": 4000}, 1)


async def test_scheduler_plugins_proposal():
    h = Shared(nodes(10), quota("a", 4, 6), quota("b", 6, 8))
    await h.run(*pods("a", 4), *pods("b", 3))
    await h.run(*pods("a-more", 3))
    assert h.use() == {"a": 6, "b": 3}
    await h.run(*pods("b-more", 3))
    assert h.use() == {"a": 4, "b": 6}


async def test_volcanos_guide():
    h = Shared(nodes(8), queue("a", 2), queue("b", 6))
    await h.run(*pods("a", 8, queue="a"))
    assert h.use() == {"a": 8}
    await h.run(*pods("b", 8, queue="b"))
    assert h.use() == {"a": 2, "b": 6}


async def test_kais_simulator():
    h = Shared(nodes(100), queue("a", 10, weight=3), queue("b", 10))
    await h.run(*pods("a", 100, queue="a"), *pods("b", 100, queue="b"))
    assert h.use() == {"a": 70, "b": 30}


async def test_koordinators_division():
    teams = {"a": (10, 40, 5), "b": (15, 60, 20), "c": (20, 50, 40), "d": (15, 80, 70)}
    quotas = [
        quota(team, least, annotations={KOORDINATOR + "shared-weight": f'{{"{GPU}": {weight}}}'})
        for team, (least, weight, _) in teams.items()
    ]
    h = Shared(nodes(100), *quotas)
    await h.run(*(each for team in teams for each in pods(team, teams[team][2])))
    assert h.use() == {"a": 5, "b": 20, "c": 35, "d": 40}


async def test_kueues_share_is_that_of_the_dominant_resource():
    """With a's share at 0.2 by its GPUs, the next CPU goes to b if that leaves b below 0.2."""
    node = make_node(cpu=10, resources={GPU: 10})
    h = Shared([node], quota("a", {"cpu": 2, GPU: 5}), quota("b", {"cpu": 5}))
    await h.run(pod("a-0", {"cpu": 3, GPU: 7}), pod("b-0", {"cpu": 5}), pod("c-0", {"cpu": 1}))
    await h.run(pod("a-1", {"cpu": 1}), pod("b-1", {"cpu": 1}))
    assert h.running().keys() & {"a-1", "b-1"} == {"b-1"}


@pytest.mark.parametrize(("fair", "want"), [(False, {"a": 7, "b": 5}), (True, {"a": 6, "b": 6})])
async def test_yunikorns_guide(fair, want):
    h = Shared(nodes(12), quota("a", 5), quota("b", 5), reclaimForFairness=fair)
    await h.run(*pods("a", 10), *pods("b", 2))
    await h.run(*pods("b-more", 8))
    assert h.use() == want


@pytest.mark.parametrize("fair", [False, True])
async def test_volcano_3729_two_elastic_jobs_come_to_rest(fair):
    h = Shared(nodes(11), quota("a", 5), quota("b", 5), reclaimForFairness=fair)
    await h.run(*gang("a-job", 5, 2, least=2))
    await h.run(*gang("b-job", 5, 2, least=2))
    assert (h.use(), len(h.evicted)) == ({"a": 6, "b": 4}, 2)


async def test_volcano_4947_the_victim_does_not_win_its_room_back():
    h = Shared(nodes(8), quota("a", 3), quota("b", 5))
    await h.run(pod("a-0", 4), pod("b-0", 1))
    await h.run(pod("b-1", 4))
    assert (h.use(), h.evicted) == ({"b": 5}, ["a-0"])


async def test_volcano_5896_each_borrower_gives_back_only_what_it_borrowed():
    h = Shared(nodes(*[8] * 8), quota("a", 32), quota("b", 16), quota("c", 16))
    await h.run(*pods("a", 16), *pods("b", 24), *pods("c", 24))
    await h.run(*pods("a-more", 16))
    assert (h.use(), len(h.evicted)) == ({"a": 32, "b": 16, "c": 16}, 16)


async def test_volcano_4679_a_gang_reclaims_from_a_full_cluster():
    group = {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "PodGroup",
        "metadata": {"name": "job", "namespace": "b"},
        "spec": {"minMember": 2, "queue": "b", "minResources": {GPU: 4}},
    }
    h = Shared(nodes(4, 4), queue("a", 4), queue("b", 4), group)
    await h.run(*pods("a", 8, queue="a"))
    await h.run(*pods("b", 2, 2, annotations={"scheduling.k8s.io/group-name": "job"}))
    assert h.use() == {"a": 4, "b": 4}


async def test_volcano_1096_a_share_never_refuses_idle_room():
    h = Shared(nodes(3), *(queue(name, {GPU: "1500m"}) for name in "ab"))
    await h.run(pod("a-0", 2, "a"), pod("b-0", 2, "b"))
    assert (len(h.running()), h.evicted) == (1, [])


async def test_scheduler_plugins_683_the_smaller_guarantee_is_given_back():
    h = Shared(nodes(5), quota("a", 4), quota("b", 1))
    await h.run(*pods("a", 5))
    await h.run(pod("b-0"))
    assert (h.use(), len(h.evicted)) == ({"a": 4, "b": 1}, 1)


@pytest.mark.parametrize("claimant", [[pod("b-0", 8)], gang("b-job", 2, 4)], ids=["pod", "gang"])
async def test_kueue_3779_a_victims_replacement_does_not_come_first(claimant):
    h = Shared(nodes(8), quota("a", 0), quota("b", 8))
    h.cluster.termination_seconds = 20
    await h.run(pod("a-0", 4, priority=100, terminationGracePeriodSeconds=0))
    await h.run(pod("a-1", 4, priority=100))
    await h.run(*claimant)
    assert (h.use(), sorted(h.evicted)) == ({"b": 8}, ["a-0", "a-1"])


async def test_kueue_14543_the_final_victims_are_what_is_checked():
    """Each of a's pods could go alone, but not both that the node needs."""
    h = Shared(nodes(4, 2), quota("a", 0), quota("b", 0), reclaimForFairness=True)
    await h.run(*pods("a", 3, 2))
    await h.run(pod("b-0", 3))
    assert h.evicted == []
    assert "would be left with the smaller share" in h.why("b-0")


@pytest.mark.parametrize("least", [0, 4])
async def test_kueue_7101_only_the_gang_that_makes_it_even_runs(least):
    h = Shared(nodes(8), quota("a", least), quota("b", least), reclaimForFairness=True)
    await h.run(*(each for name in "wxyz" for each in gang(f"a-{name}", 2)))
    for size in (6, 5, 4):
        await h.run(*gang(f"b-of{size}", size))
    assert (h.use(), len(h.running("b-of4")), len(h.evicted)) == ({"a": 4, "b": 4}, 4, 4)


async def test_kueue_5243_nobody_is_evicted_for_room_in_the_wrong_places():
    h = Shared(nodes(8, 8, 8, 8), quota("a", 24), quota("b", 8))
    await h.run(*pods("a-own", 4, 6))
    await h.run(*pods("a-borrowed", 4, 2))
    await h.run(pod("b-0", 8))
    assert (h.use(), h.evicted) == ({"a": 32}, [])


async def test_kai_1750_a_protected_queue_is_passed_over():
    queues = [queue("a", 0, reclaimable=False), queue("b", 0), queue("c", 2)]
    h = Shared(nodes(2, 2), *queues)
    await h.run(pod("b-0", 2, "b"))
    await h.run(pod("a-0", 2, "a"))
    await h.run(pod("c-0", 2, "c"))
    assert h.evicted == ["b-0"]
