"""What the in-memory cluster has beyond the contract that it shares with the API server."""

import copy

import pytest

from moorage import ApiError, Kind
from moorage.backend.clock import VirtualClock
from moorage.memory import MemoryCluster
from moorage.model.objects import NODE, POD
from moorage.testing import make_node, make_pod


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def cluster(clock):
    return MemoryCluster(clock)


async def test_what_a_sink_was_given_never_changes(cluster):
    seen = []
    cluster.follow(POD, lambda pod: seen.append((pod, copy.deepcopy(pod))))
    given = make_pod("web", labels={"a": "1"})
    cluster.apply(given)["metadata"]["labels"]["a"] = "returned"
    given["metadata"]["labels"]["a"] = "given"
    (await cluster.get(POD, "web", "default"))["spec"]["containers"].clear()
    await cluster.patch(POD, "web", "default", patch={"metadata": {"labels": {"b": "2"}}})
    await cluster.bind("default", "web", "", "n1", {"note": "x"})
    await cluster.delete(POD, "web", "default")
    assert len(seen) == 4
    assert all(pod == then for pod, then in seen)


def test_apply_keeps_the_uid_unless_given_another(cluster):
    dropped = []
    cluster.follow(POD, lambda _: None, dropped.append)
    uid = cluster.apply(make_pod())["metadata"]["uid"]
    assert cluster.apply(make_pod(cpu="1"))["metadata"]["uid"] == uid
    cluster.apply(make_pod(metadata={"uid": "other"}))
    assert [pod["metadata"]["uid"] for pod in dropped] == [uid]


def test_a_dumped_pod_is_not_admitted_again(cluster):
    stamps = {"uid": "u", "creationTimestamp": "2025-01-01T00:00:00Z"}
    dumped = make_pod(
        metadata=stamps, priority=9, priorityClassName="gone", runtimeClassName="gone"
    )
    assert "tolerations" not in cluster.apply(dumped)["spec"]


def test_sinks_see_one_order_when_a_sink_writes(cluster):
    def label(node):
        if "seen" not in node["metadata"]["labels"]:
            cluster.apply(make_node(labels={"seen": "yes"}))

    labels = []
    cluster.follow(NODE, label)
    cluster.follow(NODE, lambda node: labels.append(node["metadata"]["labels"].get("seen")))
    cluster.apply(make_node())
    assert labels == [None, "yes"]


def test_a_custom_kind_learns_its_scope_from_the_first_watch(cluster):
    cluster.apply({"apiVersion": "example.com/v1beta1", "kind": "Quota", "metadata": {"name": "q"}})
    assert list(cluster.stored(Kind("example.com/v1", "Quota"))) == ["default/q"]


async def test_a_bound_pod_terminates_for_as_long_as_is_set(cluster, clock):
    cluster.termination_seconds = 5
    cluster.apply(make_pod("web", node="n1"))
    await cluster.delete(POD, "web", "default")
    clock.move_to(clock.now() + 4)
    assert cluster.find("Pod", "web")["metadata"]["deletionTimestamp"]
    clock.move_to(clock.now() + 1)
    assert cluster.find("Pod", "web") is None


@pytest.mark.parametrize("takes_effect", [False, True])
async def test_an_injected_bind_failure(cluster, takes_effect):
    cluster.apply(make_pod("web"))
    cluster.fail_next_bind(takes_effect=takes_effect)
    with pytest.raises(ApiError):
        await cluster.bind("default", "web", "", "n1", {})
    assert cluster.bindings == [("default/web", "n1")] * takes_effect


def test_disconnect_ends_every_watch(cluster):
    seen = []
    cluster.follow(NODE, seen.append)
    cluster.disconnect()
    cluster.apply(make_node())
    assert seen == []


def test_a_limit_range_defaults_its_own_namespace(cluster):
    limits = [{"type": "Container", "max": {"cpu": 2}, "defaultRequest": {"memory": "1Gi"}}]
    metadata = {"name": "sizes", "namespace": "team"}
    cluster.apply(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}
    )
    inside, outside = (
        cluster.apply(make_pod(namespace=namespace))["spec"]["containers"][0]["resources"]
        for namespace in ("team", "default")
    )
    assert inside == {"requests": {"cpu": "2", "memory": "1Gi"}, "limits": {"cpu": "2"}}
    assert not outside["requests"]
