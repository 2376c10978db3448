"""Pods that are due a retry, kept back while the cluster plainly has no room for them."""

from collections.abc import Hashable, Iterator
from typing import Any

from moorage.queue.entry import Entry, Need
from moorage.queue.heap import Heap

_Line = tuple[Need, Hashable]


class WaitingForRoom:
    """A line for each need and sub-queue, so that a change costs the same however many wait."""

    def __init__(self, sorter: str) -> None:
        self._sorter = sorter
        self._lines: dict[_Line, Heap] = {}
        self._line_of: dict[Entry, _Line] = {}
        self._to_check: dict[_Line, None] = {}

    def __contains__(self, entry: Entry) -> bool:
        return entry in self._line_of

    def __len__(self) -> int:
        return len(self._line_of)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._line_of)

    def push(self, entry: Entry, need: Need, sub_queue: Hashable, key: Any) -> None:
        line = self._line_of[entry] = need, sub_queue
        if line not in self._lines:
            self._lines[line] = Heap(self._sorter)
        self._lines[line].push(entry, (key, entry.sequence))
        self._to_check[line] = None

    def discard(self, entry: Entry) -> None:
        if line := self._line_of.pop(entry, None):
            self._lines[line].discard(entry)
            if not self._lines[line]:
                del self._lines[line]
                self._to_check.pop(line, None)

    def room_was_freed(self) -> None:
        self._to_check = dict.fromkeys(self._lines)

    def heads_with_room(self, above: float) -> list[Entry]:
        """The first of each line whose need is met, if its priority is `above` this."""
        heads = []
        for line in list(self._to_check):
            if (head := self._lines[line].first()) and head.pod.priority > above:
                if line[0].is_met(head.pod):
                    heads.append(head)
                else:
                    del self._to_check[line]
        return heads
