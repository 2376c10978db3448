"""Extended resources that a DeviceClass serves."""

import pytest

from moorage import ApiError
from moorage.testing import Harness, make_node, make_pod
from plugins.builtin.tests.devices.builders import (
    GPU,
    MUST_ATTACH,
    SERVES_GPU,
    device,
    device_class,
    devices_of,
    pod_wanting,
    resource_slice,
)
from plugins.builtin.tests.volumes.builders import Hold, Land

STATUS = "extendedResourceClaimStatus"


def node(name, **allocatable):
    made = make_node(name, cpu="4")
    made["status"]["allocatable"] |= allocatable
    return made


def cluster(devices=1, *plugins, **options):
    objects = [device_class(**SERVES_GPU), resource_slice("n1", devices)]
    return Harness(*plugins, nodes=[node("n1")], objects=objects, **options)


def claims(harness):
    return harness.cluster.objects("ResourceClaim")


def status_of(harness, name="a"):
    return harness.cluster.find("Pod", name, "default")["status"].get(STATUS)


def container(name, count, resource=GPU, **fields):
    return {"name": name, "image": "app", "resources": {"limits": {resource: str(count)}}, **fields}


@pytest.mark.parametrize("resource", [GPU, "deviceclass.resource.kubernetes.io/gpu"])
async def test_claim_is_made_for_the_pod_and_named_in_its_status(resource):
    harness = cluster(2)
    await harness.submit(make_pod("a", containers=[container("app", 2, resource)]))
    (claim,) = claims(harness)
    assert (harness.bindings, devices_of(claim)) == ({"a": "n1"}, ["n1/d0", "n1/d1"])
    mapping = {
        "containerName": "app",
        "resourceName": resource,
        "requestName": "container-0-request-0",
    }
    name = claim["metadata"]["name"]
    assert status_of(harness) == {"resourceClaimName": name, "requestMappings": [mapping]}


@pytest.mark.parametrize(("advertised", "made"), [("1", 0), ("0", 1)])
async def test_node_that_advertises_the_resource_is_counted_as_ever(advertised, made):
    harness = cluster()
    await harness.submit(node("n1", **{GPU: advertised}), pod_wanting("a"), pod_wanting("b"))
    assert (list(harness.bindings), len(claims(harness))) == (["a"], made)
    assert ("cannot allocate" if made else f"Insufficient {GPU}") in harness.message("b")


async def test_init_containers_reuse_the_devices_of_later_containers():
    harness = cluster(4)
    inits = [
        container("side", 1, restartPolicy="Always"),
        container("big", 3),
        container("small", 2),
    ]
    await harness.submit(make_pod("a", initContainers=inits, containers=[container("app", 1)]))
    (claim,) = claims(harness)
    counts = {one["name"]: one["exactly"]["count"] for one in claim["spec"]["devices"]["requests"]}
    gets = {"side": set(), "big": set(), "small": set(), "app": set()}
    for mapping in status_of(harness)["requestMappings"]:
        gets[mapping["containerName"]].add(mapping["requestName"])
    assert [sum(map(counts.get, names)) for names in gets.values()] == [1, 3, 3, 1]
    assert len(devices_of(claim)) == 4
    assert gets["side"].isdisjoint(gets["big"] | gets["app"])


async def test_newer_of_two_classes_serves_the_resource():
    harness = cluster()
    await harness.advance(5)
    await harness.submit(device_class("newer", **SERVES_GPU), pod_wanting("a"))
    (request,) = claims(harness)[0]["spec"]["devices"]["requests"]
    assert request["exactly"]["deviceClassName"] == "newer"


async def test_without_dynamic_resources_the_node_lacks_the_resource():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}
    harness = cluster(config={"profiles": [profile]})
    await harness.submit(pod_wanting("a"))
    assert f"Insufficient {GPU}" in harness.message("a")


async def test_placeholder_does_not_land_where_it_would_hold_no_device():
    harness = cluster(1, Land)
    harness.handle.put_placeholder(pod_wanting("a", metadata={"uid": "hold"}))
    await harness.settle()
    assert not harness.handle.ledger


@pytest.mark.parametrize("obstacle", ["class", "cpu", "device plugin", "assumed device"])
async def test_pod_is_retried_when_the_obstacle_goes(obstacle):
    harness = cluster(2, Hold)
    rival = pod_wanting("rival", 2, labels={"hold": ""})
    before, after = {
        "class": (device_class(), device_class(**SERVES_GPU)),
        "cpu": (make_pod("rival", cpu="4"), None),
        "device plugin": (node("n1", **{GPU: "1"}), node("n1")),
        "assumed device": (rival, None),
    }[obstacle]
    await harness.submit(before)
    await harness.submit(make_pod("a", containers=[container("app", 2), container("b", 1, "cpu")]))
    assert "a" not in harness.bindings
    await (harness.submit(after) if after else harness.delete(before))
    await harness.advance(1)
    assert harness.bindings["a"] == "n1"


@pytest.mark.parametrize("fault", ["bind", "reply to create"])
async def test_failed_attempt_leaves_no_claim_and_no_status(fault):
    harness = cluster()
    create = harness.cluster.create

    async def lose_reply(kind, obj):
        harness.cluster.create = create
        await create(kind, obj)
        raise ApiError(0, "no reply")

    if fault == "bind":
        harness.cluster.fail_next_bind()
    else:
        harness.cluster.create = lose_reply
    await harness.submit(pod_wanting("a"))
    assert (harness.bindings, claims(harness), status_of(harness)) == ({}, [], None)
    await harness.advance(2)
    assert (harness.bindings, len(claims(harness))) == ({"a": "n1"}, 1)


async def test_claim_that_a_dead_scheduler_left_is_replaced():
    harness = cluster([device("slow") | MUST_ATTACH])
    await harness.submit(pod_wanting("a"))
    harness.cluster.disconnect()
    harness.cluster.apply(resource_slice("n1", 1))
    await harness.restart()
    await harness.advance(2)
    assert harness.bindings == {"a": "n1"}
    assert [devices_of(claim) for claim in claims(harness)] == [["n1/d0"]]
