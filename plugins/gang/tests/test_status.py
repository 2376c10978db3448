"""What is written to PodGroups."""

import pytest

from moorage.testing import make_node
from plugins.gang.tests.gangs import (
    VOLCANO,
    gang,
    harness,
    member,
    nodes,
    pod_group,
    set_phase,
    volcano_member,
)


async def status(h):
    await h.advance(2)
    (group,) = h.cluster.objects("PodGroup")
    return group.get("status") or {}


async def after(h, *phases):
    for index, phase in enumerate(phases):
        set_phase(h, f"a-{index}", phase)
    return await status(h)


async def test_the_phases_of_a_pod_group():
    h = harness(nodes=nodes(2), objects=[member("a", 9, namespace="other", node="elsewhere")])
    await h.submit(*gang("a", 2, 1))
    assert (await status(h))["phase"] == "Pending"

    await h.submit(member("a", 1))
    scheduling = await status(h)
    assert scheduling["phase"] == "Scheduling"

    counts = {"running": 1, "succeeded": 1, "failed": 0}
    assert await after(h, "Running", "Succeeded") == scheduling | counts | {"phase": "Running"}
    assert (await after(h, "Succeeded"))["phase"] == "Finished"


@pytest.mark.parametrize(("last", "phase"), [("Failed", "Failed"), ("Succeeded", "Finished")])
async def test_the_last_phases_are_final(last, phase):
    h = harness(nodes=nodes(2))
    await h.submit(*gang("a", 2))
    await after(h, "Succeeded", last)
    await h.delete(member("a", 0), member("a", 1))
    await h.restart()
    await h.submit(member("a", 0))
    assert (await status(h))["phase"] == phase


async def test_the_phases_of_a_volcano_pod_group():
    async def summary():
        now = await status(h)
        (condition,) = now["conditions"]
        return now["phase"], condition["type"], condition["reason"]

    h = harness(nodes=nodes(1))
    await h.submit(pod_group("a", 2, VOLCANO, minTaskMember={"ps": 1}), volcano_member("a", 0))
    assert await summary() == ("Pending", "Unschedulable", "NotEnoughTasks")

    await h.submit(volcano_member("a", 1))
    assert await summary() == ("Pending", "Unschedulable", "NotEnoughPodsOfTask")

    await h.submit(volcano_member("a", 1, "ps"))
    assert await summary() == ("Inqueue", "Unschedulable", "NotEnoughResources")

    await h.submit(make_node("new"))
    assert (await summary())[:2] == ("Running", "Scheduled")
    assert (await after(h, "Running", "Failed"))["phase"] == "Unknown"


async def test_a_volcano_pod_group_completes():
    h = harness(nodes=nodes(1))
    await h.submit(pod_group("a", 1, VOLCANO), volcano_member("a", 0))
    assert (await after(h, "Succeeded"))["phase"] == "Completed"
    await h.delete(volcano_member("a", 0))
    assert (await status(h))["phase"] == "Completed"


@pytest.mark.parametrize("ends", [("Succeeded", "Failed"), ("Failed", "Failed")])
async def test_a_volcano_pod_group_completes_however_its_pods_end(ends):
    h = harness(nodes=nodes(2))
    await h.submit(pod_group("a", 2, VOLCANO), volcano_member("a", 0), volcano_member("a", 1))
    ended = await after(h, *ends)
    assert (ended["phase"], ended["conditions"][0]["type"]) == ("Completed", "Scheduled")


@pytest.mark.parametrize(
    ("objects", "args", "want"),
    [
        pytest.param(gang("a", 1, schedulerName="other"), {}, {}, id="another scheduler's"),
        pytest.param(gang("a", 1), {"writeStatus": False}, {}, id="turned off"),
        pytest.param([pod_group("a", 1)], {}, {"phase": "Pending"}, id="empty"),
        pytest.param([pod_group("a", 1, VOLCANO)], {}, {}, id="perhaps Volcano's"),
        pytest.param(
            [pod_group("a", 1, VOLCANO)],
            {"enqueueVolcanoGroups": True},
            {"phase": "Inqueue"},
            id="enqueued on request",
        ),
    ],
)
async def test_which_groups_are_written(objects, args, want):
    assert await status(harness(nodes=nodes(1), objects=objects, args=args)) == want


async def test_writes_are_coalesced(monkeypatch):
    h = harness(nodes=nodes(1, cpu="50"))
    patch, kinds = h.cluster.patch, []

    async def counted(kind, *args, **kwargs):
        kinds.append(kind.name)
        return await patch(kind, *args, **kwargs)

    monkeypatch.setattr(h.cluster, "patch", counted)
    await h.submit(*gang("a", 50))
    for index in range(50):
        set_phase(h, f"a-{index}", "Running")
        await h.settle()
    await h.advance(60)
    assert ((await status(h))["running"], kinds.count("PodGroup")) == (50, 2)
