"""Reads, writes, Bindings and watches."""

import pytest

from moorage.model.objects import NAMESPACE, NODE, POD
from moorage.testing import make_node, make_pod
from tests.contract.support import eventually, mirror, refused


def names(objects):
    return [obj["metadata"]["name"] for obj in objects]


async def test_create_and_get(cluster):
    made = await cluster.create(POD, make_pod("web", status={"phase": "Running"}))

    assert await cluster.get(POD, "web", "default") == made
    assert (made["apiVersion"], made["kind"], made["status"]["phase"]) == ("v1", "Pod", "Pending")
    assert {"uid", "resourceVersion", "creationTimestamp"} <= made["metadata"].keys()
    assert "managedFields" not in made["metadata"]
    with refused(409, "AlreadyExists"):
        await cluster.create(POD, make_pod("web"))
    with refused(404, "NotFound"):
        await cluster.get(POD, "web?x=1", "default")


async def test_list_by_namespace_and_label(cluster):
    await cluster.create(NAMESPACE, {"metadata": {"name": "team"}})
    await cluster.create(POD, make_pod("a", labels={"app": "web"}))
    await cluster.create(POD, make_pod("b", labels={"app": "db"}))
    await cluster.create(POD, make_pod("c", namespace="team", labels={"app": "web"}))

    assert names(await cluster.list(POD)) == ["a", "b", "c"]
    assert names(await cluster.list(POD, "team")) == ["c"]
    assert names(await cluster.list(POD, label_selector="app=web")) == ["a", "c"]
    assert names(await cluster.list(POD, "default", label_selector="app notin (web),!x")) == ["b"]
    assert {pod["kind"] for pod in await cluster.list(POD)} == {"Pod"}


async def test_a_stale_write_is_a_conflict(cluster):
    node = await cluster.create(NODE, make_node())
    node["spec"]["unschedulable"] = True
    assert (await cluster.update(NODE, node))["spec"] == {"unschedulable": True}

    with refused(409, "Conflict"):
        await cluster.update(NODE, node)
    stale = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}}
    with refused(409, "Conflict"):
        await cluster.patch(NODE, "n1", patch=stale)


async def test_status_is_written_only_through_its_subresource(cluster):
    await cluster.create(POD, make_pod(labels={"a": "1", "b": "2"}))
    patch = {"metadata": {"labels": {"a": None}}, "status": {"nominatedNodeName": "n1"}}

    pod = await cluster.patch(POD, "pod", "default", patch=patch)
    assert pod["metadata"]["labels"] == {"b": "2"}
    assert "nominatedNodeName" not in pod["status"]

    pod["status"]["nominatedNodeName"] = "n1"
    pod = await cluster.update(POD, pod, subresource="status")
    assert pod["status"]["nominatedNodeName"] == "n1"


@pytest.mark.parametrize(("strategic", "want"), [(True, {"A", "B"}), (False, {"B"})])
async def test_only_a_strategic_patch_merges_conditions(cluster, strategic, want):
    await cluster.create(POD, make_pod())
    for name in "AB":
        patch = {"status": {"conditions": [{"type": name, "status": "True"}]}}
        pod = await cluster.patch(
            POD, "pod", "default", patch=patch, subresource="status", strategic=strategic
        )
    assert {condition["type"] for condition in pod["status"]["conditions"]} == want


async def test_delete_minds_uid_grace_and_finalizers(cluster):
    pod = make_pod(node="n1", metadata={"finalizers": ["example.com/keep"]})
    uid = (await cluster.create(POD, pod))["metadata"]["uid"]
    with refused(409):
        await cluster.delete(POD, "pod", "default", uid="another")

    for grace, left in [(None, 30), (0, 0)]:
        await cluster.delete(POD, "pod", "default", uid=uid, grace_seconds=grace)
        metadata = (await cluster.get(POD, "pod", "default"))["metadata"]
        assert metadata["deletionTimestamp"]
        assert metadata["deletionGracePeriodSeconds"] == left

    await cluster.patch(POD, "pod", "default", patch={"metadata": {"finalizers": None}})
    with refused(404):
        await cluster.delete(POD, "pod", "default")


async def test_a_binding_sets_node_condition_and_annotations_once(cluster):
    uid = (await cluster.create(POD, make_pod(annotations={"a": "1"})))["metadata"]["uid"]

    await cluster.bind("default", "pod", uid, "no-such-node", {"b": "2"})

    pod = await cluster.get(POD, "pod", "default")
    assert pod["spec"]["nodeName"] == "no-such-node"
    assert pod["metadata"]["annotations"] == {"a": "1", "b": "2"}
    assert [(c["type"], c["status"]) for c in pod["status"]["conditions"]] == [
        ("PodScheduled", "True")
    ]
    with refused(409, "Conflict"):
        await cluster.bind("default", "pod", uid, "no-such-node", {})


async def test_bindings_that_are_refused(cluster):
    gated = await cluster.create(POD, make_pod("gated", schedulingGates=[{"name": "a"}]))
    dying = await cluster.create(POD, make_pod("dying", metadata={"finalizers": ["a.b/c"]}))
    await cluster.delete(POD, "dying", "default")
    await cluster.create(POD, make_pod("recreated"))
    uid = gated["metadata"]["uid"]

    for name, used in [("gated", uid), ("dying", dying["metadata"]["uid"]), ("recreated", uid)]:
        with refused(409):
            await cluster.bind("default", name, used, "n1", {})
    with refused(404):
        await cluster.bind("default", "absent", uid, "n1", {})


async def test_a_watch_lists_and_then_follows_in_order(cluster):
    await cluster.create(POD, make_pod("old"))
    pods = await mirror(cluster, POD)
    assert (pods.served, list(pods.objects)) == (True, ["default/old"])
    listed = pods.objects["default/old"]

    await cluster.create(POD, make_pod("new"))
    changed = await cluster.patch(POD, "old", "default", patch={"metadata": {"labels": {"a": "1"}}})
    await cluster.delete(POD, "new", "default")
    await eventually(lambda: ("drop", "default/new") in pods.changes)

    assert pods.changes[:3] == [("put", f"default/{name}") for name in ("old", "new", "old")]
    assert pods.objects == {"default/old": changed}
    assert (listed["kind"], listed["metadata"].get("labels") or {}) == ("Pod", {})
    assert "managedFields" not in listed["metadata"]
