"""The node table: every node in a row, with the NumPy columns that plugins have asked for."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from cachetools import LRUCache
from numpy.typing import DTypeLike

from moorage.model.affinity import AffinityTerm
from moorage.model.node import Load, NodeInfo, carry
from moorage.model.pod import Pod
from moorage.model.selectors import Requirement
from moorage.table.answers import AnswerCache, Stamps, ask_each
from moorage.table.arrays import EXACT_LIMIT, Column, Mask, Rows, amounts_column, read_only
from moorage.table.census import Census, Countable, Tally

Total = Literal["allocatable", "requested", "nonzero_requested"]
NAME_FIELD = "/name"  # Stands in for a label key; none starts with a slash.

_COMPLETE_COLUMNS = 64
_COUNT_COLUMN_BYTES = 32 * 2**20


class Domains(NamedTuple):
    """A label's values, and each row's index among them. Index 0 is for nodes without it."""

    values: list[str | None]
    codes: Rows


class NodeTable:
    """Nodes, and pods by node. A pod whose node is unknown is kept until that node appears.

    A column is built when first read and patched as pods come and go, which is often. When nodes
    come, go or are relabelled, which is rare, the columns are dropped.
    """

    def __init__(self) -> None:
        self.nodes: list[NodeInfo] = []
        self.row_of: dict[str, int] = {}
        self.census = Census()
        self._changes = 0
        self._loads: dict[str, Load] = {}
        self._node_stamps = Stamps()
        self._load_stamps = Stamps()
        self._answers = AnswerCache()
        self._complete: dict[Hashable, Column] = {}
        """A shortcut to answers that are known for every row, until any node changes."""
        self._totals: dict[tuple[Total, str], tuple[Column, Column]] = {}
        self._counts: dict[Tally, Column] = {}
        self._domains: LRUCache[str, Domains] = LRUCache(256)
        self._admitted: LRUCache[Requirement, Mask] = LRUCache(1024)
        self._search_order: Rows | None = None
        self._names: list[str] | None = None

    @property
    def real(self) -> NodeTable:
        """The table beneath any fork, which has all that pods do not change."""
        return self

    @property
    def version(self) -> int:
        """Changes whenever anything in the table does."""
        return self._changes + self.census.namespace_changes

    def pod(self, uid: str) -> Pod | None:
        return self.census.pod(uid)

    def terms_selecting(self, pod: Pod) -> list[AffinityTerm]:
        return self.census.terms_selecting(pod)

    def get(self, name: str) -> NodeInfo | None:
        row = self.row_of.get(name)
        return None if row is None else self.nodes[row]

    def names(self) -> list[str]:
        """By row. The list stays as it is when nodes come or go."""
        if self._names is None:
            self._names = [node.name for node in self.nodes]
        return self._names

    def rows_named(self, names: Iterable[str]) -> Rows:
        row_of = self.row_of
        return np.array(sorted([row_of[name] for name in names if name in row_of]), np.intp)

    def put_node(self, node: NodeInfo) -> None:
        old = self.get(node.name)
        carry(node, self._loads.setdefault(node.name, node._load))
        if old is None:
            self.row_of[node.name] = len(self.nodes)
            self.nodes.append(node)
        else:
            self.nodes[self.row_of[node.name]] = node
        if old is None or old.labels != node.labels or old.allocatable != node.allocatable:
            self._drop_columns()
        self.touch(node.name)

    def drop_node(self, name: str) -> None:
        self._changes += 1
        row = self.row_of.pop(name)
        last = self.nodes.pop()
        if row < len(self.nodes):
            self.nodes[row] = last
            self.row_of[last.name] = row
            self.touch(last.name)
        if not self._loads[name].pods:
            del self._loads[name]
        self._drop_columns()

    def touch(self, name: str) -> None:
        """Forget every kept answer about this node."""
        if (row := self.row_of.get(name)) is not None:
            self._changes += 1
            self._complete.clear()
            self._node_stamps.touch(row)
            self._load_stamps.touch(row)

    def add_pod(self, pod: Pod) -> None:
        if pod.node_name not in self._loads:
            self._loads[pod.node_name] = Load()
        self._loads[pod.node_name].add(pod)
        self._patch_columns(pod.node_name, self.census.add(pod))

    def remove_pod(self, pod: Pod) -> None:
        load = self._loads[pod.node_name]
        load.remove(pod.uid)
        if not load.pods and pod.node_name not in self.row_of:
            del self._loads[pod.node_name]
        self._patch_columns(pod.node_name, self.census.remove(pod))

    def replace_pod(self, old: Pod, new: Pod) -> None:
        if _footprint(old) != _footprint(new):
            self.remove_pod(old)
            self.add_pod(new)
            return
        self._loads[new.node_name].pods[new.uid] = new
        self.census.swap(new)
        self._changes += 1
        if (row := self.row_of.get(new.node_name)) is not None:
            self._load_stamps.touch(row)

    def total(self, which: Total, resource: str) -> Column:
        known = self._totals.get((which, resource))
        if known is None:
            column = amounts_column([getattr(node, which).get(resource, 0) for node in self.nodes])
            known = self._totals[which, resource] = (column, read_only(column))
        return known[1]

    def counts(self, counted: Countable) -> Column:
        tally = self.census.tally(counted)
        column = self._counts.get(tally) if tally else None
        if column is None:
            column = np.zeros(len(self.nodes), np.int64)
            if tally:
                for name, count in tally.by_node.items():
                    if name in self.row_of:
                        column[self.row_of[name]] = count
                if len(self._counts) * column.nbytes > _COUNT_COLUMN_BYTES:
                    del self._counts[next(iter(self._counts))]
                self._counts[tally] = column
        return read_only(column)

    def drop_unused_counts(self) -> None:
        self.census.drop_unused()
        alive = set(self.census.tallies.values())
        self._counts = {tally: column for tally, column in self._counts.items() if tally in alive}

    def domains(self, key: str) -> Domains:
        known = self._domains.get(key)
        if known is None:
            index: dict[str | None, int] = {None: 0}
            values = [n.name if key == NAME_FIELD else n.labels.get(key) for n in self.nodes]
            codes = np.array([index.setdefault(value, len(index)) for value in values], np.intp)
            known = self._domains[key] = Domains(list(index), read_only(codes))
        return known

    def admitted(self, requirement: Requirement) -> Mask:
        known = self._admitted.get(requirement)
        if known is None:
            values, codes = self.domains(requirement.key)
            by_value = np.fromiter(map(requirement.admits, values), bool, len(values))
            known = self._admitted[requirement] = read_only(by_value[codes])
        return known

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
        column = self._complete.get(question)
        if column is None:
            column, _ = self.answers(question, read, dtype, rows, *args, reads_pods=reads_pods)
            if rows is None and not reads_pods and len(self._complete) < _COMPLETE_COLUMNS:
                self._complete[question] = column
        return column

    def answers(
        self,
        question: Hashable,
        ask: Callable[..., Any],
        dtype: DTypeLike,
        rows: Rows | None,
        *args: Hashable,
        reads_pods: bool,
    ) -> tuple[Column, Mask]:
        """`ask(node, *args)` and whether that is truthy, by row. Only `rows` are up to date."""
        answers = self._answers.get(question, len(self.nodes), dtype)
        stamps = self._load_stamps if reads_pods else self._node_stamps
        answers.refresh(partial(ask_each, self.nodes, ask, args, dtype), stamps, rows)
        return answers.values, answers.truthy

    def search_order(self) -> Rows:
        """All rows, taking one node from each zone in turn, so that a sample spans the zones."""
        if self._search_order is None:
            zones: dict[tuple[str | None, ...], list[int]] = {}
            for row, node in enumerate(self.nodes):
                zones.setdefault(_zone_of(node), []).append(row)
            rounds = zip_longest(*zones.values())
            order = [row for taken in rounds for row in taken if row is not None]
            self._search_order = np.array(order, np.intp)
        return self._search_order

    def _patch_columns(self, node_name: str, tallies: list[Tally]) -> None:
        self._changes += 1
        row = self.row_of.get(node_name)
        if row is None:
            return
        self._load_stamps.touch(row)
        node = self.nodes[row]
        for (which, resource), (column, _) in self._totals.items():
            if which != "allocatable":
                amount = getattr(node, which).get(resource, 0)
                if amount >= EXACT_LIMIT:
                    self._totals = {}  # Rebuilt, wider, when next read.
                    break
                column[row] = amount
        for tally in tallies:
            if tally in self._counts:
                self._counts[tally][row] = tally.by_node.get(node_name, 0)

    def _drop_columns(self) -> None:
        self._complete = {}
        self._totals = {}
        self._counts = {}
        self._search_order = self._names = None
        if self._domains:
            self._domains.clear()
            self._admitted.clear()


def _footprint(pod: Pod) -> tuple[object, ...]:
    return (
        pod.node_name,
        pod.requests,
        pod.nonzero_requests,
        pod.labels,
        pod.terminating,
        pod.affinity_terms,
    )


def _zone_of(node: NodeInfo) -> tuple[str | None, ...]:
    return tuple(
        node.labels.get(f"failure-domain.beta.kubernetes.io/{level}")
        or node.labels.get(f"topology.kubernetes.io/{level}")
        for level in ("region", "zone")
    )
