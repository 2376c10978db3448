"""A heap of queue entries, any of which can be taken out."""

import heapq
import itertools
import logging
from collections.abc import Callable
from typing import Any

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
