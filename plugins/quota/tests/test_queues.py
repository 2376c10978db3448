"""Which queue a pod is in, what it may use there, and what a faulty queue does."""

import json

import pytest

from moorage import Plugin, hookimpl
from moorage.testing import make_node
from plugins.quota.tests.support import (
    GPU,
    KOORDINATOR,
    OURS,
    QUEUE_NAME,
    Shared,
    gang,
    nodes,
    pod,
    pod_group,
    pods,
    queue,
    quota,
)
from plugins.reservation.tests.support import reservation, task


def member(name, group, size=1, **more):
    return pod(name, size, annotations={"scheduling.k8s.io/group-name": group}, **more)


def namespace(name, its_queue):
    metadata = {"name": name, "annotations": {QUEUE_NAME: its_queue}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


async def test_the_nearest_word_on_a_pods_queue_holds():
    words = [pod_group("a-job", 1, queue="group"), namespace("a", "namespace"), quota("a", 0, 0)]
    closed = [queue(name, capability=0) for name in ("group", "own", "namespace", "default")]
    h = Shared(nodes(8), *words, *closed)
    await h.run(member("a-0", "a-job", queue="own"), pod("a-1", queue="own"), pod("a-2"))
    assert [h.why(f"a-{i}").split("Queue ")[1].split()[0] for i in range(3)] == [
        "group",
        "own",
        "namespace",
    ]
    await h.run(namespace("a", ""))
    assert "ElasticQuota a/a" in h.why("a-2")
    await h.delete(quota("a"))
    assert "Queue default" in h.why("a-2")
    await h.delete(queue("default"))
    assert list(h.running()) == ["a-2"]


@pytest.mark.parametrize(
    ("faulty", "says"),
    [
        pytest.param([], "Queue q not found", id="missing"),
        pytest.param([queue("q"), queue("c", parent="q")], "Queue q is a parent", id="no leaf"),
        pytest.param([queue("q", parent="p")], "the parent 'p', which does not lead", id="orphan"),
        pytest.param([queue("q", parent="p"), queue("p", parent="q")], "not lead", id="circle"),
        pytest.param([queue("q", {GPU: "lots"})], "spec.deserved['nvidia.com/gpu']", id="amount"),
        pytest.param([queue("q", capability=-1)], "cannot be negative", id="negative"),
        pytest.param([queue("q", weight=0)], "spec.weight", id="weight"),
        pytest.param([queue("q") | {"spec": []}], "Queue q is malformed", id="spec"),
        pytest.param(
            [queue("q", parent="p"), queue("p", weight="x")], "Queue p is mal", id="above"
        ),
        pytest.param([queue("q") | {"status": {"state": "Closing"}}], "is Closing", id="closed"),
        pytest.param(
            [queue("q", annotations={OURS + "min-runtime": "10"})], "such as 15s", id="duration"
        ),
        pytest.param(
            [queue("q", annotations={OURS + "namespaces": "b, c"})],
            "Queue q is not open to the namespace a",
            id="confined",
        ),
    ],
)
async def test_a_queue_that_cannot_take_a_pod_says_why_and_troubles_no_other(faulty, says):
    h = Shared(nodes(8), queue("good", 4), *faulty)
    await h.run(pod("a-0", queue="q"), pod("b-0", queue="good"))
    assert says in h.why("a-0")
    assert list(h.running()) == ["b-0"]
    await h.delete(*faulty)
    await h.run(queue("q", annotations={OURS + "namespaces": "a"}))
    assert "a-0" in h.running()


async def test_the_pods_of_a_malformed_quota_are_not_evicted_on_a_guess():
    h = Shared(nodes(4), quota("a", 0), quota("b", 4))
    await h.run(pod("a-0", 4))
    await h.run(quota("a", {GPU: "four"}), pod("b-0", 4), pod("a-1", {"cpu": 1}))
    assert (list(h.running()), h.evicted) == (["a-0"], [])
    assert "ElasticQuota a/a is malformed: spec.min" in h.why("a-1")


async def test_a_resource_that_no_quota_names_is_neither_limited_nor_borrowed():
    h = Shared(nodes(2), quota("a", 1, 1), quota("b", 1))
    await h.run(pod("a-0", {"cpu": 128}))
    await h.run(pod("b-0", {"cpu": 1, GPU: 1}))
    assert list(h.running()) == ["a-0"]


async def test_every_limit_on_the_way_to_the_root_holds_and_counts_other_schedulers_pods():
    h = Shared(nodes(8), queue("p", capability=4), *(queue(name, parent="p") for name in "ab"))
    await h.run(pod("a-foreign", 2, "a", node="n0", schedulerName="other"))
    await h.run(*pods("b", 3, queue="b"))
    assert h.use() == {"a": 2, "b": 2}
    assert "queue resource quota insufficient: Queue p has a capability of 4" in h.why("b-2")
    await h.end("a")
    assert h.use() == {"b": 3}


async def test_a_gang_is_admitted_whole_or_not_at_all():
    h = Shared(nodes(8), quota("a", 0, 4))
    await h.run(pod("a-0", 2), *gang("a-job", 3))
    assert (h.use(), h.running("a-job")) == ({"a": 2}, {})
    assert "more than Max" in h.why("a-job-1")
    await h.run(quota("a", 0, 5))
    assert h.use() == {"a": 5}


async def test_members_above_the_quorum_join_as_far_as_the_limit():
    h = Shared(nodes(8), quota("a", 0, 3))
    await h.run(*gang("a-job", 6, least=2))
    assert h.use() == {"a": 3}


async def test_unassigned_room_is_lent_unless_that_is_turned_off():
    for lends, want in ((True, 8), (False, 5)):
        h = Shared(nodes(8), quota("a", 2), quota("b", 3), lendUnassigned=lends)
        await h.run(*pods("a", 8))
        assert h.use() == {"a": want}
    assert "total ElasticQuota used is more than min" in h.why("a-7")
    await h.run(*pods("b", 3))
    assert h.use() == {"a": 2, "b": 3}


async def test_held_room_is_lent_to_nobody_however_many_ask():
    h = Shared(nodes(4, 4), queue("a", held=3), queue("b"), queue("c"))
    await h.run(*pods("b", 4, queue="b"), *pods("c", 4, queue="c"), *pods("none", 4))
    assert sum(h.use().values()) == 5
    await h.run(*pods("a", 3, queue="a"))
    assert (h.use()["a"], h.evicted) == (3, [])


@pytest.mark.parametrize("limit", [None, 8], ids=["on nodes", "in the quota"])
async def test_min_resources_are_held_for_the_members_to_come(limit):
    groups = [pod_group(name, 1, minResources={GPU: 6}) for name in ("a-x", "a-y")]
    h = Shared(nodes(4, 4) if limit is None else nodes(16), quota("a", 0, limit), *groups)
    await h.run(member("a-x-driver", "a-x"))
    await h.run(member("a-y-driver", "a-y"), *pods("a-other", 3))
    assert sorted(h.running()) == ["a-other-0", "a-other-1", "a-x-driver"]
    await h.run(*(member(f"a-x-{i}", "a-x") for i in range(5)))
    assert len(h.running("a-x")) == 6
    await h.end("a-x", "a-other")
    assert list(h.running()) == ["a-y-driver"]


async def test_koordinators_labels_make_a_tree_and_keep_a_guarantee_idle():
    def child(name, least, **labels):
        labels = {KOORDINATOR + key: value for key, value in {"parent": "p", **labels}.items()}
        old = {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1"}
        covers = {KOORDINATOR + "namespaces": f'["{name}"]'}
        return quota("system", least, name=name, labels=labels, annotations=covers) | old

    parent = quota("system", 4, 5, name="p", labels={KOORDINATOR + "is-parent": "true"})
    idle = child("b", 2, **{"allow-lent-resource": "false"})
    h = Shared(nodes(8), parent, child("a", 2), idle)
    await h.run(*pods("a", 8))
    assert h.use() == {"a": 5}
    await h.run(*pods("c", 2, labels={KOORDINATOR + "name": "b"}))
    assert h.use() == {"a": 3, "c": 2}


async def test_a_label_does_not_reach_another_namespaces_plain_quota():
    h = Shared(nodes(8), quota("a", 8), quota("b", 0, 0))
    await h.run(pod("b-0", labels={KOORDINATOR + "name": "a"}))
    assert "ElasticQuota a not found" in h.why("b-0")


async def test_a_queue_keeps_to_its_node_groups():
    def grouped(name):
        return make_node(name, resources={GPU: 1}, labels={"volcano.sh/nodegroup-name": name})

    required = "requiredDuringSchedulingIgnoredDuringExecution"
    affinity = {
        "nodeGroupAffinity": {required: ["x", "y"]},
        "nodeGroupAntiAffinity": {required: ["y"]},
    }
    h = Shared([grouped(name) for name in "xyz"], queue("a", affinity=affinity))
    await h.run(*pods("a", 3, queue="a"))
    assert list(h.running().values()) == ["x"]


async def test_a_limit_on_claimed_devices_is_not_guessed_at():
    h = Shared(nodes(1), queue("a", capability={"deviceclass/gpu.example.com": 2}))
    claims = [{"name": "gpu", "resourceClaimName": "mine"}]
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "spec": {"devices": {}}}
    await h.run(claim | {"metadata": {"name": "mine", "namespace": "a"}})
    await h.run(pod("a-0", queue="a", resourceClaims=claims), pod("a-1", queue="a"))
    assert "claimed devices cannot be counted" in h.why("a-0")
    assert list(h.running()) == ["a-1"]


async def test_the_higher_queue_goes_first_and_siblings_share_their_parents_turn():
    tree = [queue("p"), queue("a", parent="p"), queue("b", parent="p"), queue("c")]
    h = Shared(nodes(10), *tree, queue("d", priority=1))
    await h.run(*(p for name in "abc" for p in pods(name, 8, queue=name)), *pods("d", 2, queue="d"))
    assert h.use() == {"a": 2, "b": 2, "c": 4, "d": 2}


async def test_status_follows_what_is_charged():
    h = Shared(nodes(8), quota("a", 2), queue("p", 4), queue("b", parent="p"))
    await h.run(pod("a-0", {GPU: 3, "cpu": "500m"}), pod("b-0", 2, "b"))

    def status(kind, *where):
        return h.cluster.find(kind, *where)["status"]

    assert status("ElasticQuota", "a", "a") == {"used": {GPU: "3", "cpu": "500m", "memory": "0"}}
    assert status("Queue", "p")["allocated"][GPU] == "2"
    await h.end("a")
    assert status("ElasticQuota", "a", "a")["used"][GPU] == "0"


async def test_status_comes_right_whatever_another_writer_left():
    left = {"status": {"used": {GPU: "7", "example.com/gone": "1"}}}
    want = {"used": {GPU: "0", "cpu": "0", "memory": "0"}}
    h = Shared(nodes(8), quota("a", 2) | left)
    await h.run()
    assert h.cluster.find("ElasticQuota", "a", "a")["status"] == want
    await h.run(quota("a", 2) | left)
    assert h.cluster.find("ElasticQuota", "a", "a")["status"] == want


async def test_pods_stay_charged_when_their_queue_becomes_a_parent():
    h = Shared(nodes(8), queue("p", capability=4))
    await h.run(pod("a-0", 3, "p"))
    await h.run(queue("b", parent="p"), *pods("b", 2, queue="b"), pod("a-1", queue="p"))
    assert h.use() == {"a": 3, "b": 1}


async def test_the_roots_own_limit_holds_beside_the_sum_of_the_guarantees():
    h = Shared(nodes(8), queue("root", capability=2), queue("a", 4), lendUnassigned=False)
    await h.run(*pods("a", 4, queue="a"))
    assert h.use() == {"a": 2}
    assert "Queue root has a capability of 2" in h.why("a-3")


async def test_a_tree_may_be_deep_but_not_bottomless():
    chain = [queue(f"q{i}", held=1, parent=f"q{i - 1}" if i else "") for i in range(1100)]
    h = Shared(nodes(8), *chain, queue("b", parent="q30"))
    await h.run(pod("a-0", queue="q1099"), pod("b-0", queue="b"))
    assert list(h.running()) == ["b-0"]
    assert "Queue q1099 is more than 32 levels" in h.why("a-0")


@pytest.mark.parametrize("amount", ["1e-400", "1n", "9Ei", "1e400", "1e999999999", 1e308])
async def test_no_quantity_troubles_another_queue(amount):
    weight = {KOORDINATOR + "shared-weight": json.dumps({"cpu": amount})}
    odd = [quota("a", 0, annotations=weight), quota("c", {GPU: amount}, {"cpu": amount})]
    h = Shared(nodes(2), *odd, quota("b", 2), reclaimForFairness=True)
    await h.run(*pods("a", 2), pod("c-0", {"cpu": 1}))
    await h.run(*pods("b", 2))
    assert h.use() == {"b": 2}


async def test_a_faulty_list_of_namespaces_leaves_a_quota_in_its_place():
    labels, notes = {KOORDINATOR + "parent": "p"}, {KOORDINATOR + "namespaces": "a, b"}
    faulty = quota("system", name="c", labels=labels, annotations=notes)
    h = Shared(nodes(8), quota("system", name="p"), faulty)
    await h.run(pod("a-0", labels={KOORDINATOR + "name": "c"}))
    assert f"system/c is malformed: annotation {KOORDINATOR}namespaces" in h.why("a-0")


async def test_a_pod_that_waits_for_held_room_starts_when_a_node_is_uncordoned():
    first, second = nodes(2, 2)
    h = Shared([first, second | {"spec": {"unschedulable": True}}], queue("a", held=2))
    await h.run(pod("b-0"))
    assert "is held for other queues" in h.why("b-0")
    await h.run(second)
    assert h.use() == {"b": 1}


@pytest.mark.parametrize("edit", [{"queue": "a"}, {"queue": "b", "minResources": {GPU: 4}}])
async def test_a_pod_starts_when_a_running_group_is_charged_less(edit):
    group = pod_group("a-job", 1, queue="a", minResources={GPU: 4})
    h = Shared(nodes(16), queue("a", capability=4), queue("b"), group)
    await h.run(member("a-0", "a-job"))
    await h.run(pod("a-1", queue="a"))
    assert h.use() == {"a": 1}
    await h.run(pod_group("a-job", 1, **edit))
    assert h.use() == {"a": 2}


@pytest.mark.parametrize("beside", ["nothing", "a lesser pod", "a hold"])
async def test_pods_at_their_limit_get_no_cycle_until_one_can_start(beside):
    class Counting(Plugin):
        @hookimpl
        def attempt_failed(self, pod):
            failed.append(pod.name)

    failed, plugins = [], ("CapacityScheduling", "Reservation", Counting)
    third = {
        "nothing": pod("a-third", priority=1),
        "a lesser pod": pod("a-third"),
        "a hold": reservation(task(cpu=None, resources={GPU: 1}), namespace="a"),
    }
    h = Shared(nodes(16), quota("a", 0, 3), plugins=plugins)
    await h.run(third[beside], pod("b-0"), *pods("a", 20, 2, priority=1))
    failed.clear()
    await h.end("b-0")
    await h.end("a-0")
    await h.run(seconds=900)
    assert (failed, h.use()) == ([], {"a": 3})
