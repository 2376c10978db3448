"""The node table: every node in a row, with the NumPy columns that plugins have asked for."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from itertools import repeat
from typing import Any, Literal, TypeVar, cast

import numpy as np
from cachetools import LRUCache
from numpy.typing import DTypeLike

from moorage.model.affinity import AffinityTerm
from moorage.model.node import Load, NodeInfo, carry
from moorage.model.pod import Pod
from moorage.table.answers import Alike, AnswerCache, Ask, Stamps, ask_each, ask_one_of_each
from moorage.table.arrays import EXACT_LIMIT, Column, Mask, Rows, amounts_column, read_only
from moorage.table.columns import Columns
from moorage.table.labels import LabelColumns
from moorage.table.namespaces import Namespaces
from moorage.table.node_index import Listing, NodeIndex
from moorage.table.pod_counts import Countable, Counted, PodCounter, PodCounts

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
Total = Literal["allocatable", "requested", "nonzero_requested"]

_COMPLETE_COLUMNS = 64
_COLUMN_BYTES = 32 * 2**20
_MOST_INDEXES = 16
_MOST_REMEMBERED = 64
_FEW_NODES = 16


class NodeTable:
    """Nodes, and pods by node. A pod whose node is unknown is kept until that node appears.

    A column is built when first read. After that only the rows that change are worked out again.
    """

    def __init__(self) -> None:
        self.nodes: list[NodeInfo] = []
        self.row_of: dict[str, int] = {}
        self.pod_counts = PodCounts()
        self.labels = LabelColumns(self.nodes)
        self.namespaces = Namespaces()
        self.version = 0
        """Changes whenever anything in the table does."""
        self._loads: dict[str, Load] = {}
        self._node_stamps = Stamps()
        self._load_stamps = Stamps()
        self._answers = AnswerCache()
        self._complete: dict[Hashable, tuple[int, Column]] = {}
        """A shortcut to answers that were known for every row, with the latest stamp by then."""
        self._totals: Columns[tuple[Total, str]] = Columns(_COLUMN_BYTES)
        self._counts: Columns[PodCounter] = Columns(_COLUMN_BYTES)
        self._remembered: dict[Hashable, Any] = {}
        self._remembered_at = 0
        self._indexes: LRUCache[tuple[Listing, int], NodeIndex] = LRUCache(_MOST_INDEXES)
        self._names: list[str] = []
        self._names_are_shared = False

    @property
    def real(self) -> NodeTable:
        """The table beneath any fork, which has all that pods do not change."""
        return self

    @property
    def stamps(self) -> Stamps:
        """Of each row's last change, to its node or its pods."""
        return self._load_stamps

    def get(self, name: str) -> NodeInfo | None:
        row = self.row_of.get(name)
        return None if row is None else self.nodes[row]

    def pod(self, uid: str) -> Pod | None:
        return self.pod_counts.pods.get(uid)

    def names(self) -> list[str]:
        """By row. The list stays as it is when nodes come or go."""
        self._names_are_shared = True
        return self._names

    def rows_named(self, names: Iterable[str]) -> Rows:
        row_of = self.row_of
        return np.array(sorted([row_of[name] for name in names if name in row_of]), np.intp)

    def search_order(self) -> Rows:
        return self.labels.search_order()

    def put_node(self, node: NodeInfo) -> None:
        carry(node, self._loads.setdefault(node.name, Load()))
        row = self.row_of.get(node.name)
        if row is None:
            self.labels.count_keys(None, node)
            self.nodes.append(node)
            self._own_names().append(node.name)
            self._resize()
            self._set_row(len(self.nodes) - 1, node)
        elif (old := self.nodes[row]).labels != node.labels or old.allocatable != node.allocatable:
            self.labels.count_keys(old, node)
            self._set_row(row, node)
        else:
            self.nodes[row] = node
            self._touch(row)

    def drop_node(self, name: str) -> None:
        """The last node moves into its row."""
        self.labels.count_keys(self.get(name), None)
        row, last, names = self.row_of.pop(name), self.nodes.pop(), self._own_names()
        names[row] = last.name
        names.pop()
        self._resize()
        self._touch(len(self.nodes))
        self.labels.touch(len(self.nodes))
        if row < len(self.nodes):
            self._set_row(row, last)
        if not self._loads[name].pods:
            del self._loads[name]

    def touch(self, name: str) -> None:
        """Forget every kept answer about this node."""
        if (row := self.row_of.get(name)) is not None:
            self._touch(row)

    def set_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        self.namespaces.set(name, labels)
        self.version += 1

    def add_pod(self, pod: Pod) -> None:
        if pod.node_name not in self._loads:
            self._loads[pod.node_name] = Load()
        self._loads[pod.node_name].add(pod)
        self._pods_changed(pod.node_name, self.pod_counts.add(pod))

    def remove_pod(self, pod: Pod) -> None:
        load = self._loads[pod.node_name]
        load.remove(pod.uid)
        if not load.pods and pod.node_name not in self.row_of:
            del self._loads[pod.node_name]
        self._pods_changed(pod.node_name, self.pod_counts.remove(pod))

    def replace_pod(self, old: Pod, new: Pod) -> None:
        if _footprint(old) != _footprint(new):
            self.remove_pod(old)
            self.add_pod(new)
            return
        self._loads[new.node_name].pods[new.uid] = new
        self.pod_counts.swap(new)
        self.version += 1
        if (row := self.row_of.get(new.node_name)) is not None:
            self._load_stamps.touch(row)

    def total(self, which: Total, resource: str) -> Column:
        column = self._totals.get((which, resource))
        if column is None:
            amounts = [getattr(node, which).get(resource, 0) for node in self.nodes]
            column = self._totals.keep((which, resource), amounts_column(amounts))
        return column

    def counts(self, counted: Counted) -> Column:
        if isinstance(counted, frozenset):
            return self.remembered(self._summed, counted)
        counter = self.pod_counts.counter(counted)
        if counter is None:
            return read_only(np.zeros(len(self.nodes), np.int64))
        column = self._counts.get(counter)
        if column is None:
            column = np.zeros(len(self.nodes), np.int64)
            self._add_into(column, counter)
            column = self._counts.keep(counter, column)
        return column

    def remembered(self, work: Callable[[K], T], about: K) -> T:
        """`work(about)`, kept until anything in the table changes."""
        kept = self._remembered
        if self._remembered_at != self.version or len(kept) > _MOST_REMEMBERED:
            kept.clear()
            self._remembered_at = self.version
        result: T | None = kept.get((work, about))
        if result is None:
            result = kept[work, about] = work(about)
        return result

    def drop_unused_counts(self) -> None:
        self.pod_counts.drop_unused()
        for counter in self._counts.writable.keys() - self.pod_counts.counters.values():
            self._counts.drop(counter)

    def terms_selecting(self, pod: Pod) -> list[AffinityTerm]:
        terms = self.pod_counts.terms_that_may_select(pod)
        return [term for term in terms if self.namespaces.selects(term, pod)] if terms else terms

    def lookup(self, read: Listing, key: Hashable, default: int) -> Column:
        index = self._indexes.get((read, default))
        if index is None:
            index = self._indexes[read, default] = NodeIndex(read, default)
        return index.column(key, self.nodes, self._node_stamps)

    def column(
        self,
        read: Callable[..., Any],
        args: tuple[Hashable, ...],
        dtype: DTypeLike,
        rows: Rows | None,
        *,
        reads_pods: bool,
    ) -> Column:
        question = cast(Hashable, (read, args, dtype, reads_pods))
        latest = (self._load_stamps if reads_pods else self._node_stamps).latest
        stamp, column = self._complete.get(question, (0, None))
        if column is None or stamp != latest:
            column, _ = self.answers(question, read, dtype, rows, *args, reads_pods=reads_pods)
            if rows is None:
                if len(self._complete) >= _COMPLETE_COLUMNS:
                    self._complete.clear()
                self._complete[question] = latest, column
        return column

    def answers(
        self,
        question: Hashable,
        ask: Callable[..., Any],
        dtype: DTypeLike,
        rows: Rows | None,
        *args: Hashable,
        reads_pods: bool,
        alike: Alike | None = None,
    ) -> tuple[Column, Mask]:
        """`ask(node, *args)` and whether that is truthy, by row. Only `rows` are up to date."""
        answers = self._answers.get(question, len(self.nodes), dtype)
        stamps = self._load_stamps if reads_pods else self._node_stamps
        each: Ask = partial(ask_each, self.nodes, ask, args, dtype)
        answers.refresh(partial(ask_one_of_each, each, alike) if alike else each, stamps, rows)
        return answers.values, answers.truthy

    def _summed(self, counted: frozenset[Countable]) -> Column:
        column = np.zeros(len(self.nodes), np.int64)
        for each in counted:
            counter = self.pod_counts.counter(each)
            # Hundreds of terms may each count a few pods, and need no column of their own.
            if not (counter and counter.by_node):
                continue
            if len(counter.by_node) < _FEW_NODES:
                self._add_into(column, counter)
            else:
                column += self.counts(each)
        return read_only(column)

    def _add_into(self, column: Column, counter: PodCounter) -> None:
        rows = np.fromiter(map(self.row_of.get, counter.by_node, repeat(-1)), np.intp)
        counts = np.fromiter(counter.by_node.values(), np.int64)
        column[rows[rows >= 0]] += counts[rows >= 0]

    def _own_names(self) -> list[str]:
        if self._names_are_shared:
            self._names, self._names_are_shared = self._names.copy(), False
        return self._names

    def _resize(self) -> None:
        self._totals.resize(len(self.nodes))
        self._counts.resize(len(self.nodes))

    def _touch(self, row: int) -> None:
        self.version += 1
        self._node_stamps.touch(row)
        self._load_stamps.touch(row)

    def _set_row(self, row: int, node: NodeInfo) -> None:
        self.nodes[row], self.row_of[node.name] = node, row
        self._touch(row)
        self.labels.touch(row)
        self._patch_totals(row, list(self._totals.writable))
        for counter, column in self._counts.writable.items():
            column[row] = counter.by_node.get(node.name, 0)

    def _pods_changed(self, node_name: str, counters: list[PodCounter]) -> None:
        self.version += 1
        row = self.row_of.get(node_name)
        if row is None:
            return
        self._load_stamps.touch(row)
        self._patch_totals(row, [key for key in self._totals.writable if key[0] != "allocatable"])
        for counter in counters:
            if (column := self._counts.writable.get(counter)) is not None:
                column[row] = counter.by_node.get(node_name, 0)

    def _patch_totals(self, row: int, keys: Iterable[tuple[Total, str]]) -> None:
        node, columns = self.nodes[row], self._totals.writable
        for key in keys:
            amount = getattr(node, key[0]).get(key[1], 0)
            if amount < EXACT_LIMIT:
                columns[key][row] = amount
            else:
                self._totals.drop(key)  # Built again, wider, when next read.


def _footprint(pod: Pod) -> tuple[object, ...]:
    return (
        pod.node_name,
        pod.requests,
        pod.nonzero_requests,
        pod.labels,
        pod.terminating,
        pod.affinity_terms,
    )
