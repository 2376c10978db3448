"""Many nodes at once, as NumPy columns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from moorage.model.affinity import AffinityTerm
from moorage.model.node import NodeInfo, is_same_node
from moorage.model.pod import Pod
from moorage.model.pod_selector import PodSelector
from moorage.model.selectors import NodeSelector, Requirement, Selector
from moorage.table.arrays import EXACT_LIMIT, Column, Mask, Rows, is_huge
from moorage.table.domain_counts import DomainCounts
from moorage.table.fork import Table
from moorage.table.pod_columns import Amount
from moorage.table.pod_counts import Counted
from moorage.table.pods_by_node import PodsByNode
from moorage.table.table import Total
from moorage.table.views import ADD, Layer, Views


class Nodes:
    """A sequence of NodeInfo rows. Each is independent and may be a view, so a node can come twice.

    Every method that returns a column returns one value per row, with views taken into account.
    Columns may be shared and read-only: compute new ones from them. A `Nodes` is good until the
    hook that got it returns.
    """

    __slots__ = ("_rows", "_table", "_views")

    def __init__(self, table: Table, rows: Rows | None = None, views: Views | None = None) -> None:
        self._table = table
        self._rows = rows  # None stands for the whole table, whose columns need no gathering.
        self._views = views

    def __len__(self) -> int:
        return len(self._table.nodes if self._rows is None else self._rows)

    def __getitem__(self, position: int) -> NodeInfo:
        node = self._table.nodes[position if self._rows is None else self._rows[position]]
        return self._views.node_at(position % len(self), node) if self._views else node

    def __iter__(self) -> Iterator[NodeInfo]:
        nodes = self._table.nodes
        listed = nodes.copy() if self._rows is None else [nodes[r] for r in self._rows.tolist()]
        for position, view in views_in(self).items():
            listed[position] = view
        return iter(listed)

    @property
    def names(self) -> list[str]:
        names = self._table.names()
        return names.copy() if self._rows is None else [names[r] for r in self._rows.tolist()]

    @property
    def cluster(self) -> Nodes:
        """Every node in the cluster, or in the what-if, without the views of these rows."""
        return Nodes(self._table)

    def take(self, which: Mask | Rows) -> Nodes:
        """The rows where a mask is True, or those at the given positions."""
        positions: Column = which.nonzero()[0] if which.dtype.kind == "b" else which
        views = self._views and self._views.take(positions)
        return Nodes(self._table, positions if self._rows is None else self._rows[positions], views)

    def allocatable(self, resource: str) -> Column:
        """int64, like the two below, or Python integers if `amount * 100` could overflow."""
        return self._gather(self._table.total("allocatable", resource))

    def requested(self, resource: str, plus: int = 0) -> Column:
        """What the pods on each node request, `plus` an amount. `pods` is their number."""
        return self._total("requested", "requests", resource, plus)

    def nonzero_requested(self, resource: str, plus: int = 0) -> Column:
        """As `requested`, but summing `Pod.nonzero_requests`."""
        return self._total("nonzero_requested", "nonzero_requests", resource, plus)

    def has_label(self, key: str, value: str | None = None) -> Mask:
        """Whether each node has the label, with this value if one is given."""
        values = frozenset(() if value is None else (value,))
        requirement = Requirement(key, "In" if values else "Exists", values)
        return self._gather(self._table.real.labels.admitted(requirement))

    def matching(self, selector: Selector | NodeSelector) -> Mask:
        return self._gather(self._table.real.labels.matching(selector)).copy()

    def domains(self, key: str) -> Column:
        """Small integers, equal where the label's value is; 0 where the label is absent."""
        return self._gather(self._table.real.labels.domains(key).codes)

    def column(
        self,
        read: Callable[..., Any],
        *args: Hashable,
        dtype: DTypeLike = np.int64,
        reads_pods: bool = False,
    ) -> Column:
        """`read(node, *args)` for each row, kept until that node changes.

        `read` is a named function that looks at nothing but its arguments. If it looks at the
        node's pods or totals, say so with `reads_pods`.
        """
        column = self._table.column(read, args, dtype, self._rows, reads_pods=reads_pods)
        column = self._gather(column)
        if reads_pods and self._views:
            column = column.copy()
            for position, view in views_in(self).items():
                column[position] = read(view, *args)
        return column

    def lookup(
        self, read: Callable[[NodeInfo], Mapping[Any, int]], key: Hashable, default: int = 0
    ) -> Column:
        """`read(node).get(key, default)` for each row, from an index of all nodes by key.

        For what nodes list many of, such as images: a new key costs no pass over the nodes.
        `read` is a named function that looks at nothing but the node, and not at its pods.
        """
        return self._gather(self._table.real.lookup(read, key, default))

    def count(self, counted: Counted) -> Column:
        """How many pods on each node a selector picks, or how many carry an affinity term.

        Given a frozenset of those, it sums their counts, for far less than asking about each.
        """
        counts = self._gather(self._table.counts(counted))
        changes = self._count_changes(counted)
        return counts if changes is None else counts + changes

    def domain_counts(
        self, counted: Counted, key: str, eligible: Mask | None = None
    ) -> DomainCounts:
        """`count`, summed per value of the label `key`. `eligible` is a mask over `cluster`."""
        values, codes = self._table.real.labels.domains(key)
        per_node, changes = self._table.counts(counted), self._count_changes(counted)
        return DomainCounts(per_node, codes, len(values), eligible, self._rows, changes)

    def terms_selecting(self, pod: Pod) -> list[AffinityTerm]:
        """The distinct terms that select `pod`, of all placed pods and those that views add."""
        terms = self._table.terms_selecting(pod)
        if not self._views:
            return terms
        selects = self._table.real.namespaces.selects
        added = [term for term in self._views.added_terms() if selects(term, pod)]
        return list(dict.fromkeys(terms + added)) if added else terms

    def selector_of(self, term: AffinityTerm) -> PodSelector:
        """The pods that a term selects, given the namespaces' labels as they are now."""
        return self._table.real.namespaces.selector_of(term)

    def _gather(self, column: Column) -> Column:
        return column if self._rows is None else column[self._rows]

    def _total(self, which: Total, field: str, resource: str, plus: int) -> Column:
        column = self._gather(self._table.total(which, resource))
        if self._views and (change := self._views.change(Amount(field, resource))) is not None:
            column = column + change
            column = column.astype(object if is_huge(column) else np.int64, copy=False)
        if plus:
            column = (column.astype(object) if plus >= EXACT_LIMIT else column) + plus
        return column

    def _count_changes(self, counted: Counted) -> Column | None:
        return self._views.change(counted) if self._views else None

    def __deepcopy__(self, _: object) -> Nodes:
        return self


def rows_of(table: Table, nodes: Iterable[NodeInfo]) -> Nodes:
    """A row for each of these nodes or views."""
    if isinstance(nodes, Nodes) and nodes._table is table:
        return nodes
    rows, views = [], {}
    for position, node in enumerate(nodes):
        own = table.get(node.name)
        if own is None or not is_same_node(own, node):
            # Plugins keep books by node name, so no verdict on a made-up node could be trusted.
            raise ValueError(
                f"node {node.name!r} is not one of the cluster's: it was deleted, or made with "
                "NodeInfo(...). Pass a node from the handle, or a view of one."
            )
        rows.append(table.row_of[node.name])
        if node is not own and (node.is_view or own.is_view):
            views[position] = own, node
    return Nodes(table, np.array(rows, np.intp), Views.of(views, len(rows)))


def with_layers(nodes: Nodes, layers: Sequence[Layer]) -> Nodes:
    """`nodes`, further changed by layers that were made from what these very rows hold."""
    earlier = nodes._views.layers if nodes._views else ()
    return Nodes(nodes._table, nodes._rows, Views([*earlier, *layers]))


def with_pods(nodes: Nodes, pods: PodsByNode) -> tuple[Nodes, Mask]:
    """`nodes` with the pods added or removed, and the rows that have any of them."""
    table, layers = nodes._table, pods.layers(nodes._table, nodes._rows)
    touched = Views(layers).differs()
    if not np.count_nonzero(touched):
        return nodes, touched
    if not (nodes._views and any(map(nodes._views.overlaps, layers))):
        return with_layers(nodes, layers), touched
    # Some view has these pods on or off already, and arithmetic would count them twice.
    listed = list(nodes)
    for at in touched.nonzero()[0].tolist():
        node, own = listed[at], [pod for layer in layers for pod in layer.pods_at(at)]
        listed[at] = node.view(add=own) if pods.sign == ADD else node.view(remove=own)
    return rows_of(table, listed), touched


def table_rows(nodes: Nodes) -> Rows:
    """Each row's position in `nodes.cluster`."""
    return np.arange(len(nodes)) if nodes._rows is None else nodes._rows


def views_in(nodes: Nodes) -> Mapping[int, NodeInfo]:
    """The rows that are views, by position."""
    views, own = nodes._views, nodes._table.nodes
    if views is None:
        return {}
    positions = views.differs().nonzero()[0]
    rows = positions if nodes._rows is None else nodes._rows[positions]
    pairs = zip(positions.tolist(), rows.tolist(), strict=True)
    return {position: views.node_at(position, own[row]) for position, row in pairs}


def kept_answers(
    nodes: Nodes,
    question: Hashable,
    ask: Callable[[NodeInfo], Any],
    dtype: DTypeLike,
    *,
    reads_pods: bool,
    alike: Callable[[Nodes], Iterable[Column]] | None = None,
    few: int = 1,
) -> tuple[Column, Mask]:
    """`ask(node)` for each row, and whether that is truthy. A view's answer is never kept.

    If more than a `few` rows must be asked about, those that are `alike` share one answer.
    """
    rows, views = nodes._rows, views_in(nodes)

    def likeness(stale: Rows) -> Iterable[Column] | None:
        return alike(Nodes(nodes._table.real, stale)) if alike and len(stale) > few else None

    if views:
        rows = np.delete(np.arange(len(nodes)) if rows is None else rows, list(views))
    values, truthy = nodes._table.answers(
        question, ask, dtype, rows, reads_pods=reads_pods, alike=likeness
    )
    values, truthy = nodes._gather(values), nodes._gather(truthy)
    if views:
        values, truthy = values.copy(), truthy.copy()
        for position, view in views.items():
            values[position] = answer = ask(view)
            truthy[position] = bool(answer)
    return values, truthy
