"""Phase two: owners take the holds."""

import pytest

from moorage import Status
from moorage.testing import Harness, make_node, make_pod
from plugins.reservation.tests.support import (
    OWNED,
    TOOK,
    Obstacle,
    cpus,
    edit,
    either_way,
    foreign,
    held_on,
    hold_at_permit,
    listening,
    nodes,
    obstruct,
    owner,
    release_from_permit,
    reservation,
    set_phase,
    started,
    status,
    task,
    took,
)

JOB = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "job-uid"}
ITSELF = {"apiVersion": "v1", "kind": "Pod", "namespace": "default", "name": "owner"}


@either_way
async def test_r8_r9_an_owner_prefers_its_hold_and_is_bound_once(hold_with):
    cluster = [*nodes(), make_node("roomy", cpu="64")]
    h = await started(reservation(task(nodes=["n1"]), holdWith=hold_with), nodes=cluster)
    await h.submit(owner(cpu="3"))

    assert h.cluster.bindings == [("default/owner", "n1")]
    assert (status(h)["phase"], status(h)["reason"], cpus(h)) == ("Succeeded", "AllUsed", {"n1": 3})
    (hold,) = status(h)["holds"]
    assert (hold["name"], hold["consumers"][0]["name"]) == (took(h), "owner")


@either_way
@pytest.mark.parametrize("priority", [0, 1000])
async def test_owners_that_arrive_with_their_reservation_consume_it(hold_with, priority):
    owners = [owner(f"o{n}", priority=priority) for n in range(3)]
    h = await started(*owners, reservation(task(replicas=3), holdWith=hold_with), nodes=nodes(6))
    assert (status(h)["phase"], len(h.bindings), len(cpus(h))) == ("Succeeded", 3, 3)


async def test_r8_an_owner_runs_elsewhere_if_nothing_is_held():
    h = await started(reservation(task(cpu="64")), owner())
    assert (h.bindings, took(h)) == ({"owner": "n1"}, None)


@pytest.mark.parametrize(
    ("entry", "matches"),
    [
        pytest.param({"object": ITSELF}, True, id="an omitted UID matches any"),
        pytest.param({"object": ITSELF | {"uid": "pod-uid"}}, True, id="its UID"),
        pytest.param({"object": ITSELF | {"uid": "x"}}, False, id="another UID"),
        pytest.param({"object": ITSELF | {"kind": "Job"}}, False, id="another kind"),
        pytest.param({"object": ITSELF | {"apiVersion": "v2"}}, False, id="another apiVersion"),
        pytest.param({"object": ITSELF | {"namespace": "x"}}, False, id="another namespace"),
        pytest.param({"object": JOB}, True, id="an object that owns it"),
        pytest.param({"object": JOB | {"name": "x"}}, False, id="one that does not"),
        pytest.param({"controller": JOB | {"controller": True}}, True, id="its controller"),
        pytest.param({"controller": JOB | {"uid": "x"}}, False, id="a controller's namesake"),
        pytest.param({"controller": JOB | {"kind": "CronJob"}}, False, id="a controller's kind"),
        pytest.param(
            {"controller": JOB | {"apiVersion": "x/v1"}}, False, id="a controller's group"
        ),
        pytest.param({"controller": JOB | {"namespace": "x"}}, False, id="a controller elsewhere"),
        pytest.param({"labelSelector": {}}, True, id="an empty selector"),
        pytest.param(
            {"controller": JOB, "labelSelector": {"matchLabels": {"app": "web"}}},
            False,
            id="all parts of an entry must match",
        ),
    ],
)
async def test_r2_owners_match_by_full_identity(entry, matches):
    h = await started(reservation(owners=[{"object": {"name": "nobody"}}, entry]))
    await h.submit(owner(metadata={"uid": "pod-uid", "ownerReferences": [JOB]}))
    assert bool(h.bindings) == matches


@pytest.mark.parametrize("entry", [{"labelSelector": {}}, {"object": {"namespace": "other"}}])
async def test_no_pod_of_another_namespace_is_an_owner(entry):
    h = await started(reservation(owners=[entry]), owner(namespace="other"))
    assert h.bindings == {}


async def test_an_edit_that_adds_an_owner_wakes_it():
    h = await started(reservation(owners=[]), owner())
    assert h.bindings == {}
    await edit(h, owners=[{"labelSelector": {"matchLabels": OWNED}}])
    assert h.bindings == {"owner": "n1"}


async def test_r3_asking_changes_nothing():
    h = await started(reservation(task(cpu="2")), foreign(cpu="2"))
    before = status(h), dict(h.handle.ledger)
    for _ in range(3):
        assert h.verdicts(owner(cpu="2", requires="r")) == {"n1": None}
        plan = h.explain(owner(cpu="4", priority=10)).preemption
        assert [victim.name for victim in plan.victims] == ["foreign"]
    await h.settle()
    assert (status(h), dict(h.handle.ledger)) == before


async def test_r4_a_pod_that_differs_from_the_template_still_consumes():
    pod = owner(cpu="3", serviceAccountName="db", tolerations=[{"operator": "Exists"}])
    pod["spec"]["containers"].append({"name": "injected", "image": "proxy"})
    h = await started(reservation(), pod)
    assert took(h)


async def test_r7_replicas_above_min_available_are_handed_over_too():
    h = await started(reservation(task(replicas=3), minAvailable=1), nodes=nodes(3))
    await h.submit(owner("a"), owner("b"))
    assert (status(h)["phase"], status(h)["held"], status(h)["used"]) == ("Available", 1, 2)
    await h.submit(owner("c"))
    assert (status(h)["phase"], len(set(h.bindings.values()))) == ("Succeeded", 3)


async def test_r8_filters_run_again_at_hand_over():
    h = await started(reservation(task(nodes=["n1"])), nodes=nodes(2))
    await h.submit(make_node("n2", cpu="4", labels={"disk": "ssd"}))
    picky = {"nodeSelector": {"disk": "ssd"}}
    await h.submit(owner("bound-to-it", requires="r", **picky), owner("free", **picky))
    assert (h.bindings, held_on(h)) == ({"free": "n2"}, ["n1"])

    await h.submit(make_node("n1", cpu="4", labels={"disk": "ssd"}))
    assert h.bindings["bound-to-it"] == "n1"


@either_way
async def test_r8_an_owner_follows_a_hold_whose_node_vanishes_during_permit(hold_with):
    spec = reservation(task(nodes=["n1"]), holdWith=hold_with)
    h = await started(spec, nodes=nodes(2), plugins=[Obstacle])
    hold_at_permit(h)
    await h.submit(owner(requires="r"))
    obstruct(h, None)
    await h.delete(make_node("n1"))
    assert (h.bindings, status(h)["phase"]) == ({"owner": "n2"}, "Succeeded")
    assert len(h.handle.ledger) == 1


@either_way
@pytest.mark.parametrize("cpu", ["1", "4"])
@pytest.mark.parametrize("point", ["reserve", "permit", "pre_bind", "bind"])
async def test_r1_r8_the_hold_returns_when_its_owner_fails(point, cpu, hold_with):
    h = await started(reservation(holdWith=hold_with), plugins=[Obstacle])
    await h.submit(make_pod("stranger", cpu="2"))
    before = status(h)
    obstruct(h, point)
    if point == "bind":
        h.cluster.fail_next_bind()
    await h.submit(owner(cpu=cpu))
    assert (h.bindings, cpus(h), status(h), len(h.handle.ledger)) == ({}, {"n1": 4}, before, 1)

    obstruct(h, None)
    await h.advance(seconds=1)
    assert (h.bindings["owner"], status(h)["phase"]) == ("n1", "Succeeded")


@either_way
async def test_a_bind_that_reports_failure_yet_took_effect_uses_the_hold(hold_with):
    h = await started(reservation(holdWith=hold_with))
    h.cluster.fail_next_bind(takes_effect=True)
    await h.submit(owner())
    assert (status(h)["phase"], cpus(h)) == ("Succeeded", {"n1": 4})


@either_way
async def test_the_surplus_of_a_single_use_hold_is_freed_only_once_its_owner_is_bound(hold_with):
    h = await started(reservation(holdWith=hold_with), plugins=[Obstacle])
    hold_at_permit(h)
    await h.submit(owner(cpu="1"), owner("second", cpu="1"), make_pod("stranger", cpu="2"))
    assert [pod.name for pod in h.handle.waiting_pods.values()] == ["owner"]

    await release_from_permit(h, allow=True)
    assert (len(h.bindings), took(h, "second")) == (3, None)


@either_way
async def test_owners_of_holds_on_one_node_can_wait_at_permit_together(hold_with):
    spec = reservation(task(replicas=3, cpu="1"), holdWith=hold_with)
    h = await started(spec, plugins=[Obstacle])
    hold_at_permit(h)
    await h.submit(*[owner(f"o{n}", cpu="1") for n in range(3)], make_pod("stranger", cpu="1"))
    assert len(h.handle.waiting_pods) == 4
    await release_from_permit(h, allow=True)
    assert (status(h)["phase"], cpus(h)) == ("Succeeded", {"n1": 4})


@either_way
async def test_a_reusable_hold_is_shared_and_refills(hold_with):
    h = await started(reservation(allocateOnce=False, holdWith=hold_with))
    await h.submit(owner("a", cpu="1"), owner("b", cpu="2"), make_pod("stranger", cpu="1"))
    (hold,) = status(h)["holds"]
    assert ([pod["name"] for pod in hold["consumers"]], hold["allocated"]) == (
        ["a", "b"],
        {"cpu": "3"},
    )
    assert (set(h.bindings), cpus(h)) == ({"a", "b"}, {"n1": 4})

    await h.submit(owner("c", cpu="3", requires="r"))
    assert "c" not in h.bindings
    await set_phase(h, "b", "Succeeded")
    assert (set(h.bindings), cpus(h)) == ({"a", "b", "c"}, {"n1": 4})

    await h.delete(owner("a"), owner("c"))
    assert (status(h)["phase"], cpus(h), len(h.handle.ledger)) == ("Available", {"n1": 4}, 1)
    assert "consumers" not in status(h)["holds"][0]


@pytest.mark.parametrize(
    ("policy", "asks", "fits"),
    [
        pytest.param("Aligned", {"cpu": "3"}, True, id="Aligned adds the node's free room"),
        pytest.param("Aligned", {"cpu": "5"}, False, id="but no more than there is"),
        pytest.param("Restricted", {"cpu": "3"}, False, id="Restricted does not"),
        pytest.param("Restricted", {"cpu": "2", "memory": "1Gi"}, True, id="unless it is not held"),
    ],
)
async def test_allocate_policy(policy, asks, fits):
    h = await started(reservation(task(cpu="2"), allocatePolicy=policy))
    await h.submit(owner(requires="r", **asks))
    assert bool(h.bindings) == fits


async def test_a_pod_larger_than_any_one_hold_does_not_run_on_several():
    h = await started(reservation(task(replicas=2, cpu="2")), owner(cpu="3"))
    assert (h.bindings, cpus(h)) == ({}, {"n1": 4})


async def test_each_owner_takes_the_hold_that_fits_it_best():
    tasks = task("worker", cpu="3", nodes=["n1"]), task("launcher", cpu="1", nodes=["n2"])
    h = await started(reservation(*tasks), foreign(cpu="3", node="n2"), nodes=nodes(2))
    await h.submit(owner("launcher", cpu="500m"), owner("worker", cpu="3"))
    assert h.bindings == {"launcher": "n2", "worker": "n1"}


async def test_an_owner_that_needs_nothing_held_leaves_the_hold_alone():
    h = await started(reservation(), owner(cpu=None, memory="1Gi"))
    assert (took(h), held_on(h)) == (None, ["n1"])


async def test_host_ports_are_tracked_per_holder():
    h = await started(reservation(listening(task(), 80, 443), allocateOnce=False))
    await h.submit(listening(owner("a", cpu="1"), 80), listening(owner("b", cpu="1"), 80))
    await h.submit(listening(make_pod("stranger"), 443))
    assert h.bindings == {"a": "n1"}

    await h.delete(owner("b"), reservation())
    await h.submit(listening(make_pod("late"), 80))
    assert h.bindings == {"a": "n1", "stranger": "n1"}


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([], 'reservation "r" was not found in namespace "default"'),
        ([reservation(owners=[])], 'reservation "r" does not list this pod among its owners'),
        (
            [reservation(expires="2020-01-01T00:00:00Z")],
            'reservation "r" holds no room (Failed: its time ran out, and its room was released)',
        ),
        (
            [reservation(task(cpu="1"), allocatePolicy="Restricted")],
            'reservation "r" has no hold that fits this pod',
        ),
    ],
)
async def test_r10_a_pod_that_requires_a_reservation_runs_nowhere_else(objects, message):
    h = await started(*objects, owner(requires="r"), nodes=nodes(2))
    assert h.bindings == {}
    assert h.message("owner").startswith(f"0/2 nodes are available: {message}.")


async def test_a_pod_that_waits_for_its_reservation_runs_when_it_comes():
    h = await started(owner(requires="r"))
    await h.submit(reservation())
    assert h.bindings == {"owner": "n1"}


def test_without_pre_filter_a_required_reservation_is_not_ignored():
    profile = {"plugins": {"filter": {"enabled": [{"name": "Reservation"}]}}}
    h = Harness(nodes=nodes(), config={"profiles": [profile]})
    assert h.verdicts(owner()) == {"n1": None}
    refusal = Status.unresolvable("the profile must enable Reservation at preFilter")
    assert h.verdicts(owner(requires="r")) == {"n1": refusal}


async def test_a_stranger_cannot_use_up_a_hold_by_copying_the_annotation():
    h = await started(reservation(task(cpu="2")))
    claim = {TOOK: status(h)["holds"][0]["name"]}
    await h.submit(make_pod("stranger", cpu="1", annotations=claim))
    assert (h.bindings, held_on(h), cpus(h)) == ({"stranger": "n1"}, ["n1"], {"n1": 3})


@either_way
@pytest.mark.parametrize("consumers", [0, 1, 2])
async def test_a_stranger_evicts_neither_a_hold_nor_its_consumers(hold_with, consumers):
    h = await started(reservation(allocateOnce=False, holdWith=hold_with))
    await h.submit(*[owner(f"o{n}", cpu="2") for n in range(consumers)])
    before = h.cluster.objects("Pod")
    assert h.explain(make_pod("stranger", cpu="1", priority=1000)).preemption is None
    assert h.cluster.objects("Pod") == before


@either_way
@pytest.mark.parametrize("requires", [None, "r"])
@pytest.mark.parametrize("policy", ["Aligned", "Restricted"])
async def test_a_fellow_owner_may_evict_a_consumer(hold_with, requires, policy):
    h = await started(reservation(allocateOnce=False, allocatePolicy=policy, holdWith=hold_with))
    await h.submit(owner("low", cpu="2"), owner("middle", cpu="2", priority=5))
    await h.submit(owner(cpu="2", priority=10, requires=requires))
    assert (set(h.bindings), cpus(h)) == ({"middle", "owner"}, {"n1": 4})
    assert took(h)


async def test_the_consumer_of_a_used_hold_is_an_ordinary_victim():
    h = await started(reservation(), owner())
    await h.submit(make_pod("stranger", cpu="4", priority=10))
    assert h.bindings == {"stranger": "n1"}


async def test_a_large_reservation_is_not_written_once_for_each_owner():
    h = await started(reservation(task(replicas=50, cpu="1")), nodes=nodes(cpu="50"))
    before = h.cluster.find("Reservation", "r", "default")
    await h.submit(*[owner(f"o{n}", cpu="1") for n in range(49)])
    assert (len(h.bindings), h.cluster.find("Reservation", "r", "default")) == (49, before)
    await h.advance(seconds=1)
    assert status(h)["used"] == 49
