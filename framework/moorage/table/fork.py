"""A private fork of the node table, which costs only its changes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from moorage.model.affinity import AffinityTerm
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.table.answers import Alike, AnswerCache, Answers, Stamps, ask_each
from moorage.table.arrays import EXACT_LIMIT, Column, Mask, Rows, amounts_column, is_huge, read_only
from moorage.table.pod_counts import Counted, weight_in
from moorage.table.table import NodeTable, Total


class Fork:
    """The table as it would be with some pods gone and others placed. It reads like a table.

    A changed node is a view of the real one. If the real table changes, the fork reads as the
    new table with the same changes.
    """

    def __init__(self, table: NodeTable) -> None:
        self.real = table
        self._changes: dict[str, Pod | None] = {}
        """What each UID was set to. All the rest derives from this and the real table."""
        self._rebuild()

    def fork(self) -> Fork:
        """An independent copy."""
        self._follow()
        other = copy(self)
        other._changes, other._carriers = self._changes.copy(), self._carriers.copy()
        other._added, other._removed = self._added.copy(), self._removed.copy()
        other._nodes, other._columns = self._nodes.copy(), self._columns.copy()
        other._is_changed, other._stamps = self._is_changed.copy(), self._stamps.copy()
        return other

    def add_pod(self, pod: Pod) -> None:
        """Put the pod on the node that it names, in place of any pod with its UID."""
        self._change(pod.uid, pod)

    def remove_pod(self, pod: Pod) -> None:
        """Take out the pod with this UID, if there is one."""
        self._change(pod.uid, None)

    @property
    def added(self) -> Mapping[str, Pod]:
        """By UID, the pods that the real table lacks."""
        self._follow()
        return self._added

    @property
    def removed(self) -> Mapping[str, Pod]:
        """By UID, the real pods that this fork lacks."""
        self._follow()
        return self._removed

    @property
    def nodes(self) -> list[NodeInfo]:
        self._follow()
        return self._nodes

    @property
    def row_of(self) -> Mapping[str, int]:
        return self.real.row_of

    def get(self, name: str) -> NodeInfo | None:
        row = self.real.row_of.get(name)
        return None if row is None else self.nodes[row]

    def pod(self, uid: str) -> Pod | None:
        return self._changes[uid] if uid in self._changes else self.real.pod(uid)

    def names(self) -> list[str]:
        return self.real.names()

    def rows_named(self, names: Iterable[str]) -> Rows:
        return self.real.rows_named(names)

    def search_order(self) -> Rows:
        return self.real.search_order()

    def total(self, which: Total, resource: str) -> Column:
        real = self.real.total(which, resource)
        if which == "allocatable":
            return real
        column = self._patched(real, _capped_total, which, resource)
        if is_huge(column):
            return amounts_column([getattr(node, which).get(resource, 0) for node in self._nodes])
        return column

    def counts(self, counted: Counted) -> Column:
        real = self.real.counts(counted)
        return self._patched(real, _count_change, counted, is_change=True)

    def terms_selecting(self, pod: Pod) -> list[AffinityTerm]:
        self._follow()
        terms, change = self.real.terms_selecting(pod), self._carriers
        if not change:
            return terms
        carriers, selects = self.real.pod_counts.carriers, self.real.namespaces.selects
        kept = [term for term in terms if carriers(term) + change.get(term, 0)]
        return kept + [term for term in change if not carriers(term) and selects(term, pod)]

    def column(
        self,
        read: Callable[..., Any],
        args: tuple[Hashable, ...],
        dtype: DTypeLike,
        rows: Rows | None,
        *,
        reads_pods: bool,
    ) -> Column:
        if not reads_pods:
            return self.real.column(read, args, dtype, rows, reads_pods=False)
        changed, unchanged = self._split(rows)
        real = self.real.column(read, args, dtype, unchanged, reads_pods=True)
        if not len(changed):
            return real
        own = self._ask(cast(Hashable, (read, args, dtype)), read, args, dtype, changed)
        return _overlaid(real, own.values, changed)

    def answers(
        self,
        question: Hashable,
        ask: Callable[[NodeInfo], Any],
        dtype: DTypeLike,
        rows: Rows | None,
        *,
        reads_pods: bool,
        alike: Alike | None = None,
    ) -> tuple[Column, Mask]:
        changed, unchanged = self._split(rows)
        values, truthy = self.real.answers(
            question, ask, dtype, unchanged, reads_pods=reads_pods, alike=alike
        )
        if not len(changed):
            return values, truthy
        own = self._ask(question, ask, (), dtype, changed)
        return _overlaid(values, own.values, changed), _overlaid(truthy, own.truthy, changed)

    def _follow(self) -> None:
        if self._version != self.real.version:
            self._rebuild()

    def _rebuild(self) -> None:
        self._version = self.real.version
        self._added: dict[str, Pod] = {}
        self._removed: dict[str, Pod] = {}
        self._carriers: dict[AffinityTerm, int] = {}
        """How many more pods carry each term than in the real table."""
        self._nodes = self.real.nodes.copy()
        self._is_changed: Mask = np.zeros(len(self._nodes), bool)
        self._stamps = Stamps(len(self._nodes))
        self._answers = AnswerCache()
        """About changed rows. Copies share it, so what a discarded copy worked out is not lost."""
        self._columns: dict[Hashable, Column] = {}
        for uid, pod in self._changes.items():
            self._apply(uid, self.real.pod(uid), pod)

    def _change(self, uid: str, pod: Pod | None) -> None:
        self._follow()
        if (old := self.pod(uid)) is pod:
            return
        self._changes.pop(uid, None)
        if pod is not self.real.pod(uid):
            self._changes[uid] = pod
        self._apply(uid, old, pod)

    def _apply(self, uid: str, old: Pod | None, new: Pod | None) -> None:
        if old is not None:
            if self._added.pop(uid, None) is None:
                self._removed[uid] = old
            self._move(old, -1)
        if new is not None:
            if self._removed.get(uid) is new:
                del self._removed[uid]
            else:
                self._added[uid] = new
            self._move(new, 1)

    def _move(self, pod: Pod, step: int) -> None:
        for term in pod.affinity_terms:
            if count := self._carriers.pop(term, 0) + step:
                self._carriers[term] = count
        if (row := self.real.row_of.get(pod.node_name)) is not None:
            node = self._nodes[row]
            node = node.view(add=[pod]) if step > 0 else node.view(remove=[pod])
            self._is_changed[row] = node.is_view
            self._nodes[row] = node if node.is_view else self.real.nodes[row]
            self._stamps.touch(row)
            self._columns.clear()

    def _split(self, rows: Rows | None) -> tuple[Rows, Rows | None]:
        """Those of `rows` (None for all) that this fork has changed, and the others."""
        self._follow()
        is_changed = self._is_changed if rows is None else self._is_changed[rows]
        changed = is_changed.nonzero()[0]
        if not len(changed):
            return changed, rows
        if rows is None:
            return changed, (~is_changed).nonzero()[0]
        return rows[changed], rows[~is_changed]

    def _patched(
        self, real: Column, read: Callable[..., int], *args: Hashable, is_change: bool = False
    ) -> Column:
        """`real`, with `read(node, *args)` put in, or added, at each changed row."""
        self._follow()
        column = self._columns.get((read, args))
        if column is None:
            changed = self._is_changed.nonzero()[0]
            if not len(changed):
                return real
            own = self._ask((read, args), read, args, np.int64, changed).values
            column = _overlaid(real, real + own if is_change else own, changed)
            self._columns[read, args] = column
        return column

    def _ask(
        self,
        question: Hashable,
        read: Callable[..., Any],
        args: tuple[Any, ...],
        dtype: DTypeLike,
        rows: Rows,
    ) -> Answers:
        answers = self._answers.get(question, len(self._nodes), dtype)
        answers.refresh(partial(ask_each, self._nodes, read, args, dtype), self._stamps, rows)
        return answers


Table = NodeTable | Fork
"""What a `Nodes` reads from."""


def _overlaid(real: Column, own: Column, rows: Rows) -> Column:
    column = real.copy()
    column[rows] = own[rows]
    return read_only(column)


def _capped_total(node: NodeInfo, which: Total, resource: str) -> int:
    amount: int = getattr(node, which).get(resource, 0)
    return min(amount, EXACT_LIMIT)


def _count_change(node: NodeInfo, counted: Counted) -> int:
    added = sum([weight_in(counted, pod) for pod in node.added])
    return added - sum([weight_in(counted, pod) for pod in node.removed])
