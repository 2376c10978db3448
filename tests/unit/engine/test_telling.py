"""What users are told of room that is kept, and of what happens to their jobs."""

import pytest

from moorage import Status
from moorage.testing import Harness, make_node, make_pod
from tests.unit.engine.scripted import plugin
from tests.unit.engine.test_groups import Jobs, job, nodes


def owned_by(kind, name, api="batch/v1"):
    owner = {"apiVersion": api, "kind": kind, "name": name, "uid": name, "controller": True}
    return {"ownerReferences": [owner]}


def notes(harness, name, reason):
    events = harness.cluster.events
    return [e.note for e in events if (e.regarding["name"], e.reason) == (name, reason)]


PAUSE_POD = make_pod(
    "pause",
    cpu=1,
    node="n0",
    metadata=owned_by("Reservation", "r", "scheduling.moorage.dev/v1alpha1"),
)
NOMINEE = make_pod("vip", cpu=1, schedulerName="other", status={"nominatedNodeName": "n0"})


@pytest.mark.parametrize("pods", [[make_pod("a-0", cpu=1)], job("a", 1)], ids=["pod", "group"])
@pytest.mark.parametrize(
    ("keeper", "says"),
    [
        (PAUSE_POD, "held by Reservation default/r"),
        (NOMINEE, "nominated for pod default/vip"),
        (make_pod("waiter", cpu=1, priority=9), "held by pod default/waiter"),
        (None, "held by placeholder default/hold"),
    ],
)
async def test_room_that_is_kept_is_named_with_its_holder(keeper, says, pods):
    waits = plugin(permit=lambda self: Status.wait(60))
    harness = Harness(Jobs, waits, nodes=nodes(1), objects=[keeper] if keeper else [])
    if keeper is None:
        harness.handle.put_placeholder(make_pod("hold", cpu=1, node="n0", metadata={"uid": "h"}))
    await harness.submit(*pods)
    sentence = f"1 Insufficient cpu. Room that it would fit in is {says}."
    assert sentence in harness.message("a-0")
    assert sentence in notes(harness, "a-0", "FailedScheduling")[-1]
    assert sentence in harness.explain(pods[0]).message


async def test_a_holder_is_not_blamed_where_the_pod_would_not_fit_anyway():
    taken = make_pod("taken", cpu=2, node="n0")
    harness = Harness(nodes=[make_node("n0", cpu=3)], objects=[PAUSE_POD, taken])
    await harness.submit(make_pod("web", cpu=2))
    assert "held" not in harness.message("web")


async def test_a_groups_owner_hears_once_why_it_waits():
    harness = Harness(Jobs, nodes=nodes(1))
    await harness.submit(*job("a", 2, metadata=owned_by("Job", "train")))
    await harness.advance(1000)
    assert notes(harness, "train", "FailedScheduling") == [harness.message("a-1")]


async def test_victims_and_their_owner_hear_for_whom_they_went_and_why():
    running = job("v", 2, metadata=owned_by("Job", "old"))
    for pod, node in zip(running, ["n0", "n1"], strict=True):
        pod["spec"]["nodeName"] = node
    harness = Harness(Jobs, nodes=nodes(2), objects=running)
    await harness.submit(*job("a", 1, priority=9, nodeSelector={"kubernetes.io/hostname": "n0"}))
    (first,), (second,) = (notes(harness, name, "Preempted") for name in ("v-0", "v-1"))
    assert first.endswith("on node n0, for default/a-0 of group a")
    assert second.endswith("It went with the rest of group v, which cannot run in part")
    assert notes(harness, "old", "Preempted") == [
        "group v was preempted for default/a-0 of group a"
    ]


@pytest.mark.parametrize("hold_with", ["Memory", "Pod"])
async def test_a_reservation_is_named_however_it_holds_its_room(hold_with):
    task = {"template": {"spec": make_pod(cpu=1)["spec"]}}
    reservation = {
        "apiVersion": "scheduling.moorage.dev/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": "launch", "namespace": "default"},
        "spec": {"tasks": [task], "holdWith": hold_with},
    }
    harness = Harness("Reservation", nodes=nodes(1), objects=[reservation])
    await harness.advance(1)
    await harness.submit(make_pod("web", cpu=1))
    assert "is held by Reservation default/launch." in harness.message("web")
