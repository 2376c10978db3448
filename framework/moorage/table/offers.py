"""Nodes without the holds that a pod was offered, for the cost of what changed since the last."""

from collections.abc import Mapping
from functools import partial
from operator import ne

import numpy as np

from moorage.model.pod import Pod
from moorage.table.fork import Fork, Table
from moorage.table.nodes import Nodes, table_rows, views_in, with_layers, with_pods
from moorage.table.pods_by_node import PodsByNode
from moorage.table.table import NodeTable
from moorage.table.views import REMOVE, Layer

Offers = Mapping[str, tuple[Pod, ...]]
"""By node."""

# Offers on this many nodes cost about as much as looking for what has changed.
_FEW = 32


class OfferedHolds:
    """One owner after another is offered much the same holds, so their layer is kept."""

    def __init__(self, table: NodeTable) -> None:
        self._real = table
        self._names: list[str] = []
        self._offers: list[tuple[Pod, ...] | None] = []
        self._stamp = 0
        self._layer = Layer.of(REMOVE, {}, 0)

    def taken_off(self, nodes: Nodes, table: Table, offers: Offers) -> Nodes:
        still_on = partial(_still_on, table, offers)
        if min(len(offers), len(nodes)) <= _FEW or views_in(nodes):
            return with_pods(nodes, PodsByNode(REMOVE, offers, still_on))[0]
        names, stale = table.names(), self._stale_rows(offers)
        if isinstance(table, Fork):
            changed = (*table.added.values(), *table.removed.values())
            stale += table.rows_named({pod.node_name for pod in changed}).tolist()
        layers = self._layer.but_for({row: still_on(names[row]) for row in stale})
        rows = table_rows(nodes)
        return with_layers(nodes, [layer.take(rows) for layer in layers])

    def _stale_rows(self, offers: Offers) -> list[int]:
        """Where the kept layer is out of date. It is made again once those are many."""
        real, names = self._real, self._real.names()
        by_row = list(map(offers.get, names))
        if names is self._names:
            is_stale = np.fromiter(map(ne, by_row, self._offers), bool, len(names))
            is_stale[real.stamps.since(self._stamp, len(names))] = True
            if np.count_nonzero(is_stale) <= 2 * _FEW:
                return list(is_stale.nonzero()[0].tolist())
        pods = {row: _still_on(real, offers, names[row]) for row, own in enumerate(by_row) if own}
        self._names, self._offers, self._stamp = names, by_row, real.stamps.latest
        self._layer = Layer.of(REMOVE, pods, len(names))
        return []


def _still_on(table: Table, offers: Offers, name: str) -> list[Pod]:
    """The table's own version of each hold that is on the node, once."""
    placed = dict.fromkeys([table.pod(hold.uid) for hold in offers.get(name, ())])
    return [pod for pod in placed if pod and pod.node_name == name]
