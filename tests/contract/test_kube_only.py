"""What only the HTTP backend has to get right, against the real API server."""

import asyncio
import json
import time

import pytest

from moorage import ApiError
from moorage.backend.cluster import Event
from moorage.kube import connect, discovery
from moorage.kube.decoding import decode_object
from moorage.kube.transport import REPLIES
from moorage.model.errors import InputError
from moorage.model.objects import NODE, POD, Kind
from moorage.testing import make_node, make_pod
from tests.contract.support import Mirror, eventually, mirror, refused
from tests.e2e.proxy import BINDING, WATCH
from tests.e2e.widgets import WIDGET, WIDGET_CRD, make_widget


@pytest.fixture
def kubeconfig(live, proxy):
    return proxy.kubeconfig({"token": live.control_plane.token})


def event_about(obj, note="no room"):
    reference = {"apiVersion": "v1", "kind": obj["kind"], "name": obj["metadata"]["name"]}
    if namespace := obj["metadata"].get("namespace"):
        reference["namespace"] = namespace
    return Event("moorage", "Warning", "FailedScheduling", "Scheduling", note, reference)


async def test_lists_are_paged_and_start_over_unpaged_when_a_page_expires(kubeconfig, live, proxy):
    live.create(*(make_node(f"n{i}") for i in range(5)))
    expired = proxy.refuse(".*continue=", 410)

    async with connect(kubeconfig, page_size=2) as cluster:
        assert len((await mirror(cluster, NODE)).objects) == 5
        assert len(proxy.seen("GET /api/v1/nodes.limit")) == 3
        assert len(await cluster.list(NODE)) == 5
        expired.end()
        assert len(await cluster.list(NODE)) == 5
        assert (expired.hits, len(proxy.seen(".*continue="))) == (2, 4)


def test_of_the_servers_fields_pods_and_nodes_lose_only_managed_fields(live):
    schemas = live.control_plane.call("GET", "/openapi/v3/api/v1")["components"]["schemas"]
    metadata = set(schemas["io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"]["properties"])
    for kind in (POD, NODE):
        fields = set(schemas[f"io.k8s.api.core.v1.{kind.name}"]["properties"])
        whole = dict.fromkeys(fields, 1) | {"metadata": dict.fromkeys(metadata, 1)}
        decoded = decode_object(kind, json.dumps(whole).encode())
        assert (set(decoded), set(decoded["metadata"])) == (fields, metadata - {"managedFields"})


async def test_watched_nodes_share_their_images_and_fetched_ones_are_the_callers(cluster, live):
    status = {"images": [{"names": ["example.com/app:1"], "sizeBytes": 7}]}
    live.create(make_node("listed", status=status))
    nodes = await mirror(cluster, NODE)
    live.create(make_node("later", status=status))
    await eventually(lambda: "later" in nodes.objects)

    listed, later = (nodes.objects[name]["status"]["images"][0] for name in ("listed", "later"))
    assert listed is later
    for fetched in await cluster.list(NODE):
        assert fetched == nodes.objects[fetched["metadata"]["name"]]
        fetched["status"]["images"][0]["names"].clear()
    assert [listed] == status["images"]


async def test_a_kind_comes_and_goes_with_its_crd(cluster, live):
    widgets = await mirror(cluster, WIDGET)
    assert widgets.served is False

    await asyncio.to_thread(live.create, WIDGET_CRD, make_widget("w"))
    await eventually(lambda: widgets.served and widgets.objects)

    live.delete(WIDGET_CRD)
    await eventually(lambda: not widgets.served)
    assert widgets.objects == {}


async def test_absent_kinds_share_one_poll_whatever_rbac_says_of_them(live, monkeypatch):
    monkeypatch.setattr(discovery, "_POLL_SECONDS", 0.05)
    plane = live.control_plane
    absent = [Kind(f"scheduling.k8s.io/v1alpha{n}", "PodGroup") for n in (7, 8, 9)]
    absent += [Kind("resource.k8s.io/v1", "Absent"), Kind("v1", "Absent"), WIDGET]

    def replies(*codes):
        return sum(REPLIES[code, "GET", f"127.0.0.1:{plane.port}"] for code in codes)

    async with connect(plane.write_kubeconfig({"token": live.service_account_token()})) as cluster:
        assert [(await mirror(cluster, kind)).served for kind in absent] == [False] * len(absent)
        refusals, unchanged, began = replies("403", "404"), replies("304"), time.monotonic()
        await eventually(lambda: replies("304") >= unchanged + 20)
        assert replies("304") - unchanged <= 2 + (time.monotonic() - began) / 0.05
        assert replies("403", "404") == refusals


async def test_a_kind_is_noticed_even_if_discovery_fails(cluster, live, proxy, monkeypatch):
    monkeypatch.setattr(discovery, "_POLL_SECONDS", 0.01)
    proxy.refuse("GET /apis$", 500)
    widgets = await mirror(cluster, WIDGET)
    await asyncio.to_thread(live.create, WIDGET_CRD)
    await eventually(lambda: widgets.served)


async def test_a_load_balancers_404_does_not_empty_the_cache(cluster, live, proxy):
    live.create(make_node())
    nodes = await mirror(cluster, NODE)
    await eventually(lambda: proxy.watching(WATCH))

    proxy.refuse("GET", 404)
    proxy.cut()
    await eventually(lambda: len(proxy.seen("GET /api/v1/nodes.limit")) > 2)

    assert (nodes.served, list(nodes.objects)) == (True, ["n1"])


async def test_a_forbidden_kind_is_an_error_only_if_it_is_served(live):
    kubeconfig = live.control_plane.write_kubeconfig({"token": live.service_account_token()})

    async def watch_secrets():
        async with connect(kubeconfig) as cluster:
            assert (await mirror(cluster, WIDGET)).served is False
            with refused(404):
                await cluster.list(WIDGET)
            await mirror(cluster, Kind("v1", "Secret"))

    with pytest.raises(InputError, match="cannot list secrets"):
        await watch_secrets()


async def test_a_sink_that_raises_loses_only_that_object(cluster, live, proxy):
    class Picky(Mirror):
        def put(self, obj):
            if obj["metadata"]["name"].startswith("bad"):
                raise ValueError("no")
            super().put(obj)

    live.create(make_node("bad1"), make_node("good1"))
    cluster.watch(NODE, nodes := Picky())
    await eventually(lambda: nodes.served)
    live.create(make_node("bad2"), make_node("good2"))

    await eventually(lambda: list(nodes.objects) == ["good1", "good2"])
    assert len(proxy.seen("GET /api/v1/nodes")) == 2


@pytest.mark.parametrize("name", ["", ".", "..", "a/../.."])
async def test_a_name_cannot_reach_the_collection(cluster, proxy, name):
    with refused(400):
        await cluster.delete(POD, name, "default")
    assert proxy.seen("DELETE") == []


async def test_a_binding_that_may_have_happened_is_not_sent_again(cluster, live, proxy):
    uid = live.create(make_pod())[0]["metadata"]["uid"]
    proxy.refuse(BINDING, 503, times=1, retry_after=1)
    proxy.lose_reply(BINDING)

    for status in (503, 0):
        with refused(status):
            await cluster.bind("default", "pod", uid, "n1", {})
    assert len(proxy.seen(BINDING)) == 2
    host = proxy.url.removeprefix("https://")
    assert REPLIES["503", "POST", host] == REPLIES["<error>", "POST", host] == 1


async def test_bindings_in_flight_are_bounded_and_do_not_block_other_calls(cluster, proxy):
    held = proxy.hold(BINDING)
    calls = [cluster.bind("default", f"p{i}", "uid", "n1", {}) for i in range(50)]
    bindings = asyncio.gather(*calls, return_exceptions=True)

    await eventually(lambda: held.hits >= 32)
    assert await cluster.list(POD) == []
    assert held.hits == 32
    held.end()
    assert [error.status for error in await bindings] == [404] * 50


async def test_the_fence_has_the_last_word_before_the_socket(cluster, live, proxy):
    uid = live.create(make_pod())[0]["metadata"]["uid"]
    leading = [True]

    def fence():
        if not leading:
            raise ApiError(503, "not leading")
        asyncio.get_running_loop().call_soon(leading.clear)  # While the Binding awaits its turn.

    cluster.fence = fence
    with refused(503):
        await cluster.bind("default", "pod", uid, "n1", {})
    with refused(503):
        await cluster.delete(POD, "pod", "default")

    assert len(await cluster.list(POD)) == 1
    assert [e.line for e in proxy.exchanges if not e.line.startswith("GET")] == []


async def test_events_become_series_and_are_flushed_on_close(kubeconfig, live):
    pod, node = make_pod("x" * 253), make_node()
    async with connect(kubeconfig) as cluster:
        cluster.record(event_about(node, "é" * 2000))
        cluster.record(event_about(pod))
        await eventually(lambda: live.events(pod))
        cluster.record(event_about(pod))
        await eventually(lambda: "series" in live.events(pod)[0])
        for _ in range(3):
            cluster.record(event_about(pod))
        cluster.record(event_about(pod, "another reason"))

    counts = {e["note"]: e.get("series", {}).get("count") for e in live.events(pod)}
    assert counts == {"no room": 5, "another reason": None}
    assert [e["note"] for e in live.events(node)] == ["é" * 510 + " ..."]
