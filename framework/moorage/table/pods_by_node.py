"""Pods to put on, or take off, every row of their nodes: nominees and offered holds."""

from collections.abc import Callable, Collection

from moorage.model.pod import Pod
from moorage.table.arrays import Rows
from moorage.table.fork import Table
from moorage.table.views import Layer


class PodsByNode:
    """`pods_on(name)` gives the pods for each of `names`. Neither may change afterwards."""

    def __init__(
        self, sign: int, names: Collection[str], pods_on: Callable[[str], list[Pod]]
    ) -> None:
        self._sign, self._names, self._pods_on = sign, names, pods_on
        self._kept: tuple[list[str], Layer] | None = None
        """The layer for all rows, and the names that those rows had."""

    def layer(self, table: Table, rows: Rows | None) -> Layer:
        """For these rows of the table; None stands for all."""
        names = table.names()
        if self._kept and self._kept[0] is names:
            layer = self._kept[1]
        elif rows is not None and len(rows) < len(self._names):
            # A nominated pod asks about one node, and should not pay for all the others.
            asked = enumerate(map(names.__getitem__, rows.tolist()))
            pods = {at: self._pods_on(name) for at, name in asked if name in self._names}
            return Layer.of(self._sign, pods, len(rows))
        else:
            row_of = table.row_of
            pods = {row_of[name]: self._pods_on(name) for name in self._names if name in row_of}
            layer = Layer.of(self._sign, pods, len(names))
            self._kept = names, layer
        return layer if rows is None else layer.take(rows)
