"""Nodes by the keys that they list, such as their images."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from moorage.model.node import NodeInfo
from moorage.table.answers import Stamps
from moorage.table.arrays import Column
from moorage.table.columns import Columns

Listing = Callable[[NodeInfo], Mapping[Any, int]]

_COLUMN_BYTES = 4 * 2**20


class NodeIndex:
    """For each key that `read` lists for any node, the rows that have it and their numbers."""

    def __init__(self, read: Listing, default: int) -> None:
        self._read, self._default = read, default
        self._by_key: dict[Hashable, dict[int, int]] = {}
        self._indexed: dict[int, NodeInfo] = {}
        self._columns: Columns[Hashable] = Columns(_COLUMN_BYTES)
        self._seen = 0

    def column(self, key: Hashable, nodes: Sequence[NodeInfo], stamps: Stamps) -> Column:
        if self._seen != stamps.latest:
            self._update(nodes, stamps)
        column = self._columns.get(key)
        if column is None:
            values, by_row = np.full(len(nodes), self._default), self._by_key.get(key, {})
            values[np.fromiter(by_row, np.intp)] = np.fromiter(by_row.values(), np.int64)
            column = self._columns.keep(key, values)
        return column

    def _update(self, nodes: Sequence[NodeInfo], stamps: Stamps) -> None:
        self._columns.resize(len(nodes))
        for row in stamps.since(self._seen, max(len(nodes), len(self._indexed))).tolist():
            self._set(row, nodes[row] if row < len(nodes) else None)
        self._seen = stamps.latest

    def _set(self, row: int, node: NodeInfo | None) -> None:
        old = self._indexed.get(row)
        # Reading the old node again takes less than keeping what every node listed.
        before = self._read(old) if old else {}
        after = self._read(node) if node else {}
        if before != after:
            self._refile(row, before, after)
        if node is None:
            del self._indexed[row]
            return
        self._indexed[row] = node
        for kept, column in self._columns.writable.items():
            column[row] = after.get(kept, self._default)

    def _refile(self, row: int, before: Mapping[Any, int], after: Mapping[Any, int]) -> None:
        by_key = self._by_key
        for key in before:
            del by_key[key][row]
            if not by_key[key]:
                del by_key[key]
        for key, value in after.items():
            if key in by_key:
                by_key[key][row] = value
            else:
                by_key[key] = {row: value}
