"""Something malformed affects only the pods that depend on it, and an event names the cause."""

import json

import pytest

from moorage.testing import make_pod
from plugins.numa.tests.topologies import (
    ENHANCEMENT,
    binding,
    cnr,
    guaranteed,
    harness,
    largest_fit,
    message,
    nrt,
    refusal,
)


def renamed(report, name):
    zones = report.get("zones") or report["status"]["topologyZone"][0]["children"]
    zones[1]["name"] = name
    return report


def with_children(report, children):
    report["status"]["topologyZone"][0]["children"] = children
    return report


def warnings_about(h, kind):
    events = h.cluster.events
    return [e.note for e in events if e.type == "Warning" and e.regarding["kind"] == kind]


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (nrt(4, "lots"), "zone 'node-1', capacity: 'lots' is not a quantity"),
        (nrt(4, (4, -1)), "zone 'node-1', available: 'cpu' is negative"),
        (renamed(nrt(4, 4), "east"), "zone 'east' has no NUMA number; name it like 'node-0'"),
        (renamed(nrt(4, 4), "node-0"), "zone 0 is listed twice"),
        (nrt(4, policy="single"), "attribute topologyManagerPolicy is 'single'"),
        (nrt(4, scope="pods"), "attribute topologyManagerScope is 'pods'"),
        (nrt(4) | {"zones": {}}, "$.zones"),
        (cnr(4, "lots"), "zone 1, allocatable: 'lots' is not a quantity"),
        (renamed(cnr(4, 4), "numa1"), "zone 'numa1' has no NUMA number"),
        (cnr(4, policy="Numerical"), "status.topologyPolicy is 'Numerical'"),
        (with_children(cnr(4), "none"), "$.status.topologyZone[0].children"),
    ],
)
async def test_malformed_report_closes_its_node_to_aligned_pods_only(report, cause):
    h = harness(report, nodes=("n1", "n2"))
    on_n1 = {"kubernetes.io/hostname": "n1"}
    await h.submit(binding("aligned", 1), make_pod("plain", cpu=1, nodeSelector=on_n1))
    [note] = warnings_about(h, report["kind"])
    assert cause in note
    assert h.bindings == {"plain": "n1", "aligned": "n2"}
    assert refusal(h, binding("p", 1)) == "invalid node topology data"


async def test_malformed_zones_do_not_matter_under_a_policy_that_aligns_nothing():
    h = harness(nrt("lots", policy="none"))
    await h.submit(guaranteed("p", 1))
    assert h.bindings == {"p": "n1"}


async def test_mended_report_wakes_pods_and_finds_the_charges_intact():
    h = harness(nrt(8))
    await h.submit(guaranteed("a", 3))
    await h.submit(nrt("lots"), guaranteed("b", 3))
    assert "invalid node topology data" in h.message("b")
    await h.submit(nrt(8))
    await h.advance(seconds=10)
    assert "b" in h.bindings
    assert largest_fit(h) == 2


def test_allocation_whose_consumer_has_no_uid_always_counts():
    report = cnr(4)
    zone = report["status"]["topologyZone"][0]["children"][0]
    zone["allocations"] = [{"consumer": "system", "requests": {"cpu": "3"}}]
    assert largest_fit(harness(report), binding) == 1


@pytest.mark.parametrize("text", ["{", "true", '{"numa_binding": true}', "[]"])
async def test_malformed_enhancement_keeps_only_its_pod_pending(text):
    h = harness(cnr(4))
    shared = guaranteed("shared", 1, annotations={ENHANCEMENT: text})
    await h.submit(binding("bad", 1, enhancement=text), binding("good", 1), shared)
    assert set(h.bindings) == {"good", "shared"}
    [note] = warnings_about(h, "Pod")
    assert f"annotation {ENHANCEMENT} is malformed" in note

    await h.submit(binding("bad", 1))
    await h.advance(seconds=10)
    assert "bad" in h.bindings


@pytest.mark.parametrize(
    ("key", "value"), [("numa_number", "two"), ("numa_ids", "1-0"), ("numa_ids", "0,")]
)
def test_malformed_cpu_enhancement_is_named(key, value):
    text = json.dumps({f"katalyst.kubewharf.io/{key}": value})
    pod = binding("p", 1, annotations={"katalyst.kubewharf.io/cpu_enhancement": text})
    assert f"cpu_enhancement is malformed ({key} is {value!r})" in message(harness(cnr(4)), pod)
