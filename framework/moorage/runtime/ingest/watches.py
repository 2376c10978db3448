"""One watch per kind and scope, fanned out to the engine and to plugins' stores."""

import asyncio
import logging
from collections.abc import Callable, Set
from functools import partial
from typing import Any

from moorage.backend.cluster import Cluster, Event
from moorage.cache.changes import presence_change
from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.objects import Kind, Obj, key_of
from moorage.model.scope import EVERYTHING, Scope
from moorage.plugin.store import Store, publish
from moorage.plugin.triggers import Change
from moorage.queue.hints import ClusterEvent
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.reporting import Reporter, reference

log = logging.getLogger("moorage")

Parse = Callable[[Obj], Any]
Apply = Callable[[str, Obj | None], None]
"""Takes an object's key, and the object or None once it is gone."""


class _Feed:
    """The Sink for one watch."""

    def __init__(self, on_listed: Callable[[], None], on_allowed: Callable[[Store[Any]], None]):
        self.consumers: list[Apply] = []
        self.stores: list[Store[Any]] = []
        self.plugins: set[str] = set()
        self.synced = False
        self._keys: set[str] = set()
        self._on_listed = on_listed
        self._on_allowed = on_allowed

    def put(self, obj: Obj) -> None:
        key = key_of(obj)
        self._keys.add(key)
        self._pass_on(key, obj)

    def drop(self, obj: Obj) -> None:
        key = key_of(obj)
        self._keys.discard(key)
        self._pass_on(key, None)

    def relisting(self) -> None:
        self.synced = False

    def listed(self, keys: Set[str], *, served: bool) -> None:
        for store in self.stores:
            store.served = served
            if store.forbidden:
                store.forbidden = False
                self._on_allowed(store)
        for key in sorted(self._keys - keys):
            self._keys.discard(key)
            self._pass_on(key, None)
        self.synced = True
        self._on_listed()

    def forbidden(self) -> None:
        for store in self.stores:
            store.forbidden = True
        self.synced = True
        self._on_listed()

    def _pass_on(self, key: str, obj: Obj | None) -> None:
        for apply in self.consumers:
            try:
                apply(key, obj)
            except Exception:
                log.exception("Could not take in %s %s", (obj or {}).get("kind", "object"), key)


class Watches:
    """`reporter_name` signs the Events about objects that cannot be parsed."""

    def __init__(
        self,
        cluster: Cluster,
        queue: SchedulingQueue,
        reporter: Reporter,
        background: Background,
        reporter_name: str,
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        self._reporter = reporter
        self._background = background
        self._reporter_name = reporter_name
        self._feeds: list[_Feed] = []
        self._unstarted: dict[tuple[Kind, Scope], _Feed] = {}
        self._started = False
        self._stores: dict[tuple[Kind, Scope, Parse | None], tuple[Store[Any], _Feed]] = {}
        self._progress = asyncio.Event()

    @property
    def is_synced(self) -> bool:
        return self._started and all(feed.synced for feed in self._feeds)

    def start(self) -> None:
        self._started = True
        while self._unstarted:
            kind, scope = next(iter(self._unstarted))
            feed = self._unstarted.pop((kind, scope))
            if scope == EVERYTHING and not self._cluster.live:
                self._cluster.watch(kind, feed)  # All that a test's wrapper of `watch` may take.
            else:
                plugins = ", ".join(sorted(feed.plugins))
                self._cluster.watch(kind, feed, scope, plugins and f"plugin {plugins}")

    async def synced(self) -> None:
        while not self.is_synced:
            self._progress.clear()
            await self._progress.wait()

    def follow(self, kind: Kind, apply: Apply) -> None:
        self._feed(kind, EVERYTHING).consumers.append(apply)

    def store(
        self, kind: Kind, parse: Parse | None, scope: Scope = EVERYTHING, plugin: str = ""
    ) -> Store[Any]:
        if (kind, scope, parse) not in self._stores:
            store, feed = self._stores[kind, scope, parse] = Store(), self._feed(kind, scope)
            feed.stores.append(store)
            feed.consumers.append(partial(self._watched, kind, parse, store))
        store, feed = self._stores[kind, scope, parse]
        if plugin:
            feed.plugins.add(plugin)
        if self._started:
            self.start()
        return store

    def _feed(self, kind: Kind, scope: Scope) -> _Feed:
        """A store that is asked for late gets a watch of its own: the first keeps no objects."""
        if (kind, scope) not in self._unstarted:
            self._feeds.append(_Feed(self._progress.set, partial(self._allowed, kind)))
            self._unstarted[kind, scope] = self._feeds[-1]
        return self._unstarted[kind, scope]

    def _allowed(self, kind: Kind, store: Store[Any]) -> None:
        """Pods may have waited only to learn that there are no such objects."""
        self._queue.notify(ClusterEvent(store, Change.OTHER, None, None, kind.name))

    def _watched(
        self, kind: Kind, parse: Parse | None, store: Store[Any], key: str, obj: Obj | None
    ) -> None:
        old, new = store.get(key), obj
        former_problem = store.malformed.pop(key, None)
        if obj and parse:
            try:
                new = parse(obj)
            except PLUGIN_FAULTS as error:
                new = None
                problem = str(error) if isinstance(error, ValueError) else repr(error)
                store.malformed[key] = problem
                if problem != former_problem:
                    self._warn(kind, store, key, obj)
        if old != new:
            publish(store, key, new)
            change = presence_change(old, new, Change.OTHER)
            self._queue.notify(ClusterEvent(store, change, old, new, kind.name))

    def _warn(self, kind: Kind, store: Store[Any], key: str, obj: Obj) -> None:
        problem = store.malformed[key]
        log.warning("%s %s is ignored: %s", kind.name, key, problem)
        event = Event(self._reporter_name, "Warning", "Malformed", "Parse", problem, reference(obj))

        def record() -> None:
            if store.malformed.get(key) == problem:
                self._reporter.event(event)

        self._background.call_later(0, record)
