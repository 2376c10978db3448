"""Pods counted per topology domain, as each row of a `Nodes` would see them."""

from __future__ import annotations

import numpy as np

from moorage.table.arrays import Column, Mask, Rows


class DomainCounts:
    """Counts per value of a node label. Get one from `Nodes.domain_counts`.

    Only eligible nodes that have the label take part. Each row sees its own view's changes and
    no other row's: one row's victims never free another row's zone.
    """

    def __init__(
        self,
        per_node: Column,
        codes: Rows,
        code_count: int,
        eligible: Mask | None,
        rows: Rows | None,
        changes: Column | None,
    ) -> None:
        self._codes, self._eligible = codes, eligible
        self._row_codes = codes if rows is None else codes[rows]
        weights = per_node if eligible is None else per_node * eligible
        if code_count > len(codes):  # As with hostnames, each node is a domain of its own.
            self._by_code = np.empty(code_count, np.int64)
            self._by_code[codes] = weights
        else:
            self._by_code = np.bincount(codes, weights, code_count).astype(np.int64)
        self._by_code[0] = 0
        if changes is not None:
            changes = changes * (self._row_codes > 0)
            if eligible is not None:
                changes *= eligible if rows is None else eligible[rows]
        self._changes = changes

    def in_own_domain(self) -> Column:
        """Per row, the count in that node's domain; 0 for a node without the label."""
        counts = self._by_code[self._row_codes]
        return counts if self._changes is None else counts + self._changes

    def total(self) -> Column | int:
        """The count over all domains: one number, or one per row if views make them differ."""
        total = int(self._by_code.sum())
        return total if self._changes is None else total + self._changes

    def domain_count(self) -> int:
        """How many domains have an eligible node."""
        return len(self._present())

    def minimum(self) -> Column | int:
        """The lowest count of any domain, 0 if there is none: one number, or one per row."""
        present = self._present()
        if not len(present):
            return 0
        counts = self._by_code[present]
        lowest = int(counts.argmin())
        if self._changes is None:
            return int(counts[lowest])
        own = self.in_own_domain()
        is_lowest = self._row_codes == present[lowest]
        others = np.full(len(own), counts[lowest])
        others[is_lowest] = np.delete(counts, lowest).min(initial=np.iinfo(np.int64).max)
        minimum: Column = np.where(self._changes != 0, np.minimum(own, others), counts[lowest])
        return minimum

    def _present(self) -> Rows:
        if self._eligible is None:
            return np.arange(1, len(self._by_code))
        present = np.zeros(len(self._by_code), bool)
        present[self._codes[self._eligible]] = True
        present[0] = False
        return present.nonzero()[0]
