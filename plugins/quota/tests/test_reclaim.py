"""Who is evicted, and who never is."""

import pytest

from moorage.testing import make_node
from plugins.quota.tests.support import (
    GPU,
    HOUR,
    OURS,
    Shared,
    gang,
    nodes,
    pod,
    pod_group,
    pods,
    queue,
    quota,
)

WEB = {"app": "web"}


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


async def test_an_elastic_gang_loses_only_the_members_that_are_in_the_way():
    h = Shared(nodes(2, 2, 2), quota("a", 0), quota("b", 2))
    await h.run(*gang("a-job", 3, 2, least=2))
    await h.run(pod("b-0", 2, nodeSelector={"kubernetes.io/hostname": h.running()["a-job-0"]}))
    assert h.evicted == ["a-job-0"]


async def test_a_gang_whose_quorum_has_finished_goes_a_member_at_a_time():
    h = Shared(nodes(1, 1, 1), quota("a", 0), quota("b", 2))
    await h.run(*gang("a-job", 3, least=1))
    await h.submit(h.find("a-job-0") | {"status": {"phase": "Succeeded"}})
    await h.run(*pods("b", 2))
    assert (h.use(), len(h.evicted)) == ({"a": 1, "b": 2}, 1)


async def test_a_gang_keeps_its_age_when_a_member_is_replaced():
    h = Shared(nodes(1, 1, 2), quota("a", 2), quota("b", 2))
    await h.run(pod("c-0", 2), *gang("a-job", 2), seconds=HOUR)
    await h.end("c")
    await h.run(pod("a-later", 2))
    await h.end("a-job-1")
    await h.run(gang("a-job", 2)[1])
    await h.run(*pods("b", 2))
    assert h.evicted == ["a-later"]


async def test_a_quorum_gets_the_guarantee_before_a_member_that_happened_to_start_sooner():
    h = Shared(nodes(1, 1, 1), quota("a", 2), quota("b", 1))
    await h.run(*gang("a-job", 3, least=2))
    await h.submit(
        h.find("a-job-2") | {"status": {"phase": "Running", "startTime": h.in_hours(-1)}}
    )
    await h.run(pod("b-0"))
    assert (h.use(), len(h.evicted)) == ({"a": 2, "b": 1}, 1)


async def test_a_driver_that_opts_out_does_not_shield_the_members_above_the_quorum():
    driver, *workers = gang("a-job", 3, least=1)
    driver["metadata"]["labels"] = {"volcano.sh/preemptable": "false"}
    h = Shared(nodes(3), quota("a", 0), quota("b", 3))
    await h.run(driver, *workers)
    await h.run(*pods("b", 3))
    assert sorted(h.evicted) == ["a-job-1", "a-job-2"]


def budget(namespace):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web", "namespace": namespace},
        "spec": {"selector": {"matchLabels": WEB}},
        "status": {"disruptionsAllowed": 0},
    }


async def test_a_budget_is_broken_last_for_a_limit_too():
    h = Shared(nodes(8), quota("a", 0, 2), budget("a"))
    await h.run(pod("a-web", labels=WEB), pod("a-batch", priority=1, preemptionPolicy="Never"))
    await h.run(pod("a-u", priority=9))
    assert h.evicted == ["a-batch"]
    await h.run(pod("a-v", priority=9))
    assert h.evicted == ["a-batch", "a-web"]


@pytest.mark.parametrize("guarded", [False, True], ids=["loses more", "breaks a budget"])
async def test_a_reclaimed_gang_counts_whole_when_plans_are_compared(guarded):
    whole = {"Coscheduling": {"evictWholeGangs": guarded}}
    config = {"profiles": [{"pluginConfig": [{"name": n, "args": a} for n, a in whole.items()]}]}
    h = Shared(nodes(*[2] * 4), quota("a", 0), quota("b", 2), budget("a"), config=config)
    await h.run(pod("a-0", 2), seconds=HOUR if guarded else 30)
    members = gang("a-job", 3, 2)
    members[0]["metadata"]["labels"] = WEB if guarded else {}
    await h.run(*members)
    await h.run(pod("b-0", 2))
    assert h.evicted == ["a-0"]


@pytest.mark.parametrize("claimant", [[pod("b-0", 2, "b")], gang("b-job", 2, queue="b")])
async def test_no_node_is_cleared_where_only_the_quota_lacks_room(claimant):
    tree = [queue("p", 7, 7), queue("a", parent="p"), queue("b", 2, parent="p")]
    h = Shared(nodes(6, 1, 4), *tree)
    await h.run(pod("a-large", 6, "a", node="n0"), pod("a-small", 1, "a", node="n1"))
    await h.run(queue("p", 8, 8), *claimant)
    assert h.evicted == ["a-small"]


async def test_nobody_is_evicted_for_a_node_outside_the_queues_groups():
    affinity = {"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["x"]}}
    grouped = make_node("x", resources={GPU: 1}, labels={"volcano.sh/nodegroup-name": "x"})
    h = Shared([*nodes(8), grouped], queue("a", capability=2, affinity=affinity))
    await h.run(pod("a-0", 1, "a"))
    await h.run(pod("a-u", 2, "a", priority=9))
    assert h.evicted == []


async def test_a_more_urgent_pod_takes_the_quota_that_was_kept_for_another():
    h = Shared(nodes(8), quota("a", 0, 1))
    h.cluster.termination_seconds = 20
    await h.run(pod("a-0"))
    await h.submit(pod("a-soon", priority=1))
    await h.run(pod("a-u", priority=9))
    assert (list(h.running()), h.evicted) == (["a-u"], ["a-0"])


async def test_a_guarantee_does_not_wait_long_behind_a_borrowers_nomination():
    h = Shared(nodes(1), quota("a", 0), quota("b", 1))
    h.cluster.termination_seconds = 20
    await h.run(pod("a-0"))
    await h.submit(pod("a-u", priority=9))
    await h.run(pod("b-0"), seconds=60)
    assert list(h.running()) == ["b-0"]


async def test_the_clusters_own_critical_pods_are_never_reclaimed_and_preempt_anyone():
    critical = {"priorityClassName": "system-cluster-critical"}
    h = Shared(nodes(1, 1), queue("default"), queue("a", held=2))
    await h.run(pod("system-0", node="n0", **critical), *pods("a", 2, queue="a"))
    assert h.evicted == []
    await h.run(pod("system-1", **critical))
    assert sorted(h.running()) == ["system-0", "system-1"]


async def test_a_team_gains_nothing_by_calling_its_pods_critical():
    h = Shared(nodes(1), quota("a", 0), quota("b", 1))
    await h.run(pod("a-0", priorityClassName="system-cluster-critical"))
    await h.run(pod("b-0"))
    assert (list(h.running()), h.evicted) == (["b-0"], ["a-0"])


async def test_a_pod_reclaims_as_soon_as_that_has_become_fair():
    h = Shared(nodes(2, 1, 1), quota("a", 0), quota("b", 0), reclaimForFairness=True)
    await h.run(pod("a-0", 2))
    await h.run(pod("b-0", 2))
    await h.run(*pods("a-more", 2))
    assert h.use() == {"a": 2, "b": 2}


async def test_the_minimum_run_time_is_awaited_under_a_parents_limit_too():
    tree = [queue("p", capability=4), queue("a", parent="p"), queue("b", 2, parent="p")]
    h = Shared(nodes(8), *tree, minRuntimeSeconds=HOUR)
    await h.run(pod("a-0", 3, "a"), pod("b-0", 1, "b"))
    await h.run(*pods("b-next", 2, 2, queue="b"))
    await h.end("b-0")
    await h.end("b-next-0")
    await h.run(seconds=HOUR)
    assert list(h.running()) == ["b-next-1"]


@pytest.mark.parametrize("grace", [0, 20])
async def test_victims_that_have_yet_to_leave_are_no_part_of_a_share(grace):
    h = Shared(nodes(*[1] * 10), quota("a", 0), quota("b", 0), reclaimForFairness=True)
    h.cluster.termination_seconds = grace
    await h.run(*pods("a", 10))
    await h.run(*pods("b", 10))
    assert (h.use(), len(h.evicted)) == ({"a": 5, "b": 5}, 5)


@pytest.mark.parametrize("claimants", [pods("b", 3), pods("a-u", 3, priority=9)])
async def test_evictions_in_quick_succession_leave_no_gang_short_of_its_quorum(claimants):
    h = Shared(nodes(*[1] * 4), quota("a", 0), quota("b", 4))
    await h.run(*gang("a-job", 4, least=2))
    await h.run(*claimants)
    assert (len(h.running()), h.running("a-job")) == (3, {})


async def test_a_gang_of_several_tasks_is_judged_by_each_tasks_minimum():
    def member(name, task, size):
        notes = {"scheduling.k8s.io/group-name": "a-job", "volcano.sh/task-spec": task}
        return pod(name, size, annotations=notes)

    group = pod_group("a-job", 2, minTaskMember={"worker": 1, "server": 1})
    h = Shared(nodes(7), quota("a", 3), quota("b", 7), group)
    await h.run(*(member(f"a-{i}", "worker", 2) for i in range(3)), member("a-ps", "server", 1))
    await h.run(*pods("b", 7))
    assert (h.use(), len(h.evicted), "a-ps" in h.running()) == ({"a": 3, "b": 4}, 2, True)


async def test_a_gang_of_mixed_sizes_is_charged_for_each_member():
    members = gang("b-job", 3, 1)
    members[0] = gang("b-job", 3, 4)[0]
    h = Shared(nodes(4, 4), quota("a", 0), quota("b", 5))
    await h.run(*pods("a", 8))
    await h.run(*members)
    assert h.evicted == []
    await h.run(quota("b", 6, 6))
    assert (h.use(), len(h.evicted)) == ({"a": 2, "b": 6}, 6)


@pytest.mark.parametrize("grace", [0, 10])
async def test_room_that_was_taken_back_is_no_foothold_for_borrowing_it_all(grace):
    """Else each small pod would reclaim the node, and lose it to its own team's large one."""
    h = Shared(nodes(4, 2), quota("a", 3), quota("b", 3))
    h.cluster.termination_seconds = grace
    await h.run(pod("a-large", 4, priority=9))
    await h.run(pod("b-large", 4, priority=9), pod("a-small", 3), pod("b-small", 3))
    assert (list(h.running()), h.evicted) == (["b-small"], ["a-large"])


@pytest.mark.parametrize("urgent", [[pod("b-u", 4, priority=9)], gang("b-u", 4, priority=9)])
async def test_priority_still_rules_in_room_that_was_taken_back(urgent):
    h = Shared(nodes(4), quota("a", 0), quota("b", 4))
    await h.run(pod("a-0", 4))
    await h.run(*pods("b-low", 3))
    await h.run(*urgent)
    assert len(h.running("b-u")) == len(urgent)
