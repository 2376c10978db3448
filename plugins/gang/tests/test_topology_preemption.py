"""Making room in one domain."""

import pytest

from moorage import Plugin, Status, hookimpl
from plugins.gang.tests.gangs import GANG, SIZE, harness, names, nominations
from plugins.gang.tests.racks import (
    HOST,
    busy,
    by_rank,
    job,
    per_rack,
    preferred,
    rack,
    racks,
    required,
    slices,
)
from plugins.gang.tests.test_preemption import budget

URGENT = {"priority": 100}


def fill(*priorities):
    """For each rack, the priority of the pod on each node, or None."""
    return [
        busy(f"r{r}-{i}", priority=priority, labels={"rack": f"r{r}"})
        for r, own in enumerate(priorities, 1)
        for i, priority in enumerate(own)
        if priority is not None
    ]


def running(name, *nodes):
    notes = {GANG: name, SIZE: str(len(nodes))}
    return [busy(node, name=f"{name}{i}", annotations=notes) for i, node in enumerate(nodes)]


async def evicted(nodes, placed, pods, *plugins, objects=()):
    h = harness(*plugins, nodes=nodes, objects=[*placed, *objects])
    await h.submit(*pods)
    await h.advance(40)
    return h, {
        pod["metadata"]["name"].removeprefix("on-")
        for pod in placed
        if pod["metadata"]["name"] not in names(h)
    }


@pytest.mark.parametrize(
    ("priorities", "want"),
    [
        pytest.param([(0, 0, 0), (0, None, 0), (None, 0, None)], {"r3-1"}, id="the fewest"),
        pytest.param([(None, 5, None), (1, 1, 1)], {"r2-0", "r2-1", "r2-2"}, id="the lowest"),
        pytest.param([(0, 200, None), (5, 5, None)], {"r2-0", "r2-1"}, id="a rack that can empty"),
        pytest.param([(0, 200, 0), (200, 0, 0)], set(), id="enough, but in the wrong places"),
        pytest.param([(9, 1, 200, 2, 3, 8)], {"r1-1", "r1-3", "r1-4"}, id="the least in a rack"),
    ],
)
async def test_a_gang_takes_the_rack_where_it_does_the_least_harm(priorities, want):
    nodes = racks(*map(len, priorities))
    h, gone = await evicted(nodes, fill(*priorities), job(3, required("rack"), **URGENT))
    assert gone == want
    assert list(per_rack(h).values()) == ([3] if want else [])
    assert by_rank(h) == sorted(by_rank(h))


async def test_a_budget_sends_the_gang_to_another_rack():
    pods, guard = job(2, required("rack"), **URGENT), budget({"rack": "r1"})
    _, gone = await evicted(racks(2, 2), fill((0, None), (0, 0)), pods, objects=[guard])
    assert gone == {"r2-0", "r2-1"}


async def test_a_victims_whole_gang_counts():
    placed = [*running("v", "r1-0", "r3-0", "r4-0"), *fill((), (0, 0), (None, 200), (None, 200))]
    _, gone = await evicted(racks(2, 2, 2, 2), placed, job(2, required("rack"), **URGENT))
    assert gone == {"r2-0", "r2-1"}


async def test_lone_pods_stay_if_a_gang_that_must_go_frees_enough():
    placed = [*running("v", "r1-0", "r1-1", "r1-2"), busy("r1-3"), busy("r1-4")]
    h, gone = await evicted(racks(5), placed, job(3, required("rack"), **URGENT))
    assert gone == {"v0", "v1", "v2"}
    assert by_rank(h) == ["r1-0", "r1-1", "r1-2"]


async def test_nobody_is_evicted_for_a_preference():
    pods = job(2, preferred("rack"), **URGENT)
    h, gone = await evicted(racks(2, 2), fill((0, None), (0, None)), pods)
    assert (gone, len(h.bindings)) == (set(), 2)


async def test_a_preference_does_not_block_a_plan_that_the_counts_miss():
    term = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"app": "a"}}}
    shun = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    pods = job(2, preferred("rack"), labels={"app": "a"}, **URGENT)
    h, gone = await evicted(racks(2), [busy("r1-0", affinity=shun)], pods)
    assert (gone, len(h.bindings)) == ({"r1-0"}, 2)


async def test_at_equal_harm_a_preference_is_kept():
    pods = job(2, preferred("rack"), **URGENT)
    _, gone = await evicted(racks(2, 2, 2), fill((0, 200), (0, 0), (0, 200)), pods)
    assert gone == {"r2-0", "r2-1"}


async def test_nobody_is_evicted_for_members_beyond_the_quorum_until_it_has_started():
    pods = job(2, required("rack"), count=3, **URGENT)
    h, gone = await evicted(racks(3, 3), fill((0, 0, 0), (None, None, 0)), pods)
    assert (gone, per_rack(h)) == ({"r2-2"}, {"r2": 3})


async def test_each_slice_gets_its_room_in_one_place():
    placed = [
        busy(f"r1-{n}", name=f"p{n}{i}", priority=priority)
        for n, own in enumerate([(5, 5), (1, 200), (1, 2), (3,)])
        for i, priority in enumerate(own)
    ]
    h, gone = await evicted(rack("r1", 2, 2, 2, 2), placed, job(4, slices(2, HOST), **URGENT))
    assert gone == {"p20", "p21", "p30"}
    assert by_rank(h) == ["r1-2", "r1-2", "r1-3", "r1-3"]


class Tenants(Plugin):
    """Lets r2's and r3's pods go whatever their priority, but then spares one of r2's."""

    def __init__(self):
        self.searched = set()

    @hookimpl
    def rank_victim(self, victim):
        return None if victim.labels.get("rack") == "r1" else -1

    @hookimpl
    def spare_victim(self, victim):
        return victim.name == "on-r2-0"

    @hookimpl
    def review_preemption(self, plan):
        self.searched.add(plan.node_name[:2])


async def test_plugins_say_who_may_go_and_only_the_chosen_rack_is_searched():
    placed = fill((0, 0), (0, None), (0, 0), (0, 0), (0, 0))
    h, gone = await evicted(racks(*[2] * 5), placed, job(2, required("rack")), Tenants)
    assert gone == {"r3-0", "r3-1"}
    assert h.plugin("Tenants").searched == {"r3"}


class RefusesTheFirstRacks(Plugin):
    @hookimpl
    def review_preemption(self, plan):
        return None if plan.node_name.startswith("r6") else Status.unschedulable("no")


async def test_racks_whose_plans_are_refused_are_passed_over():
    pods = job(2, required("rack"), **URGENT)
    _, gone = await evicted(racks(*[2] * 6), fill(*[(0, 0)] * 6), pods, RefusesTheFirstRacks)
    assert gone == {"r6-0", "r6-1"}


async def test_the_rack_is_kept_by_nomination_across_a_restart():
    h = harness(nodes=racks(2, 2), objects=fill((0, None), (0, 0)))
    h.cluster.termination_seconds = 30
    await h.submit(*job(2, required("rack"), **URGENT))
    await h.restart()
    await h.submit(*job(1, {}, "small"))
    assert nominations(h) == {"a-0": "r1-0", "a-1": "r1-1"}
    await h.advance(40)
    assert h.bindings == {"a-0": "r1-0", "a-1": "r1-1"}
    assert {"on-r2-0", "on-r2-1"} <= names(h)


async def test_replacements_in_two_slices_each_preempt_in_their_own_rack():
    members = job(4, slices(2, "rack"), priority=10)
    members[0]["spec"]["nodeName"], members[2]["spec"]["nodeName"] = "r1-0", "r2-0"
    h = harness(nodes=racks(2, 2, 2), objects=[busy("r1-1"), busy("r2-1"), *members])
    await h.advance(60)
    assert (h.bindings.get("a-1"), h.bindings.get("a-3")) == ("r1-1", "r2-1")


async def test_a_bulkier_role_that_may_go_anywhere_leaves_the_workers_their_rack():
    nodes = [*rack("r1", 3), *rack("r2", 3, 1), *rack("r3", 2)]
    pods = [*job(5, required("rack"), count=3, **URGENT), *job(5, {}, "b", 2, gpus=2, **URGENT)]
    for pod in pods:
        pod["metadata"]["annotations"][GANG] = "a"
    h, _ = await evicted(nodes, [busy(node["metadata"]["name"]) for node in nodes], pods)
    assert (list(per_rack(h).values()), len(by_rank(h, "b"))) == ([3], 2)
