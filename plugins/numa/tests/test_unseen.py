"""What a kubelet keeps or refuses, though no report shows it."""

import pytest

from plugins.numa.tests.topologies import (
    PENDING,
    RUNNING,
    ZONES,
    binding,
    cnr,
    container,
    guaranteed,
    harness,
    largest_fit,
    message,
    nrt,
    refusal,
    set_phase,
)

UNPACK = [container(8, "unpack")]
REJECTED = "node(s) rejected a pod like this with "


@pytest.mark.parametrize("scope", ["container", "pod"])
async def test_init_containers_surplus_is_kept_until_the_pod_goes(scope):
    h = harness(nrt(16, 4, scope=scope, pods=[]))
    await h.submit(pod := guaranteed("a", 2, initContainers=UNPACK))
    set_phase(h, "a")
    await h.submit(nrt((16, 14), 4, scope=scope, pods=["a"]))
    assert largest_fit(h) == 8
    await h.restart()
    assert largest_fit(h) == 8
    await h.delete(pod)
    assert largest_fit(h) == 16


@pytest.mark.parametrize(
    ("zones", "annotations", "left"),
    [
        pytest.param([(16, 14), (16, 10)], {ZONES: "1"}, 14, id="the recorded zone"),
        pytest.param([(16, 14), (16, 10)], {}, 8, id="each zone that may have it"),
        pytest.param([(16, 14), 12], {}, 12, id="not one that shows nothing in use"),
        pytest.param([(16, 14), 12], {ZONES: "1"}, 12, id="even if it is recorded"),
    ],
)
def test_whose_surplus_it_is(zones, annotations, left):
    pod = guaranteed(
        "a", 2, initContainers=UNPACK, node="n1", status=RUNNING, annotations=annotations
    )
    assert largest_fit(harness(nrt(*zones), pod)) == left


@pytest.mark.parametrize(("status", "fits"), [(PENDING, False), (RUNNING, True)])
def test_init_containers_memory_returns_once_it_has_run(status, fits):
    inits = [container(1, "unpack", memory="40Gi")]
    pod = guaranteed("a", 1, initContainers=inits, node="n1", status=status)
    h = harness(nrt({"cpu": (8, 7), "memory": ("64Gi", "63Gi")}, pods=["a"]), pod)
    assert (refusal(h, guaranteed("p", 1, resources={"memory": "40Gi"})) is None) == fits


async def test_init_containers_memory_is_not_reused_in_another_zone():
    large = {"memory": "40Gi"}
    h = harness(nrt(1, 8, pods=[]))
    inits = [container("100m", "unpack", **large)]
    await h.submit(guaranteed("a", 4, resources=large, initContainers=inits))
    await h.submit(nrt(1, {"cpu": (8, 4), "memory": ("64Gi", "24Gi")}, pods=["a"]))
    await h.submit(guaranteed("b", 1, resources=large))
    assert "b" not in h.bindings
    set_phase(h, "a")
    await h.advance(seconds=10)
    assert "b" in h.bindings


async def test_pod_that_spans_zones_has_their_memory_to_itself_and_can_be_preempted():
    wide = {"resources": {"memory": "100Gi"}}
    pod = guaranteed("low", 10, node="n1", status=RUNNING, **wide)
    zones = {"cpu": (8, 0), "memory": ("64Gi", 0)}, {"cpu": (8, 6), "memory": ("64Gi", "28Gi")}
    h = harness(nrt(*zones, policy="restricted"), pod)
    assert largest_fit(h) == 0
    await h.submit(guaranteed("high", 16, priority=10, **wide))
    await h.advance(seconds=30)
    assert h.bindings == {"high": "n1"}


async def test_zones_that_serve_memory_as_a_set_serve_that_set_again():
    inits = [container("100m", "unpack", memory="100Gi")]
    h = harness(nrt(8, 8, policy="restricted", scope="pod"))
    await h.submit(guaranteed("a", "100m", initContainers=inits))
    set_phase(h, "a")
    assert refusal(h, guaranteed("p", "100m", resources={"memory": "100Gi"})) is None
    assert "memory already in use in zones 0,1" in message(h, guaranteed("p", "100m"))


@pytest.mark.parametrize(
    ("report", "changed", "reason"),
    [
        (nrt(8, 8), nrt(8, (8, 7)), "TopologyAffinityError"),
        (nrt(8, policy="none"), nrt((8, 7), policy="none"), "SMTAlignmentError"),
        (cnr(8, 8), cnr(8, 7), "UnexpectedAdmissionError"),
    ],
)
async def test_node_is_closed_to_a_shape_it_rejected_until_its_report_changes(
    report, changed, reason
):
    h = harness(report)
    await h.submit(binding("first", 3))
    set_phase(h, "first", "Failed", reason=reason)
    await h.submit(binding("second", 3), binding("other", 2))
    await h.delete(binding("first", 3))
    await h.advance(seconds=600)
    assert set(h.bindings) == {"other"}
    assert f"1 {REJECTED}{reason}" in h.message("second")

    await h.submit(changed)
    await h.advance(seconds=10)
    assert "second" in h.bindings


async def test_rejection_evicts_nobody_and_outlasts_a_new_fingerprint():
    h = harness(nrt(8, 8, pods=[]))
    await h.submit(guaranteed("low", 2), guaranteed("first", 3))
    set_phase(h, "first", "Failed", reason="TopologyAffinityError")
    await h.submit(nrt(8, 8, pods=["first"]), guaranteed("second", 3, priority=10))
    await h.advance(seconds=30)
    assert h.cluster.find("Pod", "low", "default")
    assert "second" not in h.bindings


@pytest.mark.parametrize(("reason", "closed"), [("SMTAlignmentError", True), ("Evicted", False)])
async def test_rejection_survives_a_restart_while_the_report_is_the_same(reason, closed):
    h = harness(nrt(8))
    await h.submit(guaranteed("first", 3))
    set_phase(h, "first", "Failed", reason=reason)
    await h.restart()
    assert message(h, guaranteed("p", 3)) == (REJECTED + reason if closed else None)
    await h.submit(nrt((8, 7)))
    await h.restart()
    assert message(h, guaranteed("p", 3)) is None
