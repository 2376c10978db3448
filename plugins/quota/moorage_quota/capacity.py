"""CapacityScheduling: the hooks through which the queues admit, order and reclaim."""

from collections.abc import Hashable, Mapping, Set
from dataclasses import replace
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
from moorage_quota.reclaim import Reclaim
from moorage_quota.status import StatusWriter
from moorage_quota.teams import Teams
from moorage_quota.tree import Branch
from moorage_quota.usage import Usage

_NEVER = Status.unschedulable("preemption: not eligible due to preemptionPolicy=Never.")
_VICTIMS_LEAVING = Status.pending("preemption: its victims are still leaving.")
_ENOUGH_PLANS = 100


class CapacityScheduling(Plugin):
    """Share the cluster among ElasticQuotas and Volcano Queues."""

    args: CapacitySchedulingArgs
    also_listed_at = ("reserve",)

    def __init__(self) -> None:
        self._book = self.handle.shared(Book)
        self._book.lends_unassigned = self.args.lend_unassigned
        self._book.on_new_queues.append(lambda: self._retries.add(None))
        self._retries: WorkQueue[str | None] = WorkQueue(self.handle, self._retry)
        self.handle.shared(Teams).book = self._book
        self.handle.shared(StatusWriter).start(writes=self.args.write_status)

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
        if state.what_if and state.what_if.notes.get(self) == pod.uid:
            return names
        if self._book.may_refuse(leaf) and (
            over := Usage(self.handle, pod, state.what_if).excess()
        ):
            refusal = Status(Code.UNSCHEDULABLE, (over.why,), until=self._is_worth_a_try)
            return self._node_with_its_hold(pod, leaf) or refusal
        return names

    @hookimpl
    def offer_victims(self, state: CycleState, pod: Pod) -> Mapping[str, float]:
        reclaim = self._reclaim(state, pod)
        costs = {uid: offer.cost for uid, offer in reclaim.offers.items()}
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
        found = self.handle.find_victims(state, pod, nodes, _ENOUGH_PLANS)
        if not (self._is_over(state, pod) and self._reclaim(state, pod).could_make_room()):
            return found
        # `review_preemption` finds the victims that these need in the quota.
        verdicts = zip(nodes.names, self.handle.run_filters(pod, nodes, state), strict=True)
        return [Preemption(name) for name, verdict in verdicts if verdict is None] or found

    @hookimpl
    def review_preemption(
        self, state: CycleState, pod: Pod, plan: Preemption
    ) -> Status | Preemption:
        if node_name := self._room_is_coming(state, pod):
            return replace(plan, node_name=node_name, victims=())
        return self._reclaim(state, pod).review(plan)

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

    def _is_over(self, state: CycleState, pod: Pod) -> bool:
        may_be = self._book.may_refuse(self._book.leaf_of(pod))
        return may_be and Usage(self.handle, pod, state.what_if).excess() is not None

    def _is_worth_a_try(self, pod: Pod) -> bool:
        state = CycleState()
        if not self._is_over(state, pod) or self._has_holds(self._book.leaf_of(pod)):
            return True
        may_preempt = pod.spec.get("preemptionPolicy") != "Never"
        return may_preempt and self._reclaim(state, pod).could_make_room()

    def _has_holds(self, leaf: Branch) -> bool:
        return any(self._book.leaf_of(hold.pod) is leaf for hold in self._book.holds[True])

    def _node_with_its_hold(self, pod: Pod, leaf: Branch) -> Set[str] | None:
        """A pod that draws on a Reservation takes room that its queue is already charged for."""
        if pod.placeholder or not self._has_holds(leaf):
            return None
        trial = self.handle.what_if()
        trial.notes[self] = pod.uid
        if node_name := trial.place(pod):
            trial.remove([pod])
            # A group's quorum draws on several holds, so each member is judged by itself.
            if not Usage(self.handle, pod, trial, alone=True).excess():
                return {node_name}
        return None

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


def _closed(leaf: Branch, pod: Pod) -> str:
    for queue in (branch.queue for branch in leaf.path):
        if queue.closed:
            return f"{queue.title} is {queue.closed}, so it takes no new pods"
        if any("deviceclass/" in name for name in queue.limit) and pod.spec.get("resourceClaims"):
            return f"{queue.title} limits a device class, and claimed devices cannot be counted"
    return ""
