"""Nodes and namespaces as they are watched, put into the node table."""

from functools import partial

from moorage.backend.cluster import Cluster
from moorage.cache.cache import Cache
from moorage.cache.changes import node_change, presence_change
from moorage.model.errors import ApiError
from moorage.model.node import NodeInfo
from moorage.model.objects import NODE, Obj
from moorage.plugin.store import publish
from moorage.plugin.triggers import Change, Source
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.nominator import Nominator

_MAY_BAR_A_POD = Change.LABELS | Change.TAINTS | Change.ALLOCATABLE


class NodeIntake:
    def __init__(
        self,
        cluster: Cluster,
        cache: Cache,
        queue: SchedulingQueue,
        nominator: Nominator,
        background: Background,
    ) -> None:
        self._cluster = cluster
        self._cache = cache
        self._queue = queue
        self._nominator = nominator
        self._background = background
        self._namespaces: dict[str, Obj] = {}

    def watched(self, name: str, obj: Obj | None) -> None:
        if obj is None:
            self._drop(name)
            return
        cache = self._cache
        old, new = cache.table.get(name), NodeInfo(obj)
        cache.table.put_node(new)
        publish(cache.nodes, name, new)
        if change := node_change(old, new) if old else Change.ADD:
            self._queue.announce(Source.NODE, change, old, new)
        if change & _MAY_BAR_A_POD:
            for nominee in list(cache.nominations.on_node(name)):
                self._nominator.reconsider(nominee)

    def watched_namespace(self, name: str, new: Obj | None) -> None:
        old = self._namespaces.pop(name, None)
        if new:
            self._namespaces[name] = new
        before, after = (obj and (obj["metadata"].get("labels") or {}) for obj in (old, new))
        if before != after:
            self._cache.table.set_namespace(name, after)
            change = presence_change(old, new, Change.LABELS)
            self._queue.announce(Source.NAMESPACE, change, old, new)

    def reported_missing(self, name: str) -> None:
        """Whoever said so may lag behind, and no event would bring a live node back. So ask."""
        if node := self._cache.table.get(name):
            self._background.spawn(partial(self._drop_if_gone, node))

    async def _drop_if_gone(self, node: NodeInfo) -> None:
        try:
            await self._cluster.get(NODE, node.name)
        except ApiError as error:
            if error.status == 404 and self._cache.table.get(node.name) is node:
                self._drop(node.name)

    def _drop(self, name: str) -> None:
        """Its pods stay in the ledger as orphans, until they go too or the node returns."""
        cache = self._cache
        if node := cache.table.get(name):
            cache.table.drop_node(name)
            publish(cache.nodes, name, None)
            self._queue.announce(Source.NODE, Change.DELETE, node, None)
            for nominee in list(cache.nominations.on_node(name)):
                self._nominator.withdraw(nominee)
