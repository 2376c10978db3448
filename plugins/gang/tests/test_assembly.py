"""Taking room, giving it back, and trying again."""

from collections import Counter

import pytest

from moorage import Kind, Plugin, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod
from plugins.gang.tests.gangs import (
    LABEL,
    VOLCANO,
    annotated,
    filler,
    gang,
    harness,
    holding,
    member,
    nodes,
    pod_group,
    volcano_member,
)


class Slow(Plugin):
    """Keeps pods labelled `slow` out of the queue, so that their siblings wait at Permit."""

    @hookimpl
    def pre_enqueue(self, pod):
        return Status.pending("not yet") if "slow" in pod.labels else None


async def waiting_gang(**kwargs):
    h = harness(Slow, nodes=nodes(3), args=kwargs.pop("args", None))
    await h.submit(*gang("a", 3, 2, **kwargs), member("a", 2, labels={"slow": "yes"}))
    assert holding(h) == {"a-0", "a-1"}
    return h


async def test_nine_of_ten_give_their_room_back_at_once():
    h = harness(nodes=nodes(9))
    await h.submit(*gang("a", 10), make_pod("lone", cpu="1", priority=-1))
    assert (set(h.bindings), holding(h)) == ({"lone"}, set())


async def test_a_reject_percentage_lets_a_nearly_whole_gang_wait():
    h = harness(nodes=nodes(9), args={"podGroupRejectPercentage": 10})
    await h.submit(*gang("a", 10))
    assert len(holding(h)) == 9
    await h.submit(make_node("new"))
    assert len(h.bindings) == 10


async def test_a_nearly_whole_gang_waits_no_longer_than_its_timeout():
    h = harness(nodes=nodes(9), args={"podGroupRejectPercentage": 10})
    await h.submit(*gang("a", 10))
    await h.advance(70)
    assert holding(h) == set()


@pytest.mark.parametrize("sorter", ["Coscheduling", "PrioritySort"])
async def test_of_two_interleaved_gangs_one_starts(sorter):
    points = {"queueSort": {"enabled": [{"name": sorter}], "disabled": [{"name": "*"}]}}
    h = harness(nodes=nodes(4), config={"profiles": [{"plugins": points}]})
    pods = [annotated(name, i, 3) for i in range(3) for name in "abc"]
    await h.submit(*pods)
    for _ in "abc":
        await h.advance(10)
        ((winner, count),) = Counter(name[0] for name in h.bindings).items()
        assert (count, holding(h)) == (3, set())
        await h.delete(*[pod for pod in pods if pod["metadata"]["name"][0] == winner])


async def test_one_gang_assembles_at_a_time():
    h = harness(nodes=nodes(6))
    await h.submit(*[annotated(name, i, 3) for i in range(3) for name in "ba"])
    assert "".join(name[0] for name in h.plugin("Cycles").reserved) == "aaabbb"


async def test_gangs_that_cannot_fit_do_not_wake_themselves_or_each_other():
    h = harness(nodes=nodes(3))
    await h.submit(*gang("a", 4), *gang("b", 5))
    await h.advance(250)
    assert h.plugin("Cycles").reserved == []
    assert sorted(name[0] for name in h.plugin("Cycles").failed) == ["a", "b"]


async def test_a_gang_that_failed_goes_behind_a_newer_one():
    h = harness(nodes=nodes(2), objects=[filler("n0"), filler("n1")])
    await h.submit(*gang("old", 2))
    await h.advance(5)
    await h.submit(pod_group("new", 2))
    await h.advance(5)
    await h.submit(make_node("cordoned", unschedulable=True))
    await h.advance(20)
    h.cluster.remove(filler("n0"))
    h.cluster.remove(filler("n1"))
    await h.submit(member("new", 0), member("new", 1))
    assert set(h.bindings) == {"new-0", "new-1"}


async def test_priority_then_age_decide_the_order():
    h = harness(nodes=nodes(6))
    await h.submit(pod_group("z", 2))
    await h.advance(1)
    await h.submit(*gang("a", 2), *gang("z", 2)[1:], *gang("m", 2, priority=5))
    assert "".join(name[0] for name in h.plugin("Cycles").reserved) == "mmzzaa"


async def test_lone_pods_are_placed_as_without_the_plugin():
    pods = [make_pod(f"p{9 - i}", cpu="1", priority=i % 3) for i in range(9)]
    plain, with_gangs = Harness(nodes=nodes(5)), harness(nodes=nodes(5))
    await plain.submit(*pods)
    await with_gangs.submit(*pods)
    assert with_gangs.cluster.bindings == plain.cluster.bindings


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        pytest.param({}, 60, id="default"),
        pytest.param({"args": {"permitWaitingTimeSeconds": 10}}, 10, id="the profile's"),
        pytest.param({"group": {"scheduleTimeoutSeconds": 90}}, 90, id="the group's"),
    ],
)
async def test_a_timeout_releases_every_waiter(options, seconds):
    h = await waiting_gang(**options)
    await h.advance(seconds - 1)
    assert len(holding(h)) == 2
    await h.advance(1)
    assert holding(h) == set()
    assert f"timed out after {seconds}s waiting for pod a-2" in h.message("a-0")

    await h.submit(member("a", 2))
    assert len(h.bindings) == 3


@pytest.mark.parametrize("gone", [member("a", 0), member("a", 2), pod_group("a", 3)])
async def test_a_deletion_releases_the_waiters(gone):
    h = await waiting_gang()
    await h.delete(gone)
    assert (h.bindings, holding(h)) == ({}, set())


async def test_a_waiter_whose_node_was_deleted_makes_no_quorum():
    h = await waiting_gang()
    placement = next(iter(h.handle.ledger.values()))
    await h.delete(make_node(placement.pod.node_name))
    await h.submit(member("a", 2))
    await h.advance(10)
    assert (h.bindings, holding(h)) == ({}, set())


async def test_a_waiter_that_leaves_the_gang_is_scheduled_alone():
    h = await waiting_gang()
    await h.submit(make_pod("a-0", cpu="1"))
    await h.advance(10)
    assert (set(h.bindings), holding(h)) == ({"a-0"}, set())


async def test_a_restart_during_permit_leaves_nothing_half_bound():
    h = await waiting_gang()
    await h.restart()
    assert h.bindings == {}
    await h.submit(member("a", 2))
    assert len(h.bindings) == 3


async def test_a_waiter_is_a_valid_victim_and_is_not_deleted():
    h = await waiting_gang()
    await h.submit(*[make_pod(f"urgent-{i}", cpu="1", priority=9) for i in range(3)])
    await h.advance(10)
    assert (len(h.bindings), holding(h)) == (3, set())
    assert len(h.cluster.objects("Pod")) == 6


@pytest.mark.parametrize("field", ["podGroupBackoffSeconds", "deniedPGExpirationTimeSeconds"])
async def test_back_off(field):
    h = harness(nodes=nodes(1), args={field: 30})
    await h.submit(*gang("a", 2))
    await h.submit(make_node("new"))
    await h.advance(29)
    assert h.bindings == {}
    await h.advance(1)
    assert len(h.bindings) == 2


async def test_a_busy_cluster_does_not_make_a_stuck_gang_spin():
    h = harness(nodes=nodes(2, cpu="1500m"))
    await h.submit(*gang("a", 3))
    for _ in range(60):
        await h.submit(filler("n0", cpu="1m"))
        await h.delete(filler("n0"))
        await h.advance(0.5)
    assert h.plugin("Cycles").reserved.count("a-0") <= 8


async def test_an_error_in_one_member_is_retried():
    class Flaky(Plugin):
        failures = 5

        @hookimpl
        def reserve(self, pod):
            if pod.name == "a-1" and self.failures:
                self.failures -= 1
                return Status.error("try again")
            return None

    h = harness(Flaky, nodes=nodes(2))
    await h.submit(*gang("a", 2))
    assert (h.bindings, holding(h)) == ({}, set())
    await h.advance(90)
    assert len(h.bindings) == 2


async def test_an_object_that_another_plugin_watches_wakes_the_gang():
    class Licensed(Plugin):
        def __init__(self):
            self.licences = self.handle.watch(Kind("v1", "ConfigMap"))

        @hookimpl
        def filter(self, node):
            unlicensed = f"default/{node.name}" not in self.licences
            return Status.unresolvable("no licence") if unlicensed else None

    def licence(name):
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}

    h = harness(Licensed, nodes=nodes(2), objects=[licence("n0")])
    await h.submit(*gang("a", 2))
    await h.submit(licence("n1"))
    assert len(h.bindings) == 2


async def test_a_member_may_need_a_sibling_that_comes_later():
    term = {"labelSelector": {"matchLabels": {"role": "head"}}, "topologyKey": "zone"}
    near_head = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    h = harness(nodes=nodes(3, labels={"zone": "z"}))
    await h.submit(*gang("a", 3, 2, affinity=near_head), member("a", 2, labels={"role": "head"}))
    assert len(h.bindings) == 3


async def test_a_large_member_gets_first_choice_on_the_second_try():
    h = harness(nodes=[make_node("big", cpu="4"), make_node("small", cpu="1")])
    await h.submit(pod_group("a", 2), member("a", 0), member("a", 1, cpu="4"))
    assert h.bindings == {"a-0": "small", "a-1": "big"}


async def test_permit_alone_is_enough():
    permit = {"permit": {"enabled": [{"name": "Coscheduling"}]}}
    h = Harness(nodes=nodes(2), config={"profiles": [{"plugins": permit}]})
    await h.submit(*gang("a", 3, 2))
    assert (h.bindings, holding(h)) == ({}, set())
    await h.submit(member("a", 2), make_node("new"))
    assert len(h.bindings) == 3


async def test_the_points_that_scheduler_plugins_lists_are_accepted():
    listed = {"enabled": [{"name": "Coscheduling"}]}
    points = dict.fromkeys(("preFilter", "postFilter", "reserve", "permit", "postBind"), listed)
    points["queueSort"] = listed | {"disabled": [{"name": "*"}]}
    h = Harness(nodes=nodes(2), config={"profiles": [{"plugins": points}]})
    await h.submit(*gang("a", 2))
    assert len(h.bindings) == 2


async def test_a_large_gang_that_trickles_in_costs_each_member_about_one_cycle():
    h = harness(nodes=nodes(4, cpu="50"))
    for obj in gang("a", 200):
        await h.submit(obj)
    assert len(h.bindings) == len(h.plugin("Cycles").reserved) == 200
    assert len(h.plugin("Cycles").failed) <= 16


async def test_a_large_gang_that_stays_incomplete_says_so_on_every_pod():
    h = harness(nodes=nodes(1))
    await h.submit(*gang("a", 40, 30))
    await h.advance(5)
    want = "0/1 nodes are available: gang default/a has 30 of 40 members."
    conditions = [pod["status"]["conditions"] for pod in h.cluster.objects("Pod")]
    assert [condition["message"] for (condition,) in conditions] == [want] * 30


async def test_every_member_has_the_same_message_about_the_whole_cluster():
    h = harness(nodes=nodes(3))
    await h.submit(*gang("a", 4))
    assert {h.message(f"a-{i}") for i in range(4)} == {
        "0/3 nodes are available: gang default/a found room for 3 of 4 members; "
        "pod a-3: 3 Insufficient cpu."
    }


async def test_the_count_of_members_in_a_message_is_kept_current():
    h = harness(nodes=nodes(3))
    await h.submit(*gang("a", 3, 1))
    await h.submit(member("a", 1))
    await h.advance(2)
    assert "has 2 of 3 members" in h.message("a-0")


async def test_a_running_gang_that_lost_a_member_gets_the_next_room_first():
    h = harness(
        nodes=nodes(2), objects=[make_pod("older", cpu="1", schedulingGates=[{"name": "x"}])]
    )
    await h.advance(10)
    await h.submit(*gang("a", 2))
    await h.submit(make_pod("older", cpu="1"), make_node(h.bindings["a-1"], unschedulable=True))
    await h.delete(member("a", 1))
    await h.submit(member("a", "new"))
    for number in range(5):
        await h.submit(make_node(f"useless-{number}", cpu="1", unschedulable=True))
    await h.submit(make_node("spare", cpu="1"))
    assert (h.bindings["a-new"], "older" in h.bindings) == ("spare", False)


class TestMinResources:
    @pytest.mark.parametrize(
        "objects",
        [
            [pod_group("a", 1, minResources={"cpu": "3", "memory": "1Gi"}), member("a", 0)],
            [
                pod_group("a", 0, VOLCANO, minResources={"requests.cpu": 3, "count/pods": 3}),
                volcano_member("a", 0),
            ],
        ],
    )
    async def test_a_driver_waits_until_there_is_room_for_its_executors(self, objects):
        h = harness(nodes=nodes(3), objects=[filler("n0", cpu="500m")])
        await h.submit(*objects)
        assert "short of the minResources of gang default/a by 500m cpu" in h.message("a-0")
        await h.delete(filler("n0"))
        assert "a-0" in h.bindings

    async def test_executors_are_not_checked_again(self):
        h = harness(nodes=nodes(3))
        await h.submit(*gang("a", 1, group={"minResources": {"cpu": "3"}}))
        free = [name for name in ("n0", "n1", "n2") if name != h.bindings["a-0"]]
        await h.submit(filler(free[0]), member("a", 1))
        assert h.bindings["a-1"] == free[1]

    async def test_the_gangs_own_pods_count_as_free(self):
        h = harness(nodes=nodes(2), objects=[member("a", 0, node="n0")])
        await h.submit(pod_group("a", 2, minResources={"cpu": "2"}), member("a", 1))
        assert h.bindings == {"a-1": "n1"}

    async def test_each_member_needs_a_pod_slot(self):
        h = harness(nodes=nodes(1, cpu="8", pods=2))
        await h.submit(*gang("a", 3, group={"minResources": {"cpu": "3"}}))
        assert "by 1 pods" in h.message("a-2")
        assert h.plugin("Cycles").reserved == []

    @pytest.mark.parametrize(("owner", "starts"), [("a", True), ("someone else", False)])
    async def test_a_hold_counts_as_free_for_its_owners_only(self, owner, starts):
        class Holds(Plugin):
            @hookimpl
            def pre_filter(self, state, pod):
                if pod.labels.get(LABEL) == owner:
                    state.offer_hold(self.handle.pods["hold"])

        h = harness(Holds, nodes=nodes(2, cpu="4"))
        h.handle.put_placeholder(filler("n0", cpu="4", metadata={"uid": "hold"}))
        await h.submit(*gang("a", 1, group={"minResources": {"cpu": "8"}}))
        assert bool(h.bindings) is starts
