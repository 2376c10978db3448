"""Reclaim and backfill for gangs that no one domain has to hold as a whole."""

import pytest

from plugins.gang.tests.gangs import VOLCANO, pod_group
from plugins.gang.tests.racks import hyper_node, required, slices
from plugins.quota.tests.support import BOTH, OURS, Shared, nodes, pod, pods, quota

PARTITION = "volcano.sh/partition-id"
LEAVES = [
    hyper_node(f"s{i}", 1, {"labelMatch": {"matchLabels": {"rack": f"r{i}"}}}, kind="Node")
    for i in range(4)
]


def with_launcher(size):
    notes = {OURS + "gang": "g", OURS + "gang-min-members": "3"}
    return [
        pod("a-launcher", size, annotations=notes),
        *pods("a-w", 2, 2, annotations=notes | required("rack")),
    ]


def sliced():
    notes = {OURS + "gang": "g", OURS + "gang-min-members": "4"}
    return pods("a-w", 4, 2, annotations=notes | slices(2, "rack"))


def in_sub_groups():
    policy = {"name": "p", "matchLabelKeys": [PARTITION], "subGroupSize": 2}
    policy["networkTopology"] = {"highestTierAllowed": 1}
    group = pod_group("g", 4, VOLCANO, subGroupPolicy=[policy])
    group["metadata"]["namespace"] = "a"
    notes = {"scheduling.k8s.io/group-name": "g"}
    members = [
        pod(f"a-w-{i}", 2, annotations=notes, labels={PARTITION: str(i // 2)}) for i in range(4)
    ]
    return [*LEAVES, group, *members]


# Each pair of workers needs a whole rack, of two nodes.
each_gang = pytest.mark.parametrize(
    ("gang", "racks"),
    [
        pytest.param(with_launcher({"cpu": 1}), 1, id="a launcher"),
        pytest.param(with_launcher({"cpu": 1, "nvidia.com/gpu": 1}), 1, id="a launcher with a GPU"),
        pytest.param(sliced(), 2, id="slices"),
        pytest.param(in_sub_groups(), 2, id="sub-groups"),
    ],
)


def pairs(h):
    placed = [node for _, node in sorted(h.running("a-w").items())]
    return sorted(sorted(placed[at : at + 2]) for at in range(0, len(placed), 2))


@each_gang
async def test_it_reclaims_the_racks_where_least_is_lost(gang, racks):
    # One node of each of the first three racks is idle, so amounts alone would evict nobody.
    borrowed = {"n0": 2, "n3": 1, "n5": 1, "n6": 2, "n7": 2}
    h = Shared(nodes(*[2] * 8, rack=2), quota("a", 16), quota("b", 0))
    await h.run(*(pod(f"b-{n}-{i}", node=n) for n, count in borrowed.items() for i in range(count)))
    await h.run(*gang)
    assert len(pairs(h)) == racks
    assert all(pair in [["n2", "n3"], ["n4", "n5"]] for pair in pairs(h))
    assert len(h.evicted) == racks


@each_gang
async def test_it_evicts_nobody_if_its_own_team_blocks_each_rack(gang, racks):
    h = Shared(nodes(*[2] * 8, rack=2), quota("a", 16), quota("b", 0))
    await h.run(*(pod(f"{'ab'[i % 2]}-{i}", node=f"n{i}") for i in range(8)))
    await h.run(*gang)
    assert (h.evicted, pairs(h)) == ([], [])


@each_gang
@pytest.mark.parametrize(
    "hours",
    [
        pytest.param([1, 9, 4, 5, 6, 7, 2, 8], id="declared ends"),
        pytest.param([0, 9, 0, 5, 0, 7, 0, 8], id="half of each rack is idle"),
    ],
)
async def test_it_gathers_the_racks_that_empty_first(gang, racks, hours):
    h = Shared(nodes(*[2] * 8, rack=2), plugins=BOTH)
    await h.run(*(pod(f"a-old{i}", 2, node=f"n{i}", hours=n) for i, n in enumerate(hours) if n))
    await h.run(*gang, seconds=301)
    await h.run(*pods("a-long", 16))
    wanted = [["n2", "n3"], ["n4", "n5"]][:racks]
    for i in sorted(range(8), key=hours.__getitem__):
        await h.end(f"a-old{i}")
        assert pairs(h) == (wanted if hours[i] >= hours[1 + 2 * racks] else [])
    assert h.evicted == []
    assert {"n6", "n7"} <= set(h.running("a-long").values())


async def test_workers_and_their_launcher_claim_amounts_and_not_whole_nodes():
    h = Shared(nodes(3, 3, 3, 3, rack=2), plugins=BOTH)
    hours = [1, 9, 4, 5]
    await h.run(*(pod(f"a-old{i}", 2, node=f"n{i}", hours=n) for i, n in enumerate(hours)))
    await h.run(*with_launcher({"cpu": 1}), seconds=301)
    await h.end("a-old0", "a-old2")
    await h.run(*pods("a-long", 8))
    taken = list(h.running("a-long").values())
    assert (taken.count("n0"), taken.count("n2")) == (3, 1)
    await h.end("a-old3")
    assert pairs(h) == [["n2", "n3"]]


async def test_a_claim_for_slices_moves_to_a_rack_that_frees_sooner():
    h = Shared(nodes(*[2] * 8, rack=2), plugins=BOTH)
    hours = [1, 9, 4, 5, 6, 7, 2, 8]
    await h.run(*(pod(f"a-old{i}", 2, node=f"n{i}", hours=n) for i, n in enumerate(hours)))
    await h.run(*sliced(), seconds=301)
    await h.run(*pods("a-long", 16))
    await h.end("a-old1")
    for i in (0, 2, 3):
        await h.end(f"a-old{i}")
    assert pairs(h) == [["n0", "n1"], ["n2", "n3"]]
