"""Taints, pools, partitions, shares and binding conditions, over time and in what-ifs."""

import pytest

from moorage import Pod
from moorage.testing import Harness, make_node, make_pod
from plugins.builtin.tests.devices.builders import (
    ATTRIBUTES,
    MUST_ATTACH,
    SERVES_GPU,
    device,
    device_class,
    devices_of,
    pod_claiming,
    pod_wanting,
    resource_claim,
    resource_slice,
    taint_rule,
    wish,
)
from plugins.builtin.tests.volumes.builders import ZONE, Hold, zoned_nodes
from tests.parity.device_features import conditions_met

CANNOT = "cannot allocate all claims"
CARD = [{"name": "card", "counters": {"memory": {"value": "40Gi"}}}]
TEN_GI = {"requests": {"memory": "10Gi"}}


def cluster(*objects, **options):
    return Harness(
        Hold, nodes=zoned_nodes(), objects=[device_class(**SERVES_GPU), *objects], **options
    )


def stored(harness, name):
    return harness.cluster.find("ResourceClaim", name, "default")


async def ask(harness, name, *requests, **fields):
    """The devices that a new pod gets, or else its message."""
    await harness.submit(resource_claim(name, *requests), pod_claiming(name, **fields))
    return devices_of(stored(harness, name)) or harness.message(name)


def part(name, gibibytes, **fields):
    use = {"counterSet": "card", "counters": {"memory": {"value": f"{gibibytes}Gi"}}}
    return device(name, size=gibibytes) | {"consumesCounters": [use]} | fields


def shared(name, **policy):
    memory = {"value": "25Gi", "requestPolicy": policy}
    return {"name": name, "allowMultipleAllocations": True, "capacity": {"memory": memory}}


def card(*devices, **reach):
    """As from 1.35: the counters have a slice of their own."""
    reach = reach or {"nodeName": "n1"}
    return [
        resource_slice("counters", [], pool="card", slices=2, sharedCounters=CARD, **reach),
        resource_slice("parts", list(devices), pool="card", slices=2, **reach),
    ]


@pytest.mark.parametrize("version", ["v1", "v1beta2", "v1alpha3"])
async def test_rule_bars_a_device_until_it_is_deleted(version):
    harness = cluster(resource_slice("n1", 2))
    assert await ask(harness, "a") == ["n1/d0"]
    await harness.submit(rule := taint_rule("drain", version, device="d1"))
    assert CANNOT in await ask(harness, "b")
    await harness.delete(rule)
    await harness.advance(1)
    assert harness.bindings == {"a": "n1", "b": "n1"}


async def test_rule_without_a_selector_or_an_effect_bars_nothing():
    unaimed = taint_rule("unaimed")
    del unaimed["spec"]["deviceSelector"]
    harness = cluster(resource_slice("n1", 1), unaimed, taint_rule("dry", effect="None"))
    assert await ask(harness, "a") == ["n1/d0"]


async def test_tolerations_of_the_chosen_subrequest_are_copied_into_the_result():
    tolerations = [{"key": "broken", "operator": "Exists", "tolerationSeconds": 30}]
    harness = cluster(resource_slice("n1", 1), taint_rule("all", effect="NoExecute"))
    await ask(harness, "a", [wish(), wish(tolerations=tolerations)])
    (result,) = stored(harness, "a")["status"]["allocation"]["devices"]["results"]
    assert (result["request"], result["tolerations"]) == ("r0/s1", tolerations)


@pytest.mark.parametrize("mode", ["ExactCount", "All"])
async def test_incomplete_pool_is_passed_over_until_its_last_slice_comes_on_any_node(mode):
    harness = cluster(resource_slice("n1", 1, pool="both", slices=2))
    assert "both is currently being updated" in await ask(harness, "a", wish(allocationMode=mode))
    await harness.submit(resource_slice("n2", 0, pool="both", slices=2))
    await harness.advance(1)
    assert harness.bindings == {"a": "n1"}


async def test_incomplete_pool_costs_a_request_for_all_only_that_node():
    harness = cluster(resource_slice("n1", 1, slices=2), resource_slice("n2", 1))
    assert await ask(harness, "a", wish(allocationMode="All")) == ["n2/d0"]


async def test_shared_slice_follows_a_node_that_is_relabelled():
    in_c = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["c"]}]}
    harness = cluster(resource_slice("far", 1, nodeSelector={"nodeSelectorTerms": [in_c]}))
    assert CANNOT in await ask(harness, "a")
    node = zoned_nodes()[0]
    node["metadata"]["labels"][ZONE] = "c"
    await harness.submit(node)
    await harness.advance(1)
    assert harness.bindings == {"a": "n1"}


async def test_partitions_use_up_their_counters_and_give_them_back():
    harness = cluster(*card(part("whole", 40), part("half0", 20), part("half1", 20)))
    assert await ask(harness, "half", wish(f"{ATTRIBUTES}.size == 20")) == ["card/half0"]
    assert CANNOT in await ask(harness, "whole", wish(f"{ATTRIBUTES}.size == 40"))
    await harness.submit(stored(harness, "half") | {"status": {}})
    await harness.advance(1)
    assert devices_of(stored(harness, "whole")) == ["card/whole"]


async def test_partition_that_is_turned_down_costs_nothing():
    tainted = part("tainted", 40, taints=[{"key": "hot", "effect": "NoSchedule"}])
    harness = cluster(*card(tainted, part("big", 30), part("a", 20), part("b", 20)))
    assert await ask(harness, "pair", wish(count=2)) == ["card/a", "card/b"]


async def test_partition_on_another_node_draws_on_the_same_counters():
    parts = [part(name, 30, nodeName=name) for name in ("n1", "n2")]
    harness = cluster(*card(*parts, perDeviceNodeSelection=True))
    assert await ask(harness, "a", nodeSelector={ZONE: "b"}) == ["card/n2"]
    assert f"2 {CANNOT}" in await ask(harness, "b")


async def test_partition_of_an_unknown_counter_or_beside_compatibility_groups_is_not_guessed_at():
    lost = resource_slice("n1", [part("lost", 1)])
    assert "counter memory not found in counter set card" in await ask(cluster(lost), "a")
    grouped = part("grouped", 1)
    grouped["consumesCounters"][0]["compatibilityGroups"] = ["mig"]
    harness = cluster(*card(grouped, part("plain", 1)))
    assert "unsupported field compatibilityGroups" in await ask(harness, "a")


async def test_shared_partition_consumes_its_counters_once():
    harness = cluster(*card(part("big", 30) | shared("big"), part("small", 10)))
    assert await ask(harness, "a", wish(capacity=TEN_GI)) == ["card/big"]
    assert await ask(harness, "b", wish(capacity=TEN_GI), wish()) == ["card/big", "card/small"]


async def test_shares_are_rounded_up_counted_over_a_restart_and_given_back():
    harness = cluster(resource_slice("n1", [shared("d", validRange={"min": "0", "step": "4Gi"})]))
    assert await ask(harness, "a", wish(capacity=TEN_GI), wish(capacity=TEN_GI)) == ["n1/d"] * 2
    results = stored(harness, "a")["status"]["allocation"]["devices"]["results"]
    assert [one["consumedCapacity"] for one in results] == [{"memory": "12Gi"}] * 2
    assert results[0]["shareID"] != results[1]["shareID"]
    await harness.restart()
    assert CANNOT in await ask(harness, "b", wish(capacity={"requests": {"memory": "1Gi"}}))
    await harness.submit(stored(harness, "a") | {"status": {}})
    await harness.advance(1)
    assert harness.bindings["b"] == "n1"


async def test_device_that_stops_being_shared_stays_taken():
    harness = cluster(resource_slice("n1", [shared("d")]))
    await ask(harness, "a", wish(capacity=TEN_GI))
    await harness.submit(resource_slice("n1", [device("d")]))
    assert CANNOT in await ask(harness, "b")


async def test_pod_does_not_join_an_allocation_that_takes_a_nodes_cpus():
    harness = cluster(resource_slice("n1", 1))
    await ask(harness, "a")
    greedy = device("d0") | {"nodeAllocatableResources": {"cpu": {"mapping": {}}}}
    await harness.submit(resource_slice("n1", [greedy]), pod_claiming("second", "a"))
    assert "unsupported field nodeAllocatableResources" in harness.message("second")


def on_a_fabric():
    far = device("far") | MUST_ATTACH | {"bindsToNode": True}
    args = {"DynamicResources": {"bindingTimeout": "1m"}}
    return cluster(resource_slice("fabric", [far], allNodes=True), args=args)


async def report(harness, kind):
    claim = stored(harness, "a")
    claim["status"]["devices"] = conditions_met(claim, kind)
    await harness.submit(claim)


@pytest.mark.parametrize("restart", [False, True])
async def test_pod_is_bound_once_its_device_is_attached(restart):
    harness = on_a_fabric()
    assert await ask(harness, "a") == ["fabric/far"]
    (term,) = stored(harness, "a")["status"]["allocation"]["nodeSelector"]["nodeSelectorTerms"]
    if restart:
        await harness.restart()
    await harness.advance(59)
    assert harness.bindings == {}
    await report(harness, "bindingConditions")
    assert [harness.bindings["a"]] == term["matchFields"][0]["values"]


@pytest.mark.parametrize("ending", ["failed", "timeout"])
async def test_device_that_is_not_attached_is_given_up_for_another(ending):
    harness = on_a_fabric()
    await ask(harness, "a", nodeSelector={ZONE: "a"})
    await harness.submit(resource_slice("n1", 1))
    await (
        harness.advance(60) if ending == "timeout" else report(harness, "bindingFailureConditions")
    )
    assert any(f"device binding {ending}" in event.note for event in harness.cluster.events)
    await harness.advance(10)
    assert (harness.bindings, devices_of(stored(harness, "a"))) == ({"a": "n1"}, ["n1/d0"])


async def test_wait_ends_when_the_claim_is_deleted():
    harness = on_a_fabric()
    await ask(harness, "a")
    await harness.delete(stored(harness, "a"))
    assert not harness.handle.ledger


def claiming(*requests):
    return lambda name: [resource_claim(name, *requests), pod_claiming(name)]


ROOM_FOR_TWO = pytest.mark.parametrize(
    ("slices", "member"),
    [
        pytest.param(card(*(part(f"d{n}", 15) for n in range(4))), claiming(), id="counters"),
        pytest.param(
            card(*(part(f"d{n}", 15) for n in range(4)), allNodes=True),
            claiming(),
            id="counters that nodes share",
        ),
        pytest.param(
            [resource_slice("n1", [shared("d")])], claiming(wish(capacity=TEN_GI)), id="shares"
        ),
        pytest.param(
            [resource_slice("far", [shared("d")], allNodes=True)],
            claiming(wish(capacity=TEN_GI)),
            id="shares that nodes share",
        ),
        pytest.param([resource_slice("n1", 2)], lambda name: [pod_wanting(name)], id="extended"),
    ],
)


@ROOM_FOR_TWO
async def test_what_if_has_room_for_two_as_the_cluster_does(slices, member):
    harness = cluster(*slices)
    made = [member(name) for name in "abc"]
    await harness.submit(*(claim for *claims, _ in made for claim in claims))
    pods = [
        Pod(pod | {"metadata": pod["metadata"] | {"uid": f"u{n}"}})
        for n, (*_, pod) in enumerate(made)
    ]
    what_if = harness.handle.what_if()
    assert [bool(what_if.place(pod)) for pod in pods] == [True, True, False]
    what_if.remove([what_if.added["u0"]])
    assert what_if.place(pods[2])

    await harness.submit(*(pod for *_, pod in made))
    assert list(harness.bindings) == ["a", "b"]


@ROOM_FOR_TWO
@pytest.mark.parametrize("size", [2, 3])
async def test_gang_evicts_only_if_there_are_devices_for_every_member(slices, member, size):
    gang = {
        "scheduling.moorage.dev/gang": "g",
        "scheduling.moorage.dev/gang-min-members": str(size),
    }
    victim = make_pod("victim", nodeName="n1", cpu="4")
    objects = [device_class(**SERVES_GPU), *slices, victim]
    harness = Harness("Coscheduling", nodes=[make_node("n1", cpu="4")], objects=objects)
    made = [member(name) for name in "abc"[:size]]
    for *_, pod in made:
        pod["metadata"]["annotations"] = gang
        pod["spec"] |= {"priority": 10, "overhead": {"cpu": "1"}}
    await harness.submit(*(obj for objs in made for obj in objs))
    await harness.advance(5)
    is_spared = bool(harness.cluster.find("Pod", "victim", "default"))
    assert (len(harness.bindings), is_spared) == ((2, False) if size == 2 else (0, True))
