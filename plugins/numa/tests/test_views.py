"""Preemption, nominated pods and reservation holds."""

import pytest

from moorage import Plugin, Status, hookimpl
from plugins.numa.tests.topologies import (
    PENDING,
    RUNNING,
    ZONES,
    annotations_of,
    binding,
    cnr,
    exclusive,
    guaranteed,
    harness,
    largest_fit,
    nrt,
)

BOTH_APIS = pytest.mark.parametrize("report", [nrt(4, 4), cnr(4, 4)], ids=["nrt", "cnr"])


def pods_left(h):
    return {pod["metadata"]["name"] for pod in h.cluster.objects("Pod")}


async def preempt(h, pod):
    await h.submit(pod)
    await h.advance(seconds=30)
    return pods_left(h)


async def test_victim_is_the_pod_in_the_zone_that_can_be_cleared():
    sizes = {"vip": (0, 1, 100), "low": (0, 3, 0), "middle": (1, 1, 5)}
    pods = {
        name: binding(name, cpu, node="n1", status=RUNNING, priority=priority)
        for name, (_, cpu, priority) in sizes.items()
    }
    given = [(pods[name], zone, cpu) for name, (zone, cpu, _) in sizes.items()]
    h = harness(cnr(4, 4, given=given), *pods.values())
    assert await preempt(h, exclusive("p", 2, priority=10)) == {"vip", "low", "p"}
    assert h.bindings["p"] == "n1"


@BOTH_APIS
async def test_unreported_victim_is_refunded(report):
    h = harness(report)
    await h.submit(binding("low", 3, priority=0), binding("high", 3, priority=5))
    assert await preempt(h, binding("p", 4, priority=10)) == {"high", "p"}
    assert h.bindings["p"] == "n1"


@pytest.mark.parametrize("counted", [None, "ab"], ids=["no fingerprint", "fingerprint"])
async def test_one_reported_victim_is_enough_before_the_next_report(counted):
    pods = [
        guaranteed(name, 4, node="n1", status=RUNNING, priority=priority)
        for priority, name in enumerate("ab")
    ]
    h = harness(nrt((4, 0), (4, 0), pods=counted), *pods)
    assert await preempt(h, guaranteed("p", 4, priority=10)) == {"b", "p"}
    assert h.bindings["p"] == "n1"


@pytest.mark.parametrize(
    ("recorded", "evicted"),
    [
        pytest.param("0011", {"a", "b"}, id="recorded together"),
        pytest.param("0101", set(), id="recorded apart"),
        pytest.param("    ", set(), id="unknown"),
    ],
)
async def test_victims_free_one_zone_only_if_they_are_known_to_share_it(recorded, evicted):
    pods = [
        guaranteed(name, 2, node="n1", status=RUNNING, priority=priority, annotations={ZONES: zone})
        for name, priority, zone in zip("abcd", (0, 0, 100, 100), recorded, strict=True)
    ]
    h = harness(nrt((4, 0), (4, 0), pods="abcd"), *pods)
    assert set("abcdp") - await preempt(h, guaranteed("p", 4, priority=10)) == evicted


async def test_victim_frees_no_cpus_that_were_never_set_aside():
    shared = guaranteed("shared", "2500m", node="n1", status=RUNNING)
    h = harness(nrt((8, 2)), shared)
    assert await preempt(h, guaranteed("p", 4, priority=10)) == {"shared", "p"}


async def test_preemption_mode_disabled_evicts_nobody_for_a_zone():
    h = harness(cnr(4), preemptionMode="Disabled")
    await h.submit(binding("low", 3))
    assert await preempt(h, binding("p", 4, priority=10)) == {"low", "p"}


@BOTH_APIS
async def test_nominated_pod_keeps_its_zone(report):
    h = harness(report)
    h.cluster.termination_seconds = 60
    await h.submit(binding("low", 2), binding("vip", 3, priority=100, node="n1", status=PENDING))
    await h.submit(binding("p", 4, priority=10))
    await h.submit(binding("small", 2))
    assert "small" not in h.bindings
    await h.advance(seconds=90)
    assert h.bindings["p"] == "n1"


class Holds(Plugin):
    """Just enough of a reservation: a pod labelled `owns` may use the hold of that UID."""

    def __init__(self):
        self.handle.ledger.subscribe(self._hand_over)

    def _hand_over(self, old, new):
        if new and not old:
            for hold in new.holds:
                self.handle.withdraw_placeholder(hold.uid)
        elif old and not new:
            for hold in old.holds:
                self.handle.put_placeholder(hold.raw)

    @hookimpl
    def pre_filter(self, state, pod):
        if hold := self.handle.ledger.get(pod.labels.get("owns")):
            state.offer_hold(hold.pod)

    @hookimpl
    def permit(self, pod):
        return Status.wait(60) if "wait" in pod.labels else None

    @hookimpl
    def pre_bind(self, pod):
        return Status.skip_bind() if pod.placeholder else None


async def hold(h, pod):
    h.handle.put_placeholder(pod)
    await h.settle()
    return h.handle.ledger[pod["metadata"]["uid"]].pod


@BOTH_APIS
async def test_hold_keeps_a_zone_for_its_owner(report):
    h = harness(report, plugins=[Holds])
    await hold(h, exclusive("hold", 2))
    await h.submit(exclusive("a", 1), exclusive("b", 1))
    await h.submit(exclusive("owner", 2, labels={"owns": "uid-hold"}))
    assert set(h.bindings) == {"a", "owner"}
    assert annotations_of(h, "owner")[ZONES] == "0"
    assert largest_fit(h, binding) == 0


@BOTH_APIS
async def test_owner_takes_the_holds_zone_and_a_rollback_gives_it_back(report):
    h = harness(report, plugins=[Holds])
    await h.submit(exclusive("first", 1))
    assert (await hold(h, exclusive("hold", 2))).annotations[ZONES] == "1"
    await h.delete(exclusive("first", 1))

    await h.submit(owner := exclusive("owner", 2, labels={"owns": "uid-hold", "wait": ""}))
    await h.submit(exclusive("a", 1))
    assert annotations_of(h, "a")[ZONES] == "0"
    await h.delete(owner)
    assert largest_fit(h, binding) == 0
    h.handle.withdraw_placeholder("uid-hold")
    assert largest_fit(h, binding) == 4


async def test_hold_stays_out_of_the_fingerprint_and_is_charged_after_a_match():
    h = harness(nrt(8, pods=[]), plugins=[Holds])
    await hold(h, guaranteed("hold", 2))
    await h.submit(guaranteed("a", 3))
    h.cluster.apply(nrt((8, 5), pods=["a"]))
    assert largest_fit(h) == 3


async def test_hold_moves_when_the_node_gives_its_zone_away():
    h = harness(nrt(4, 4, pods=[]), plugins=[Holds])
    await hold(h, guaranteed("hold", 4))
    await h.submit(guaranteed("a", 4))
    h.cluster.apply(nrt((4, 0), 4, pods=["a"]))
    assert largest_fit(h) == 0


@pytest.mark.parametrize("report", [nrt(8), cnr(8)], ids=["nrt", "cnr"])
async def test_remainder_of_a_hold_is_charged_without_the_templates_annotations(report):
    h = harness(report, plugins=[Holds])
    await hold(h, binding("hold", 6))
    await hold(h, guaranteed("hold", 2, node="n1", annotations={ZONES: "0"}))
    assert largest_fit(h, binding) == 6


@BOTH_APIS
async def test_remainder_beside_an_exclusive_owner_takes_no_other_zone(report):
    h = harness(report, plugins=[Holds])
    marks = {ZONES: "0", "scheduling.moorage.dev/remainder": "true"}
    await hold(h, guaranteed("hold", 2, node="n1", annotations=marks))
    await h.submit(exclusive("owner", 2, node="n1", status=PENDING, annotations={ZONES: "0"}))
    assert largest_fit(h, exclusive) == 4


@BOTH_APIS
async def test_hold_that_is_a_real_pod_is_not_charged_beside_its_owner(report):
    class KeepsHolds(Holds):
        def _hand_over(self, old, new):
            pass

    h = harness(report, plugins=[KeepsHolds])
    await h.submit(exclusive("pause", 2))
    await h.submit(exclusive("owner", 2, labels={"owns": "uid-pause", "wait": ""}))
    assert largest_fit(h, exclusive) == 4
