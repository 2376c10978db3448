"""Pods to put on, or take off, every row of their nodes: nominees and offered holds."""

from collections.abc import Callable, Collection

from moorage.model.pod import Pod
from moorage.table.arrays import Rows
from moorage.table.fork import Table
from moorage.table.views import Layer

# The layer of all nodes is made again once more than this many have changed.
_FEW = 16


class PodsByNode:
    """`pods_on(name)` gives the pods for each of `names`. Any change to either needs a `touch`."""

    def __init__(
        self, sign: int, names: Collection[str], pods_on: Callable[[str], list[Pod]]
    ) -> None:
        self.sign, self._names, self._pods_on = sign, names, pods_on
        self._kept: tuple[list[str], Layer] | None = None
        """A layer for all rows, and the names that those rows had."""
        self._touched: set[str] = set()
        self._current: list[Layer] = []
        """The kept layer with the touched nodes set right, once that is worked out."""

    def touch(self, name: str) -> None:
        self._touched.add(name)
        self._current = []
        if len(self._touched) > _FEW:
            self._kept, self._touched = None, set()

    def layers(self, table: Table, rows: Rows | None) -> list[Layer]:
        """For these rows of the table; None stands for all. No row has pods in two of them."""
        names = table.names()
        if self._kept and self._kept[0] is not names:
            self._kept, self._current = None, []
        if not self._current:
            if rows is not None and len(rows) < len(self._names):
                # A nominated pod asks about one node, and should not pay for all the others.
                asked = enumerate(map(names.__getitem__, rows.tolist()))
                pods = {at: self._pods_on(name) for at, name in asked if name in self._names}
                return [Layer.of(self.sign, pods, len(rows))]
            if not self._kept:
                layer = Layer.of(self.sign, self._by_row(table, self._names), len(names))
                self._kept, self._touched = (names, layer), set()
            self._current = self._kept[1].but_for(self._by_row(table, self._touched))
        return self._current if rows is None else [layer.take(rows) for layer in self._current]

    def _by_row(self, table: Table, names: Collection[str]) -> dict[int, list[Pod]]:
        row_of = table.row_of
        return {row_of[name]: self._pods_on(name) for name in names if name in row_of}
