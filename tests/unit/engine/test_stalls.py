"""Pods on which an earlier scheduler got stuck. Getting stuck is tested on a real API server."""

import pytest

from moorage import Plugin, hookimpl
from moorage.runtime import stalled_condition
from moorage.testing import Harness, make_node, make_pod

WHY = "scheduling got stuck in plugin Slow (filter) on pod default/bad"
SINCE = "1970-01-01T00:01:00Z"
RETRY = "scheduling.moorage.dev/retry"
GANG = {"scheduling.moorage.dev/gang": "g", "scheduling.moorage.dev/gang-min-members": "2"}


class Asked(Plugin):
    def __init__(self):
        self.about = set()

    @hookimpl
    def pre_enqueue(self, pod):
        self.about.add(pod.name)

    @hookimpl
    def pre_filter(self, pod):
        self.about.add(pod.name)


def stalled(pod, at=60, **status):
    return pod | {"status": {"conditions": [stalled_condition(WHY, at)], **status}}


def replica(name, owner="web", **fields):
    pod = make_pod(name, **fields)
    reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": owner, "uid": owner}
    pod["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return pod


async def started_with(*pods):
    harness = Harness(Asked, "Coscheduling", nodes=[make_node(cpu=4)], objects=pods)
    await harness.advance(seconds=600)
    return harness


async def annotate(harness, name, since):
    pod = harness.cluster.find("Pod", name, "default")
    await harness.submit(pod | {"metadata": pod["metadata"] | {"annotations": {RETRY: since}}})


async def test_no_plugin_is_asked_about_the_pod_its_replicas_or_its_group():
    harness = await started_with(
        replica("twin"),
        *(make_pod(name, annotations=GANG) for name in ("mate", "other-mate")),
        stalled(replica("bad", annotations=GANG)),
        replica("fixed", labels={"controller-revision-hash": "2"}),
        replica("stranger", owner="db"),
    )
    await harness.submit(replica("late"), make_node("n2"))

    assert harness.plugin("Asked").about == set(harness.bindings) == {"fixed", "stranger"}
    for name in ("bad", "twin", "late", "mate"):
        assert harness.message(name).startswith(WHY)
        assert harness.message(name).endswith(f"annotate --overwrite pod bad {RETRY}={SINCE}")


@pytest.mark.parametrize(
    ("stuck_at", "bound"),
    [
        pytest.param(60, {"bad", "twin"}, id="this stall"),
        pytest.param(120, set(), id="not a later one"),
    ],
)
async def test_the_annotation_excuses(stuck_at, bound):
    harness = await started_with(stalled(replica("bad"), stuck_at), replica("twin"))
    await annotate(harness, "bad", SINCE)
    assert set(harness.bindings) == bound


async def test_the_replacement_of_a_deleted_pod_is_kept_out_until_it_asks():
    harness = await started_with(stalled(replica("bad")), replica("twin"))
    await harness.delete(replica("bad"))
    await harness.submit(replica("next"))
    assert harness.bindings == {}
    assert f"pod twin {RETRY}={SINCE}" in harness.message("twin")

    await annotate(harness, "twin", SINCE)
    assert set(harness.bindings) == {"twin", "next"}


async def test_a_group_goes_on_without_a_deleted_pod():
    bad, *mates = (make_pod(name, annotations=GANG) for name in ("bad", "a", "b"))
    harness = await started_with(stalled(bad), *mates)
    assert harness.bindings == {}
    await harness.delete(bad)
    assert set(harness.bindings) == {"a", "b"}


async def test_the_search_of_a_replicas_own_group_leaves_it_out():
    mate = make_pod("mate", annotations=GANG)
    harness = await started_with(stalled(replica("bad")), replica("twin", annotations=GANG), mate)
    assert harness.plugin("Asked").about == {"mate"}
    assert harness.bindings == {}

    await annotate(harness, "bad", SINCE)
    await harness.advance(seconds=10)
    assert set(harness.bindings) == {"bad", "twin", "mate"}


async def test_its_nomination_keeps_no_room():
    bad = stalled(make_pod("bad", cpu=4, priority=9), nominatedNodeName="n1")
    harness = await started_with(bad, make_pod("web", cpu=1))
    assert harness.bindings == {"web": "n1"}


async def test_a_pod_that_was_bound_after_all_keeps_nobody_out():
    harness = await started_with(stalled(replica("bad", node="n1")), replica("twin"))
    assert "twin" in harness.bindings
