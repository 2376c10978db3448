"""Holds on nodes that are cordoned, or tainted against them."""

import pytest

from moorage.testing import make_node, make_pod
from plugins.reservation.tests.support import (
    Obstacle,
    cpus,
    edit,
    either_way,
    held_on,
    hold_at_permit,
    nodes,
    owner,
    pause_pods,
    release_from_permit,
    reservation,
    started,
    status,
    task,
    took,
    warnings,
)

OPEN = make_node("n1", cpu="4")
CORDONED = make_node("n1", cpu="4", unschedulable=True)


def tainted(effect):
    return make_node("n1", cpu="4", taints=[{"key": "repair", "effect": effect}])


def on_n1(*, tolerations=(), **spec):
    return reservation(task(nodes=["n1"], tolerations=list(tolerations)), **spec)


def consumers(h):
    return [pod["name"] for hold in status(h)["holds"] for pod in hold.get("consumers", [])]


@either_way
@pytest.mark.parametrize("restart", [False, True], ids=["seen", "during downtime"])
@pytest.mark.parametrize("closed", [CORDONED, tainted("NoSchedule"), tainted("NoExecute")])
async def test_a_hold_leaves_a_node_that_its_owners_could_not_use(hold_with, closed, restart):
    h = await started(on_n1(holdWith=hold_with), nodes=nodes(2))
    if restart:
        h.cluster.disconnect()
    h.cluster.apply(closed)
    await (h.restart() if restart else h.settle())
    assert (status(h)["phase"], held_on(h), cpus(h)) == ("Available", ["n2"], {"n2": 4})
    assert [pod["spec"]["nodeName"] for pod in pause_pods(h)] == ["n2"] * (hold_with == "Pod")

    await h.submit(owner(requires="r"))
    assert h.bindings == {"owner": "n2"}


@either_way
@pytest.mark.parametrize(
    ("node", "key"),
    [
        pytest.param(CORDONED, "node.kubernetes.io/unschedulable", id="a tolerated cordon"),
        pytest.param(tainted("NoExecute"), "repair", id="a tolerated taint"),
        pytest.param(tainted("PreferNoSchedule"), "other", id="a mere preference"),
    ],
)
async def test_it_stays_where_its_template_could_still_go(hold_with, node, key):
    tolerations = [{"key": key, "operator": "Exists"}]
    h = await started(on_n1(holdWith=hold_with, tolerations=tolerations), nodes=nodes(2))
    before = status(h), pause_pods(h)
    await h.submit(node)
    await h.restart()
    assert (status(h), pause_pods(h)) == before


@either_way
async def test_with_nowhere_to_go_it_is_pending_until_the_node_opens(hold_with):
    h = await started(on_n1(holdWith=hold_with))
    await h.submit(CORDONED)
    assert (status(h)["phase"], held_on(h), pause_pods(h)) == ("Pending", [], [])
    assert status(h)["message"].endswith("1 node(s) were unschedulable.")

    await h.submit(OPEN)
    assert (status(h)["phase"], held_on(h)) == ("Available", ["n1"])


async def test_the_other_holds_stay():
    h = await started(reservation(task(replicas=3), minAvailable=2), nodes=nodes(3))
    await h.submit(CORDONED)
    assert (status(h)["reason"], held_on(h)) == ("PartlyPlaced", ["n2", "n3"])
    await h.submit(make_node("n2", cpu="4", unschedulable=True))
    assert (status(h)["reason"], held_on(h)) == ("Unschedulable", ["n3"])


async def test_it_is_not_put_back_by_a_profile_that_ignores_cordons():
    h = await started(on_n1(), nodes=nodes(2), defaults=False)
    await h.submit(CORDONED)
    assert held_on(h) == ["n2"]


async def test_a_used_hold_has_nothing_to_move():
    h = await started(reservation(task(replicas=2, nodes=["n1"])), nodes=nodes(3))
    await h.submit(owner(nodeSelector={"kubernetes.io/hostname": "n1"}))
    before = status(h)
    await h.submit(CORDONED)
    assert (status(h), before["used"]) == (before, 1)


async def test_an_invalid_spec_keeps_its_room_until_it_is_mended():
    h = await started(on_n1(), nodes=nodes(2))
    await edit(h, ttl="soon")
    await h.submit(CORDONED)
    assert held_on(h) == ["n1"]
    await edit(h, ttl=0)
    assert held_on(h) == ["n2"]


async def test_it_keeps_its_room_when_the_class_that_tolerated_a_taint_is_deleted():
    kata = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "kata"},
        "handler": "kata",
        "scheduling": {"tolerations": [{"key": "repair", "operator": "Exists"}]},
    }
    h = await started(
        kata, reservation(task(runtimeClassName="kata")), nodes=[tainted("NoSchedule")]
    )
    await h.delete(kata)
    assert (status(h)["phase"], held_on(h)) == ("Available", ["n1"])


@either_way
@pytest.mark.parametrize(("allow", "held"), [(True, []), (False, ["n2"])])
async def test_an_owner_that_is_on_its_way_goes_first(hold_with, allow, held):
    h = await started(on_n1(holdWith=hold_with), nodes=nodes(2), plugins=[Obstacle])
    hold_at_permit(h)
    await h.submit(owner(requires="r"))
    await h.submit(CORDONED)
    assert held_on(h) == ["n1"]
    await release_from_permit(h, allow=allow)
    assert (held_on(h), len(cpus(h))) == (held, 1)


@either_way
async def test_a_reusable_hold_goes_ahead_of_the_consumers_that_a_drain_evicts(hold_with):
    h = await started(on_n1(holdWith=hold_with, allocateOnce=False), nodes=nodes(2))
    await h.submit(owner("a", cpu="2"), owner("b", cpu="2"))
    await h.submit(CORDONED, make_pod("stranger", cpu="1"))
    assert (h.bindings, held_on(h), consumers(h)) == ({"a": "n1", "b": "n1"}, ["n2"], [])

    await h.delete(owner("a"))
    await h.submit(owner("a-again", cpu="2", requires="r"))
    await h.restart()
    assert (consumers(h), cpus(h)) == (["a-again"], {"n1": 2, "n2": 4})


@either_way
@pytest.mark.parametrize("restart", [False, True])
async def test_back_on_its_node_it_takes_in_the_consumers_that_stayed(hold_with, restart):
    h = await started(on_n1(holdWith=hold_with, allocateOnce=False), owner(cpu="3"))
    await h.submit(CORDONED)
    if restart:
        await h.restart()
    await h.submit(OPEN)
    assert (status(h)["phase"], consumers(h), cpus(h)) == ("Available", ["owner"], {"n1": 4})
    assert "HoldOverrun" not in dict(warnings(h))

    await h.submit(owner("next", cpu="1"))
    assert took(h, "next") == took(h)
