"""Where a gang goes when there is room."""

import json
from collections import Counter

import pytest

from moorage import Membership, Plugin, Quorum, Status, hookimpl
from moorage.testing import Harness, make_node, make_pod
from plugins.gang.tests.gangs import GANG, SIZE, harness, holding, native_group, set_phase
from plugins.gang.tests.racks import (
    GPU,
    HOST,
    INDEX,
    KAI,
    KUEUE,
    busy,
    by_rank,
    gpu_node,
    job,
    per_rack,
    preferred,
    rack,
    racks,
    racks_of,
    required,
    slices,
    topology,
    worker,
)

GAPS = {KUEUE + "podset-unconstrained-topology": "true"}
LAYERS = KUEUE + "podset-slice-required-topology-constraints"
TWO_BLOCKS = [*racks(4, 2, block="b1"), *racks(3, 3, 3, first=3, block="b2")]


async def started(nodes, *objects, plugins=(), **kwargs):
    h = harness(*plugins, nodes=nodes, objects=objects, **kwargs)
    await h.advance(3)
    return h


@pytest.mark.parametrize(
    ("room", "size", "wish", "want"),
    [
        ((3, 3, 2, 1), 7, required("rack"), [3, 3, 0, 1]),
        ((3, 3, 2, 1), 7, GAPS, [3, 1, 2, 1]),
        ((3, 3, 2, 1), 2, GAPS, [0, 0, 2, 0]),
        ((6, 5, 4, 3, 2), 12, required("rack") | slices(2, HOST), [6, 0, 4, 0, 2]),
        ((6, 5, 4, 3, 2), 10, GAPS | slices(2, HOST), [0, 2, 4, 2, 2]),
        ((15, 15), 25, preferred(HOST), [15, 10]),
    ],
)
async def test_kueues_answers_within_a_rack(room, size, wish, want):
    h = await started(rack("r1", *room), *job(size, wish))
    assert [by_rank(h).count(f"r1-{i}") for i in range(len(room))] == want


@pytest.mark.parametrize(
    ("size", "wish", "want"),
    [
        (3, required("rack"), {"r3": 3}),
        (5, required("rack"), {}),
        (5, preferred("rack"), {"r1": 4, "r2": 1}),
        (12, preferred("rack"), {"r1": 4, "r2": 2, "r3": 3, "r4": 3}),
        (7, required("block"), {"r3": 3, "r4": 3, "r5": 1}),
        (16, preferred("rack"), {}),
    ],
)
@pytest.mark.parametrize("levels", ["v1beta2", "v1beta1", "args"])
async def test_kueues_answers_across_blocks(levels, size, wish, want):
    declared = [topology("block", "rack", HOST, api=KUEUE + levels)] * (levels != "args")
    args = {} if declared else {"topologyLevels": ["block", "rack"]}
    h = await started(TWO_BLOCKS, *declared, *job(size, wish), args=args)
    assert per_rack(h) == want
    assert by_rank(h) == sorted(by_rank(h))


@pytest.mark.parametrize("declared", [[], [topology("zone", "rack", api=KAI + "v1alpha1")]])
async def test_kais_levels_combine(declared):
    wish = {
        KAI + "topology-required-placement": "zone",
        KAI + "topology-preferred-placement": "rack",
    }
    nodes = [*racks(2, 2, 2, zone="B"), *racks(2, 1, 1, 1, first=4, zone="A")]
    h = await started(nodes, *declared, *job(3, wish | {KAI + "topology": "default"}))
    assert per_rack(h) == {"r4": 2, "r5": 1}
    await h.submit(*job(7, wish, "b"))
    assert "found room for 6 of 7 members in the best zone, B" in h.message("b-0")


async def test_a_gang_that_no_rack_holds_names_the_best_and_starts_once_one_does():
    h = await started(racks(3, 5, 2), busy("r2-0"), *job(5, required("rack")))
    assert h.message("a-0") == (
        "0/10 nodes are available: gang default/a found room for 4 of 5 members in the best rack, "
        "r2; pod a-4: 5 Insufficient nvidia.com/gpu, 5 node(s) were ruled out for the group."
    )
    assert not holding(h)
    await h.delete(busy("r2-0"))
    await h.advance(3)
    assert per_rack(h) == {"r2": 5}


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize("has_waited", [0, 400])
async def test_a_node_that_joins_a_rack_wakes_the_gang(is_new, has_waited):
    spare = [] if is_new else [gpu_node("r1-2")]
    h = await started([*racks(2, 2), *spare], *job(3, required("rack")))
    await h.advance(has_waited)
    await h.submit(gpu_node("r1-2", rack="r1"))
    await h.advance(11)
    assert per_rack(h) == {"r1": 3}


async def test_pods_that_end_in_other_racks_cost_a_waiting_gang_no_try():
    fillers = [busy(f"r{r}-{i}") for r in range(1, 7) for i in range(2)]
    h = await started(racks(*[2] * 6), *fillers, *job(2, required("rack")))
    await h.advance(20)
    tries = len(h.plugin("Cycles").failed)
    for pod in fillers[::2]:
        await h.delete(pod)
        await h.advance(20)
    assert len(h.plugin("Cycles").failed) == tries
    await h.delete(fillers[-1])
    assert per_rack(h) == {"r6": 2}


async def test_a_domain_is_a_path_once_the_levels_are_declared():
    nodes = [gpu_node(f"{b}-{i}", block=b, rack="r1") for b in ("b1", "b2") for i in range(2)]
    h = await started(nodes, declared := topology("block", "rack"), *job(3, required("rack")))
    assert not h.bindings
    await h.delete(declared)
    await h.advance(3)
    assert len(h.bindings) == 3


async def test_a_cordoned_node_has_no_seats():
    nodes = racks(3, 4)
    nodes[3]["spec"]["unschedulable"] = nodes[4]["spec"]["unschedulable"] = True
    assert by_rank(await started(nodes, *job(2, required("rack")))) == ["r2-2", "r2-3"]


async def test_nodes_without_the_label_serve_only_a_preference():
    bare = [gpu_node(f"bare-{i}") for i in range(3)]
    h = await started(bare, *job(1, required("rack")), *job(3, preferred("rack"), "b"))
    assert "gang default/a needs one rack, and no node has that label" in h.message("a-0")
    assert per_rack(h, "b") == {"bare": 3}


async def test_ranks_follow_the_tree_whatever_the_order_of_arrival():
    nodes = [node for i in (10, 2, 1) for node in rack(f"r{i}", *[2] * 2, block="b")]
    pods = job(12, required("block") | preferred("rack"))
    h = await started(nodes[::-1], *pods[1::2], *pods[::2])
    assert by_rank(h) == [f"r{r}-{n}" for r in (1, 2, 10) for n in (0, 0, 1, 1)]


@pytest.mark.parametrize(
    ("labels_of", "annotations"),
    [
        (lambda rank: {"training.kubeflow.org/replica-index": str(rank)}, {}),
        (lambda rank: {"volcano.sh/task-index": str(rank)}, {}),
        (lambda rank: {KUEUE + "pod-group-pod-index": str(rank)}, {}),
        (lambda rank: {"mine": str(rank)}, {KUEUE + "pod-group-pod-index-label": "mine"}),
        (
            lambda rank: {"leaderworkerset.sigs.k8s.io/worker-index": str(rank + 1)},
            {KUEUE + "pod-index-offset": "1"},
        ),
        (lambda rank: {INDEX: str(rank % 2), "jobset.sigs.k8s.io/job-index": str(rank // 2)}, {}),
    ],
)
async def test_each_creators_ranks(labels_of, annotations):
    annotations = {GANG: "a", SIZE: "4", **slices(2, "rack"), **annotations}
    pods = [
        make_pod(name, resources={GPU: 1}, labels=labels_of(rank), annotations=annotations)
        for rank, name in enumerate("zxwy")
    ]
    h = await started(racks(2, 2), *pods)
    assert [h.bindings[name] for name in "zxwy"] == ["r1-0", "r1-1", "r2-0", "r2-1"]


class OnePerNode(Plugin):
    """In r1, a rule that no count of resources shows."""

    @hookimpl
    def filter(self, node):
        return Status.unschedulable("taken") if node.pods and node.labels["rack"] == "r1" else None


async def test_the_tightest_rack_that_really_seats_the_gang():
    nodes = [*rack("r1", 2, 2), *rack("r2", 3, 3, 3), *rack("r3", 3, 2)]
    h = await started(nodes, *job(4, required("rack")), plugins=[OnePerNode])
    assert per_rack(h) == {"r3": 4}


async def test_slices_move_off_nodes_that_hold_fewer_than_counted():
    nodes = [*rack("r1", 2, 2, 2), *rack("r2", 3, 3)]
    h = await started(nodes, *job(4, slices(2, HOST)), plugins=[OnePerNode])
    assert by_rank(h) == ["r2-0", "r2-0", "r2-1", "r2-1"]


async def test_ranks_keep_their_order_where_the_counts_were_wrong():
    h = await started(rack("r1", 4, 4, 4, 4), *job(4, required("rack")), plugins=[OnePerNode])
    assert by_rank(h) == ["r1-0", "r1-1", "r1-2", "r1-3"]


async def test_members_that_shun_each_other_are_counted_one_to_a_node():
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "a"}}}
    shun = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    nodes = [*(n for i in range(12) for n in rack(f"r{i}", 4)), *rack("wide", 4, 4, 4)]
    h = await started(nodes, *job(3, preferred("rack"), labels={"app": "a"}, affinity=shun))
    assert per_rack(h) == {"wide": 3}


async def test_a_resource_that_the_profile_ignores_is_not_counted():
    args = {"NodeResourcesFit": {"ignoredResources": [GPU]}}
    h = Harness("Coscheduling", nodes=racks(1, 1), args=args)
    await h.submit(*job(3, required("rack")))
    assert list(per_rack(h).values()) == [3]


async def test_a_launcher_shares_the_rack_only_if_it_asks_to():
    def launcher(name, wish):
        notes = {GANG: name, SIZE: "3", **wish}
        return make_pod(f"{name}-launcher", annotations=notes, nodeSelector={"pool": "cpu"})

    cpu = [
        make_node(f"cpu{i}", labels={"pool": "cpu"} | own)
        for i, own in enumerate([{}, {"rack": "r3"}])
    ]
    h = await started([*racks(2, 3, 4), *cpu])
    for name, wish in (("a", {}), ("b", required("rack"))):
        await h.submit(launcher(name, wish), *job(3, required("rack"), name, count=2))
    assert [h.bindings[pod][:2] for pod in ("a-0", "a-1", "b-0", "b-1")] == ["r1", "r1", "r3", "r3"]
    assert h.bindings["b-launcher"] == "cpu1"


@pytest.mark.parametrize(
    ("sizes", "group_name", "want"),
    [((2, 4), "", ["r2"] * 4), ((2, 2), "", ["r1", "r1", "r2", "r2"]), ((2, 2), "both", [])],
)
async def test_each_pod_set_has_its_own_rack_unless_they_share_a_name(sizes, group_name, want):
    notes = {GANG: "a", SIZE: "4", **required("rack"), KUEUE + "podset-group-name": group_name}
    role = "jobset.sigs.k8s.io/replicatedjob-name"
    pods = [worker("a", i, notes, labels={role: "xy"[i // 2], INDEX: str(i % 2)}) for i in range(4)]
    assert racks_of(await started(racks(*sizes), *pods)) == want


@pytest.mark.parametrize(
    "wish",
    [
        slices(2, "rack"),
        {LAYERS: '[{"topology": "rack", "size": 2}]'},
        {KAI + "segment-size": "2", KAI + "segment-topology-required-placement": "rack"},
    ],
)
async def test_slices_are_whole_or_the_gang_waits(wish):
    h = await started(racks(3, 1, 1, 1), *job(4, wish))
    assert "of 4 members in slices of 2 that each need one rack" in h.message("a-0")
    await h.submit(gpu_node("r3-1", rack="r3"))
    await h.advance(3)
    assert racks_of(h) == ["r1", "r1", "r3", "r3"]


@pytest.mark.parametrize(("sizes", "used"), [((3, 2, 1), 2), ((3, 1), 2), ((1, 1, 1, 1), 4)])
async def test_preferred_segments_give_way(sizes, used):
    wish = {KAI + "segment-size": "2", KAI + "segment-topology-preferred-placement": "rack"}
    h = await started(racks(*sizes), *job(4, wish))
    assert (len(h.bindings), len(per_rack(h))) == (4, used)


async def test_nested_slices():
    layers = json.dumps([{"topology": "rack", "size": 4}, {"topology": HOST, "size": 2}])
    nodes = [*rack("r1", 3, 1, 1), *rack("r2", 2, 3), *rack("r3", 5)]
    h = await started(nodes, *job(8, {LAYERS: layers}))
    assert by_rank(h) == ["r2-0"] * 2 + ["r2-1"] * 2 + ["r3-0"] * 4


async def test_the_last_slice_of_a_gang_may_be_smaller():
    assert racks_of(await started(racks(1, 2), *job(3, slices(2, "rack")))) == ["r2", "r2", "r1"]


async def test_the_rack_is_chosen_for_all_who_are_pending():
    h = await started(racks(2, 4, 6), *job(2, required("rack"), count=4))
    assert by_rank(h) == ["r2-0", "r2-1", "r2-2", "r2-3"]


async def test_members_beyond_the_quorum_wait_for_the_gangs_own_rack():
    h = await started(racks(2, 4), busy("r2-3"), *job(2, required("rack"), count=5))
    assert per_rack(h) == {"r2": 3}
    assert "found room for 0 of 1 further members in its rack, r2" in h.message("a-4")
    await h.restart()
    await h.delete(busy("r2-3"))
    await h.advance(11)
    assert per_rack(h) == {"r2": 4}


async def test_as_many_as_one_rack_holds_start_in_one_plan():
    h = await started(racks(3, 7, 5), *job(2, required("rack"), count=9))
    assert by_rank(h) == [f"r2-{i}" for i in range(7)]
    assert len(h.plugin("Cycles").failed) == 1


async def test_a_member_that_fits_nowhere_keeps_no_quorum_back():
    odd, *rest = job(2, required("rack"), count=3)
    odd["spec"]["nodeSelector"] = {"no": "such"}
    assert per_rack(await started(racks(1, 3), odd, *rest)) == {"r2": 2}


@pytest.mark.parametrize("wish", [required("rack"), preferred("rack"), slices(3, "rack")])
@pytest.mark.parametrize("restart", [False, True])
async def test_a_replacement_returns_to_the_rack(wish, restart):
    pods = job(3, wish)
    h = await started(racks(1, 4, 1), *pods)
    await h.delete(pods[1])
    if restart:
        await h.restart()
    await h.submit(pods[1])
    assert per_rack(h) == {"r2": 3}


@pytest.mark.parametrize("ranked", [True, False])
async def test_replacements_return_to_their_own_slices(ranked):
    pods = job(6, slices(2, "rack"), labels={} if ranked else {INDEX: ""})
    h = await started(racks(2, 2, 2), *pods)
    await h.submit(*rack("r0", 1), *rack("r9", 4))
    await h.delete(pods[1], pods[4])
    await h.submit(pods[4], pods[1])
    assert racks_of(h) == ["r1", "r1", "r2", "r2", "r3", "r3"]


async def test_members_that_have_ended_hold_the_gang_to_no_rack():
    h = await started(racks(2, 3), *job(2, required("rack")))
    for name in ("a-0", "a-1"):
        set_phase(h, name, "Failed")
    await h.submit(busy("r1-0"), *job(2, required("rack"), count=4)[2:])
    assert racks_of(h)[2:] == ["r2", "r2"]


async def test_the_native_field():
    constraints = {"topology": [{"key": "rack"}]}
    pods = [worker("a", i, {}, schedulingGroup={"podGroupName": "a"}) for i in range(3)]
    h = await started(
        racks(2, 4, 3), native_group("a", 3, schedulingConstraints=constraints), *pods
    )
    assert per_rack(h) == {"r3": 3}


async def test_a_rule_holds_though_the_config_lists_the_plugin_at_no_filter():
    config = {"profiles": [{"plugins": {"permit": {"enabled": [{"name": "Coscheduling"}]}}}]}
    h = Harness(config=config, nodes=racks(2, 2))
    await h.submit(*job(1, required("rack"), count=3))
    assert list(per_rack(h).values()) == [2]


def owned(kind):
    owner = {"apiVersion": "v1", "kind": kind, "name": "a", "uid": "1", "controller": True}
    return {"ownerReferences": [owner]}


async def test_a_jobs_pods_share_the_roomiest_rack_without_being_a_gang():
    h = await started([*racks(2, 3), gpu_node("bare-0", 8)])
    for rank in range(4):
        await h.submit(worker("a", rank, required("rack"), metadata=owned("Job")))
    assert per_rack(h) == {"r2": 3}
    assert "workload default/a found room for 0 of 1 further members in its rack" in h.message(
        "a-3"
    )


async def test_a_slice_of_pods_in_no_gang_waits_until_it_is_whole():
    first, second = (worker("a", i, slices(2, HOST), metadata=owned("Job")) for i in range(2))
    h = await started(rack("r1", 1, 2), first)
    assert "has 1 of 2 members in the slice of pod a-0" in h.message("a-0")
    await h.submit(second)
    await h.advance(3)
    assert by_rank(h) == ["r1-1", "r1-1"]


@pytest.mark.parametrize("metadata", [None, owned("ReplicaSet")])
async def test_a_pod_by_itself_needs_only_some_rack(metadata):
    pods = [worker("a", rank, required("rack"), metadata=metadata) for rank in range(3)]
    h = await started([*racks(1, 1), gpu_node("bare-0", 8)], *pods)
    assert Counter(h.bindings.values()) == {"r1-0": 1, "r2-0": 1}


async def test_pods_that_kueue_has_placed_follow_their_selectors():
    notes = required("rack") | {KUEUE + "workload": "a", GANG: "a", SIZE: "2"}
    pods = [worker("a", i, notes, nodeSelector={"rack": f"r{2 - i}"}) for i in range(2)]
    assert racks_of(await started(racks(2, 2), *pods)) == ["r2", "r1"]


@pytest.mark.parametrize("in_gang", [True, False])
@pytest.mark.parametrize(
    ("wish", "why"),
    [
        (required(""), "podset-required-topology has ''; write the key of a node label"),
        (required("a rack"), "has 'a rack'"),
        (slices(0, "rack"), "podset-slice-size has '0'; write a whole number above zero"),
        (slices("two", "rack"), "podset-slice-size has 'two'"),
        ({KUEUE + "podset-slice-size": "2"}, "needs kueue.x-k8s.io/podset-slice-required-topology"),
        (
            {KUEUE + "podset-slice-required-topology": "rack"},
            "needs kueue.x-k8s.io/podset-slice-size",
        ),
        ({KAI + "segment-topology-required-placement": "rack"}, "needs kai.scheduler/segment-size"),
        ({KUEUE + "podset-unconstrained-topology": "yes"}, 'write "true" or "false"'),
        ({"volcano.sh/network-topology-mode": "firm"}, 'write "hard" or "soft"'),
        ({"volcano.sh/network-topology-highest-tier": "spine"}, "write the number of a tier"),
        ({LAYERS: "[{"}, "topology-constraints: "),
        ({LAYERS: "[]"}, "has 0 layers"),
        ({LAYERS: '[{"topology": "rack", "sizes": [1]}]'}, "unknown field `sizes`"),
        ({LAYERS: json.dumps([{"topology": "rack", "size": n} for n in (3, 2)])}, "must divide"),
        ({LAYERS: "[]", **slices(1, "rack")}, "both make slices"),
    ],
)
async def test_a_malformed_annotation_keeps_its_pod_pending(wish, why, in_gang):
    h = await started(racks(2), job(1, wish)[0] if in_gang else worker("a", 0, wish))
    assert why in h.message("a-0")
    assert not h.bindings


async def test_other_plugins_see_the_domains_and_can_place_the_gang():
    fillers = [busy("r1-0"), busy("r2-0"), busy("r2-1")]
    h = await started([*racks(2, 2), gpu_node("bare-0")], *fillers, *job(2, required("rack")))
    [group] = h.handle.groups.values()
    assert group.domains(h.handle.nodes).tolist() == [0, 0, 1, 1, -1]
    trial = h.handle.what_if()
    assert not trial.place_group(group)
    assert "1 of 2 members in the best rack, r1" in trial.why_not
    assert not trial.added

    trial.remove(placement.pod for placement in h.handle.ledger.values())
    assert not trial.place_group(group, within=["r1-0", "r2-0"])
    assert trial.place_group(group, within=["r1-0", "r2-0", "r2-1"])
    assert {pod.name: node for pod, node in trial.plan().nominations} == {
        "a-0": "r2-0",
        "a-1": "r2-1",
    }
    assert trial.nodes.requested(GPU).tolist() == [0, 0, 1, 1, 0]
    assert not h.bindings

    await h.delete(fillers[0])
    await h.advance(3)
    assert group.domains(h.handle.nodes).tolist() == [0, 0, -1, -1, -1]


@pytest.mark.parametrize("launchers", [1, 2])
@pytest.mark.parametrize("labels", [{"rack": "r9"}, {}], ids=["another rack", "no rack"])
@pytest.mark.parametrize("name", ["0", "z"])
async def test_a_launcher_like_the_workers_leaves_them_their_rack(launchers, labels, name):
    spare = gpu_node("spare", launchers, **labels)
    spare["status"]["allocatable"]["cpu"] = "1"  # The scores like it least.
    others = [worker(name, i, {GANG: "a", SIZE: str(3 + launchers)}) for i in range(launchers)]
    workers = job(3 + launchers, required("rack"), count=3)
    members = [*others, *workers] if name == "0" else [*workers, *others]
    h = harness(nodes=[*racks(3), spare], objects=members)
    await h.advance(3)
    assert (per_rack(h), by_rank(h, name)) == ({"r1": 3}, ["spare"] * launchers)


class Pairs(Plugin):
    @hookimpl
    def membership(self, pod):
        return Membership("pair", "default/pair")

    @hookimpl
    def quorum(self):
        return Quorum(2)

    @hookimpl
    def pre_filter(self):
        return Status.skip()


async def test_the_annotations_hold_in_another_plugins_group_though_it_skips_its_filter():
    pods = [worker("a", i, required("rack")) for i in range(3)]
    h = Harness(Pairs, "Coscheduling", nodes=racks(1, 2), objects=pods)
    await h.advance(3)
    assert per_rack(h) == {"r2": 2}
    waiting = next(pod for pod in h.handle.pods.values() if not pod.node_name)
    verdicts = h.handle.run_filters(waiting, h.handle.nodes)
    assert verdicts[0].message == "node(s) were outside the group's rack, r2"


async def test_a_gang_waits_while_the_topology_that_it_names_is_malformed():
    nodes = [gpu_node(f"{b}-{i}", block=b, rack="r1") for b in "ab" for i in range(2 + (b == "b"))]
    wish = {KAI + "topology": "default", KAI + "topology-required-placement": "rack"}
    h = await started(nodes, topology() | {"spec": {"levels": ["block", "rack"]}}, *job(3, wish))
    assert "names Topology default, which is malformed" in h.message("a-0")
    await h.submit(topology("block", "rack"))
    await h.advance(11)
    assert per_rack(h) == {"b": 3}
