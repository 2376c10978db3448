"""The hooks."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from moorage import (
    MAX_SCORE,
    Change,
    Column,
    CycleState,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Signature,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_numa.accounts import Accounts
from moorage_numa.args import TopologyArgs
from moorage_numa.book import Book
from moorage_numa.columns import Reader
from moorage_numa.demand import Demand, demand_of
from moorage_numa.enhancements import is_dedicated
from moorage_numa.fitting import refusal_in
from moorage_numa.likeness import likenesses
from moorage_numa.plans import Rules, plan_for
from moorage_numa.scoring import scores_in
from moorage_numa.zones import Policy

_INVALID_DATA = "invalid node topology data"
_MALFORMED = Status.unresolvable(_INVALID_DATA)
_RESERVED = Status.unschedulable(_INVALID_DATA)
_UNBOUND = Status.unresolvable("Katalyst does not run dedicated_cores without numa_binding")
_MOST_CONTAINERS = 64
_UNCONCERNED = Signature(None, reads_pods=False)


class NodeResourceTopologyMatch(Plugin):
    """Keep a pod off nodes whose NUMA zones cannot hold it, and rank the rest by their zones."""

    args: TopologyArgs
    also_listed_at = ("preBind", "postBind")

    def __init__(self) -> None:
        args = self.args
        self._rules = Rules(args.resource_plugin_policy == "native", args.aligned_resources)
        evicts = args.preemption_mode == "Enabled"
        self._refuse = Status.unschedulable if evicts else Status.unresolvable
        self._accounts = self.handle.shared(Accounts)
        self._accounts.join(self.handle.profile, self._rules, self.handle.invalidate)
        self._books = self._accounts.books
        self._readers = [Reader(self._accounts, katalyst=which) for which in (False, True)]

    @hookimpl
    def pre_filter(self, pod: Pod) -> Status | None:
        demand = demand_of(pod) if self._books or is_dedicated(pod.annotations) else None
        if demand is None:
            return Status.skip()
        if (count := len(demand.containers)) > _MOST_CONTAINERS:
            return Status.unresolvable(
                f"pod has {count} containers; moorage aligns at most {_MOST_CONTAINERS}"
            )
        return Status.unresolvable(demand.wishes.problem) if demand.wishes.problem else None

    @hookimpl
    def signature(self, pod: Pod) -> Signature:
        demand = demand_of(pod)
        if demand is None:
            return _UNCONCERNED
        return Signature(demand, reads_pods=True, alike=partial(self._alike, demand))

    @hookimpl
    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        demand = demand_of(pod)
        if demand is None:
            return None
        if demand.wishes.problem:
            return Status.unresolvable(demand.wishes.problem)
        rejected = self._accounts.rejected.get(node.name)
        if rejected and (reason := rejected.get(demand.shape)):
            return Status.unresolvable(f"node(s) rejected a pod like this with {reason}")
        for book in self._books.get(node.name, ()):
            if verdict := self._judge(state, pod, demand, node, book):
                return verdict
        return None

    @hookimpl
    def pre_score(self, pod: Pod) -> Status | None:
        return None if self._books and _is_scored(demand_of(pod)) else Status.skip()

    @hookimpl
    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Column | int:
        demand = demand_of(pod)
        if demand is None or not _is_scored(demand):
            return MAX_SCORE
        scores = np.zeros(len(nodes), np.int64)
        for reader in self._readers:  # Of a node's two reports, Katalyst's has the last word.
            for rooms in reader.rooms(nodes, demand, state.what_if):
                plan = plan_for(rooms.layout, demand, self._rules)
                if plan and not rooms.book.report.problem:
                    for some, points in scores_in(rooms, plan, demand, self.args.scoring_strategy):
                        scores[some.positions] = points
        return scores

    @hookimpl
    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        # The pod was charged as it entered the ledger. This only tells the next process where.
        for book in reversed(self._books.get(node_name, ())):
            if tenant := book.tenants.get(pod.uid):
                state.binding_annotations.update(tenant.record())

    @hookimpl
    def try_reserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        if state.what_if and node_name in self._books:
            self._accounts.plan(state.what_if, pod)

    @hookimpl
    def triggers(self) -> Iterator[Trigger]:
        yield from map(Trigger, self._accounts.reports)
        yield Trigger(Source.NODE, Change.ADD | Change.ALLOCATABLE)
        yield Trigger(Source.PLACED_POD, Change.DELETE | Change.SCALE_DOWN)
        yield Trigger(Source.PLACED_POD, Change.ADD | Change.PHASE, self._may_reopen)
        yield Trigger(Source.OWN_POD, Change.UPDATE)

    def _alike(self, demand: Demand, nodes: Nodes) -> Iterator[Column]:
        """All that `filter` can tell nodes apart by."""
        yield from (nodes.column(_lists, name, dtype=bool) for name in demand.scalars)
        if self._accounts.rejected or self.args.discard_reserved_nodes:
            yield nodes.column(self._name_if_closed, dtype=object, reads_pods=True)
        for reader in self._readers:
            traits: dict[int, Column] = defaultdict(partial(np.zeros, len(nodes), np.int64))
            parts = (
                part
                for rooms in reader.rooms(nodes, demand, None)
                for part in likenesses(rooms, plan_for(rooms.layout, demand, self._rules))
            )
            for number, (rooms, own) in enumerate(parts, 1):
                for at, trait in enumerate([number, *own]):
                    traits[at][rooms.positions] = trait
            yield from traits.values()

    def _name_if_closed(self, node: NodeInfo) -> str:
        """If the node may turn a pod away whatever its zones have free."""
        books = self._books.get(node.name, ()) if self.args.discard_reserved_nodes else ()
        is_reserved = any(t.placement.assumed for book in books for t in book.tenants.values())
        return node.name if is_reserved or node.name in self._accounts.rejected else ""

    def _judge(
        self, state: CycleState, pod: Pod, demand: Demand, node: NodeInfo, book: Book
    ) -> Status | None:
        layout = book.report.layout
        plan = plan_for(layout, demand, self._rules)
        if plan is None or layout.policy is Policy.OTHER:
            return None
        if plan.agent and plan.agent.dedicated and not plan.agent.binding:
            return _UNBOUND
        if book.report.problem:
            return _MALFORMED
        if self.args.discard_reserved_nodes and self._is_reserved(pod, node, book):
            return _RESERVED
        if demand.scalars and (lacking := demand.scalars - node.allocatable.keys()):
            subject = "pod" if layout.pod_scope else "container"
            return self._refuse(f"cannot align {subject}: no {min(lacking)} in any zone")
        room = self._accounts.room(book, node, state.what_if)
        ordinary = self._accounts.ordinary_cpu(book, demand, node) if plan.agent else 0
        refusal = refusal_in(room, demand, self._rules, ordinary)
        return self._refuse(refusal) if refusal else None

    def _is_reserved(self, pod: Pod, node: NodeInfo, book: Book) -> bool:
        """Whether another aligned pod on the node has yet to be bound. The ledger shows plans."""
        uids = {*book.tenants, *(other.uid for other in node.added if demand_of(other))}
        placements = filter(None, map(self.handle.ledger.get, uids - {pod.uid}))
        return any(one.assumed and one.pod.node_name == node.name for one in placements)

    def _may_reopen(self, _: Pod, old: Pod | None, new: Pod | None) -> bool:
        """Whether a placed pod has started, which can end its charge, or has left Reserve."""
        if new is None or new.node_name not in self._books:
            return False
        if old is None:
            return self.args.discard_reserved_nodes or new.phase != "Pending"
        return new.phase != old.phase


def _is_scored(demand: Demand | None) -> bool:
    return demand is not None and (demand.pinned or demand.wishes.binding)


def _lists(node: NodeInfo, resource: str) -> bool:
    return resource in node.allocatable
