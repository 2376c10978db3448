"""Gangs as preemptors and as victims."""

import pytest

from moorage import ApiError, Plugin, Status, hookimpl
from moorage.testing import make_node, make_pod
from plugins.gang.tests.gangs import (
    LABEL,
    filler,
    gang,
    harness,
    holding,
    member,
    names,
    nodes,
    nominations,
    pod_group,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SIBLINGS = {"labelSelector": {"matchLabels": {LABEL: "a"}}, "topologyKey": "zone"}


def full_cluster(*priorities, zones="", objects=(), **kwargs):
    cluster = [
        make_node(f"n{i}", cpu="1", labels={"zone": zones[i]} if zones else None)
        for i in range(len(priorities))
    ]
    pods = [filler(f"n{i}", priority=p) for i, p in enumerate(priorities) if p is not None]
    return harness(nodes=cluster, objects=[*pods, *objects], **kwargs)


def survivors(h):
    return {name for name in names(h) if not name.startswith("a-")}


def budget(labels, allowed=0):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "budget", "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {"disruptionsAllowed": allowed},
    }


@pytest.mark.parametrize("group", [{}, {"minResources": {"cpu": "3"}}])
@pytest.mark.parametrize("priorities", [(0, 0, 99), (None, 0, 99)])
async def test_nobody_is_evicted_for_a_gang_that_still_could_not_start(priorities, group):
    h = full_cluster(*priorities)
    before = survivors(h)
    await h.submit(*gang("a", 3, priority=10, group=group))
    await h.advance(400)
    assert (survivors(h), h.bindings, holding(h), nominations(h)) == (before, {}, set(), {})


async def test_nobody_is_evicted_for_an_incomplete_gang():
    h = full_cluster(0, 0, 0)
    await h.submit(*gang("a", 3, 2, priority=10))
    assert len(survivors(h)) == 3


@pytest.mark.parametrize(
    "odd_one",
    [{"nodeSelector": {"no": "such"}}, {"preemptionPolicy": "Never"}, {"cpu": "2"}],
    ids=["selector", "never preempts", "too large"],
)
async def test_the_what_if_judges_each_member_as_itself(odd_one):
    h = full_cluster(0, 0, 0)
    await h.submit(*gang("a", 3, 2, priority=10), member("a", 2, priority=10, **odd_one))
    await h.advance(30)
    assert (len(survivors(h)), h.bindings) == (3, {})


@pytest.mark.parametrize("group", [{}, {"minResources": {"cpu": "3"}}])
@pytest.mark.parametrize(
    ("priorities", "left"),
    [((3, 1, 4, 2), {"on-n2"}), ((None, 1, 2, 3), {"on-n3"}), ((None, None, 2, 1), {"on-n2"})],
)
async def test_a_gang_starts_by_evicting_the_least_it_can(priorities, left, group):
    h = full_cluster(*priorities)
    await h.submit(*gang("a", 3, priority=10, group=group))
    assert (len(h.bindings), survivors(h)) == (3, left)


async def test_members_share_the_node_of_one_large_victim():
    h = harness(nodes=nodes(2, cpu="3"), objects=[filler("n0", "3"), filler("n1", "3")])
    await h.submit(*gang("a", 3, priority=10))
    assert (len(h.bindings), len(survivors(h))) == (3, 1)


async def test_a_victim_that_would_not_help_is_reprieved():
    pods = [filler("n0", "1", "small", priority=0), filler("n0", "4", "large", priority=1)]
    h = harness(nodes=nodes(1, cpu="5"), objects=pods)
    await h.submit(*gang("a", 2, cpu="2", priority=10))
    assert (len(h.bindings), survivors(h)) == (2, {"small"})


async def test_the_plan_leaves_the_large_node_to_the_large_member():
    cluster = [make_node("big", cpu="4"), make_node("small", cpu="1")]
    h = harness(nodes=cluster, objects=[filler("big", "4"), filler("small", priority=5)])
    await h.submit(*gang("a", 2, 1, priority=10), member("a", 1, cpu="4", priority=10))
    assert h.bindings == {"a-0": "small", "a-1": "big"}


@pytest.mark.parametrize("restart", [False, True])
async def test_room_is_kept_while_victims_outlast_the_permit_timeout(restart):
    h = full_cluster(None, 0, 0, 0, args={"permitWaitingTimeSeconds": 10})
    h.cluster.termination_seconds = 100
    await h.submit(*gang("a", 3, priority=10))
    assert (len(nominations(h)), len(survivors(h)), holding(h)) == (3, 1, set())

    await h.submit(make_pod("opportunist", cpu="1"))
    await h.advance(50)
    if restart:
        await h.restart()
    await h.advance(50)
    assert set(h.bindings) == {"a-0", "a-1", "a-2"}
    assert len(survivors(h) - {"opportunist"}) == 1


async def test_room_is_kept_when_victims_leave_one_by_one():
    h = full_cluster(0, 0)
    h.cluster.termination_seconds = 1000
    await h.submit(*gang("a", 2, priority=10), make_pod("opportunist", cpu="1"))
    await h.delete(filler("n0"))
    await h.submit(make_node("useless", cpu="1m"))
    await h.advance(400)
    assert h.bindings == {}
    await h.delete(filler("n1"))
    assert set(h.bindings) == {"a-0", "a-1"}


async def test_a_gang_that_loses_a_member_gives_up_its_nominations():
    h = full_cluster(0, 0)
    h.cluster.termination_seconds = 30
    await h.submit(*gang("a", 2, priority=10))
    await h.delete(member("a", 1))
    assert nominations(h) == {}


async def test_a_gang_whose_room_is_taken_gives_up_its_nominations():
    h = full_cluster(0, 0)
    h.cluster.termination_seconds = 30
    await h.submit(*gang("a", 2, priority=10))
    await h.submit(filler("n0", name="intruder", priority=99), make_pod("lone", cpu="1"))
    await h.advance(60)
    assert (h.bindings, nominations(h)) == ({"lone": "n1"}, {})


async def test_a_failed_eviction_is_tried_again(monkeypatch):
    h = full_cluster(0, 0)
    delete, refusals = h.cluster.delete, [ApiError(500, "etcd is away")]

    async def flaky(*args, **kwargs):
        if refusals:
            raise refusals.pop()
        await delete(*args, **kwargs)

    monkeypatch.setattr(h.cluster, "delete", flaky)
    await h.submit(*gang("a", 2, priority=10))
    await h.advance(60)
    assert len(h.bindings) == 2


async def test_a_surplus_member_evicts_only_after_the_gang_has_started():
    cluster = [*nodes(2), make_node("big", cpu="2")]
    h = harness(nodes=cluster, objects=[filler("big", "2")])
    large = member("a", "0", cpu="2", priority=10)
    await h.submit(
        pod_group("a", 2), large, member("a", 1, priority=10), member("a", 2, priority=10)
    )
    await h.advance(10)
    assert [key for key, _ in h.cluster.bindings] == ["default/a-1", "default/a-2", "default/a-0"]


@pytest.mark.parametrize(
    ("rule", "zones", "want"),
    [
        pytest.param({"podAntiAffinity": {REQUIRED: [SIBLINGS]}}, "xxx", None, id="apart, no"),
        pytest.param({"podAntiAffinity": {REQUIRED: [SIBLINGS]}}, "xxy", {"n0", "n2"}, id="apart"),
        pytest.param({"podAffinity": {REQUIRED: [SIBLINGS]}}, "xyz", None, id="together, no"),
        pytest.param({"podAffinity": {REQUIRED: [SIBLINGS]}}, "xyx", {"n0", "n2"}, id="together"),
        pytest.param({"podAffinity": {REQUIRED: [SIBLINGS]}}, "xyy", {"n1", "n2"}, id="elsewhere"),
    ],
)
async def test_the_what_if_sees_affinity_between_members(rule, zones, want):
    h = full_cluster(0, 1, 2, zones=zones)
    await h.submit(*gang("a", 2, priority=10, affinity=rule))
    await h.advance(30)
    assert set(h.bindings.values()) == (want or set())
    assert len(survivors(h)) == (1 if want else 3)


@pytest.mark.parametrize(("last", "want"), [(2, {"n0", "n2"}), (99, set())])
async def test_the_what_if_sees_spreading_between_members(last, want):
    spread = [SIBLINGS | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    h = full_cluster(0, 1, last, zones="xxy")
    await h.submit(*gang("a", 2, priority=10, topologySpreadConstraints=spread))
    await h.advance(30)
    assert (set(h.bindings.values()), len(survivors(h))) == (want, 3 - len(want))


async def test_members_that_holds_make_room_for_need_no_victims():
    class Holds(Plugin):
        """Offers an owner one hold that no other pod has taken."""

        @hookimpl
        def pre_filter(self, state, pod):
            holds = [p.pod for p in self.handle.ledger.values() if p.pod.placeholder]
            if holds and "owner" in pod.labels:
                state.offer_hold(holds[0])

        @hookimpl
        def reserve(self, pod):
            for hold in self.handle.ledger[pod.uid].holds:
                self.handle.withdraw_placeholder(hold.uid)

        @hookimpl
        def unreserve(self, pod):
            for hold in self.handle.ledger[pod.uid].holds:
                self.handle.put_placeholder(hold.raw)

    cluster = [make_node("held", cpu="2"), *nodes(2)]
    h = harness(Holds, nodes=cluster, objects=[filler("n0"), filler("n1", priority=99)])
    for uid in ("first", "second"):
        h.handle.put_placeholder(filler("held", name=uid, metadata={"uid": uid}))
    owners = [member("a", i, priority=10, labels={"owner": ""}) for i in (1, 2)]
    group = pod_group("a", 3, minResources={"cpu": "3"})
    await h.submit(group, member("a", 0, priority=10), *owners)
    await h.advance(10)
    assert h.bindings == {"a-0": "n0", "a-1": "held", "a-2": "held"}


async def test_disruption_budgets_steer_the_plan():
    guarded = filler("n0", name="guarded", labels={"app": "db"})
    h = full_cluster(None, 1, 2, objects=[guarded, budget({"app": "db"})])
    await h.submit(*gang("a", 2, priority=10))
    assert survivors(h) == {"guarded"}


async def test_a_member_never_evicts_its_sibling():
    h = harness(nodes=nodes(1), objects=[member("a", 0, node="n0")])
    await h.submit(pod_group("a", 1), member("a", 1, priority=10))
    assert (names(h), h.bindings) == ({"a-0", "a-1"}, {})


def test_explain_shows_the_whole_plan_and_changes_nothing():
    h = full_cluster(0, 0, objects=gang("a", 2, priority=10))
    for _ in range(2):
        plan = h.explain(member("a", 0, priority=10)).preemption
        assert {victim.name for victim in plan.victims} == {"on-n0", "on-n1"}
    assert nominations(h) == {}


def running(name, size, on, **kwargs):
    return [pod_group(name, size), *[member(name, node, node=node, **kwargs) for node in on]]


@pytest.mark.parametrize(
    ("objects", "args", "left"),
    [
        pytest.param(running("v", 3, ["n0", "n1", "n2"]), {}, 0, id="whole"),
        pytest.param(running("v", 2, ["n0", "n1", "n2"]), {}, 2, id="surplus goes alone"),
        pytest.param(running("v", 3, ["n0", "n1", "n2"]), {"evictWholeGangs": False}, 2, id="off"),
        pytest.param(
            [*running("v", 3, ["n0", "n1", "n2"]), budget({LABEL: "v"}, 1)], {}, 2, id="budget"
        ),
        pytest.param(
            [*running("v", 3, ["n0", "n1"]), member("v", "n2", node="n2", priority=99)],
            {},
            2,
            id="a member outranks the preemptor",
        ),
    ],
)
async def test_a_running_gang_is_evicted_whole(objects, args, left):
    h = harness(nodes=nodes(3), objects=objects, args=args)
    await h.submit(make_pod("a-lone", cpu="1", priority=10))
    assert (list(h.bindings), len(survivors(h))) == (["a-lone"], left)


async def test_a_lone_victim_is_preferred_to_a_gang():
    older = filler("n2", status={"startTime": "2020-01-01T00:00:00Z"})
    h = harness(nodes=nodes(3), objects=[*running("v", 2, ["n0", "n1"]), older])
    await h.submit(make_pod("a-lone", cpu="1", priority=10))
    assert survivors(h) == {"v-n0", "v-n1"}


async def test_one_gang_is_evicted_rather_than_half_of_two():
    victims = [*running("v", 2, ["n0", "n2"]), *running("w", 2, ["n1", "n3"])]
    h = harness(nodes=nodes(4), objects=victims)
    await h.submit(*gang("a", 2, priority=10))
    assert len(h.bindings) == 2
    assert survivors(h) in ({"v-n0", "v-n2"}, {"w-n1", "w-n3"})


async def test_nobody_is_evicted_for_a_gang_that_cannot_meet_min_domains():
    spread = [SIBLINGS | {"maxSkew": 1, "minDomains": 3, "whenUnsatisfiable": "DoNotSchedule"}]
    h = full_cluster(0, 0, 0, 0, zones="xyxy")
    await h.submit(*gang("a", 4, priority=10, topologySpreadConstraints=spread))
    await h.advance(120)
    assert (len(survivors(h)), h.bindings) == (4, {})


async def test_a_zone_that_spreading_leaves_out_does_not_stop_a_preemption():
    rule = {"maxSkew": 1, "nodeTaintsPolicy": "Honor", "whenUnsatisfiable": "DoNotSchedule"}
    tainted = make_node("t", labels={"zone": "z"}, taints=[{"key": "no", "effect": "NoSchedule"}])
    h = full_cluster(0, 0, 0, 0, zones="xyxy", objects=[tainted])
    await h.submit(*gang("a", 4, priority=10, topologySpreadConstraints=[SIBLINGS | rule]))
    assert len(h.bindings) == 4


async def test_a_pod_that_its_budget_already_counts_as_disrupted_costs_nothing_more():
    spent = budget({"app": "db"})
    spent["status"]["disruptedPods"] = {"going": "2026-01-01T00:00:00Z"}
    h = full_cluster(None, 1, 2, objects=[filler("n0", name="going", labels={"app": "db"}), spent])
    await h.submit(*gang("a", 2, priority=10))
    assert survivors(h) == {"on-n2"}


async def test_members_spend_one_budget_between_them():
    guarded = [filler(f"n{i}", name=f"db{i}", labels={"app": "db"}) for i in range(2)]
    h = full_cluster(None, None, 5, objects=[*guarded, budget({"app": "db"}, 1)])
    await h.submit(*gang("a", 2, priority=10))
    assert survivors(h) in ({"db0"}, {"db1"})


async def test_nobody_is_evicted_outside_the_nodes_that_pre_filter_allows():
    class TwoNodes(Plugin):
        @hookimpl
        def pre_filter(self):
            return {"n2", "n3"}

    pods = [filler(f"n{i}", priority=99 * (i == 3)) for i in range(4)]
    h = harness(TwoNodes, nodes=nodes(4), objects=pods)
    await h.submit(*gang("a", 2, priority=10))
    assert (len(survivors(h)), h.bindings) == (4, {})


async def test_nobody_is_evicted_while_a_member_is_kept_out_of_the_queue():
    class Slow(Plugin):
        @hookimpl
        def pre_enqueue(self, pod):
            return Status.pending("not yet") if pod.name == "a-1" else None

    h = harness(Slow, nodes=nodes(2), objects=[filler("n0"), filler("n1")])
    await h.submit(*gang("a", 2, priority=10))
    assert len(survivors(h)) == 2


@pytest.mark.parametrize("priority", [None, 0], ids=["empty", "by preemption"])
@pytest.mark.parametrize("seed", range(3))
async def test_members_that_must_stay_together_find_the_one_zone_that_is_enough(seed, priority):
    h = full_cluster(None, 99, None, None, 99, *[priority] * 3, zones="wwxxxyyy", seed=seed)
    await h.submit(*gang("a", 3, priority=10, affinity={"podAffinity": {REQUIRED: [SIBLINGS]}}))
    assert set(h.bindings.values()) == {"n5", "n6", "n7"}


@pytest.mark.parametrize("seed", range(3))
async def test_workers_that_follow_their_head_take_it_to_a_zone_with_room(seed):
    head = {"labelSelector": {"matchLabels": {"role": "head"}}, "topologyKey": "zone"}
    h = full_cluster(*[None] * 7, zones="wwxxyyy", seed=seed)
    workers = gang("a", 3, 2, affinity={"podAffinity": {REQUIRED: [head]}})
    await h.submit(*workers, member("a", 2, labels={"role": "head"}))
    assert set(h.bindings.values()) == {"n4", "n5", "n6"}
