"""The Handle that each plugin instance gets. plugin/handle.py says what each member does."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, TypeVar, cast

from moorage.backend.clock import Timer
from moorage.backend.cluster import Api, Cluster, Event
from moorage.cache.cache import Cache
from moorage.model.node import NodeInfo
from moorage.model.objects import Kind, Obj
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.rights import Right, rights_to
from moorage.model.scope import Scope
from moorage.model.status import Status
from moorage.plugin.groups import Group
from moorage.plugin.handle import Handle
from moorage.plugin.records import Placement
from moorage.plugin.state import CycleState
from moorage.plugin.store import Store
from moorage.plugin.what_if import WhatIf
from moorage.queue.entry import QueueName
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.attempts import Attempts
from moorage.runtime.commit.binding import Binder
from moorage.runtime.commit.eviction import Evictor
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.commit.reporting import Reporter, reference
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.eligibility import evictable
from moorage.runtime.decide.filter import as_judged, pre_filter, verdicts
from moorage.runtime.decide.group_plan import what_if
from moorage.runtime.decide.victims import find_victims
from moorage.runtime.decide.what_if import ForkedCluster
from moorage.runtime.ingest.pods import PodIntake
from moorage.runtime.ingest.watches import Watches
from moorage.runtime.lifecycle import Lifecycle
from moorage.runtime.profile.profile import Profiles
from moorage.table.nodes import Nodes, rows_of

T = TypeVar("T")


@dataclass(eq=False, repr=False)
class PluginHandle:
    """Each member is a thin way into one part. Handles differ in `profile` and `_plugin` alone."""

    _cluster: Cluster
    _cache: Cache
    _profiles: Profiles
    _queue: SchedulingQueue
    _attempts: Attempts
    _binder: Binder
    _evictor: Evictor
    _nominator: Nominator
    _reporter: Reporter
    _intake: PodIntake
    _watches: Watches
    _background: Background
    _lifecycle: Lifecycle
    _rights: dict[str, set[Right]]
    random: Random
    dry_run: bool
    profile: str = ""
    _plugin: str = ""
    _sharers: list[PluginHandle] = field(default_factory=list)
    """If this is a shared object's handle, the handles that have asked for that object."""
    _shared: dict[object, tuple[Any, list[PluginHandle]]] = field(default_factory=dict)

    def for_plugin(self, profile: str, plugin: str) -> PluginHandle:
        return replace(self, profile=profile, _plugin=plugin)

    def acts_for(self) -> set[str]:
        return {self._plugin}.union(*(sharer.acts_for() for sharer in self._sharers))

    @property
    def live(self) -> bool:
        return self._cluster.live

    @property
    def leading(self) -> bool:
        return self._background.leading

    def profile_of(self, pod: Pod) -> str | None:
        return self._profiles.name_for(pod)

    def shared(self, factory: Callable[[Handle], T]) -> T:
        if factory not in self._shared:
            sharers = [self]
            self._shared[factory] = factory(replace(self, _sharers=sharers)), sharers
        value, sharers = self._shared[factory]
        if self not in sharers and self._sharers is not sharers:
            sharers.append(self)
        return cast(T, value)

    # The cluster

    @property
    def nodes(self) -> Nodes:
        return Nodes(self._cache.shown.table)

    def node(self, name: str) -> NodeInfo | None:
        return self._cache.shown.table.get(name)

    def judged_node(self, state: CycleState, node_name: str) -> NodeInfo:
        if not isinstance(state, Cycle):
            raise TypeError("judged_node takes the state that your hook was given")
        return as_judged(state, node_name)

    @property
    def node_store(self) -> Store[NodeInfo]:
        return self._cache.nodes

    @property
    def pods(self) -> Store[Pod]:
        return self._cache.pods

    @property
    def ledger(self) -> Store[Placement]:
        return self._cache.ledger.placements

    def watch(
        self,
        kind: Kind,
        parse: Callable[[Obj], Any] | None = None,
        *,
        namespace: str = "",
        name: str = "",
        label_selector: str = "",
        poll_seconds: float | None = None,
    ) -> Store[Any]:
        verbs = ("list",) if poll_seconds else ("list", "watch")
        rights = rights_to(kind, verbs, namespace=namespace, name=name)
        scope = Scope(namespace, name, label_selector, poll_seconds)
        scope.check(kind)
        self._rights.setdefault(self._plugin, set()).update(rights)
        return self._watches.store(kind, parse, scope, self._plugin)

    def invalidate(self, node_name: str | None = None) -> None:
        if node_name is not None:
            self._cache.table.touch(node_name)
            return
        for plugin in self.acts_for():
            for profile in self._profiles.values():
                if rule := profile.rules.get(plugin):
                    rule.invalidate()

    # Groups

    @property
    def groups(self) -> Store[Group]:
        return cast(Store[Group], self._cache.groups.store)

    def group_of(self, pod: Pod) -> Group | None:
        return self._cache.groups.by_member.get(pod.uid)

    def regroup(self, group: Group) -> None:
        self._cache.groups.regroup(group)

    # What-ifs and preemption

    def what_if(self) -> WhatIf:
        if isinstance(shown := self._cache.shown.what_if, ForkedCluster):
            return shown.fork_for_hook()
        return what_if(self._cache, self._profiles, self._profiles[self.profile])

    def find_victims(
        self, state: CycleState, pod: Pod, nodes: Nodes, enough: int
    ) -> list[Preemption] | Status:
        return find_victims(self._cycle(pod, state), nodes, enough, self.random)

    def run_filters(
        self, pod: Pod, nodes: Iterable[NodeInfo], state: CycleState | None = None
    ) -> list[Status | None]:
        cycle = self._cycle(pod, state)
        rows = nodes if isinstance(nodes, Nodes) else rows_of(cycle.table, nodes)
        return verdicts(cycle, rows, pre_filter(cycle) if state is None else cycle.narrowed)

    def evictable(self, state: CycleState, pod: Pod, victims: Iterable[Pod]) -> list[Pod]:
        return evictable(self._cycle(pod, state), victims)

    def nominated_node(self, pod: Pod) -> str | None:
        return self._cache.nominations.node_of(pod.uid)

    @property
    def nominees(self) -> Mapping[str, Pod]:
        return self._cache.nominations.by_uid

    @property
    def evicting(self) -> Mapping[str, Pod]:
        return self._cache.evicting

    def nominate(self, pod: Pod, node_name: str | None) -> None:
        if self.leading and pod.uid not in self.ledger:
            self._nominator.nominate(pod, node_name)

    async def evict(self, victim: Pod, preemptor: Pod) -> None:
        await self._evictor.evict(victim, preemptor)

    def _cycle(self, pod: Pod, state: CycleState | None) -> Cycle:
        """The context behind a state, or a new one that has what the state has."""
        if isinstance(state, Cycle) and state.pod.uid == pod.uid:
            return state if state.pod is pod else state.with_pod(pod)
        if isinstance(shown := self._cache.shown.what_if, ForkedCluster):
            cycle = shown.cycle_for(pod)
        else:
            profile = self._profiles[self.profile_of(pod) or self.profile]
            cycle = Cycle(self._cache, self._cache.real, profile, pod)
        if state is not None:
            cycle.update(state)
            cycle.holds = state.holds
            cycle.skipped = state.skipped if isinstance(state, Cycle) else cycle.skipped
        return cycle

    # The queue and Permit

    def activate(self, pods: Iterable[Pod]) -> None:
        for entry in self._queue.entries_of(pods):
            self._queue.activate(entry)

    def retry_rejected(self) -> None:
        self._queue.retry_rejected_by(self.acts_for())

    def set_remark(self, pod: Pod, sentence: str) -> None:
        entry = self._queue.entries.get(pod.uid)
        if entry and entry.remark != sentence:
            entry.remark = sentence
            if entry.message and entry.queue is not QueueName.IN_FLIGHT:
                self._reporter.reworded(entry.pod, entry.full_message)

    def resort(self, pods: Iterable[Pod]) -> None:
        for entry in self._queue.entries_of(pods):
            self._queue.resort(entry)

    @property
    def waiting_pods(self) -> Mapping[str, Pod]:
        return _Waiting(self._cache.waiting)

    def allow(self, pod: Pod) -> None:
        for plugin in self.acts_for():
            self._attempts.allow(pod.uid, plugin)

    def reject(self, pod: Pod, reason: str) -> None:
        if pod.uid in self._cache.waiting:
            waited_for = self.acts_for().intersection(self._attempts.waits_for(pod.uid))
            self._attempts.reject(pod.uid, min(waited_for, default=self._plugin), reason)

    def put_placeholder(self, pod: Obj) -> Pod:
        placeholder = Pod(pod, placeholder=True)
        known = self.pods.get(placeholder.uid)
        if known and not known.placeholder:
            raise ValueError(f"a placeholder cannot take the UID of the pod {known.key}")
        self._intake.seen(placeholder)
        return placeholder

    def withdraw_placeholder(self, uid: str) -> None:
        if (known := self.pods.get(uid)) and known.placeholder:
            self._intake.gone(uid)

    # Writing

    @property
    def api(self) -> Api:
        return self._cluster

    def needs(self, kind: Kind, *verbs: str, subresource: str = "", namespace: str = "") -> None:
        self._rights.setdefault(self._plugin, set()).update(
            rights_to(kind, verbs, subresource, namespace)
        )

    def kubernetes_client(self) -> Any:
        return self._cluster.kubernetes_client()

    async def bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        await self._binder.create_binding(state, pod, node_name)

    def record_event(
        self, regarding: Pod | Obj, reason: str, note: str, *, warning: bool = False
    ) -> None:
        kind = "Warning" if warning else "Normal"
        event = Event(self.profile, kind, reason, self._plugin, note, reference(regarding))
        self._reporter.event(event)

    # Time and background work

    def now(self) -> float:
        return self._background.now()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return self._background.call_later(seconds, callback, self._plugin)

    def spawn(self, work: Callable[[], Awaitable[object]]) -> None:
        self._lifecycle.spawn(work, self._plugin, self.acts_for())

    async def sleep(self, seconds: float) -> None:
        await self._background.sleep(seconds)

    async def wait_for(self, awaitable: Awaitable[T], timeout: float | None = None) -> T:
        return await self._background.wait_for(awaitable, timeout)

    def __deepcopy__(self, _: object) -> PluginHandle:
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
