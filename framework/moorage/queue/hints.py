"""Cluster events, and whether one is worth a retry of a pod that was turned away."""

import logging
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence, Set
from enum import IntEnum
from itertools import takewhile
from typing import Any, NamedTuple

from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.pod import Pod, amount_of
from moorage.plugin.store import Store
from moorage.plugin.triggers import Change, Source, Trigger
from moorage.queue.entry import Entry

log = logging.getLogger("moorage")

_LOG_LIMIT = 100_000
_SPEC_OR_METADATA = Change.UPDATE & ~Change.CLAIMS
_EVERYTHING = (Trigger(Source.NODE),)


class ClusterEvent(NamedTuple):
    source: Source | Store[Any]
    change: Change
    old: Any
    new: Any
    kind: str = ""
    """What a store holds, for metrics."""
    rollback_of: str = ""
    """The UID of the pod whose attempt, rather than the cluster, caused this."""
    max_priority: int | None = None

    @property
    def label(self) -> str:
        subject = self.source.value if isinstance(self.source, Source) else self.kind
        if self.source in (Source.PENDING_POD, Source.OWN_POD):
            subject = "UnschedulablePod"  # kube-scheduler's word for any pod without a node.
        verb = {Change.ADD: "Add", Change.DELETE: "Delete"}.get(self.change, "Update")
        return subject + verb


class Wake(IntEnum):
    NO = 0
    AFTER_BACKOFF = 1
    NOW = 2


class Hints:
    """Each profile's plugins' triggers. A plugin that declared none reacts to nearly all."""

    def __init__(self) -> None:
        self._declared: dict[tuple[str, str], dict[object, list[Trigger]]] = {}

    def declare(self, profile: str, plugin: str, triggers: Iterable[Trigger]) -> None:
        by_source = self._declared[profile, plugin] = {}
        for trigger in triggers:
            by_source.setdefault(trigger.source, []).append(trigger)

    def triggers(self, profile: str, plugin: str, event: ClusterEvent) -> Sequence[Trigger]:
        declared = self._declared.get((profile, plugin))
        if declared is None:
            return () if event.source is Source.PENDING_POD else _EVERYTHING
        triggers = declared.get(event.source, [])
        if isinstance(event.source, Store):
            triggers = triggers + declared.get(Source.WATCHED, [])
        return [trigger for trigger in triggers if trigger.change & event.change]

    def sort_of(self, entry: Entry, plugin: str) -> Hashable:
        """Equal for pods that the plugin's triggers call alike. Empty if none says."""
        declared = self._declared.get((entry.profile, plugin), {}).values()
        keys = () if entry.retry.about else [t.alike for each in declared for t in each if t.alike]
        try:
            hash(sort := tuple(key(entry.pod) for key in keys))
        except PLUGIN_FAULTS:
            log.exception('An "alike" of plugin "%s" failed for %s', plugin, entry.pod.key)
            return ()
        return sort

    def concern(self, entry: Entry, event: ClusterEvent) -> bool:
        """Whether any event of this source and change could wake the pod."""
        plugins = entry.retry.plugins
        return event.source is Source.OWN_POD or any(
            self.triggers(entry.profile, plugin, event) for plugin in plugins
        )

    def judge(self, entry: Entry, event: ClusterEvent) -> Wake:
        """Ask every plugin that turned the pod away."""
        retry = entry.retry
        if event.source is Source.OWN_POD:
            if event.new.uid != entry.pod.uid:
                return Wake.NO
            if event.change & _SPEC_OR_METADATA and (retry.pending_plugins or retry.full_backoff):
                return Wake.NOW if retry.pending_plugins else Wake.AFTER_BACKOFF
        for plugins, wake in (
            (retry.pending_plugins, Wake.NOW),
            (retry.unschedulable_plugins, Wake.AFTER_BACKOFF),
        ):
            for plugin in plugins:
                triggers = self.triggers(entry.profile, plugin, event)
                if triggers and fires(plugin, triggers, entry, event):
                    return wake
        return Wake.NO


def fires(plugin: str, triggers: Sequence[Trigger], entry: Entry, event: ClusterEvent) -> bool:
    retry = entry.retry
    if event.rollback_of and (event.rollback_of == entry.pod.uid or retry.ignore_rollbacks):
        return False
    if plugin in retry.lacks and not _may_free(retry.lacks[plugin], event):
        return False
    for pod in retry.about or (entry.pod,):
        if _fires_for(pod, plugin, triggers, event):
            return True
    return False


def may_fire(plugin: str, triggers: Sequence[Trigger], first: Entry, event: ClusterEvent) -> bool:
    """False if the event can help none of the pods that are of one sort with this one."""
    if event.source is Source.PENDING_POD or not all(trigger.alike for trigger in triggers):
        return True
    return _fires_for(first.pod, plugin, triggers, event._replace(max_priority=None))


def _may_free(resources: Set[str], event: ClusterEvent) -> bool:
    if event.source is not Source.PLACED_POD:
        return True
    freed = event.old
    return freed is not None and any(amount_of(freed, resource) for resource in resources)


def _fires_for(pod: Pod, plugin: str, triggers: Sequence[Trigger], event: ClusterEvent) -> bool:
    if event.max_priority is not None and pod.priority > event.max_priority:
        return False
    if event.source is Source.PENDING_POD and (event.new or event.old).uid == pod.uid:
        return False
    try:
        for trigger in triggers:
            if trigger.hint is None or trigger.hint(pod, event.old, event.new):
                return True
    except PLUGIN_FAULTS:
        log.exception('A hint of plugin "%s" failed for %s, which is retried', plugin, pod.key)
        return True
    return False


class InFlightLog:
    """The events since the oldest attempt that is still under way began.

    They are filed by source and change, so that a pod need not replay those that cannot concern
    it: the rollbacks of a whole gang, say.
    """

    def __init__(self) -> None:
        self._all: deque[deque[tuple[int, ClusterEvent]]] = deque()
        self._by_sort: dict[tuple[object, Change], deque[tuple[int, ClusterEvent]]] = {}
        self._logged = 0
        self._starts: OrderedDict[Entry, int] = OrderedDict()

    def __len__(self) -> int:
        return len(self._all)

    def begin(self, entry: Entry) -> None:
        self._starts[entry] = self._logged

    def append(self, event: ClusterEvent) -> None:
        if self._starts:
            alike = self._by_sort.setdefault((event.source, event.change), deque())
            alike.append((self._logged, event))
            self._all.append(alike)
            self._logged += 1
            self._keep(_LOG_LIMIT)

    def missed_by(
        self, entry: Entry, concerns: Callable[[ClusterEvent], bool]
    ) -> list[ClusterEvent] | None:
        """The events during its attempt whose sort `concerns` it; None if some were not kept."""
        start = self._starts[entry]
        if self._logged - start > len(self._all):
            return None
        return [
            event
            for alike in self._by_sort.values()
            if alike and concerns(alike[-1][1])
            for _, event in takewhile(lambda logged: logged[0] >= start, reversed(alike))
        ]

    def end(self, entry: Entry) -> None:
        self._starts.pop(entry, None)
        self._keep(self._logged - next(iter(self._starts.values()), self._logged))

    def _keep(self, count: int) -> None:
        while len(self._all) > count:
            self._all.popleft().popleft()
