"""Who is evicted, and who never is."""

import pytest

from plugins.quota.tests.support import (
    GPU,
    HOUR,
    OURS,
    Shared,
    gang,
    nodes,
    pod,
    pods,
    queue,
    quota,
)


async def test_borrowed_work_goes_whatever_its_priority_and_guaranteed_work_never():
    h = Shared(nodes(2, 2), quota("a", 2), quota("b", 2))
    await h.run(pod("a-old", 2, priority=-5))
    await h.run(pod("a-new", 2, priority=-5))
    await h.run(pod("none-0", 2, priority=999))
    await h.run(pod("b-0", 2, priority=-9))
    await h.run(pod("b-urgent", 4, priority=999))
    assert (sorted(h.running()), h.evicted) == (["a-old", "b-0"], ["a-new"])


async def test_the_plan_that_loses_the_least_work_in_all_is_taken():
    h = Shared(nodes(8, 8), quota("a", 0), quota("b", 8))
    await h.run(*pods("a-small", 8, node="n0"), seconds=HOUR)
    await h.run(pod("a-large", 8), seconds=HOUR)
    await h.run(pod("b-0", 8))
    assert h.evicted == ["a-large"]


async def test_of_equal_losses_the_largest_borrowers_goes():
    h = Shared(nodes(*[1] * 8), quota("a", 0), quota("b", 0), quota("c", 4))
    await h.run(*pods("a", 6), *pods("b", 2))
    await h.run(*pods("c", 4))
    assert h.use() == {"a": 2, "b": 2, "c": 4}


async def test_a_gang_is_reclaimed_whole_and_only_if_nothing_smaller_will_do():
    h = Shared(nodes(2, 2, 2), quota("a", 0), quota("b", 6))
    await h.run(pod("a-0", 2), *gang("a-job", 2, 2))
    await h.run(pod("b-0", 1))
    assert h.evicted == ["a-0"]
    await h.run(pod("b-1", 2))
    assert h.running("a-job") == {}


async def test_nobody_is_evicted_for_a_gang_that_still_could_not_start():
    h = Shared(nodes(2, 2, 2), quota("a", 4), quota("b", 4))
    await h.run(*pods("a", 3, 2))
    await h.run(*gang("b-job", 2, 2))
    assert h.evicted == []


async def test_a_gang_beyond_its_guarantee_reclaims_nothing():
    h = Shared(nodes(2, 2, 2), quota("a", 0), quota("b", 5))
    await h.run(*pods("a", 3, 2))
    await h.run(*gang("b-job", 3, 2))
    assert h.evicted == []


async def test_a_gang_takes_back_one_rack_and_the_one_that_loses_least():
    h = Shared(nodes(*[2] * 6, rack=2), quota("a", 2), quota("b", 4))
    for node in (0, 2, 4, 3, 5, 1):
        await h.run(pod(f"a-on{node}", 2, node=f"n{node}"), seconds=HOUR)
    await h.run(*gang("b-job", 2, 2, within="rack"))
    assert sorted(h.evicted) == ["a-on4", "a-on5"]
    assert sorted(h.running("b").values()) == ["n4", "n5"]


async def test_a_waiting_pod_reclaims_once_its_queue_has_room_in_its_guarantee():
    h = Shared(nodes(2, 4), quota("a", 0), quota("b", 4))
    await h.run(pod("b-0", 2, node="n0"), pod("a-0", 4))
    await h.run(pod("b-1", 4))
    assert h.evicted == []
    await h.end("b-0")
    assert list(h.running()) == ["b-1"], h.why("b-1")


async def test_a_parents_guarantee_serves_its_children_and_shields_them():
    tree = [queue("p", 4), queue("a", parent="p"), queue("b", 0), queue("c", 8)]
    h = Shared(nodes(8), *tree)
    await h.run(*pods("b", 8, queue="b"))
    await h.run(*pods("a", 6, queue="a"))
    assert h.use() == {"a": 4, "b": 4}
    await h.run(*pods("c", 8, queue="c"))
    assert h.use() == {"a": 4, "c": 4}


async def test_a_siblings_borrowed_work_goes_from_any_node_to_make_room_under_a_limit():
    tree = [queue("p", 4, 4), queue("a", 2, parent="p"), queue("b", 2, parent="p"), queue("c")]
    h = Shared(nodes(4, 2, 2), *tree)
    await h.run(*pods("a", 4, queue="a", node="n0"), pod("c-0", 2, "c"))
    await h.run(pod("b-0", 2, "b"))
    assert (h.use(), len(h.evicted)) == ({"a": 2, "b": 2, "c": 2}, 2)


@pytest.mark.parametrize("urgent", [[pod("a-u", 2, priority=9)], gang("a-u", 2, priority=9)])
async def test_at_its_limit_a_queue_preempts_its_own_lower_priorities_on_any_node(urgent):
    h = Shared(nodes(1, 1, 1, 4), quota("a", 0, 3))
    await h.run(*(pod(f"a-{i}", priority=i, node=f"n{i}") for i in range(3)))
    await h.run(*urgent)
    assert (h.use(), sorted(h.evicted)) == ({"a": 3}, ["a-0", "a-1"])


async def test_the_quota_is_kept_for_a_preemptor_until_it_binds():
    h = Shared(nodes(2, 8), quota("a", 0, 2))
    h.cluster.termination_seconds = 20
    await h.run(pod("a-0", node="n0", terminationGracePeriodSeconds=0), pod("a-1", node="n0"))
    await h.run(pod("a-u", 2, priority=9))
    assert (list(h.running()), sorted(h.evicted)) == (["a-u"], ["a-0", "a-1"])


async def test_a_claimant_whose_victim_is_leaving_picks_no_other():
    h = Shared(nodes(1, 1), quota("a", 0), quota("b", 1))
    h.cluster.termination_seconds = 25
    await h.run(*pods("a", 2, priority=9))
    await h.submit(pod("b-0"))
    await h.restart()
    await h.run()
    assert (h.use(), len(h.evicted)) == ({"a": 1, "b": 1}, 1)
    assert len([event for event in h.cluster.events if event.reason == "Preempted"]) == 1


@pytest.mark.parametrize(
    ("borrower", "claimant"),
    [
        pytest.param({}, {"preemptionPolicy": "Never"}, id="never preempts"),
        pytest.param({"labels": {"volcano.sh/preemptable": "false"}}, {}, id="opts out"),
    ],
)
async def test_either_side_can_rule_an_eviction_out(borrower, claimant):
    h = Shared(nodes(1), quota("a", 0), quota("b", 1))
    await h.run(pod("a-0", **borrower))
    await h.run(pod("b-0", **claimant))
    assert list(h.running()) == ["a-0"]


@pytest.mark.parametrize(
    "claimant", [[pod("b-0", 2)], gang("b-job", 2), [pod("a-u", 2, priority=9)]]
)
@pytest.mark.parametrize("by_annotation", [False, True])
async def test_work_gets_its_minimum_run_time_and_no_more(claimant, by_annotation):
    notes = {OURS + "min-runtime": "1h"} if by_annotation else {}
    seconds = 60 if by_annotation else HOUR
    h = Shared(nodes(2), quota("a", 0, annotations=notes), quota("b", 2), minRuntimeSeconds=seconds)
    await h.run(pod("a-0", 2))
    await h.run(*claimant, seconds=HOUR - 60)
    assert h.evicted == []
    await h.run(seconds=60)
    assert h.evicted == ["a-0"]


async def test_a_guarantee_is_in_every_resource_that_some_quota_names():
    h = Shared(nodes(2), quota("a", 0), quota("b", {GPU: 2, "cpu": 4}))
    await h.run(pod("a-0", 2))
    await h.run(pod("b-greedy", {GPU: 1, "cpu": 5}))
    assert h.evicted == []
    await h.run(pod("b-modest", {GPU: 1, "cpu": 4}))
    assert h.evicted == ["a-0"]
