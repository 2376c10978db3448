"""The Handle that each plugin instance gets. plugin/handle.py says what each member does."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar

from moorage.backend.clock import Timer
from moorage.backend.cluster import Api, Event
from moorage.model.node import NodeInfo
from moorage.model.objects import Kind, Obj
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.handle import Handle
from moorage.plugin.records import Placement
from moorage.plugin.state import CycleState
from moorage.plugin.store import Store
from moorage.queue.entry import Entry, Place
from moorage.runtime.binding import Binder
from moorage.runtime.eviction import Evictor
from moorage.runtime.post_filter import not_spared
from moorage.runtime.profile import Profile
from moorage.runtime.reporting import reference
from moorage.runtime.search import Search
from moorage.runtime.watches import Watches
from moorage.runtime.world import World
from moorage.table.nodes import Nodes

T = TypeVar("T")


@dataclass
class Engine:
    """The parts that all handles reach."""

    world: World
    watches: Watches
    search: Search
    binder: Binder
    evictor: Evictor
    shared: dict[object, Any] = field(default_factory=dict)


class PluginHandle:
    def __init__(self, engine: Engine, profile: str, plugin: str) -> None:
        self._engine = engine
        self._world = world = engine.world
        self._claims = engine.binder.claims
        self._plugin = plugin
        self._owner = f'plugin "{plugin}"'
        self.profile = profile
        self.live = world.cluster.live
        self.random: Random = world.random
        self.nodes = Nodes(world.table)
        self.pods: Store[Pod] = world.pods
        self.ledger: Store[Placement] = world.ledger.placements
        self.waiting_pods: Mapping[str, Pod] = _Waiting(self._claims.waiting)
        self.api: Api = world.cluster

    def profile_of(self, pod: Pod) -> str | None:
        return self._world.profile_of(pod)

    def shared(self, factory: Callable[[Handle], T]) -> T:
        shared = self._engine.shared
        if factory not in shared:
            shared[factory] = factory(self)
        value: T = shared[factory]
        return value

    def node(self, name: str) -> NodeInfo | None:
        return self._world.table.get(name)

    def watch(self, kind: Kind, parse: Callable[[Obj], Any] | None = None) -> Store[Any]:
        return self._engine.watches.store(kind, parse)

    def invalidate(self, node_name: str | None = None) -> None:
        if node_name is not None:
            self._world.table.touch(node_name)
            return
        for profile in self._world.profiles.values():
            if rule := profile.rules.get(self._plugin):
                rule.invalidate()

    def run_filters(
        self, pod: Pod, nodes: Iterable[NodeInfo], state: CycleState | None = None
    ) -> list[Status | None]:
        return self._engine.search.verdicts(self._profile_for(pod), pod, nodes, state)

    def evictable(self, state: CycleState, pod: Pod, victims: Iterable[Pod]) -> list[Pod]:
        waiting = self._claims.waiting
        possible = [v for v in victims if not v.static and (not v.placeholder or v.uid in waiting)]
        return not_spared(self._profile_for(pod), state, pod, possible)

    def nominated_node(self, pod: Pod) -> str | None:
        return self._world.nominations.node_of(pod.uid)

    def nominate(self, pod: Pod, node_name: str | None) -> None:
        world = self._world
        for entry in self._entries([pod]):
            if world.background.leading and pod.uid not in self.ledger:
                world.nominate(entry.pod, node_name)
                if entry.place is not Place.IN_FLIGHT:  # Else its failure is about to be written.
                    world.reporter.nominated(entry.pod, node_name or "")

    async def evict(self, victim: Pod, preemptor: Pod) -> None:
        await self._engine.evictor.evict(victim, preemptor)

    def activate(self, pods: Iterable[Pod]) -> None:
        for entry in self._entries(pods):
            self._world.queue.activate(entry)

    def resort(self, pods: Iterable[Pod]) -> None:
        for entry in self._entries(pods):
            self._world.queue.resort(entry)

    def allow(self, pod: Pod) -> None:
        self._claims.allow(pod.uid, self._plugin)

    def reject(self, pod: Pod, reason: str) -> None:
        self._claims.reject(pod.uid, self._plugin, reason)

    def put_placeholder(self, pod: Obj) -> Pod:
        placeholder = Pod(pod, placeholder=True)
        known = self.pods.get(placeholder.uid)
        if known and not known.placeholder:
            raise ValueError(f"a placeholder cannot take the UID of the pod {known.key}")
        self._engine.binder.intake.seen(placeholder)
        return placeholder

    def withdraw_placeholder(self, uid: str) -> None:
        if (known := self.pods.get(uid)) and known.placeholder:
            self._engine.binder.intake.gone(uid)

    def kubernetes_client(self) -> Any:
        return self._world.cluster.kubernetes_client()

    async def bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        await self._engine.binder.bind(state, pod, node_name)

    def record_event(
        self, regarding: Pod | Obj, reason: str, note: str, *, warning: bool = False
    ) -> None:
        kind = "Warning" if warning else "Normal"
        event = Event(self.profile, kind, reason, self._plugin, note, reference(regarding))
        self._world.reporter.event(event)

    def now(self) -> float:
        return self._world.clock.now()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return self._world.background.call_later(seconds, callback, self._owner)

    def spawn(self, work: Callable[[], Awaitable[object]]) -> None:
        self._world.background.spawn(work, self._owner)

    async def sleep(self, seconds: float) -> None:
        await self._world.background.sleep(seconds)

    async def wait_for(self, awaitable: Awaitable[T], timeout: float | None = None) -> T:
        return await self._world.background.wait_for(awaitable, timeout)

    def _profile_for(self, pod: Pod) -> Profile:
        return self._world.profiles[self.profile_of(pod) or self.profile]

    def _entries(self, pods: Iterable[Pod]) -> list[Entry]:
        entries = self._world.queue.entries
        return [entries[pod.uid] for pod in pods if pod.uid in entries]

    def __deepcopy__(self, _: object) -> "PluginHandle":
        return self


class _Waiting(Mapping[str, Pod]):
    """Safe to iterate while allowing or rejecting its pods."""

    def __init__(self, pods: dict[str, Pod]) -> None:
        self._pods = pods

    def __getitem__(self, uid: str) -> Pod:
        return self._pods[uid]

    def __iter__(self) -> Iterator[str]:
        return (uid for uid in list(self._pods) if uid in self._pods)

    def __len__(self) -> int:
        return len(self._pods)
