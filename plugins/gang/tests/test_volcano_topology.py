"""HyperNodes, `networkTopology` and `subGroupPolicy`."""

import pytest

from plugins.gang.tests.gangs import GANG, SIZE, VOLCANO, harness, holding, pod_group
from plugins.gang.tests.racks import busy, hyper_node, per_rack, rack, racks, racks_of, worker

PARTITION = "volcano.sh/partition-id"
# The tree of Volcano's guide, with each way to name members.
NODES = racks(2, 2, 2, 2, first=0)
TREE = [
    hyper_node("s0", 1, "r0-0", "r0-1", kind="Node", tierName="leaf"),
    hyper_node("s1", 1, {"regexMatch": {"pattern": "^r1-"}}, kind="Node"),
    hyper_node("s2", 1, {"labelMatch": {"matchLabels": {"rack": "r2"}}}, kind="Node"),
    hyper_node("s3", 1, {"regexMatch": {"pattern": "^r3-"}}, kind="Node"),
    hyper_node("s4", 2, "s0", "s1", tierName="spine"),
    hyper_node("s5", 2, {"regexMatch": {"pattern": "s[23]"}}),
    hyper_node("s6", 3, "s4", "s5"),
]


def members(count, per_partition=0):
    notes = {"scheduling.k8s.io/group-name": "a"}
    labels = [{PARTITION: str(i // per_partition)} if per_partition else {} for i in range(count)]
    return [worker("a", i, notes, labels=own) for i, own in enumerate(labels)]


def partitions(**fields):
    policy = {"name": "p", "matchLabelKeys": [PARTITION], "subGroupSize": 2}
    return [policy | {"networkTopology": {"highestTierAllowed": 1}} | fields]


async def started(size, *objects, tree=TREE, **spec):
    h = harness(nodes=NODES, objects=[*tree, pod_group("a", size, VOLCANO, **spec), *objects])
    await h.advance(3)
    return h


@pytest.mark.parametrize(
    ("size", "limit", "want"),
    [
        (2, {"highestTierAllowed": 2}, {"r1": 2}),
        (4, {"highestTierAllowed": 2}, {"r2": 2, "r3": 2}),
        (4, {"mode": "hard", "highestTierName": "spine"}, {"r2": 2, "r3": 2}),
        (5, {"highestTierAllowed": 2}, {}),
        (3, {"highestTierName": "leaf"}, {}),
        (5, {"highestTierAllowed": 3}, {"r0": 1, "r1": 2, "r2": 2}),
        (5, {"highestTierAllowed": 9}, {"r0": 1, "r1": 2, "r2": 2}),
        (2, {"mode": "soft"}, {"r1": 2}),
        (5, {"mode": "soft", "highestTierAllowed": 1}, {"r0": 1, "r1": 2, "r2": 2}),
    ],
)
async def test_the_lowest_tier_that_holds_the_gang(size, limit, want):
    h = await started(size, busy("r0-0"), *members(size), networkTopology=limit)
    assert per_rack(h) == want
    assert want or "members in the best HyperNode of tier" in h.message("a-0")


@pytest.mark.parametrize(
    ("tree", "limit", "why"),
    [
        ([], {"highestTierAllowed": 1}, "needs one HyperNode of tier 1, and no node is in one"),
        (TREE, {"highestTierAllowed": 0}, "needs one HyperNode of tier 0"),
        (TREE, {"highestTierName": "core"}, "needs one HyperNode of tier 'core'"),
        (
            [hyper_node("s0", 1, {"regexMatch": {"pattern": "("}}, kind="Node")],
            {"highestTierAllowed": 1},
            "HyperNode s0 is malformed: spec.members[0].selector.regexMatch.pattern",
        ),
    ],
)
async def test_a_hard_limit_that_no_hyper_node_meets_keeps_the_gang_pending(tree, limit, why):
    h = await started(1, *members(1), tree=tree, networkTopology=limit)
    assert why in h.message("a-0")


async def test_a_soft_mode_needs_no_hyper_nodes_and_a_hard_one_waits_for_them():
    assert (
        len((await started(3, *members(3), tree=[], networkTopology={"mode": "soft"})).bindings)
        == 3
    )
    h = await started(2, *members(2), tree=[], networkTopology={"highestTierAllowed": 1})
    await h.submit(TREE[2])
    await h.advance(11)
    assert per_rack(h) == {"r2": 2}


async def test_hyper_nodes_that_list_each_other_do_no_harm():
    loop = [hyper_node("x", 2, "y", "s0"), hyper_node("y", 2, "x"), TREE[0]]
    h = await started(2, *members(2), tree=loop, networkTopology={"highestTierAllowed": 2})
    assert per_rack(h) == {"r0": 2}


async def test_each_sub_group_has_a_leaf_under_the_gangs_spine():
    spec = {"subGroupPolicy": partitions(), "networkTopology": {"highestTierAllowed": 2}}
    h = await started(4, busy("r0-0"), *members(4, 2), **spec)
    assert racks_of(h) == ["r2", "r2", "r3", "r3"]


async def test_sub_groups_beyond_the_quorum_start_whole_or_not_at_all():
    fillers = [busy("r0-0"), busy("r1-0")]
    h = await started(1, *fillers, *members(8, 2), subGroupPolicy=partitions(minSubGroups=1))
    assert racks_of(h) == ["r2", "r2", "r3", "r3"]
    assert "1 of 2 further members in sub-groups of 2 that each need one" in h.message("a-7")
    assert not holding(h)
    await h.delete(fillers[1])
    await h.advance(11)
    assert racks_of(h) == ["r2", "r2", "r3", "r3", "r1", "r1"]


async def test_a_sub_group_with_no_topology_is_still_whole():
    h = await started(
        1, busy("r0-0"), *members(8, 2), subGroupPolicy=partitions(networkTopology=None)
    )
    assert len(h.bindings) == 6


async def test_min_sub_groups_counts_only_whole_ones():
    pods = members(6, 2)
    h = await started(1, *pods[:3], pods[4], subGroupPolicy=partitions(minSubGroups=2))
    assert "gang default/a has 1 of 2 sub-groups of policy 'p'" in h.message("a-0")
    await h.submit(pods[5])
    await h.advance(3)
    assert h.bindings.keys() == {"a-0", "a-1", "a-4", "a-5"}


async def test_policies_select_their_own_pods_and_leave_the_rest_free():
    pods = members(5, 2)
    for pod, role in zip(pods, "xxyyz", strict=True):
        pod["metadata"]["labels"]["role"] = role
    pods[2]["spec"]["nodeSelector"] = pods[3]["spec"]["nodeSelector"] = {"rack": "r0"}
    policies = [*(partitions(name=r, labelSelector={"matchLabels": {"role": r}})[0] for r in "xy")]
    h = await started(5, *pods, *rack("bare", 1), busy("r2-0"), subGroupPolicy=policies)
    assert racks_of(h)[:4] == ["r1", "r1", "r0", "r0"]
    assert len(h.bindings) == 5


MODE, HIGHEST = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"


@pytest.mark.parametrize(
    ("notes", "want"),
    [
        ({MODE: "hard"}, {}),
        ({HIGHEST: "1"}, {}),
        ({MODE: "Hard", HIGHEST: "2"}, {"r2": 2, "r3": 2}),
        ({MODE: "soft", HIGHEST: "1"}, {"r2": 2, "r3": 2}),
    ],
)
async def test_volcanos_pod_annotations(notes, want):
    pods = [worker("a", i, notes | {GANG: "a", SIZE: "4"}) for i in range(4)]
    h = harness(nodes=NODES, objects=[*TREE, busy("r0-0"), *pods])
    await h.advance(3)
    assert per_rack(h) == want


async def test_volcanos_pod_annotations_keep_a_replica_set_together():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "uid": "a"}
    metadata = {"ownerReferences": [owner | {"controller": True}]}
    pods = [worker("a", i, {MODE: "hard"}, metadata=metadata) for i in range(3)]
    h = harness(nodes=NODES, objects=[*TREE, *pods])
    await h.advance(3)
    assert list(per_rack(h).values()) == [2]


async def test_a_malformed_spine_does_not_open_the_whole_cluster():
    tree = [*TREE[:4], hyper_node("s4", 2, {"regexMatch": {"pattern": "("}})]
    h = await started(3, *members(3), tree=tree, networkTopology={"highestTierAllowed": 2})
    assert h.bindings == {}
    await h.submit(TREE[4])
    await h.advance(11)
    assert per_rack(h).keys() == {"r0", "r1"}
