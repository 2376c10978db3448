"""Which pods fit which zones, on a node where nothing is in flight."""

import json

import pytest

from moorage import Code
from moorage.testing import Harness, make_pod
from plugins.numa.tests.topologies import (
    GPU,
    PLUGIN,
    RUNNING,
    ZONES,
    annotations_of,
    binding,
    cnr,
    container,
    exclusive,
    guaranteed,
    harness,
    message,
    node,
    nrt,
    refusal,
    shared,
)

CONTAINER, POD = "cannot align container", "cannot align pod"
UNBOUND = "Katalyst does not run dedicated_cores without numa_binding"
ONE_GPU_EACH = [{"cpu": 4, GPU: 1}, {"cpu": 4, GPU: 1}]
SINGLE = "SingleNUMANodeContainerLevel"


def with_init(*inits, cpu=1):
    return guaranteed("p", cpu, initContainers=list(inits))


def with_pod_level(pod):
    return pod | {"spec": pod["spec"] | {"resources": {"limits": {"cpu": "8", "memory": "1Gi"}}}}


def spread(cpu, **settings):
    keys = {f"katalyst.kubewharf.io/{key}": value for key, value in settings.items()}
    return binding(
        "p", cpu, annotations={"katalyst.kubewharf.io/cpu_enhancement": json.dumps(keys)}
    )


def restricted(*zones, **more):
    return nrt(*zones, policy="restricted", **more)


def with_deprecated_policy(report, policy):
    return report | {"topologyPolicies": [policy]}


KUBELET_CASES = {
    "fits one zone": (nrt(4, 4), guaranteed("p", 4), None),
    "fits only both zones together": (nrt(4, 4), guaranteed("p", 5), CONTAINER),
    "available counts, not allocatable": (nrt((8, 2), (8, 3)), guaranteed("p", 4), CONTAINER),
    "cpu and memory need the same zone": (
        nrt({"cpu": 8, "memory": "1Mi"}, 1),
        guaranteed("p", 4),
        CONTAINER,
    ),
    "hugepages are aligned": (
        nrt({"cpu": 8, "hugepages-2Mi": "2Mi"}),
        guaranteed("p", 1, resources={"hugepages-2Mi": "4Mi"}),
        CONTAINER,
    ),
    "the memory manager is off": (nrt({"cpu": 8, "memory": None}), guaranteed("p", 1), None),
    "the CPU manager is off": (nrt(0, 0), guaranteed("p", 8), None),
    "a full zone still lists its cpus": (nrt((8, 0)), guaranteed("p", 1), CONTAINER),
    "fractional cpus are not pinned": (nrt(4, 4), guaranteed("p", "5500m"), None),
    "nor summed": (nrt(4, 4, scope="pod"), guaranteed("p", 4, "100m"), None),
    "but their memory is": (
        nrt(4, 4),
        guaranteed("p", "100m", resources={"memory": "65Gi"}),
        CONTAINER,
    ),
    "pod-level resources pin nothing": (nrt(4, 4), with_pod_level(guaranteed("p", 8)), None),
    "but devices": (
        nrt(*ONE_GPU_EACH),
        with_pod_level(guaranteed("p", 1, resources={GPU: 2})),
        CONTAINER,
    ),
    "an init container's cpus fix the zone": (
        nrt(2, 8),
        with_init(container(1, "a"), cpu=4),
        CONTAINER,
    ),
    "and so do its devices": (
        nrt({"cpu": 1, GPU: 1}, {"cpu": 8, GPU: 1}),
        guaranteed("p", 4, resources={GPU: 1}, initContainers=[container("100m", "a", **{GPU: 1})]),
        CONTAINER,
    ),
    "its memory does not": (nrt(2, 8), with_init(container("100m", "a"), cpu=4), None),
    "nor cpus that are reused": (
        nrt(2, 8),
        guaranteed("p", 1, 4, initContainers=[container(1, "a")]),
        None,
    ),
    "containers may take a zone each": (nrt(4, 4), guaranteed("p", 3, 3), None),
    "containers do not count one space twice": (nrt(4, 2), guaranteed("p", 3, 3), CONTAINER),
    "containers take the lowest zone, not the best": (nrt(4, 2), guaranteed("p", 2, 4), CONTAINER),
    "pod scope wants them together": (nrt(4, 4, scope="pod"), guaranteed("p", 3, 3), POD),
    "pod scope fits the sum": (nrt(4, 6, scope="pod"), guaranteed("p", 3, 3), None),
    "pod scope leaves out overhead": (
        nrt(4, scope="pod"),
        guaranteed("p", 4, overhead={"cpu": "1"}),
        None,
    ),
    "pod scope takes the largest init container": (
        nrt(4, scope="pod"),
        with_init(container(4, "a"), container(4, "b"), cpu=4),
        None,
    ),
    "init containers are checked alone": (
        nrt(4),
        with_init(container(4, "a"), container(4, "b"), cpu=4),
        None,
    ),
    "init container too large": (
        nrt(4, 4),
        with_init(container(5, "a")),
        "cannot align init container",
    ),
    "sidecar too large": (
        nrt(4, 4),
        with_init(container(5, "a", sidecar=True)),
        "cannot align sidecar container",
    ),
    "a sidecar keeps its room": (
        nrt(4),
        with_init(container(2, "a", sidecar=True), cpu=3),
        CONTAINER,
    ),
    "best effort": (nrt(0, 0), make_pod("p"), None),
    "burstable cpu and memory": (nrt(1, 1), make_pod("p", cpu=8, memory="100Gi"), None),
    "one burstable container makes the pod so": (
        nrt(1),
        with_init({"name": "a", "image": "pause:3"}, cpu=8),
        None,
    ),
    "burstable devices fit": (nrt(*ONE_GPU_EACH), make_pod("p", cpu=8, resources={GPU: 1}), None),
    "burstable devices": (nrt(*ONE_GPU_EACH), make_pod("p", cpu=1, resources={GPU: 2}), CONTAINER),
    "best-effort devices": (nrt(*ONE_GPU_EACH), make_pod("p", resources={GPU: 2}), CONTAINER),
    "device and cpus in different zones": (
        nrt({"cpu": 1, GPU: 1}, 8),
        guaranteed("p", 4, resources={GPU: 1}),
        CONTAINER,
    ),
    "zero request": (nrt({"cpu": 1, GPU: 0}, 4), guaranteed("p", 4, resources={GPU: 0}), None),
    "storage is host-level": (
        nrt(4),
        guaranteed("p", 4, resources={"ephemeral-storage": "1Gi"}),
        None,
    ),
    "an unlisted device is host-level": (nrt(4), guaranteed("p", 4, resources={GPU: 2}), None),
    "policy none": (nrt(1, policy="none"), guaranteed("p", 8), None),
    "policy best-effort": (nrt(1, policy="best-effort"), guaranteed("p", 8), None),
    "restricted wants one zone if one could do": (
        restricted((8, 4), (8, 4)),
        guaranteed("p", 6),
        CONTAINER,
    ),
    "and allows more if not": (
        restricted(*[{"cpu": 4, "memory": None}] * 2),
        guaranteed("p", 6),
        None,
    ),
    "but only as many for every resource": (restricted(4, 4), guaranteed("p", 6), CONTAINER),
    "as here": (restricted(4, 4), guaranteed("p", 6, resources={"memory": "100Gi"}), None),
    "memory spans only idle zones": (
        restricted(4, {"cpu": 4, "memory": ("64Gi", "63Gi")}),
        guaranteed("p", 6, resources={"memory": "100Gi"}),
        CONTAINER,
    ),
    "deprecated restricted": (
        with_deprecated_policy(nrt((8, 4), (8, 4), policy=None), "RestrictedPodLevel"),
        guaranteed("p", 3, 3),
        POD,
    ),
    "no policy": (nrt(1, policy=None), guaranteed("p", 8), None),
    "deprecated policy": (
        with_deprecated_policy(nrt(4, 4, policy=None), "SingleNUMANodePodLevel"),
        guaranteed("p", 3, 3),
        POD,
    ),
    "attributes override it": (
        with_deprecated_policy(nrt(4, 4, scope="container"), "BestEffortPodLevel"),
        guaranteed("p", 3, 3, 3),
        CONTAINER,
    ),
    "report of another node": (nrt(1, name="n2"), guaranteed("p", 8), None),
    "exclusive wants an idle zone": (nrt((8, 7), (8, 7)), exclusive("p", 1), CONTAINER),
    "exclusive finds one": (nrt((8, 7), 8), exclusive("p", 1, 1), None),
}

KATALYST_CASES = {
    "binding fits one zone": (cnr(4, 4), binding("p", 4), None),
    "binding never spans": (cnr(4, 4), binding("p", 5), CONTAINER),
    "only the main container": (cnr(4, 4), binding("p", 4, 16), None),
    "the main container may be named": (
        cnr(4, 4),
        binding("p", 4, 16, annotations={"kubernetes.io/main-container-name": "c1"}),
        CONTAINER,
    ),
    "exclusive spans under Numeric": (cnr(4, 4), exclusive("p", 7), None),
    "but not under SingleNUMANode": (cnr(4, 4, policy=SINGLE), exclusive("p", 7), CONTAINER),
    "exclusive spans sockets when one is too small": (cnr(4, 4, 4, 4), exclusive("p", 12), None),
    "more than all zones": (cnr(4, 4), exclusive("p", 9), CONTAINER),
    "memory decides the span too": (
        cnr(4, 4),
        exclusive("p", 1, resources={"memory": "100Gi"}),
        None,
    ),
    "unaligned devices spill under Numeric": (
        cnr(*ONE_GPU_EACH),
        binding("p", 2, resources={GPU: 2}),
        None,
    ),
    "as far as there are any": (cnr(*ONE_GPU_EACH), binding("p", 2, resources={GPU: 3}), CONTAINER),
    "devices do not spill under SingleNUMANode": (
        cnr(*ONE_GPU_EACH, policy=SINGLE),
        binding("p", 2, resources={GPU: 2}),
        CONTAINER,
    ),
    "guaranteed is not enough": (cnr(1, policy=SINGLE), guaranteed("p", 8), None),
    "dedicated is not enough": (cnr(1), binding("p", 8, enhancement="{}"), UNBOUND),
    "binding false": (cnr(1), binding("p", 8, enhancement='{"numa_binding": "false"}'), UNBOUND),
    "exclusive needs binding": (
        cnr(1),
        binding("p", 8, enhancement='{"numa_exclusive": "true"}'),
        UNBOUND,
    ),
    "a shared pod is bound too": (cnr(4, 4), shared("p", 5), CONTAINER),
    "with all its containers": (cnr(4, 4), shared("p", 3, "1500m"), CONTAINER),
    "and fits one zone": (cnr(4, 4), shared("p", 3, "500m"), None),
    "a reclaimed pod is not": (
        cnr(1),
        binding("p", 8, annotations={"katalyst.kubewharf.io/qos_level": "reclaimed_cores"}),
        None,
    ),
    "numa_number spans": (cnr(4, 4), spread(6, numa_number="2"), None),
    "no further": (cnr(4, 4, 4), spread(9, numa_number="2"), CONTAINER),
    "nor beyond the node": (cnr(4, 4), spread(1, numa_number="3"), CONTAINER),
    "nor under SingleNUMANode": (cnr(4, 4, policy=SINGLE), spread(6, numa_number="2"), CONTAINER),
    "numa_ids names the zones": (cnr(8, 2, 2), spread(4, numa_ids="1-2"), None),
    "and no others will do": (cnr(8, 2, 2), spread(4, numa_ids="1"), CONTAINER),
    **{
        f"policy {policy}": (cnr(1, policy=policy), exclusive("p", 8), None)
        for policy in ("None", "RestrictedContainerLevel", "BestEffortPodLevel", "NumericPodLevel")
    },
}

NATIVE_CASES = {
    "whole cpus": (cnr(4, 4, policy=SINGLE), guaranteed("p", 5), CONTAINER),
    "every container": (cnr(4, 2, policy=SINGLE), guaranteed("p", 3, 3), CONTAINER),
    "pod level": (cnr(4, 4, policy="SingleNUMANodePodLevel"), guaranteed("p", 3, 3), POD),
    "fractional cpus": (cnr(4, 4, policy=SINGLE), guaranteed("p", "5500m"), None),
    "whole cpus beside a fraction": (
        cnr(4, 4, policy=SINGLE),
        guaranteed("p", 5, "100m"),
        CONTAINER,
    ),
    "Numeric": (cnr(4, 4), guaranteed("p", 5), None),
}


def cases(table):
    return pytest.mark.parametrize(("report", "pod", "want"), table.values(), ids=table)


@cases(KUBELET_CASES)
def test_node_resource_topology(report, pod, want):
    assert refusal(harness(report), pod) == want


@cases(KATALYST_CASES)
def test_custom_node_resource(report, pod, want):
    assert refusal(harness(report), pod) == want


@cases(NATIVE_CASES)
def test_native_policy(report, pod, want):
    assert refusal(harness(report, resourcePluginPolicy="native"), pod) == want


def test_resource_that_the_node_lacks_fails_and_is_open_to_preemption():
    h = Harness(PLUGIN, nodes=[node(resources={})], objects=[nrt(4)], defaults=False)
    status = h.verdicts(guaranteed("p", 1, resources={GPU: 1}))["n1"]
    assert (status.code, status.message) == (
        Code.UNSCHEDULABLE,
        f"{CONTAINER}: no {GPU} in any zone",
    )


@pytest.mark.parametrize(
    ("report", "pod", "want"),
    [
        (nrt(4, 4), guaranteed("p", 5), "too little cpu in zones 0,1"),
        (
            nrt({"cpu": 8, "memory": "1Mi"}, 1),
            guaranteed("p", 4),
            "too little memory in zone 0 and too little cpu in zone 1",
        ),
        (
            nrt(2, 8),
            with_init(container(1, "a"), cpu=4),
            "too little cpu in zone 0 (fixed by an init container)",
        ),
        (restricted(4, 4), guaranteed("p", 6), "cpu needs 2 and memory needs 1 of the zones"),
        (cnr(4, 4, 4), spread(9, numa_number="2"), "too little cpu for a set of 2 in zones 0,1"),
        (nrt((8, 7)), exclusive("p", 1), "cpu already in use in zone 0"),
    ],
)
def test_refusal_names_the_resource_and_the_zone(report, pod, want):
    assert message(harness(report), pod) == f"{CONTAINER}: {want}"


def running(pod):
    return pod | {"spec": pod["spec"] | {"nodeName": "n1"}, "status": RUNNING}


@pytest.mark.parametrize(
    ("busy", "cpus", "want"),
    [
        pytest.param([0], 8, None, id="the other socket is idle"),
        pytest.param([0, 2], 8, CONTAINER, id="idle zones are in different sockets"),
        pytest.param([0, 2], 4, None, id="one idle zone will do"),
        pytest.param([0, 1, 2, 3], 1, CONTAINER, id="none is idle"),
        pytest.param([1], 12, None, id="three zones must cross sockets anyway"),
    ],
)
def test_exclusive_pod_needs_idle_zones_in_one_socket(busy, cpus, want):
    others = {zone: running(binding(f"other-{zone}", 1)) for zone in busy}
    report = cnr(4, 4, 4, 4, given=[(pod, zone, 1) for zone, pod in others.items()])
    assert refusal(harness(report, *others.values()), exclusive("p", cpus)) == want


def test_exclusive_pod_spans_no_more_zones_than_capacity_calls_for():
    other = running(binding("other", 1))
    h = harness(cnr(8, 4, 4, per_socket=3, given=[(other, 0, 1)]), other)
    assert refusal(h, exclusive("p", 8)) == CONTAINER


@pytest.mark.parametrize(
    ("other", "policy", "want"),
    [
        pytest.param(binding("other", 3), "dynamic", CONTAINER, id="dedicated pod counts"),
        pytest.param(shared("other", 3), "dynamic", CONTAINER, id="bound shared pod counts"),
        pytest.param(guaranteed("other", 0), "dynamic", None, id="unbound pod does not"),
        pytest.param(None, "dynamic", None, id="pod that has left does not"),
        pytest.param(guaranteed("other", 3), "native", CONTAINER, id="native counts any pod"),
        pytest.param(None, "native", CONTAINER, id="native counts an unknown one"),
    ],
)
def test_whose_allocations_count(other, policy, want):
    report = cnr(4, policy=SINGLE, given=[(guaranteed("other", 3), 0, 3)])
    h = harness(report, *([running(other)] if other else []), resourcePluginPolicy=policy)
    assert refusal(h, binding("p", 2)) == want


@pytest.mark.parametrize("build", [exclusive, binding, shared])
@pytest.mark.parametrize(("ordinary", "fits"), [(4, True), ("4100m", False)])
def test_katalyst_keeps_enough_zones_for_ordinary_pods(build, ordinary, fits):
    h = harness(cnr(4, 4), make_pod("web", cpu=ordinary, node="n1", status=RUNNING))
    want = None if fits else f"{CONTAINER}: cpu kept for unbound pods in zones 0,1"
    assert message(h, build("p", 1)) == want


async def test_zone_that_is_bound_already_is_not_kept_for_ordinary_pods():
    first, web = running(binding("first", 1)), make_pod("web", cpu=3, node="n1", status=RUNNING)
    h = harness(cnr(4, 4, given=[(first, 1, 1)]), first, web)
    await h.submit(binding("a", 3), binding("b", 1))
    assert list(h.bindings) == ["a"]
    assert annotations_of(h, "a")[ZONES] == "1"
    await h.delete(web)
    await h.advance(seconds=10)
    assert "b" in h.bindings


async def test_shared_pods_are_spread_over_the_zones():
    h = harness(cnr(4, 4))
    await h.submit(shared("a", 1), shared("b", 1), binding("c", 4))
    assert [annotations_of(h, name)[ZONES] for name in h.bindings] == ["0", "1"]


def test_overdrawn_zone_is_empty_and_takes_nothing_from_the_next():
    other = running(binding("other", 9))
    assert refusal(harness(cnr(4, 4, given=[(other, 0, 9)]), other), binding("p", 4)) is None


def test_only_numa_children_of_sockets_are_zones():
    report = cnr(2, 16, per_socket=1)
    small, large = report["status"]["topologyZone"]
    small["children"].append(large["children"][0] | {"type": "NIC", "name": "eth0"})
    report["status"]["topologyZone"] = [small, large["children"][0]]
    assert refusal(harness(report), binding("p", 4)) == CONTAINER


def test_only_zones_of_type_node_count():
    report = nrt(2, 16)
    report["zones"][1] |= {"type": "Socket", "name": "socket-0"}
    assert refusal(harness(report), guaranteed("p", 4)) == CONTAINER


async def test_aligned_resources_say_what_an_exclusive_pod_takes_whole():
    h = harness(cnr({"cpu": 8, GPU: 2}), alignedResources=[GPU])
    await h.submit(exclusive("first", 2, resources={GPU: 1}))
    assert refusal(h, binding("p", 1, resources={GPU: 1})) == CONTAINER
    assert refusal(h, binding("p", 6)) is None


def test_both_reports_of_a_node_must_agree():
    h = harness(cnr(4, 4), nrt(6, 6))
    assert refusal(h, guaranteed("p", 5)) is None
    assert refusal(h, guaranteed("p", 7)) == CONTAINER
    assert refusal(h, binding("p", 5)) == CONTAINER


async def test_pod_that_fits_no_zone_stays_pending_until_a_report_is_added():
    h = harness(nrt(4, 4), nrt(5, 5, name="n0"), nodes=("n0", "n1"))
    await h.submit(guaranteed("p", 6))
    assert h.bindings == {}
    assert h.message("p").startswith(f"0/2 nodes are available: 2 {CONTAINER}: too little cpu in")

    await h.submit(nrt(4, 4, name="n2"), nrt(8, name="n3"), node("n2"), node("n3"))
    await h.advance(seconds=10)
    assert h.bindings == {"p": "n3"}


def test_reports_that_come_and_go_after_start_are_obeyed():
    h = harness()
    assert refusal(h, guaranteed("p", 6)) is None
    h.cluster.apply(nrt(4, 4))
    assert refusal(h, guaranteed("p", 6)) == CONTAINER
    h.cluster.remove(nrt(4, 4))
    assert refusal(h, guaranteed("p", 6)) is None
