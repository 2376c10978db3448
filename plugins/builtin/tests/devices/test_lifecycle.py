"""Claims from creation to rollback. Above all, no device is allocated twice."""

import asyncio

import pytest

from moorage import ApiError
from moorage.memory import MemoryCluster
from moorage.testing import Harness, make_node, make_pod
from plugins.builtin.tests.devices.builders import (
    API,
    SERVES_GPU,
    device_class,
    devices_of,
    pod_claiming,
    pod_from_template,
    pod_wanting,
    resource_claim,
    resource_slice,
    wish,
)
from plugins.builtin.tests.volumes.builders import (
    TWO_PROFILES,
    ZONE,
    Hold,
    Land,
    owned_by,
    zoned_nodes,
)

CANNOT = "cannot allocate all claims"
HELD = {"hold": ""}


def cluster(*objects, **options):
    """Two nodes, one device on n1, and the claims `a` and `b` for one device each."""
    start = [device_class(), resource_slice("n1", 1), resource_claim("a"), resource_claim("b")]
    return Harness(Hold, nodes=zoned_nodes(), objects=[*start, *objects], **options)


def stored(harness, name):
    return harness.cluster.find("ResourceClaim", name, "default")


def consumers(harness, name):
    return [one["name"] for one in stored(harness, name).get("status", {}).get("reservedFor", [])]


@pytest.fixture
def lagging_watch(monkeypatch):
    """Once `lag.on` is set, changes to claims are held back until `lag.flush()`."""

    class Lag:
        on = False

        def __init__(self):
            self.late = []

        def __getattr__(self, name):
            return getattr(self.sink, name)

        def put(self, obj):
            self.late.append((self.sink.put, obj)) if self.on else self.sink.put(obj)

        def drop(self, obj):
            self.late.append((self.sink.drop, obj)) if self.on else self.sink.drop(obj)

        def flush(self):
            self.on = False
            for deliver, obj in self.late:
                deliver(obj)

    lag, watch = Lag(), MemoryCluster.watch

    def watch_late(cluster, kind, sink, *more):
        if kind.name == "ResourceClaim":
            lag.sink, sink = sink, lag
        watch(cluster, kind, sink, *more)

    monkeypatch.setattr(MemoryCluster, "watch", watch_late)
    return lag


async def test_claim_is_protected_allocated_and_reserved():
    harness = cluster()
    await harness.submit(pod_claiming("a"))
    assert harness.bindings == {"a": "n1"}
    claim = stored(harness, "a")
    assert claim["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
    assert (devices_of(claim), consumers(harness, "a")) == (["n1/d0"], ["a"])


async def test_device_stays_taken_over_a_restart_and_passes_on_when_it_is_freed():
    harness = cluster()
    await harness.submit(pod_claiming("a"))
    await harness.restart()
    await harness.submit(pod_claiming("b"))
    assert harness.message("b").startswith(f"0/2 nodes are available: 2 {CANNOT}.")
    await harness.submit(stored(harness, "a") | {"status": {}})
    await harness.advance(1)
    assert harness.bindings["b"] == "n1"


async def test_assumed_device_is_kept_from_other_profiles_until_the_rollback():
    harness = cluster(config=TWO_PROFILES)
    await harness.submit(pod_claiming("a", labels=HELD), pod_claiming("b", schedulerName="other"))
    assert CANNOT in harness.message("b")
    await harness.delete(pod_claiming("a"))
    await harness.advance(1)
    assert harness.bindings == {"b": "n1"}
    assert devices_of(stored(harness, "a")) == []


async def test_device_stays_taken_while_the_watch_lags(lagging_watch):
    harness = cluster()
    lagging_watch.on = True
    await harness.submit(pod_claiming("a"))
    await harness.submit(pod_claiming("b"), pod_claiming("sharer", "a"))
    lagging_watch.flush()
    await harness.advance(20)
    assert harness.bindings == {"a": "n1", "sharer": "n1"}
    assert consumers(harness, "a") == ["a", "sharer"]


@pytest.mark.parametrize("lag", [20, 100])
async def test_device_for_an_extended_resource_stays_taken_while_the_watch_lags(lagging_watch, lag):
    harness = cluster(device_class(**SERVES_GPU))
    lagging_watch.on = True
    await harness.submit(pod_wanting("a"))
    await harness.submit(pod_wanting("b"))
    await harness.advance(lag)
    lagging_watch.flush()
    await harness.advance(20)
    taken = [
        name for claim in harness.cluster.objects("ResourceClaim") for name in devices_of(claim)
    ]
    assert (len(harness.bindings), taken) == (1, ["n1/d0"])


@pytest.mark.parametrize("takes_effect", [True, False])
async def test_write_whose_reply_is_lost_keeps_its_device_until_the_truth_is_known(
    lagging_watch, takes_effect
):
    harness = cluster()
    update, get = harness.cluster.update, harness.cluster.get

    async def unreachable(*_):
        raise ApiError(0, "no reply")

    async def lose_reply(kind, obj, *, subresource=""):
        if takes_effect or not subresource:
            written = await update(kind, obj, subresource=subresource)
        return await unreachable() if subresource else written

    lagging_watch.on = True
    harness.cluster.update, harness.cluster.get = lose_reply, unreachable
    await harness.submit(pod_claiming("a"))
    assert "no reply" in harness.message("a")
    harness.cluster.update = update
    await harness.delete(pod_claiming("a"))
    await harness.submit(pod_claiming("b"))
    await harness.advance(20)
    assert harness.bindings == {}

    harness.cluster.get = get
    await harness.advance(40)
    assert harness.bindings == ({} if takes_effect else {"b": "n1"})
    assert consumers(harness, "a") == []


async def test_pod_deleted_during_the_write_does_not_free_the_device_early(lagging_watch):
    harness = cluster()
    update, arrived = harness.cluster.update, asyncio.Event()

    async def slow(kind, obj, *, subresource=""):
        if subresource and obj["metadata"]["name"] == "a" and not arrived.is_set():
            harness.cluster.remove(pod_claiming("a"))
            harness.cluster.apply(pod_claiming("b"))
            await harness.handle.wait_for(arrived.wait())
        return await update(kind, obj, subresource=subresource)

    lagging_watch.on, harness.cluster.update = True, slow
    await harness.submit(pod_claiming("a"))
    arrived.set()
    await harness.advance(20)
    assert [devices_of(stored(harness, name)) for name in "ab"] == [["n1/d0"], []]
    assert consumers(harness, "a") == []


async def test_failed_bind_takes_back_the_reservation_but_not_the_allocation():
    harness = cluster()
    harness.cluster.fail_next_bind()
    await harness.submit(pod_claiming("a"))
    assert (devices_of(stored(harness, "a")), consumers(harness, "a")) == (["n1/d0"], [])
    await harness.advance(2)
    assert (harness.bindings, consumers(harness, "a")) == ({"a": "n1"}, ["a"])


@pytest.mark.parametrize(
    ("status", "left"), [(0, []), (401, []), (409, []), (429, []), (503, []), (403, ["a"])]
)
async def test_rollback_outlasts_every_refusal_that_may_pass(status, left):
    harness = cluster()
    update = harness.cluster.update

    async def refuse_to_unreserve(kind, obj, *, subresource=""):
        if subresource and "reservedFor" not in obj["status"]:
            raise ApiError(status, "refused")
        return await update(kind, obj, subresource=subresource)

    harness.cluster.update = refuse_to_unreserve
    harness.cluster.fail_next_bind()
    await harness.submit(pod_claiming("a"))
    await harness.delete(pod_claiming("a"))
    await harness.advance(100)
    assert consumers(harness, "a") == ["a"]

    harness.cluster.update = update
    await harness.advance(30)
    assert consumers(harness, "a") == left


async def test_claim_allocated_elsewhere_meanwhile_is_left_alone_and_followed():
    harness = cluster(resource_slice("n2", 1))
    await harness.submit(pod_claiming("b", nodeSelector={ZONE: "b"}))
    theirs = stored(harness, "b")["status"]["allocation"]
    await harness.submit(pod_claiming("a", labels=HELD))
    await harness.submit(stored(harness, "b") | {"status": {}})
    await harness.submit(stored(harness, "a") | {"status": {"allocation": theirs}})
    for _ in range(2):
        harness.plugin("Hold").handle.allow(*harness.handle.waiting_pods.values())
        await harness.advance(2)
    assert (harness.bindings["a"], devices_of(stored(harness, "a"))) == ("n2", ["n2/d0"])


async def test_pods_share_an_allocation_that_is_not_written_yet():
    harness = cluster(resource_slice("n2", 1))
    await harness.submit(*[pod_claiming(name, "a", labels=HELD, cpu=1) for name in "xyz"])
    for pod in list(harness.handle.waiting_pods.values()):
        harness.plugin("Hold").handle.allow(pod)
    await harness.settle()
    assert len(harness.bindings) == 3
    assert len(set(harness.bindings.values())) == 1
    assert consumers(harness, "a") == ["x", "y", "z"]


@pytest.mark.parametrize("in_use", [False, True])
async def test_claim_on_the_wrong_node_is_deallocated_unless_another_pod_uses_it(in_use):
    harness = cluster()
    await harness.submit(pod_claiming("first", "a"))
    if not in_use:
        status = {"allocation": stored(harness, "a")["status"]["allocation"]}
        await harness.submit(stored(harness, "a") | {"status": status})
    pod = pod_claiming("second", "a", nodeSelector={ZONE: "b"})
    await harness.submit(resource_slice("n2", 1), pod)
    await harness.advance(2)
    assert devices_of(stored(harness, "a")) == (["n1/d0"] if in_use else ["n2/d0"])
    assert harness.bindings.get("second") == (None if in_use else "n2")


async def test_admin_access_neither_needs_nor_keeps_a_free_device():
    watchers = [resource_claim(name, wish(adminAccess=True)) for name in ("early", "late")]
    harness = cluster(*watchers)
    for name in ("early", "a", "late", "b"):
        await harness.submit(pod_claiming(name))
    assert list(harness.bindings) == ["early", "a", "late"]


async def test_network_attached_device_is_taken_for_every_node():
    harness = cluster(resource_slice("n1", 0), resource_slice("fabric", 1, allNodes=True))
    await harness.submit(pod_claiming("a"), pod_claiming("b"))
    assert list(harness.bindings) == ["a"]
    assert "nodeSelector" not in stored(harness, "a")["status"]["allocation"]


@pytest.mark.parametrize("late", [device_class(), resource_slice("n1", 1), resource_claim("a")])
async def test_pod_is_retried_when_what_it_lacks_appears(late):
    harness = cluster()
    await harness.delete(late)
    await harness.submit(pod_claiming("a"))
    assert harness.bindings == {}
    await harness.submit(late)
    await harness.advance(1)
    assert harness.bindings == {"a": "n1"}


async def test_pod_is_gated_until_its_own_claim_is_generated():
    harness = cluster()
    pod = harness.cluster.apply(pod_from_template("job"))
    await harness.settle()
    assert "ResourceClaim not created yet" in harness.message("job")

    status = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "a"}]}
    await harness.submit(pod | {"status": status})
    assert "(pod is not owner)" in harness.message("job")

    claim = stored(harness, "a")
    await harness.submit(claim | {"metadata": claim["metadata"] | owned_by(pod)})
    assert harness.bindings == {"job": "n1"}


async def test_cluster_without_the_api_runs_other_pods_and_tells_those_with_claims(monkeypatch):
    watch = MemoryCluster.watch

    def watch_older_cluster(cluster, kind, sink):
        return (
            sink.listed(set(), served=False)
            if kind.api_version == API
            else watch(cluster, kind, sink)
        )

    monkeypatch.setattr(MemoryCluster, "watch", watch_older_cluster)
    harness = Harness(nodes=[make_node()])
    await harness.submit(make_pod("web"), pod_claiming("a"))
    assert harness.bindings == {"web": "n1"}
    assert f"the cluster does not serve {API}" in harness.message("a")


async def test_placeholder_is_judged_but_nothing_is_written_for_it():
    objects = [device_class(), resource_slice("n2", 1), resource_claim("a")]
    harness = Harness(Land, nodes=zoned_nodes(), objects=objects)
    before = stored(harness, "a")
    harness.handle.put_placeholder(pod_claiming("a", metadata={"uid": "named"}))
    harness.handle.put_placeholder(pod_from_template("t", metadata={"uid": "template"}))
    await harness.settle()
    assert {uid: one.pod.node_name for uid, one in harness.handle.ledger.items()} == {"named": "n2"}
    assert stored(harness, "a") == before
    assert "cannot be held for a future pod" in harness.message("t")
