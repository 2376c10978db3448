"""CapacityScheduling: the hooks through which the queues admit, order and reclaim."""

from collections.abc import Hashable, Mapping, Set
from dataclasses import replace
from functools import cache
from math import inf

import numpy as np

from moorage import (
    Change,
    Code,
    CycleState,
    Nodes,
    Plugin,
    Pod,
    Preemption,
    Source,
    Status,
    Trigger,
    WorkQueue,
    hookimpl,
)
from moorage_quota.args import CapacitySchedulingArgs
from moorage_quota.book import Book
from moorage_quota.order import first_of
from moorage_quota.reclaim import Reclaim, may_reclaim
from moorage_quota.status import StatusWriter
from moorage_quota.teams import Teams
from moorage_quota.tree import Branch
from moorage_quota.units import Amounts, amounts_of, at_least
from moorage_quota.usage import Usage

_NEVER = Status.unschedulable("preemption: not eligible due to preemptionPolicy=Never.")
_VICTIMS_LEAVING = Status.pending("preemption: its victims are still leaving.")
_ENOUGH_PLANS = 100
_BEHIND_A_NOMINEE_SECONDS = 10


class CapacityScheduling(Plugin):
    """Share the cluster among ElasticQuotas and Volcano Queues."""

    args: CapacitySchedulingArgs
    also_listed_at = ("reserve",)

    def __init__(self) -> None:
        self._book = self.handle.shared(Book)
        self._book.lends_unassigned &= self.args.lend_unassigned
        self._book.is_fair |= self.args.reclaim_for_fairness
        self._book.profiles.add(self.handle.profile)
        self._book.on_chance.append(lambda: self._rechecks.add(None))
        self._rechecks: WorkQueue[None] = WorkQueue(self.handle, self._recheck, interval=1)
        self._book.on_new_queues.append(lambda: self._retries.add(None))
        self._retries: WorkQueue[str | None] = WorkQueue(self.handle, self._retry)
        self.handle.shared(Teams).book = self._book
        writes = self.args.write_status and not self.handle.dry_run
        self.handle.shared(StatusWriter).start(writes=writes)

    @hookimpl
    def sub_queue(self, pod: Pod) -> Hashable:
        return self._book.leaf_of(pod).queue.title

    @hookimpl
    def choose_sub_queue(self, heads: Mapping[Hashable, Pod]) -> Hashable:
        names = {self._book.leaf_of(pod): name for name, pod in heads.items()}
        return names[first_of(self.handle, {leaf: heads[name] for leaf, name in names.items()})]

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | Set[str] | None:
        leaf = self._book.leaf_of(pod)
        if why := leaf.problem or _closed(leaf, pod):
            return Status.unresolvable(why)
        names = self._node_groups(leaf)
        if state.what_if and self in state.what_if.notes:
            state.what_if.notes[self] = state.holds  # For `_holds_for`.
            return None
        if not self._book.may_refuse(leaf):
            return names
        if (over := Usage(self.handle, pod, state.what_if).excess()) is None:
            return names
        holds = self._holds_for(pod, leaf)
        if held := self._admitted_on(state, pod, holds):
            return held if names is None else held & names
        self._reclaim(state, pod).spares_all = True
        # Pods of one size share the answer to `until`, and an owner's is its own.
        return Status(
            Code.UNSCHEDULABLE, (over.why,), until=None if holds else self._is_worth_a_try
        )

    @hookimpl
    def offer_victims(self, state: CycleState, pod: Pod) -> Mapping[str, float]:
        if not may_reclaim(self._book, self.args, pod, state.what_if):
            return {}
        reclaim = self._reclaim(state, pod)
        costs = reclaim.costs
        self._retry_when_ripe(pod, reclaim)
        return costs

    @hookimpl
    def spare_victim(self, state: CycleState, pod: Pod, victim: Pod) -> bool:
        reclaim = self._reclaim(state, pod)
        if spared := reclaim.spares(victim):
            self._retry_when_ripe(pod, reclaim)
        return spared

    @hookimpl
    def post_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | list[Preemption]:
        """DefaultPreemption, which may be off, cannot see that the quota is what lacks room."""
        if self._room_is_coming(state, pod):
            return _VICTIMS_LEAVING
        if pod.spec.get("preemptionPolicy") == "Never":
            return _NEVER
        leaf, reclaim = self._book.leaf_of(pod), self._reclaim(state, pod)
        if self._is_behind_a_nominee(pod, leaf):
            self._retries.add(pod.uid, after=_BEHIND_A_NOMINEE_SECONDS)
        is_over, reclaim.spares_all = reclaim.spares_all, False
        if not is_over:
            return self.handle.find_victims(state, pod, nodes, _ENOUGH_PLANS)
        if not reclaim.could_make_room():
            return Status.unresolvable()
        if (names := self._node_groups(leaf)) is not None:
            nodes = nodes.take(np.array([name in names for name in nodes.names], bool))
        found = self.handle.find_victims(state, pod, nodes, _ENOUGH_PLANS)
        # `review_preemption` finds the victims that these need in the quota.
        verdicts = zip(nodes.names, self.handle.run_filters(pod, nodes, state), strict=True)
        free = [Preemption(name) for name, verdict in verdicts if verdict is None]
        return (free or found) if isinstance(found, Status) else free + found

    @hookimpl
    def review_preemption(
        self, state: CycleState, pod: Pod, plan: Preemption
    ) -> Status | Preemption:
        if node_name := self._room_is_coming(state, pod):
            return replace(plan, node_name=node_name, victims=())
        return self._reclaim(state, pod).review(plan)

    @hookimpl
    def post_preemption(self, pod: Pod, plan: Preemption) -> None:
        book, ledger, nominees = self._book, self.handle.ledger, self.handle.nominees
        leaf = book.leaf_of(pod)
        if any(v.uid in book.reclaimers or book.leaf_of(v) is not leaf for v in plan.victims):
            book.reclaimers = {uid for uid in book.reclaimers if uid in ledger or uid in nominees}
            book.reclaimers.update(nominee.uid for nominee, _ in plan.nominations)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        """A change to a queue has every pod tried again."""
        return [
            Trigger(Source.PLACED_POD, Change.DELETE | Change.SCALE_DOWN),
            Trigger(Source.NODE, Change.ADD | Change.ALLOCATABLE | Change.LABELS | Change.TAINTS),
            Trigger(Source.OWN_POD, Change.LABELS | Change.ANNOTATIONS, self._moved),
        ]

    def _moved(self, _: Pod, old: Pod, new: Pod) -> bool:
        return self._book.leaf_of(old) is not self._book.leaf_of(new)

    def _reclaim(self, state: CycleState, pod: Pod) -> Reclaim:
        reclaim = state[self] = state.get(self) or Reclaim(self.handle, self.args, state, pod)
        return reclaim

    def _is_behind_a_nominee(self, pod: Pod, leaf: Branch) -> bool:
        """Whether room is kept for a pod that it may be able to evict, once that has bound."""
        book, nominees = self._book, self.handle.nominees.values()
        if any(book.leaf_of(each) is leaf and each.priority < pod.priority for each in nominees):
            return True
        is_rivalled = any(book.leaf_of(each) is not leaf for each in nominees)
        return is_rivalled and book.may_be_guaranteed(pod)

    def _is_worth_a_try(self, pod: Pod) -> bool:
        state, leaf = CycleState(), self._book.leaf_of(pod)
        if not Usage(self.handle, pod).excess() or self._holds_for(pod, leaf):
            return True
        if pod.spec.get("preemptionPolicy") == "Never":
            return False
        could = (reclaim := self._reclaim(state, pod)).could_make_room()
        self._retry_when_ripe(pod, reclaim)
        return could

    def _holds_for(self, pod: Pod, leaf: Branch) -> dict[str, Amounts]:
        """By node, what the pod would draw from a hold that its queue is already charged for."""
        leaf_of = self._book.leaf_of
        if pod.placeholder or all(leaf_of(hold.pod) is not leaf for hold in self._book.holds[True]):
            return {}
        # Holds are offered in PreFilter, perhaps after ours, so all of it is run once more.
        trial = self.handle.what_if()
        trial.notes[self] = {}
        trial.place(pod, within=())
        wanted, drawn = amounts_of(pod), dict[str, Amounts]()
        for node_name, holds in trial.notes[self].items():
            for hold in (
                hold for hold in holds if leaf_of(hold) is leaf and self._keeps_room(hold)
            ):
                part = {name: min(n, amounts_of(hold).get(name, 0)) for name, n in wanted.items()}
                drawn[node_name] = at_least(part, drawn.get(node_name, {}))
        return drawn

    def _keeps_room(self, hold: Pod) -> bool:
        """A pause pod that a consumer or a placeholder has replaced is offered to everyone."""
        node, ledger = self.handle.node(hold.node_name), self.handle.ledger
        if hold.placeholder or node is None:
            return hold.placeholder
        others = [ledger[pod.uid] for pod in node.pods if pod.uid != hold.uid]
        heirs = (each for other in others for each in (other.pod, *other.holds))
        return not hold.terminating and all(each.key != hold.key for each in heirs)

    def _admitted_on(self, state: CycleState, pod: Pod, holds: Mapping[str, Amounts]) -> set[str]:
        @cache
        def admits(drawn: frozenset[tuple[str, int]]) -> bool:
            return not Usage(self.handle, pod, state.what_if, drawn=dict(drawn)).excess()

        return {name for name, drawn in holds.items() if admits(frozenset(drawn.items()))}

    def _node_groups(self, leaf: Branch) -> Set[str] | None:
        selectors = [each.queue.node_groups for each in leaf.path if each.queue.node_groups]
        if not selectors:
            return None
        nodes = self.handle.nodes
        return set(nodes.take(np.all([nodes.matching(each) for each in selectors], axis=0)).names)

    def _room_is_coming(self, state: CycleState, pod: Pod) -> str | None:
        """The pod's nominated node, if pods that are leaving are all that it waits for."""
        node_name = self.handle.nominated_node(pod)
        if state.what_if or node_name is None:
            return None
        trial = self.handle.what_if()
        trial.remove([each.pod for each in self.handle.ledger.values() if each.pod.terminating])
        return trial.place(pod, within=[node_name])

    def _retry_when_ripe(self, pod: Pod, reclaim: Reclaim) -> None:
        if reclaim.ripe_at < inf:
            self._retries.add(pod.uid, after=reclaim.ripe_at - self.handle.now())

    async def _retry(self, uid: str | None) -> None:
        """One pod, or with None all."""
        pods = self.handle.pods
        waiting = [
            pod for pod in map(pods.get, [uid] if uid else pods) if pod and not pod.node_name
        ]
        self.handle.resort(waiting)
        self.handle.activate(waiting)
        if not waiting:  # Those in line behind it have no alarm of their own.
            self._rechecks.add(None)

    async def _recheck(self, _: None) -> None:
        self.handle.retry_rejected()


def _closed(leaf: Branch, pod: Pod) -> str:
    for queue in (branch.queue for branch in leaf.path):
        if queue.closed:
            return f"{queue.title} is {queue.closed}, so it takes no new pods"
        if any("deviceclass/" in name for name in queue.limit) and pod.spec.get("resourceClaims"):
            return f"{queue.title} limits a device class, and claimed devices cannot be counted"
    return ""
