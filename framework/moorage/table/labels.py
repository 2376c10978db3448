"""Columns made from the nodes' labels. After a node changes, only its row is read again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from moorage.model.node import NodeInfo
from moorage.model.selectors import NodeSelector, NodeTerm, Requirement, Selector, number_in
from moorage.table.answers import Stamps
from moorage.table.arrays import Column, Mask, Rows, read_only

NAME_FIELD = "/name"  # These stand in for label keys; none starts with a slash.
_ZONE = "/zone"
_ANY_OTHER: Any = object()

_MOST_KEYS = 1024
_MOST_MASKS = 1024


class Domains(NamedTuple):
    """A number for each of a label's values, and each row's. 0 is for nodes without it."""

    code_of: Mapping[Any, int]
    codes: Rows


class LabelColumns:
    def __init__(self, nodes: Sequence[NodeInfo]) -> None:
        self._nodes = nodes
        self._stamps = Stamps()
        self._numberings: LRUCache[str, _Numbering] = LRUCache(_MOST_KEYS)
        self._keys: Counter[str] = Counter()
        self._domains: dict[str, Domains] = {}
        self._masks: dict[Hashable, Mask] = {}
        self._numbers: dict[str, tuple[Mask, Column]] = {}
        self._search_order: Rows | None = None

    def count_keys(self, old: NodeInfo | None, new: NodeInfo | None) -> None:
        """A node came, went or changed. A key that no node has then costs no pass over them."""
        if new:
            self._keys.update(new.labels.keys())
        for key in old.labels if old else ():
            self._keys[key] -= 1
            if not self._keys[key]:
                del self._keys[key]

    def touch(self, row: int) -> None:
        """The row has other labels, or is new, or is gone."""
        self._stamps.touch(row)
        self._domains.clear()
        self._masks.clear()
        self._numbers.clear()
        self._search_order = None

    def domains(self, key: str) -> Domains:
        known = self._domains.get(key)
        if known is None:
            if key not in self._keys and key not in (NAME_FIELD, _ZONE):
                return Domains({None: 0}, read_only(np.zeros(len(self._nodes), np.intp)))
            if len(self._domains) >= _MOST_KEYS:
                self._domains.clear()
                self._numbers.clear()
            numbering = self._numberings.setdefault(key, _Numbering(_reader(key)))
            known = self._domains[key] = numbering.update(self._nodes, self._stamps)
        return known

    def admitted(self, requirement: Requirement) -> Mask:
        known = self._masks.get(requirement)
        if known is None:
            known = self._keep(requirement, self._admits(requirement))
        return known

    def matching(self, selector: Selector | NodeSelector) -> Mask:
        known = self._masks.get(selector)
        if known is None:
            matched = np.zeros(len(self._nodes), bool)
            for term in (NodeTerm(selector),) if isinstance(selector, Selector) else selector.terms:
                names = [field._replace(key=NAME_FIELD) for field in term.fields.requirements]
                masks = list(map(self.admitted, (*term.labels.requirements, *names)))
                matched |= reduce(and_, masks) if masks else True
            known = self._keep(selector, matched)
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

    def _keep(self, question: Hashable, mask: Mask) -> Mask:
        if len(self._masks) >= _MOST_MASKS:
            self._masks.clear()
        kept = self._masks[question] = read_only(mask)
        return kept

    def _admits(self, requirement: Requirement) -> Mask:
        code_of, codes = self.domains(requirement.key)
        if requirement.operator in ("Gt", "Lt"):
            by_code = self._compared(requirement, code_of)
        else:
            # The other operators can only tell apart no value, one that they list, and any other.
            by_code = np.full(len(code_of), requirement.admits(_ANY_OTHER))
            for value in code_of.keys() & (None, *requirement.values):
                by_code[code_of[value]] = requirement.admits(value)
        return by_code[codes]

    def _compared(self, requirement: Requirement, code_of: Mapping[Any, int]) -> Mask:
        key, bound = requirement.key, requirement.bound
        if bound is None or len(code_of) == 1:
            return np.zeros(len(code_of), bool)
        if key not in self._numbers:
            read = list(map(number_in, sorted(code_of, key=code_of.__getitem__)))
            self._numbers[key] = (
                np.array([n is not None for n in read]),
                np.array([n or 0 for n in read]),
            )
        is_number, numbers = self._numbers[key]
        return is_number & (numbers > bound if requirement.operator == "Gt" else numbers < bound)


class _Numbering:
    """Numbers the values of one label from 1, without gaps."""

    def __init__(self, read: Callable[[NodeInfo], Hashable]) -> None:
        self._read = read
        self._code_of: dict[Hashable, int] = {None: 0}
        self._values: list[Hashable] = [None]
        self._codes: Rows = np.zeros(0, np.intp)
        self._seen = 0

    def update(self, nodes: Sequence[NodeInfo], stamps: Stamps) -> Domains:
        code_of, stale = self._code_of, stamps.since(self._seen, len(nodes))
        values = [self._read(nodes[row]) for row in stale.tolist()]
        codes = np.resize(self._codes, len(nodes))
        codes[stale] = list(map(self._code_for, values))
        in_use: Column = np.zeros(len(code_of), bool)
        in_use[codes] = in_use[0] = True
        if not in_use.all():
            codes = self._close_gaps(in_use)[codes]
        self._codes, self._seen = codes, stamps.latest
        return Domains(code_of, read_only(codes))

    def _close_gaps(self, in_use: Mask) -> Rows:
        """Each code's new one. The last move into the gaps, so that the rest stay as they are."""
        values, renumbered = self._values, np.arange(len(in_use))
        size = np.count_nonzero(in_use)
        unused = (~in_use).nonzero()[0].tolist()
        for code in unused:
            del self._code_of[values[code]]
        for gap, code in zip(unused, (size + in_use[size:].nonzero()[0]).tolist(), strict=False):
            values[gap] = values[code]
            self._code_of[values[gap]] = renumbered[code] = gap
        del values[size:]
        return renumbered

    def _code_for(self, value: Hashable) -> int:
        if (code := self._code_of.setdefault(value, len(self._values))) == len(self._values):
            self._values.append(value)
        return code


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
