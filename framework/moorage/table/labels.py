"""Columns made from the nodes' labels. After a node changes, only its row is read again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import compress, count
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from moorage.model.node import NodeInfo
from moorage.model.selectors import Requirement
from moorage.table.answers import AnswerCache, Stamps
from moorage.table.arrays import Column, Mask, Rows, read_only

NAME_FIELD = "/name"  # These stand in for label keys; none starts with a slash.
_ZONE = "/zone"

_MOST_KEYS = 256
_MOST_MASKS = 1024


class Domains(NamedTuple):
    """A label's values, and each row's index among them. Index 0 is for nodes without it."""

    values: Sequence[Any]
    codes: Rows


class LabelColumns:
    def __init__(self, nodes: Sequence[NodeInfo]) -> None:
        self._nodes = nodes
        self._stamps = Stamps()
        self._numberings: LRUCache[str, _Numbering] = LRUCache(_MOST_KEYS)
        self._answers = AnswerCache()
        self._domains: dict[str, Domains] = {}
        self._admitted: dict[Requirement, Mask] = {}
        self._search_order: Rows | None = None

    def touch(self, row: int) -> None:
        """The row has other labels, or is new, or is gone."""
        self._stamps.touch(row)
        self._domains.clear()
        self._admitted.clear()
        self._search_order = None

    def domains(self, key: str) -> Domains:
        known = self._domains.get(key)
        if known is None:
            if len(self._domains) >= _MOST_KEYS:
                self._domains.clear()
            numbering = self._numberings.setdefault(key, _Numbering(_reader(key)))
            known = self._domains[key] = numbering.update(self._nodes, self._stamps)
        return known

    def admitted(self, requirement: Requirement) -> Mask:
        known = self._admitted.get(requirement)
        if known is None:
            if len(self._admitted) >= _MOST_MASKS:
                self._admitted.clear()
            answers = self._answers.get(requirement, len(self._nodes), bool)
            answers.refresh(partial(self._admits, requirement), self._stamps, None)
            known = self._admitted[requirement] = answers.values
        return known

    def search_order(self) -> Rows:
        """All rows, taking one node from each zone in turn, so that a sample spans the zones."""
        if self._search_order is None:
            zones = self.domains(_ZONE).codes
            by_zone = zones.argsort(kind="stable")
            zone_start = zones[by_zone].searchsorted(zones[by_zone])
            turn = np.arange(len(zones)) - zone_start
            self._search_order = by_zone[np.lexsort((by_zone[zone_start], turn))]
        return self._search_order

    def _admits(self, requirement: Requirement, rows: Rows) -> Mask:
        values, codes = self.domains(requirement.key)
        if len(rows) < len(values):
            return np.array([requirement.admits(values[c]) for c in codes[rows].tolist()], bool)
        return np.fromiter(map(requirement.admits, values), bool, len(values))[codes[rows]]


class _Numbering:
    """Numbers the values of one label from 1, without gaps."""

    def __init__(self, read: Callable[[NodeInfo], Hashable]) -> None:
        self._read = read
        self._code_of: dict[Hashable, int] = {None: 0}
        self._codes: Rows = np.zeros(0, np.intp)
        self._seen = 0

    def update(self, nodes: Sequence[NodeInfo], stamps: Stamps) -> Domains:
        code_of, stale = self._code_of, stamps.since(self._seen, len(nodes))
        values = [self._read(nodes[row]) for row in stale.tolist()]
        codes = np.resize(self._codes, len(nodes))
        codes[stale] = [code_of.setdefault(value, len(code_of)) for value in values]
        in_use: Column = np.zeros(len(code_of), bool)
        in_use[codes] = in_use[0] = True
        if not in_use.all():
            codes = (in_use.cumsum() - 1)[codes]
            self._code_of = dict(zip(compress(code_of, in_use.tolist()), count()))
        self._codes, self._seen = codes, stamps.latest
        return Domains(list(self._code_of), read_only(codes))


def _reader(key: str) -> Callable[[NodeInfo], Hashable]:
    if key == NAME_FIELD:
        return lambda node: node.name
    return _zone_of if key == _ZONE else lambda node: node.labels.get(key)


def _zone_of(node: NodeInfo) -> tuple[str | None, ...]:
    return tuple(
        node.labels.get(f"failure-domain.beta.kubernetes.io/{level}")
        or node.labels.get(f"topology.kubernetes.io/{level}")
        for level in ("region", "zone")
    )
