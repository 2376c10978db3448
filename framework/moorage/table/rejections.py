"""A columnar filter's answer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from moorage.model.status import Code, Status
from moorage.table.arrays import Column, Mask, Rows


class Rejections:
    """Which rows a filter rejects, and why. `Rejections()` rejects none.

    `mask` is True for each rejected row, or None while there is none.
    """

    __slots__ = ("_each", "_rules", "mask")

    def __init__(self) -> None:
        self._rules: list[tuple[Mask, Status, bool]] = []
        self._each: Sequence[Status | None] | Column | None = None
        self.mask: Mask | None = None

    @classmethod
    def where(cls, mask: Mask, status: Status) -> Rejections:
        """Reject the rows where `mask` is True."""
        return cls()._add(mask, status, merge=False)

    def otherwise(self, mask: Mask, status: Status) -> Rejections:
        """Reject these rows too; one that is already rejected keeps its status. Returns self."""
        return self._add(mask, status, merge=False)

    def also(self, mask: Mask, status: Status) -> Rejections:
        """Reject these rows too; one that is already rejected gains the reasons. Returns self.

        Such a row is unresolvable if any of its statuses is.
        """
        return self._add(mask, status, merge=True)

    def _add(self, mask: Mask, status: Status, *, merge: bool) -> Rejections:
        if not isinstance(mask, np.ndarray) or mask.dtype.kind != "b":
            mask = np.asarray(mask, dtype=bool)
        if np.count_nonzero(mask):
            if not (isinstance(status, Status) and status.is_rejection):
                raise ValueError(f"a row is rejected with a rejecting Status, not with {status!r}")
            self._rules.append((mask, status, merge))
            self.mask = mask if self.mask is None else self.mask | mask
        return self


def one_per_row(statuses: Sequence[Status | None] | Column, mask: Mask) -> Rejections:
    """A plain filter's answers, where `mask` marks those that are not None."""
    rejections = Rejections()
    rejections._each, rejections.mask = statuses, mask
    return rejections


def by_status(rejections: Rejections) -> Iterator[tuple[Status, Rows]]:
    """The rejected rows, grouped by their status."""
    if rejections._each is not None and rejections.mask is not None:
        grouped: dict[Any, list[int]] = {}
        for row in rejections.mask.nonzero()[0].tolist():
            grouped.setdefault(rejections._each[row], []).append(row)
        yield from ((status, np.array(rows, np.intp)) for status, rows in grouped.items())
    groups: list[tuple[Status, Mask]] = []
    seen: Mask | None = None
    for mask, status, merge in rejections._rules:
        if merge:
            split = [(old, rows & ~mask) for old, rows in groups]
            split += [(_merged(old, status), rows & mask) for old, rows in groups]
            groups = [group for group in split if group[1].any()]
        groups.append((status, mask if seen is None else mask & ~seen))
        seen = mask if seen is None else seen | mask
    for status, mask in groups:
        if len(rows := mask.nonzero()[0]):
            yield status, rows


def _merged(first: Status, second: Status) -> Status:
    code = Code.UNRESOLVABLE if Code.UNRESOLVABLE in (first.code, second.code) else first.code
    lacks = first.lacks + second.lacks if first.lacks and second.lacks else ()
    return Status(code, tuple(dict.fromkeys(first.reasons + second.reasons)), lacks=lacks)
