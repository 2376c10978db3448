"""Per-node answers, kept and redone only for the nodes that changed."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import DTypeLike

from moorage.model.node import NodeInfo
from moorage.table.arrays import Column, Mask, Rows, read_only

Ask = Callable[[Rows], Column]
"""Works out the answers for some rows of the table."""

Alike = Callable[[Rows], Iterable[Column] | None]
"""May give columns for some rows. Rows that agree in all of them have the same answer."""

_BYTES = 64 * 2**20
_OVERHEAD_BYTES = 1024
_SERIALS = count(1)


def ask_each(
    nodes: Sequence[NodeInfo],
    read: Callable[..., Any],
    args: tuple[Any, ...],
    dtype: DTypeLike,
    rows: Rows,
) -> Column:
    return np.fromiter((read(nodes[row], *args) for row in rows.tolist()), dtype, len(rows))


def ask_one_of_each(ask: Ask, alike: Alike, rows: Rows) -> Column:
    if (columns := alike(rows)) is None:
        return ask(rows)
    sorts, sort_count = np.zeros(len(rows), np.int64), 1
    for column in columns:
        if np.shape(column) != rows.shape:
            raise ValueError(
                f"`alike` gave a column of shape {np.shape(column)} for {len(rows)} nodes"
            )
        numbers = _numbered(np.asarray(column))
        if (span := int(numbers.max()) + 1) > 1:
            if sort_count * span >= 2**62:
                sorts, sort_count = _numbered(sorts), len(rows)
            sorts, sort_count = sorts * span + numbers, sort_count * span
    sorts = _numbered(sorts)
    first = np.full(len(rows), len(rows))
    np.minimum.at(first, sorts, np.arange(len(rows)))
    asked = np.sort(first[first < len(rows)])
    return ask(rows[asked])[asked.searchsorted(first[sorts])]


def _numbered(column: Column) -> Column:
    """Integers from 0 and below the column's length, which are equal where its values are."""
    if column.dtype.kind not in "iub":
        firsts: dict[Hashable, int] = {}
        return np.fromiter(map(firsts.setdefault, column.tolist(), count()), np.int64)
    if column.min() >= 0 and column.max() < len(column):
        return column.astype(np.int64, copy=False)
    return np.unique(column, return_inverse=True)[1]


class Stamps:
    """Per row, a number that changes whenever the row does and is never used again, by any copy."""

    def __init__(self, size: int = 16) -> None:
        self.latest = 0
        self.by_row: Column = np.zeros(size, np.int64)

    def copy(self) -> Stamps:
        other = Stamps(0)
        other.latest, other.by_row = self.latest, self.by_row.copy()
        return other

    def since(self, stamp: int, size: int) -> Rows:
        """Those of the first `size` rows that were touched after `latest` was `stamp`."""
        return (self.by_row[:size] > stamp).nonzero()[0]

    def touch(self, row: int) -> None:
        if row >= len(self.by_row):
            self.by_row = np.concatenate([self.by_row, np.zeros_like(self.by_row)])
        self.latest = next(_SERIALS)
        self.by_row[row] = self.latest


class Answers:
    """One question's answers. For objects, `truthy` spares a pass over them to find the Nones."""

    __slots__ = ("_complete_at", "_stamps", "_values", "truthy", "values")

    def __init__(self, size: int, dtype: DTypeLike, earlier: Answers | None) -> None:
        self._stamps: Column = np.zeros(size, np.int64)
        self._values: Column = np.zeros(size, dtype)
        self._complete_at = -1
        self.values = read_only(self._values)
        self.truthy: Mask = np.zeros(size, bool)
        if earlier is not None:
            kept = min(size, len(earlier.values))
            self._stamps[:kept] = earlier._stamps[:kept]
            self._values[:kept] = earlier._values[:kept]
            self.truthy[:kept] = earlier.truthy[:kept]

    def refresh(self, ask: Ask, stamps: Stamps, rows: Rows | None) -> None:
        """Bring `rows` (None for all) up to date. If `ask` raises, nothing of it is kept."""
        if self._complete_at == stamps.latest:
            return
        current = stamps.by_row
        outdated = self._stamps != current[: len(self._stamps)]
        stale = outdated.nonzero()[0] if rows is None else rows[outdated[rows]]
        if len(stale):
            self._values[stale] = fresh = ask(stale)
            self.truthy[stale] = fresh
            self._stamps[stale] = current[stale]
        if rows is None:
            self._complete_at = stamps.latest

    def size_in_bytes(self) -> int:
        return self._stamps.nbytes + self._values.nbytes + self.truthy.nbytes + _OVERHEAD_BYTES


class AnswerCache:
    """Answers by question, the least recently asked dropped first."""

    def __init__(self) -> None:
        self._answers: LRUCache[Hashable, Answers] = LRUCache(_BYTES, Answers.size_in_bytes)

    def get(self, question: Hashable, size: int, dtype: DTypeLike) -> Answers:
        try:
            answers = self._answers[question]
        except KeyError:
            answers = None
        if answers is None or len(answers.values) != size:
            answers = self._answers[question] = Answers(size, dtype, answers)
        return answers
