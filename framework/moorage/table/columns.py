"""Columns that their owner patches in place."""

from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np

from moorage.table.arrays import Column, read_only

K = TypeVar("K", bound=Hashable)


class Columns(Generic[K]):
    """Columns by key, with spare rows for nodes to come. Any may be dropped, the oldest first."""

    def __init__(self, most_bytes: int) -> None:
        self.writable: dict[K, Column] = {}
        self._readable: dict[K, Column] = {}
        self._most_bytes = most_bytes
        self._size = self._room = 0

    def get(self, key: K) -> Column | None:
        column = self._readable.get(key)
        if column is None and key in self.writable:
            column = self._readable[key] = read_only(self.writable[key][: self._size])
        return column

    def keep(self, key: K, values: Column) -> Column:
        column = np.zeros(self._room, values.dtype)
        column[: self._size] = values
        if len(self.writable) * column.nbytes > self._most_bytes:
            self.drop(next(iter(self.writable)))
        self.writable[key] = column
        return read_only(column[: self._size])

    def drop(self, key: K) -> None:
        self.writable.pop(key, None)
        self._readable.pop(key, None)

    def resize(self, size: int) -> None:
        """New rows hold anything until the owner sets them."""
        if size != self._size:
            self._size = size
            self._readable.clear()
        if size > self._room:
            self._room = size + size // 8 + 16
            self.writable.clear()
