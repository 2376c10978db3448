"""A watch that is narrowed, polled or optional."""

import pytest

from moorage import Kind, OptionalKind
from moorage.kube import connect, watch
from moorage.model.errors import InputError
from moorage.model.scope import Scope
from tests.contract.support import Mirror, eventually, mirror
from tests.e2e.proxy import WATCH

MAP = Kind("v1", "ConfigMap")


def config_map(name, namespace="default", **labels):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


async def test_a_watch_has_only_what_is_in_its_scope(cluster):
    await cluster.create(MAP, config_map("a", tier="web"))
    await cluster.create(MAP, config_map("a", "kube-public", tier="web"))
    by_name = await mirror(cluster, MAP, namespace="default", name="a")
    by_label = await mirror(cluster, MAP, label_selector="tier in (web)")
    odd = await mirror(cluster, MAP, name="a,metadata.namespace=default")
    assert set(by_label.objects) == {"default/a", "kube-public/a"}

    await cluster.create(MAP, config_map("b", tier="web"))
    await cluster.patch(MAP, "a", "default", patch={"metadata": {"labels": {"tier": "db"}}})
    await eventually(lambda: set(by_label.objects) == {"default/b", "kube-public/a"})
    await eventually(lambda: by_name.changes == [("put", "default/a")] * 2)
    assert not odd.objects
    await cluster.delete(MAP, "a", "kube-public")


@pytest.fixture
def through_proxy(live, proxy):
    return connect(proxy.kubeconfig({"token": live.control_plane.token}), page_size=1)


async def test_a_polled_kind_is_listed_again_and_never_watched(through_proxy, live, proxy):
    first, _ = live.create(config_map("a"), config_map("b"))
    async with through_proxy as cluster:
        maps = await mirror(cluster, MAP, namespace="default", poll_seconds=0.05)
        live.delete(first)
        live.create(config_map("c"))
        await eventually(lambda: set(maps.objects) == {"default/b", "default/c"})
        await cluster.catch_up()
    assert not proxy.seen(WATCH)


@pytest.mark.parametrize("poll_seconds", [None, 0.05])
@pytest.mark.parametrize("fault", ["503", "silence", "a 503 on the second page"])
async def test_an_optional_kind_is_done_without_until_it_answers(
    through_proxy, live, proxy, monkeypatch, fault, poll_seconds
):
    monkeypatch.setattr(watch, "_PATIENCE_SECONDS", 0.3)
    live.create(config_map("a"), config_map("b"))
    pattern = ".*continue=" if "page" in fault else ".*configmaps"
    outage = proxy.hold(pattern) if fault == "silence" else proxy.refuse(pattern, 503)
    async with through_proxy as cluster:
        kind = OptionalKind("v1", "ConfigMap")
        maps = await mirror(cluster, kind, namespace="default", poll_seconds=poll_seconds)
        assert (maps.unreadable, maps.objects) == (True, {})
        await cluster.catch_up()
        outage.end()
        await eventually(lambda: len(maps.objects) == 2 and not maps.unreadable)


async def test_a_selector_that_the_server_refuses_names_the_plugin(through_proxy):
    async def watch_badly():
        async with through_proxy as cluster:
            cluster.watch(MAP, Mirror(), Scope(label_selector="a/b/c"), "plugin Picky")
            await eventually(lambda: False)

    with pytest.raises(InputError, match=r"cannot list configmaps \(for plugin Picky\)"):
        await watch_badly()
