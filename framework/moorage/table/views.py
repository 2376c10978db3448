"""How the rows of a `Nodes` differ from their nodes, as arrays. All view arithmetic is here."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

import numpy as np

from moorage.model.affinity import AffinityTerm
from moorage.model.node import NodeInfo, difference, without_pods
from moorage.model.pod import Pod
from moorage.table.arrays import Column, Mask, Rows
from moorage.table.pod_columns import Measure, PodColumns

REMOVE, ADD = -1, 1


class Layer(NamedTuple):
    """Each row loses or gains the pods from its `start` up to its `stop`.

    A pod that is removed must be on the row's node, and one that is added must not.
    """

    sign: int
    columns: PodColumns
    start: Rows
    stop: Rows

    @classmethod
    def of(cls, sign: int, pods: Mapping[int, Sequence[Pod]], size: int) -> Layer:
        """From the pods of some positions among `size` rows."""
        start, stop = np.zeros((2, size), np.intp)
        positions = np.fromiter(pods, np.intp, len(pods))
        _, columns, start[positions], stop[positions] = cls.of_each(sign, pods.values())
        return cls(sign, columns, start, stop)

    @classmethod
    def of_each(cls, sign: int, pods: Collection[Sequence[Pod]]) -> Layer:
        """From the pods of every row."""
        lengths = np.fromiter(map(len, pods), np.intp, len(pods))
        stop = lengths.cumsum()
        return cls(sign, PodColumns(list(chain.from_iterable(pods))), stop - lengths, stop)

    def but_for(self, pods: Mapping[int, Sequence[Pod]]) -> list[Layer]:
        """With other pods at some positions. A second layer has those, so this one's sums hold."""
        if not pods:
            return [self]
        positions, stop = list(pods), self.stop.copy()
        stop[positions] = self.start[positions]
        return [self._replace(stop=stop), Layer.of(self.sign, pods, len(stop))]

    def only(self, pods: Collection[Pod]) -> Layer:
        """The same rows, with only these of their pods."""
        listed = self.columns.pods
        if len(pods) == len(listed):
            return self
        return self.where(np.fromiter(map(set(pods).__contains__, listed), bool, len(listed)))

    def where(self, mask: Mask) -> Layer:
        """As `only`, given a mask over `columns`."""
        kept = mask.nonzero()[0]
        bounds = kept.searchsorted(self.start), kept.searchsorted(self.stop)
        return Layer(self.sign, self.columns.take(kept), *bounds)

    def take(self, positions: Rows) -> Layer:
        return Layer(self.sign, self.columns, self.start[positions], self.stop[positions])

    def pods(self) -> list[Sequence[Pod]]:
        """Each row's."""
        pods = self.columns.pods
        return [pods[a:b] for a, b in zip(self.start.tolist(), self.stop.tolist(), strict=True)]

    def pods_at(self, position: int) -> Sequence[Pod]:
        return self.columns.pods[self.start.item(position) : self.stop.item(position)]


class Views:
    """Layers, applied in order. A row becomes a `NodeInfo` only when somebody asks for one."""

    __slots__ = ("_keys", "_made", "layers")

    def __init__(
        self,
        layers: Sequence[Layer],
        made: dict[int, NodeInfo] | None = None,
        keys: Rows | None = None,
    ) -> None:
        self.layers = layers
        # Shared with whatever is taken from these rows, so that filters share the work.
        self._made = {} if made is None else made
        self._keys = keys

    @classmethod
    def of(cls, views: Mapping[int, tuple[NodeInfo, NodeInfo]], size: int) -> Views | None:
        """From a node and a view of it, at some positions among `size` rows."""
        differences = {position: difference(*pair) for position, pair in views.items()}
        layers = [
            Layer.of(sign, pods, size)
            for side, sign in enumerate((REMOVE, ADD))
            if (pods := {at: both[side] for at, both in differences.items() if both[side]})
        ]
        return cls(layers, {at: view for at, (_, view) in views.items()}) if layers else None

    def take(self, positions: Rows) -> Views:
        keys = positions if self._keys is None else self._keys[positions]
        return Views([layer.take(positions) for layer in self.layers], self._made, keys)

    def differs(self) -> Mask:
        """Whether each row differs from its node."""
        differs: Mask = reduce(or_, [layer.start != layer.stop for layer in self.layers])
        return differs

    def change(self, measure: Measure) -> Column | None:
        """What to add to each row's total or count; None if no pod here counts."""
        total = None
        for sign, columns, start, stop in self.layers:
            if (sums := columns.running_sum(measure)) is not None:
                change = sums[stop] - sums[start] if sign == ADD else sums[start] - sums[stop]
                total = change if total is None else total + change
        return total

    def added_terms(self) -> Iterator[AffinityTerm]:
        """The terms of the pods that some row gains."""
        for sign, columns, start, stop in self.layers:
            if sign == ADD and columns.carriers:
                size = len(columns.pods) + 1
                edges = np.bincount(start, minlength=size) - np.bincount(stop, minlength=size)
                is_added = edges.cumsum().tolist()
                for term, carriers in columns.carriers.items():
                    if any(is_added[index] for index in carriers):
                        yield term

    def node_at(self, position: int, node: NodeInfo) -> NodeInfo:
        """The row as a view of its `node`."""
        key = position if self._keys is None else self._keys.item(position)
        view = self._made.get(key)
        if view is None:
            view = node
            for sign, columns, starts, stops in self.layers:
                start, stop = starts.item(position), stops.item(position)
                if start == stop:
                    continue
                if sign == ADD:
                    view = view.view(add=columns.pods[start:stop])
                else:
                    freed = {name: sums[stop] - sums[start] for name, sums in columns.requests}
                    view = without_pods(view, columns.pods[start:stop], freed)
            self._made[key] = view
        return view

    def overlaps(self, other: Layer) -> bool:
        """Whether some of its pods may be on, or off, already. What was taken off may be added."""
        rivals = (layer for layer in self.layers if other.sign == REMOVE or layer.sign == ADD)
        return any(not layer.columns.uids.isdisjoint(other.columns.uids) for layer in rivals)
