"""Heaps of queue entries, any of which can be taken out."""

import heapq
import itertools
import logging
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from typing import Any

from moorage.model.pod import Pod
from moorage.queue.entry import Entry

log = logging.getLogger("moorage")


class _Tie:
    """Equal to every key, so that arrival order decides."""

    def __eq__(self, _: object) -> bool:
        return True

    __hash__ = object.__hash__


class Heap:
    """Lowest key first, then first come. A removed entry leaves a husk that is skipped later."""

    def __init__(self, sorter: str) -> None:
        self._sorter = sorter
        self._items: list[list[Any]] = []
        self._item_of: dict[Entry, list[Any]] = {}
        self._arrivals = itertools.count()

    def __len__(self) -> int:
        return len(self._item_of)

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._item_of

    def keys_of(self, entries: Set[Entry]) -> Iterator[tuple[Entry, Any]]:
        """Those of the entries that are here, in the order of their coming."""
        items = [item for entry, item in self._item_of.items() if entry in entries]
        return ((item[-1], item[0]) for item in sorted(items, key=lambda item: item[1]))

    def push(self, entry: Entry, key: Any) -> None:
        """Add an entry, or give it a new key and let it keep its turn among equals."""
        known = self._item_of.get(entry)
        arrival = next(self._arrivals)
        turn = known[1] if known else arrival
        self.discard(entry)
        item = self._item_of[entry] = [key, turn, arrival, entry]
        self._sift(heapq.heappush, item)

    def discard(self, entry: Entry) -> None:
        if item := self._item_of.pop(entry, None):
            item[-1] = None
            if len(self._items) > 2 * len(self._item_of) + 64:
                self._items = list(self._item_of.values())
                self._sift(heapq.heapify)

    def first(self) -> Entry | None:
        while self._items and self._items[0][-1] is None:
            self._sift(heapq.heappop)
        return self._items[0][-1] if self._items else None

    def _sift(self, operation: Callable[..., object], *item: list[Any]) -> None:
        try:
            operation(self._items, *item)
        except Exception as error:
            log.error(
                'QueueSort plugin "%s" gave keys that do not compare: %s', self._sorter, error
            )
            self._items = sorted(self._item_of.values(), key=lambda kept: kept[1])
            for kept in self._items:
                kept[0] = _Tie()


class SubQueues:
    """A heap for each sub-queue. `choose` says whose turn it is, so no key ever has to move."""

    def __init__(self, sorter: str, choose: Callable[[Mapping[Hashable, Pod]], Hashable]) -> None:
        self._sorter, self._choose = sorter, choose
        self._heaps: dict[Hashable, Heap] = {}
        self._name_of: dict[Entry, Hashable] = {}

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._name_of

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._name_of)

    def only(self, entries: Set[Entry]) -> "SubQueues":
        """A copy that has just these, in the same order."""
        some = SubQueues(self._sorter, self._choose)
        for name, heap in self._heaps.items():
            for entry, key in heap.keys_of(entries):
                some.push(entry, name, key)
        return some

    def push(self, entry: Entry, name: Hashable, key: Any) -> None:
        if self._name_of.get(entry, name) != name:
            self.discard(entry)
        if name not in self._heaps:
            self._heaps[name] = Heap(self._sorter)
        self._name_of[entry] = name
        self._heaps[name].push(entry, key)

    def discard(self, entry: Entry) -> None:
        if entry in self._name_of:
            name = self._name_of.pop(entry)
            self._heaps[name].discard(entry)
            if not self._heaps[name]:
                del self._heaps[name]

    def first(self) -> Entry | None:
        if len(self._heaps) == 1:
            return next(iter(self._heaps.values())).first()
        heads = {name: entry for name, heap in self._heaps.items() if (entry := heap.first())}
        pods = {name: entry.pod for name, entry in heads.items()}
        return heads[self._choose(pods)] if heads else None
