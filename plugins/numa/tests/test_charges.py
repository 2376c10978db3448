"""A placed pod is charged until its node's report counts it, and no longer."""

import pytest

from moorage import Plugin, Status, hookimpl
from moorage.testing import Harness, make_pod
from plugins.numa.tests.topologies import (
    GPU,
    PENDING,
    PLUGIN,
    REPORT,
    RUNNING,
    ZONES,
    annotations_of,
    binding,
    cnr,
    container,
    exclusive,
    fingerprint,
    guaranteed,
    harness,
    largest_fit,
    node,
    nrt,
    set_phase,
)

BOTH_APIS = pytest.mark.parametrize("report", [nrt(4, 4), cnr(4, 4)], ids=["nrt", "cnr"])


class Waits(Plugin):
    @hookimpl
    def permit(self, pod):
        return Status.wait(60) if "wait" in pod.labels else None


@BOTH_APIS
async def test_burst_spends_each_zone_once(report):
    h = harness(report)
    await h.submit(*[binding(name, 3) for name in "abc"])
    assert h.bindings == {"a": "n1", "b": "n1"}
    assert [annotations_of(h, name)[ZONES] for name in "ab"] == ["0", "1"]


@BOTH_APIS
async def test_exclusive_pod_takes_its_zone_whole_but_not_the_node(report):
    h = harness(report)
    await h.submit(exclusive("a", 1), exclusive("b", 1), binding("c", 1))
    assert h.bindings == {"a": "n1", "b": "n1"}


@BOTH_APIS
async def test_deleting_an_unreported_pod_refunds_it_and_wakes_the_next(report):
    h = harness(report)
    await h.submit(*[exclusive(name, 3) for name in "abc"])
    await h.delete(exclusive("a", 3))
    await h.advance(seconds=10)
    assert h.bindings["c"] == "n1"
    assert annotations_of(h, "c")[ZONES] == "0"


@BOTH_APIS
async def test_failed_bind_refunds(report):
    h = harness(report)
    await h.submit(exclusive("a", 1))
    h.cluster.fail_next_bind()
    await h.submit(exclusive("b", 1))
    assert "b" not in h.bindings
    assert largest_fit(h, exclusive) == 4


@BOTH_APIS
async def test_pod_at_permit_is_charged_until_it_is_rolled_back(report):
    h = harness(report, plugins=[Waits])
    await h.submit(exclusive("a", 1), exclusive("b", 1, labels={"wait": ""}))
    assert largest_fit(h, binding) == 0
    await h.delete(exclusive("b", 1))
    assert largest_fit(h, binding) == 4


@BOTH_APIS
async def test_restart_keeps_charges_in_their_zones(report):
    h = harness(report)
    await h.submit(binding("z", 3), binding("y", 2), binding("x", 1))
    await h.delete(binding("z", 3))
    assert largest_fit(h, binding) == 3
    await h.restart()
    assert largest_fit(h, binding) == 3  # Packed afresh, a whole zone would seem free.


@BOTH_APIS
async def test_foreign_pod_is_charged(report):
    h = harness(report)
    await h.submit(binding("theirs", 3, node="n1", schedulerName="other", status=PENDING))
    await h.submit(binding("a", 3), binding("b", 3))
    assert list(h.bindings) == ["a"]


@BOTH_APIS
@pytest.mark.parametrize("discard", [False, True])
async def test_foreign_pod_that_overtakes_a_waiting_one_stops_its_binding(report, discard):
    h = harness(report, plugins=[Waits], discardReservedNodes=discard)
    await h.submit(binding("a", 3))
    await h.submit(binding("b", 3, labels={"wait": ""}))
    await h.submit(binding("theirs", 3, node="n1", schedulerName="other", status=PENDING))
    h.plugin("Waits").handle.allow(h.handle.waiting_pods["uid-b"])
    await h.settle()
    assert "b" not in h.bindings
    assert "cannot align container" in h.message("b")


@BOTH_APIS
async def test_two_profiles_share_the_zones(report):
    h = harness(report, config={"profiles": [{"schedulerName": name} for name in ("x", "y")]})
    await h.submit(*[binding(f"p{n}", 3, schedulerName="xy"[n % 2]) for n in range(4)])
    assert len(h.bindings) == 2


@BOTH_APIS
@pytest.mark.parametrize(
    "points", [("preFilter", "filter", "score"), ("filter", "reserve", "score"), ("filter",)]
)
async def test_safe_where_a_config_enables_only_some_points(report, points):
    plugins = {point: {"enabled": [{"name": PLUGIN}]} for point in points}
    config = {"profiles": [{"schedulerName": "moorage", "plugins": plugins}]}
    h = Harness(nodes=[node()], objects=[report], config=config)
    await h.submit(*[binding(name, 3) for name in "abc"], make_pod("plain", cpu=9))
    await h.restart()
    await h.advance(seconds=10)
    assert set(h.bindings) == {"a", "b", "plain"}


async def test_author_cannot_choose_the_zone_that_is_charged():
    h = harness(nrt(4, 4))
    await h.submit(guaranteed("a", 3, annotations={ZONES: "1", REPORT: "x"}))
    assert annotations_of(h, "a")[ZONES] == "0"
    assert annotations_of(h, "a")[REPORT] != "x"


@pytest.mark.parametrize("recorded", ["", "left", "7", "0,", "-1"])
def test_pod_with_an_unusable_record_is_still_charged(recorded):
    pod = guaranteed("a", 3, node="n1", status=PENDING, annotations={ZONES: recorded})
    assert largest_fit(harness(nrt(4), pod)) == 1


async def test_discard_reserved_nodes_closes_a_node_until_the_binding():
    h = harness(nrt(4, 4), plugins=[Waits], discardReservedNodes=True)
    await h.submit(guaranteed("a", 1, labels={"wait": ""}), guaranteed("b", 1))
    assert "invalid node topology data" in h.message("b")
    h.plugin("Waits").handle.allow(h.handle.waiting_pods["uid-a"])
    await h.advance(seconds=10)
    assert set(h.bindings) == {"a", "b"}


class TestKatalystDefects:
    async def test_node_without_a_report_is_reserved_without_fault(self):
        h = harness(cnr(1, name="n2"))
        await h.submit(exclusive("a", 4))
        assert h.bindings == {"a": "n1"}
        assert ZONES not in annotations_of(h, "a")

    async def test_zone_without_capacity_is_still_charged_whole(self):
        report = cnr(8)
        del report["status"]["topologyZone"][0]["children"][0]["resources"]["capacity"]
        h = harness(report)
        await h.submit(exclusive("a", 1), binding("b", 1))
        assert list(h.bindings) == ["a"]

    async def test_larger_zone_is_charged_its_own_size(self):
        h = harness(cnr(2, 16))
        await h.submit(exclusive("a", 4))
        assert largest_fit(h, binding) == 2

    async def test_request_beyond_one_zone_is_rounded_up_to_whole_zones(self):
        h = harness(cnr(4, 4, 2, 2))
        await h.submit(exclusive("a", 5))
        assert annotations_of(h, "a")[ZONES] == "0,1"
        assert largest_fit(h, binding) == 2

    @pytest.mark.parametrize(
        ("report", "left"), [(nrt(8), 4), (nrt(8, scope="pod"), 4), (cnr(8), 3)]
    )
    async def test_sidecars_are_charged_and_overhead_only_by_katalyst(self, report, left):
        h = harness(report)
        sidecar = container(2, "proxy", sidecar=True)
        await h.submit(binding("a", 2, initContainers=[sidecar], overhead={"cpu": "1"}))
        assert largest_fit(h, binding) == left

    async def test_pod_deleted_before_it_is_reported_leaks_nothing(self):
        h = harness(cnr(4))
        await h.submit(exclusive("a", 1))
        await h.delete(exclusive("a", 1))
        assert largest_fit(h, exclusive) == 4

    async def test_report_about_a_namesake_does_not_clear_the_charge(self):
        h = harness(cnr(4))
        await h.submit(binding("a", 3, uid="new"))
        h.cluster.apply(cnr(4, given=[(binding("a", 3, uid="old"), 0, 3)]))
        assert largest_fit(h, binding) == 1

    async def test_charges_are_rebuilt_after_a_restart(self):
        h = harness(cnr(4))
        await h.submit(exclusive("a", 1))
        await h.restart()
        assert largest_fit(h, binding) == 0


class TestAllocations:
    async def test_charge_moves_to_the_zone_that_the_node_chose(self):
        h = harness(cnr(8, 4))
        await h.submit(pod := binding("a", 3), binding("b", 8))
        await h.submit(cnr(8, 4, given=[(pod, 1, 3)]))
        await h.advance(seconds=10)
        assert set(h.bindings) == {"a", "b"}

    async def test_exclusive_zone_stays_closed_however_little_is_reported(self):
        h = harness(cnr(8, 4))
        await h.submit(pod := exclusive("a", 1))
        h.cluster.apply(cnr(8, 4, given=[(pod, 0, 1)]))
        assert largest_fit(h, binding) == 4

    @pytest.mark.parametrize("policy", ["dynamic", "native"])
    async def test_deleting_a_reported_pod_refunds_it(self, policy):
        pod = binding("a", 3, node="n1", status=RUNNING)
        report = cnr(4, policy="SingleNUMANodeContainerLevel", given=[(pod, 0, 3)])
        h = harness(report, pod, resourcePluginPolicy=policy)
        await h.delete(pod)
        assert largest_fit(h, binding) == 4


class TestFingerprints:
    def test_fingerprint_that_an_agent_computed(self):
        keys = [("ns1", "n1"), ("ns1", "n2"), ("ns2", "n1"), ("ns3", "n1"), ("ns3", "n2")]
        pods = [guaranteed(name, 1, namespace=ns, uid=ns + name, node="n1") for ns, name in keys]
        report = nrt((8, 3), nodeTopologyPodsFingerprint="pfp0v001b92008c14168b3a6")
        assert largest_fit(harness(report, *pods)) == 3

    async def test_match_ends_the_charge_and_wakes_a_rejected_pod(self):
        h = harness(nrt(8, 4, pods=[]))
        await h.submit(guaranteed("a", 3), guaranteed("b", 8))
        await h.submit(nrt(8, (4, 1), pods=["a"]))
        await h.advance(seconds=10)
        assert set(h.bindings) == {"a", "b"}

    async def test_older_annotation_is_read_too(self):
        h = harness(nrt(8))
        await h.submit(guaranteed("a", 3))
        report = nrt((8, 5))
        report["metadata"]["annotations"] = {"topology.node.k8s.io/fingerprint": fingerprint("a")}
        h.cluster.apply(report)
        assert largest_fit(h) == 5

    @pytest.mark.parametrize("counted", [[], ["stranger"]])
    async def test_started_pod_stays_charged_while_it_is_not_in_the_fingerprint(self, counted):
        h = harness(nrt(8, pods=[]))
        await h.submit(guaranteed("a", 3))
        set_phase(h, "a")
        h.cluster.apply(nrt(8, 1, pods=counted))
        assert largest_fit(h) == 5
        await h.restart()
        assert largest_fit(h) == 5

    @pytest.mark.parametrize("counted", ["a", "b", "ab", "ac", "abc"])
    async def test_each_pod_is_reconciled_on_its_own(self, counted):
        h = harness(nrt(8, pods=[]))
        await h.submit(*[guaranteed(name, 2) for name in "abc"])
        for name in counted:
            set_phase(h, name)
        h.cluster.apply(nrt((8, 8 - 2 * len(counted)), pods=counted))
        assert largest_fit(h) == 2

    @pytest.mark.parametrize("counted", [["a"], ["a", "done"]], ids=["left out", "counted"])
    async def test_finished_pods_do_not_keep_fingerprints_apart(self, counted):
        done = make_pod("done", node="n1", status={"phase": "Succeeded"})
        h = harness(nrt(8, pods=[]), done)
        await h.submit(guaranteed("a", 3))
        h.cluster.apply(nrt((8, 5), pods=counted))
        assert largest_fit(h) == 5

    @pytest.mark.parametrize(
        ("method", "counted"),
        [("all", ["a", "gpu", "web"]), ("with-exclusive-resources", ["a", "gpu"])],
    )
    async def test_methods(self, method, counted):
        web = make_pod("web", node="n1", cpu=1, status=RUNNING)
        gpu = make_pod("gpu", node="n1", resources={GPU: 1}, status=RUNNING)
        h = harness(nrt({"cpu": 8, GPU: (1, 0)}, pods=[]), web, gpu)
        await h.submit(guaranteed("a", 3))
        zone = {"cpu": (8, 5), GPU: (1, 0)}
        h.cluster.apply(nrt(zone, pods=counted, nodeTopologyPodsFingerprintMethod=method))
        assert largest_fit(h) == 5

    async def test_guaranteed_pods_with_nothing_pinned_are_not_exclusive(self):
        agents = [guaranteed(name, "100m", node="n1", status=RUNNING) for name in "xy"]
        h = harness(nrt({"cpu": 8, "memory": None}, pods=[]), *agents)
        await h.submit(guaranteed("a", 3))
        h.cluster.apply(nrt({"cpu": (8, 5), "memory": None}, pods=["a"]))
        assert largest_fit(h) == 5

    async def test_match_is_kept_though_no_pod_was_rejected_before_it_lapsed(self):
        web = make_pod("web", node="n1", status=RUNNING)
        h = harness(nrt(8, pods=["web"]), web)
        await h.submit(guaranteed("a", 3))
        h.cluster.apply(nrt((8, 5), pods=["a", "web"]))
        h.cluster.remove(web)
        assert largest_fit(h) == 5

    async def test_release_that_races_a_placement_is_not_lost(self):
        old = guaranteed("old", 4, node="n1", status=RUNNING)
        h = harness(nrt((8, 4), pods=["old"]), old)
        await h.submit(guaranteed("new", 4))
        await h.delete(old)
        assert largest_fit(h) == 4
        h.cluster.apply(nrt((8, 4), pods=["new"]))  # The same totals.
        assert largest_fit(h) == 4

    async def test_namesake_is_not_taken_for_the_pod_it_replaced(self):
        old = guaranteed("db-0", 2, uid="old", node="n1", status=RUNNING)
        h = harness(nrt((8, 6), pods=["db-0"]), old)
        await h.delete(old)
        await h.submit(guaranteed("db-0", 6, uid="new"))
        assert largest_fit(h) == 2
        h.cluster.apply(nrt((8, 6), 0, pods=["db-0"]))
        assert largest_fit(h) == 0
        set_phase(h, "db-0")
        h.cluster.apply(nrt((8, 2), pods=["db-0"]))
        assert largest_fit(h) == 2

    async def test_fingerprint_that_never_matches_is_overruled_in_the_end(self):
        h = harness(nrt(8, pods=["stranger"]))
        await h.submit(guaranteed("a", 3))
        set_phase(h, "a")
        h.cluster.apply(nrt((8, 5), pods=["a", "stranger"]))
        assert largest_fit(h) == 2
        await h.advance(seconds=300)
        h.cluster.apply(nrt((8, 5), pods=["a", "another"]))
        assert largest_fit(h) == 5

    async def test_exclusive_zone_stays_closed_once_reported(self):
        h = harness(nrt(8, 4, pods=[]))
        await h.submit(exclusive("a", 1))
        h.cluster.apply(nrt((8, 7), 4, pods=["a"]))
        assert largest_fit(h) == 4
        await h.restart()
        assert largest_fit(h) == 4


class TestWithoutFingerprints:
    async def test_report_before_the_start_does_not_end_the_charge(self):
        h = harness(nrt(8))
        await h.submit(guaranteed("a", 3))
        h.cluster.apply(nrt((8, 7)))
        assert largest_fit(h) == 4
        set_phase(h, "a")
        assert largest_fit(h) == 4  # One CPU in use cannot be this pod's three.

    async def test_start_without_a_new_report_does_not_either(self):
        h = harness(nrt((8, 5)))
        await h.submit(guaranteed("a", 3))
        set_phase(h, "a")
        assert largest_fit(h) == 2
        await h.restart()
        assert largest_fit(h) == 2

    async def test_report_after_the_start_ends_it(self):
        h = harness(nrt(8))
        await h.submit(guaranteed("a", 3))
        set_phase(h, "a")
        h.cluster.apply(nrt(5))
        assert largest_fit(h) == 5

    async def test_start_ends_it_if_the_totals_show_the_pod_and_wakes_a_rejected_one(self):
        h = harness(nrt(8))
        await h.submit(guaranteed("a", 3))
        await h.submit(nrt((8, 5)), guaranteed("b", 5))
        assert "b" not in h.bindings
        set_phase(h, "a")
        await h.advance(seconds=10)
        assert "b" in h.bindings

    async def test_pod_that_the_report_may_have_dropped_is_not_refunded_again(self):
        pods = [guaranteed(name, 3, node="n1", status=RUNNING) for name in "ab"]
        h = harness(nrt((8, 2)), *pods)
        h.cluster.apply(nrt((8, 5)))
        await h.delete(pods[0])
        assert largest_fit(h) == 5


@pytest.mark.parametrize("counted", [None, ["a"], ["a", "not-in-the-snapshot"]])
@pytest.mark.parametrize("annotations", [{}, {ZONES: "0", REPORT: "long ago"}])
def test_running_pod_of_a_snapshot_is_not_charged_twice(counted, annotations):
    pod = guaranteed("a", 3, node="n1", status=RUNNING, annotations=annotations)
    assert largest_fit(harness(nrt((8, 5), pods=counted), pod)) == 5
