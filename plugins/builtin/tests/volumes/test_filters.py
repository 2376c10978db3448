"""VolumeZone, VolumeRestrictions and NodeVolumeLimits as pods and storage objects come and go."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moorage.testing import Harness, make_node, make_pod
from plugins.builtin.tests.volumes.builders import (
    DRIVER,
    ZONE,
    bound_pair,
    claim,
    csi_node,
    make,
    pod_with,
    storage_class,
    volume,
    zoned_nodes,
)

TOO_MANY = "node(s) exceed max volume count"
IN_USE = "ReadWriteOncePod access mode already in-use by another pod"


def attachment(volume_name, node):
    source = {"persistentVolumeName": volume_name}
    spec = {"attacher": DRIVER, "nodeName": node, "source": source}
    return make("VolumeAttachment", f"{volume_name}-{node}", spec=spec)


@pytest.mark.parametrize(
    ("labels", "feasible"),
    [
        pytest.param({ZONE: "a"}, ["bare", "n1"], id="one zone"),
        pytest.param({ZONE: "a__b"}, ["bare", "n1", "n2"], id="several zones"),
        pytest.param(
            {"failure-domain.beta.kubernetes.io/zone": "b"}, ["bare", "n2"], id="beta key"
        ),
        pytest.param({"topology.kubernetes.io/region": "r"}, ["bare"], id="label is absent"),
    ],
)
def test_volume_labels_restrict_nodes_that_have_topology(labels, feasible):
    nodes = [*zoned_nodes(), make_node("bare")]
    harness = Harness(nodes=nodes, objects=bound_pair("data", labels=labels))
    assert sorted(harness.explain(pod_with("db", "data")).feasible) == feasible


async def test_exclusive_claim_passes_on_when_its_pod_goes():
    harness = Harness(nodes=zoned_nodes(), objects=bound_pair("data", mode="ReadWriteOncePod"))
    await harness.submit(pod_with("first", "data"), pod_with("second", "data"))
    assert list(harness.bindings) == ["first"]
    assert IN_USE in harness.message("second")
    await harness.delete(pod_with("first", "data"))
    await harness.advance(1)
    assert list(harness.bindings) == ["second"]


async def test_exclusive_claim_is_won_by_preempting_its_user_and_nobody_else():
    placed = [
        pod_with("user", "data", node="n2"),
        make_pod("a", node="n1"),
        make_pod("b", node="n2"),
    ]
    objects = [*bound_pair("data", mode="ReadWriteOncePod"), *placed]
    harness = Harness(nodes=zoned_nodes(), objects=objects)
    urgent = pod_with("urgent", "data", priority=10)
    plan = harness.explain(urgent).preemption
    assert (plan.node_name, [victim.name for victim in plan.victims]) == ("n2", ["user"])
    await harness.submit(urgent)
    await harness.advance(2)
    assert harness.bindings == {"urgent": "n2"}


@pytest.mark.parametrize(
    ("objects", "nominee", "reason"),
    [
        (bound_pair("data", mode="ReadWriteOncePod"), "data", IN_USE),
        ([*bound_pair("data"), *bound_pair("other"), csi_node("n1", 1)], "other", TOO_MANY),
    ],
)
def test_nominated_pod_counts_on_its_node(objects, nominee, reason):
    waiting = pod_with("urgent", nominee, priority=10, status={"nominatedNodeName": "n1"})
    harness = Harness(nodes=zoned_nodes(), objects=[*objects, waiting])
    assert reason in harness.verdicts(pod_with("db", "data"))["n1"].message


async def test_inline_disk_has_one_writer_on_a_node():
    def writer(name, **fields):
        disk = {"name": "disk", "gcePersistentDisk": {"pdName": "pd"}}
        return make_pod(name, volumes=[disk], **fields)

    harness = Harness(nodes=[make_node()], objects=[writer("first", node="n1")])
    await harness.submit(writer("second"))
    assert "node(s) had no available disk" in harness.message("second")
    victims = harness.explain(writer("urgent", priority=1)).preemption.victims
    assert [victim.name for victim in victims] == ["first"]
    await harness.delete(writer("first"))
    await harness.advance(1)
    assert harness.bindings == {"second": "n1"}


async def test_attach_limit_counts_each_volume_once_and_until_it_is_detached():
    objects = [*bound_pair("a"), *bound_pair("b"), csi_node("n1", 1)]
    harness = Harness(nodes=[make_node()], objects=objects)
    await harness.submit(pod_with("a1", "a"), pod_with("a2", "a"), pod_with("b", "b"))
    await harness.submit(attachment("a", "n1"))
    assert list(harness.bindings) == ["a1", "a2"]

    await harness.delete(pod_with("a1", "a"), pod_with("a2", "a"))
    await harness.advance(10)
    assert TOO_MANY in harness.message("b")

    await harness.delete(attachment("a", "n1"))
    await harness.advance(10)
    assert harness.bindings == {"b": "n1"}


def test_preemption_frees_an_attachment_slot():
    placed = [pod_with("user", "a", node="n1"), make_pod("bystander", node="n1")]
    objects = [*bound_pair("a"), *bound_pair("b"), csi_node("n1", 1), *placed]
    harness = Harness(nodes=[make_node()], objects=objects)
    victims = harness.explain(pod_with("urgent", "b", priority=1)).preemption.victims
    assert [victim.name for victim in victims] == ["user"]


names, node_names = st.sampled_from("abc"), st.sampled_from(["n1", "n2"])
storage_objects = st.one_of(
    st.builds(
        lambda n, handle: volume(n, csi={"driver": DRIVER, "volumeHandle": handle}), names, names
    ),
    st.builds(lambda n, to: claim(n, volumeName=to), names, names | st.just("")),
    st.builds(lambda used, node: pod_with(used + node, used, node=node), names, node_names),
    st.builds(csi_node, node_names, st.integers(0, 2)),
    st.builds(attachment, names, node_names),
    st.builds(storage_class, st.just("local"), st.sampled_from([DRIVER, "other.example.com"])),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.tuples(storage_objects, st.integers(0, 3)), min_size=15, max_size=30))
def test_kept_limit_answers_never_go_stale(changes):
    start = [csi_node("n1", 1), csi_node("n2", 1), storage_class("local", DRIVER)]
    start += [claim(name) for name in "abc"]
    harness = Harness("NodeVolumeLimits", defaults=False, nodes=zoned_nodes(), objects=start)
    probes = [pod_with("probe", *claims) for claims in ("a", "b", "c", "ab")]
    for obj, dice in changes:
        stored = harness.cluster.apply(obj)
        if not dice:
            harness.cluster.remove(stored)
        answers = [harness.verdicts(probe) for probe in probes]
    kinds = {obj["kind"] for obj in start} | {obj["kind"] for obj, _ in changes}
    final = [obj for kind in sorted(kinds) for obj in harness.cluster.objects(kind)]
    fresh = Harness("NodeVolumeLimits", defaults=False, nodes=zoned_nodes(), objects=final)
    assert answers == [fresh.verdicts(probe) for probe in probes]


def driver(required):
    return make("CSIDriver", DRIVER, spec={"preventPodSchedulingIfMissing": required})


@pytest.mark.parametrize(
    "remedy", [csi_node("n1", None), driver(False)], ids=["installed", "waived"]
)
async def test_a_driver_can_demand_to_be_installed(remedy):
    others = make("CSINode", "n2", spec={"drivers": [{"name": "other", "nodeID": "n2"}]})
    harness = Harness(nodes=zoned_nodes(), objects=[others, *bound_pair("data")])
    assert harness.verdicts(pod_with("db", "data")) == {"n1": None, "n2": None}

    await harness.submit(driver(True), pod_with("db", "data"), make_pod("plain"))
    assert f"2 {DRIVER} CSI driver is not installed on the node" in harness.message("db")
    await harness.submit(remedy)
    await harness.advance(1)
    assert harness.bindings.keys() == {"db", "plain"}
