"""Unschedulable and gated pods, filed so that an event costs nothing for those it cannot help."""

from collections.abc import Hashable, Iterator, Set

from moorage.queue.entry import Entry
from moorage.queue.hints import ClusterEvent, Hints, Wake, fires, may_fire

_Under = tuple[str, str]
"""A profile, and its plugin that turned the pod away."""


class Parked:
    """Under each such plugin, and there with the pods that its hints treat alike."""

    def __init__(self, hints: Hints) -> None:
        self._hints = hints
        self._filed: dict[_Under, dict[Hashable, dict[Entry, None]]] = {}
        self._files_of: dict[Entry, list[tuple[_Under, Hashable]]] = {}

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._files_of

    def __len__(self) -> int:
        return len(self._files_of)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._files_of)

    def add(self, entry: Entry) -> None:
        self.discard(entry)
        for plugin in entry.retry.plugins:
            under, sort = (entry.profile, plugin), self._hints.sort_of(entry, plugin)
            self._filed.setdefault(under, {}).setdefault(sort, {})[entry] = None
            self._files_of.setdefault(entry, []).append((under, sort))

    def discard(self, entry: Entry) -> None:
        for under, sort in self._files_of.pop(entry, ()):
            sorts = self._filed[under]
            del sorts[sort][entry]
            if not sorts[sort]:
                del sorts[sort]
            if not sorts:
                del self._filed[under]

    def rejected_by(self, plugins: Set[str]) -> set[Entry]:
        theirs = (sorts for (_, plugin), sorts in self._filed.items() if plugin in plugins)
        return {entry for sorts in theirs for alike in sorts.values() for entry in alike}

    def woken_by(self, event: ClusterEvent) -> dict[Entry, Wake]:
        woken: dict[Entry, Wake] = {}
        for (profile, plugin), sorts in list(self._filed.items()):
            triggers = self._hints.triggers(profile, plugin, event)
            for sort, alike in list(sorts.items()) if triggers else ():
                first = next(iter(alike), None)
                if (
                    first
                    and sort
                    and len(alike) > 1
                    and not may_fire(plugin, triggers, first, event)
                ):
                    continue
                for entry in list(alike):
                    wake = Wake.NOW if plugin in entry.retry.pending_plugins else Wake.AFTER_BACKOFF
                    if wake > woken.get(entry, Wake.NO) and fires(plugin, triggers, entry, event):
                        woken[entry] = wake
        return woken
