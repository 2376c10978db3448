"""One watch per kind, fanned out to the engine and to the stores that plugins asked for."""

import asyncio
import logging
from collections.abc import Callable, Set
from typing import Any

from moorage.backend.cluster import Event
from moorage.cache.changes import node_change
from moorage.model.node import NodeInfo
from moorage.model.objects import NAMESPACE, NODE, POD, Kind, Obj, key_of
from moorage.model.pod import Pod
from moorage.plugin.store import Store, publish
from moorage.plugin.triggers import Change, Source
from moorage.queue.hints import ClusterEvent
from moorage.runtime.intake import PodIntake
from moorage.runtime.reporting import reference
from moorage.runtime.world import World

log = logging.getLogger("moorage")

Parse = Callable[[Obj], Any]
Apply = Callable[[str, Obj | None], None]
"""Takes an object's key, and the object or None once it is gone."""


class _Feed:
    """The Sink for one watch."""

    def __init__(self, on_listed: Callable[[], None]) -> None:
        self.consumers: list[Apply] = []
        self.stores: list[Store[Any]] = []
        self.synced = False
        self._keys: set[str] = set()
        self._on_listed = on_listed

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
        for key in sorted(self._keys - keys):
            self._keys.discard(key)
            self._pass_on(key, None)
        self.synced = True
        self._on_listed()

    def _pass_on(self, key: str, obj: Obj | None) -> None:
        for apply in self.consumers:
            try:
                apply(key, obj)
            except Exception:
                log.exception("Could not take in %s %s", (obj or {}).get("kind", "object"), key)


class Watches:
    def __init__(self, world: World, intake: PodIntake, reporter_name: str) -> None:
        self._world = world
        self._intake = intake
        self._reporter_name = reporter_name
        self._feeds: list[_Feed] = []
        self._unstarted: dict[Kind, _Feed] = {}
        self._started = False
        self._stores: dict[tuple[Kind, Parse | None], Store[Any]] = {}
        self._uids: dict[str, str] = {}
        self._namespaces: dict[str, Obj] = {}
        self._progress = asyncio.Event()
        self.kinds: list[Kind] = []
        self._feed(NAMESPACE).consumers.append(self._namespace)
        self._feed(NODE).consumers.append(self._node)
        self._feed(POD).consumers.append(self._pod)

    @property
    def is_synced(self) -> bool:
        return self._started and all(feed.synced for feed in self._feeds)

    def start(self) -> None:
        self._started = True
        while self._unstarted:
            kind = next(iter(self._unstarted))
            self._world.cluster.watch(kind, self._unstarted.pop(kind))

    async def synced(self) -> None:
        while not self.is_synced:
            self._progress.clear()
            await self._progress.wait()

    def store(self, kind: Kind, parse: Parse | None) -> Store[Any]:
        if (kind, parse) not in self._stores:
            store = self._stores[kind, parse] = Store()
            feed = self._feed(kind)
            feed.stores.append(store)
            feed.consumers.append(lambda key, obj: self._watched(kind, parse, store, key, obj))
            if self._started:
                self.start()
        return self._stores[kind, parse]

    def _feed(self, kind: Kind) -> _Feed:
        """A store that is asked for late gets a watch of its own: the first keeps no objects."""
        if kind not in self._unstarted:
            self._unstarted[kind] = _Feed(self._progress.set)
            self._feeds.append(self._unstarted[kind])
            if kind not in self.kinds:
                self.kinds.append(kind)
        return self._unstarted[kind]

    def _pod(self, key: str, obj: Obj | None) -> None:
        pod = Pod(obj) if obj else None
        former = self._uids.get(key)
        if former and (pod is None or pod.uid != former):
            del self._uids[key]
            self._intake.gone(former)
        if pod:
            self._uids[pod.key] = pod.uid
            self._intake.seen(pod)

    def _node(self, name: str, obj: Obj | None) -> None:
        world = self._world
        if obj is None:
            world.drop_node(name)
            return
        old, new = world.table.get(name), NodeInfo(obj)
        world.table.put_node(new)
        if change := node_change(old, new) if old else Change.ADD:
            world.announce(Source.NODE, change, old, new)

    def _namespace(self, name: str, new: Obj | None) -> None:
        old = self._namespaces.pop(name, None)
        if new:
            self._namespaces[name] = new
        before, after = (obj and (obj["metadata"].get("labels") or {}) for obj in (old, new))
        if before != after:
            self._world.table.census.set_namespace(name, after)
            self._world.announce(Source.NAMESPACE, _change(old, new, Change.LABELS), old, new)

    def _watched(
        self, kind: Kind, parse: Parse | None, store: Store[Any], key: str, obj: Obj | None
    ) -> None:
        old, new = store.get(key), obj
        former_problem = store.malformed.pop(key, None)
        if obj and parse:
            try:
                new = parse(obj)
            except Exception as error:
                new = None
                problem = str(error) if isinstance(error, ValueError) else repr(error)
                store.malformed[key] = problem
                if problem != former_problem:
                    self._warn(kind, store, key, obj)
        if old != new:
            publish(store, key, new)
            change = _change(old, new, Change.OTHER)
            self._world.queue.notify(ClusterEvent(store, change, old, new, kind.name))

    def _warn(self, kind: Kind, store: Store[Any], key: str, obj: Obj) -> None:
        problem = store.malformed[key]
        log.warning("%s %s is ignored: %s", kind.name, key, problem)
        event = Event(self._reporter_name, "Warning", "Malformed", "Parse", problem, reference(obj))

        def record() -> None:
            if store.malformed.get(key) == problem:
                self._world.reporter.event(event)

        self._world.background.call_later(0, record, "the scheduler")


def _change(old: object, new: object, update: Change) -> Change:
    return Change.ADD if old is None else Change.DELETE if new is None else update
