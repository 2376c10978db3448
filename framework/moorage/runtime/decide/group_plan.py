"""Planning a group's whole quorum, before any member takes room and anyone is evicted."""

from collections.abc import Collection, Generator, Hashable, Iterator, Sequence, Set
from dataclasses import replace
from math import inf
from typing import NamedTuple

from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo, missing
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.plugin.groups import Quorum
from moorage.queue.entry import ANY_PLUGIN, Retry
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.group_diagnosis import GroupDiagnosis, group_failure, in_words
from moorage.runtime.decide.min_resources import shortage
from moorage.runtime.decide.post_filter import comes_true
from moorage.runtime.decide.room import Prospect, room_needed
from moorage.runtime.decide.seating import Seating, shape_of
from moorage.runtime.decide.ties import Ties
from moorage.runtime.decide.what_if import ForkedCluster

# No further domain is tried after this many steps.
_MAX_STEPS = 20_000
# Members that still have their nominations are tried in at most this many orders.
_MAX_ORDERS = 4


class Verdict(NamedTuple):
    """Without a `failure`, the `plan` can start now. With one, a plan has victims."""

    plan: Preemption | None
    failure: Failure | None = None
    leaving: Collection[Pod] = ()
    """The pods that must go before the nominations which the members have come true."""


class Candidates(NamedTuple):
    """What is known of a group's pending members. `members` is in the order of the last plan."""

    members: Sequence[Pod]
    gated: Set[str] = frozenset()
    """Kept out of the queue by a plugin. Nobody is evicted on their account."""
    failed_late: Set[str] = frozenset()
    """Had a node in a plan, and failed in their own cycles."""
    refused_nodes: Set[str] = frozenset()


class GroupPlanner:
    """Its search yields the steps that it takes, and the cluster may move whenever it does."""

    def __init__(
        self,
        cache: Cache,
        cluster: ForkedCluster,
        group: GroupInfo,
        quorum: Quorum,
        candidates: Candidates,
    ) -> None:
        self._cache, self._cluster = cache, cluster
        self._group, self._quorum, self._candidates = group, quorum, candidates
        self._members = members = candidates.members
        self._spare = len(members) - missing(quorum, group.counts(quorum))
        self._ties = Ties(members, cluster.nodes)
        refused = candidates.refused_nodes
        self._usable = cache.table.row_of.keys() - refused if refused else None
        self._steps = 0
        self.diagnosis = GroupDiagnosis(group, quorum)
        self._unfinished: dict[tuple[Pod, ...], Seating] = {}

    def run(self) -> Verdict:
        """The whole search at once."""
        search = self.search()
        try:
            while True:
                next(search)
        except StopIteration as end:
            verdict: Verdict = end.value
            return verdict

    def search(self) -> Generator[int, None, Verdict]:
        """Free room first; then room that earlier victims are leaving; only then new victims."""
        quorum, title = self._quorum, self._group.title
        if short := shortage(self._group, quorum, self._members, self._cluster):
            why = f"the cluster is short of the minResources of {title} by {in_words(short)}"
            retry = Retry(pending_plugins={ANY_PLUGIN}, lacks={ANY_PLUGIN: set(short)})
            return Verdict(None, group_failure(self._cache, why, retry))
        if plan := (yield from self._as_nominated(())) or (yield from self._pack(evict=False)):
            return Verdict(plan)
        awaited = self._failure(f"{title} waits for preempted pods to leave")
        if leaving := (yield from self._awaited_victims()):
            return Verdict(None, awaited, leaving)
        if plan := (yield from self._pack(evict=True)):
            return Verdict(plan, awaited if plan.victims else None)
        if plan := self.diagnosis.partial_plan:
            return Verdict(plan)
        no_room = self._failure(self.diagnosis.why)
        retry = replace(no_room.retry, room=self._room_needed())
        return Verdict(None, replace(no_room, retry=retry, misfit=self.diagnosis.misfit))

    def _room_needed(self) -> Prospect | None:
        members, objections = self._members, self.diagnosis.objections
        if len({pod.scheduler_name for pod in members}) != 1:
            return None
        count = len(members) - self._spare - self._quorum.may_lack
        return room_needed(self._cluster.cycle_for(members[0]), members, count, objections)

    def _failure(self, why: str) -> Failure:
        return group_failure(self._cache, why, self.diagnosis.retry())

    def _as_nominated(self, gone: Collection[Pod]) -> Generator[int, None, Preemption | None]:
        """The plan that the members' nominations stand for, if it still works."""
        node_of = self._cache.nominations.node_of
        nodes = {pod: node for pod in self._members if (node := node_of(pod.uid))}
        if not nodes or self._group.shortfall(nodes):
            return None
        # A restart loses the plan's order, and one member may shut out another that comes later.
        order = list(nodes)
        tried: list[list[Pod]] = []
        while order not in tried and len(tried) < _MAX_ORDERS:
            tried.append(order)
            cluster = self._cluster.fork()
            cluster.remove(gone)
            left = yield from _seat_as_told(cluster, {pod: nodes[pod] for pod in order})
            if not left:
                return cluster.plan()
            order = sorted(order, key=lambda pod: pod not in left)
        return None

    def _awaited_victims(self) -> Generator[int, None, list[Pod]]:
        """The leaving pods, if their going is all that the members' nominations wait for."""
        if not any(self._cache.nominations.node_of(pod.uid) for pod in self._members):
            return []
        placed = self._cache.ledger.placements.values()
        leaving = [placement.pod for placement in placed if placement.pod.terminating]
        return leaving if leaving and (yield from self._as_nominated(leaving)) else []

    def _pack(self, *, evict: bool) -> Generator[int, None, Preemption | None]:
        """Each order of the members in each domain, until one seats a quorum."""
        tried: list[list[Hashable]] = []
        for order in self._orders(evict=evict):
            if (shapes := [pod.derived(shape_of) for pod in order]) in tried:
                continue
            tried.append(shapes)
            start_in: Set[str] | None = None
            while start_in is None or (start_in and self._steps < _MAX_STEPS):
                seating = self._seating(order, start_in)
                for steps in seating.fill(order, evict=evict):
                    self._steps += steps
                    yield steps
                if seating.missing <= 0 and (plan := (yield from self._checked(seating))):
                    return plan
                self.diagnosis.note(seating, evicting=evict)
                start_in = self._other_domains(seating, start_in, evict=evict)
        return None

    def _orders(self, *, evict: bool) -> Iterator[list[Pod]]:
        gated, failed_late = self._candidates.gated, self._candidates.failed_late
        members = [pod for pod in self._members if not (evict and pod.uid in gated)]
        if self._group.shortfall(members):
            return

        def doubtful_last(pods: list[Pod]) -> list[Pod]:
            # Only where they can be done without: the order also decides how well members pack.
            doubtful = gated | failed_late if self._spare else gated
            return sorted(pods, key=lambda pod: pod.uid in doubtful)

        # The largest first pack best. If some can be left out, the smallest cost least to seat.
        smallest_first = sorted(members, key=_size)
        largest_first = sorted(members, key=_size, reverse=True)
        yield doubtful_last(smallest_first if evict and self._spare else largest_first)
        yield doubtful_last(largest_first)
        yield sorted(
            largest_first, key=lambda pod: pod.derived(shape_of) not in self.diagnosis.by_shape
        )
        yield doubtful_last(smallest_first)

    def _seating(self, order: list[Pod], start_in: Set[str] | None) -> Seating:
        """With evictions, an order goes on from where it got without them."""
        if start_in is None and (seating := self._unfinished.pop(tuple(order), None)):
            return seating
        cluster = self._cluster.fork()
        seating = Seating(self._group, self._quorum, cluster, self._ties, self._usable, start_in)
        if start_in is None:
            self._unfinished[tuple(order)] = seating
        return seating

    def _checked(self, seating: Seating) -> Generator[int, None, Preemption | None]:
        """A later member's victims may have been what let an earlier one fit."""
        plan = seating.cluster.plan()
        if not plan.victims or comes_true(plan, self._cluster.fork()):
            return plan
        cluster = self._cluster.fork()
        cluster.remove(plan.victims)
        again = Seating(self._group, self._quorum, cluster, self._ties, self._usable)
        yield from again.fill([pod for pod, _ in plan.nominations])
        if again.missing <= 0 and comes_true(again.cluster.plan(), self._cluster.fork()):
            return again.cluster.plan()
        return None

    def _other_domains(self, failed: Seating, left: Set[str] | None, *, evict: bool) -> Set[str]:
        """The nodes where the tied members could start next, of those that were `left`."""
        if failed.domain is None:
            return set()
        cycle = self._cluster.cycle_for(max(self._members, key=lambda pod: pod.priority))
        widens = cycle.hooks.rank_victim or cycle.hooks.offer_victims
        floor = (inf if widens else cycle.pod.priority) if evict else -inf
        # Only a resource that a plugin found short is known to be enforced.
        short = {name for miss in failed.misses for _, s in miss.objections for name in s.lacks}
        too_small = self._ties.too_small(self._cluster.nodes, short, self._spare, floor)
        untried = self._cache.table.row_of.keys() if left is None else left
        return untried - failed.domain - too_small


def _seat_as_told(
    cluster: ForkedCluster, left: dict[Pod, str]
) -> Generator[int, None, Collection[Pod]]:
    """Returns those that do not fit on their nodes, even in the company of the others."""
    while True:
        for pod, node_name in left.items():
            yield 1
            cluster.place(pod, within=[node_name])
        tried, left = left, {pod: n for pod, n in left.items() if pod.uid not in cluster.seats}
        if len(left) == len(tried):
            return left


def _size(pod: Pod) -> tuple[int, int, int]:
    devices = sum(amount for name, amount in pod.requests.items() if "/" in name)
    return devices, pod.requests.get("cpu", 0), pod.requests.get("memory", 0)
