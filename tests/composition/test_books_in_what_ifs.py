"""In a what-if, placed pods use up volumes, devices, zones and tasks; removed ones free them."""

import pytest

from moorage import Pod
from moorage.testing import Harness, make_pod
from plugins.builtin.tests.devices.builders import (
    device_class,
    devices_of,
    pod_claiming,
    resource_claim,
    resource_slice,
)
from plugins.builtin.tests.volumes.builders import (
    DRIVER,
    ZONE,
    Hold,
    bound_pair,
    claim,
    csi_node,
    pod_with,
    storage_class,
    volume,
    zoned_nodes,
)
from plugins.numa.tests.topologies import PLUGIN as NUMA
from plugins.numa.tests.topologies import binding, cnr, nrt
from plugins.sandbox.tests.sandboxes import sandbox

PLUGINS = ("Coscheduling", NUMA, "BatchSandbox", Hold)
GANG = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "2"}
STATIC = [storage_class(), claim("a"), claim("b")]
GPUS = [device_class(), resource_claim("a"), resource_claim("b")]
ON_N1 = {"nodeSelector": {ZONE: "a"}}


def mounting(name, **more):
    return pod_with(name, name, **more)


def sharing_a_volume(name, **more):
    return pod_with(name, "a", **more)


def sharing_a_device(name, **more):
    return pod_claiming(name, "a", **more)


def with_a_disk(name, **more):
    disk = {"name": "disk", "gcePersistentDisk": {"pdName": "one"}}
    return make_pod(name, volumes=[disk], **ON_N1, **more)


def aligned(name, **more):
    return binding(name, 3, **ON_N1, **more)


def with_a_task(name, labels=None, **more):
    labels = {"batch-sandbox.sandbox.opensandbox.io/name": "job", **(labels or {})}
    return make_pod(name, labels=labels, **more)


ENOUGH_FOR_ONE = pytest.mark.parametrize(
    ("objects", "build"),
    [
        pytest.param([*STATIC, volume("v")], mounting, id="volume"),
        pytest.param([*GPUS, resource_slice("n1", 1)], pod_claiming, id="local device"),
        pytest.param([*GPUS, resource_slice("f", 1, allNodes=True)], pod_claiming, id="pool"),
        pytest.param(
            [*bound_pair("a"), *bound_pair("b"), csi_node("n1", 1), csi_node("n2", 0)],
            mounting,
            id="attachment slot",
        ),
        pytest.param(bound_pair("a", mode="ReadWriteOncePod"), sharing_a_volume, id="claim"),
        pytest.param([], with_a_disk, id="inline disk"),
        pytest.param([cnr(4, 2)], aligned, id="Katalyst zone"),
        pytest.param([nrt(4, 2)], aligned, id="kubelet zone"),
        pytest.param([sandbox(1)], with_a_task, id="task"),
    ],
)


async def scene(objects, **options):
    harness = Harness(*PLUGINS, nodes=zoned_nodes(), objects=objects, **options)
    await harness.settle()
    return harness


def pending(raw):
    return Pod(raw | {"metadata": raw["metadata"] | {"uid": f"new-{raw['metadata']['name']}"}})


def fits(what_if, pod):
    return [name for name in ("n1", "n2") if what_if.fork().place(pod, within=[name])]


@ENOUGH_FOR_ONE
async def test_placed_pod_uses_it_up_in_that_what_if_alone(objects, build):
    harness = await scene(objects)
    a, b = pending(build("a")), pending(build("b"))
    what_if = harness.handle.what_if()
    before, earlier_fork = fits(what_if, b), what_if.fork()
    assert what_if.place(a)
    assert what_if.place(b) is None
    assert fits(earlier_fork, b) == before != []
    what_if.remove([a])
    assert fits(what_if, b) == before
    await harness.submit(build("b"))
    assert harness.handle.ledger


@ENOUGH_FOR_ONE
async def test_removed_pod_frees_what_it_had_reserved(objects, build):
    harness = await scene(objects)
    await harness.submit(build("a", labels={"hold": ""}))
    b, what_if = pending(build("b")), harness.handle.what_if()
    assert fits(what_if, b) == []
    what_if.remove(harness.handle.waiting_pods.values())
    assert what_if.place(b)
    assert all(harness.verdicts(build("b")).values())


@ENOUGH_FOR_ONE
async def test_nobody_is_evicted_for_a_gang_that_needs_two(objects, build):
    victims = [make_pod(f"low-{name}", cpu=8, node=name) for name in ("n1", "n2")]
    harness = await scene([*objects, *victims])
    members = [build(name, priority=9, annotations=GANG) for name in "ab"]
    for member in members:
        member["spec"]["containers"].append(make_pod(cpu="100m")["spec"]["containers"][0])
    await harness.submit(*members)
    await harness.advance(5)
    assert not any(pod.terminating for pod in harness.handle.pods.values())
    assert len(harness.handle.ledger) == 2
    assert "found room for 0 of 2" in harness.message("a")


@pytest.mark.parametrize(
    ("objects", "build"),
    [
        pytest.param(
            [*STATIC, volume("v1", on="n1"), volume("v2", on="n2")],
            sharing_a_volume,
            id="matched volume",
        ),
        pytest.param([*STATIC, volume("v", labels={ZONE: "b"})], sharing_a_volume, id="its zone"),
        pytest.param(
            [storage_class(provisioner=DRIVER), claim("a")], sharing_a_volume, id="new volume"
        ),
        pytest.param(
            [*GPUS, resource_slice("n1", 1), resource_slice("n2", 1)], sharing_a_device, id="device"
        ),
    ],
)
async def test_first_pod_ties_a_shared_claim_to_its_place(objects, build):
    what_if = (await scene(objects)).handle.what_if()
    a, b, c = (pending(build(name)) for name in "abc")
    assert what_if.place(a, within=["n2"])
    assert fits(what_if, b) == ["n2"]
    what_if.place(b)
    what_if.remove([a])
    assert fits(what_if, c) == ["n2"]
    what_if.remove([b])
    assert fits(what_if, c) == ["n1", "n2"]


async def test_matched_volume_takes_an_attachment_slot():
    harness = await scene([*STATIC, volume("v"), *bound_pair("c"), csi_node("n1", 1)])
    what_if = harness.handle.what_if()
    assert what_if.place(pending(mounting("a")), within=["n1"])
    assert fits(what_if, pending(mounting("c"))) == ["n2"]
    assert fits(what_if, pending(sharing_a_volume("b"))) == ["n1", "n2"]


async def test_written_allocation_outlasts_its_pod():
    harness = await scene([*GPUS, resource_slice("n1", 1), pod_claiming("a")])
    what_if = harness.handle.what_if()
    what_if.remove(harness.handle.pods.values())
    assert len(what_if.removed) == 1
    assert fits(what_if, pending(pod_claiming("b"))) == []


async def test_placed_pod_keeps_its_zone_when_another_goes():
    harness = await scene([cnr(4, 4), binding("first", 3, **ON_N1), binding("small", 1, **ON_N1)])
    what_if = harness.handle.what_if()
    assert what_if.place(pending(binding("a", 2, **ON_N1)))
    what_if.remove(pod for pod in harness.handle.pods.values() if pod.name == "first")
    assert fits(what_if, pending(binding("b", 4, **ON_N1))) == []
    assert fits(what_if, pending(binding("b", 3, **ON_N1))) == ["n1"]


async def test_gang_spreads_out_where_a_reserved_node_is_closed():
    members = [binding(name, 1, annotations=GANG) for name in "ab"]
    packing = {"scoringStrategy": {"type": "MostAllocated"}}
    args = {NUMA: {"discardReservedNodes": True, **packing}, "NodeResourcesFit": packing}
    harness = await scene([cnr(4, 4), cnr(4, 4, name="n2")], args=args)
    what_if = harness.handle.what_if()
    assert what_if.place(pending(members[0]), within=["n1"])
    assert fits(what_if, pending(members[1])) == ["n2"]
    await harness.submit(*members)
    assert sorted(harness.bindings.values()) == ["n1", "n2"]


async def test_stranded_claim_is_freed_for_a_gang_but_not_by_explain():
    harness = await scene([*GPUS, resource_slice("n1", 1), pod_claiming("first", "a")])
    stored = harness.cluster.find("ResourceClaim", "a", "default")
    stranded = stored | {"status": {"allocation": stored["status"]["allocation"]}}
    await harness.submit(stranded, resource_slice("n2", 2))
    members = [pod_claiming(name, nodeSelector={ZONE: "b"}, annotations=GANG) for name in "ab"]
    harness.explain(pod_claiming("a", nodeSelector={ZONE: "b"}))
    await harness.settle()
    assert devices_of(harness.cluster.find("ResourceClaim", "a", "default")) == ["n1/d0"]
    await harness.submit(*members)
    await harness.advance(5)
    assert harness.bindings == {"first": "n1", "a": "n2", "b": "n2"}


async def test_restart_keeps_a_plan_that_works_in_one_order_only():
    """The small member would take the large zone if it came first."""
    harness = await scene([cnr(4, 2), make_pod("low", cpu=8, node="n1")])
    harness.cluster.termination_seconds = 30
    sizes = {"small": 2, "large": 4}
    await harness.submit(
        *[binding(name, cpu, priority=9, annotations=GANG, **ON_N1) for name, cpu in sizes.items()]
    )
    written = harness.cluster.objects("Pod")
    await harness.restart()
    assert harness.cluster.objects("Pod") == written
    await harness.advance(30)
    assert harness.bindings == {"small": "n1", "large": "n1"}
