"""Seating a group's members in one order after another, until one works."""

from collections.abc import Generator, Hashable, Iterator, Sequence, Set
from math import inf
from typing import NamedTuple

from moorage.cache.groups import GroupInfo, missing, shortfall
from moorage.model.pod import Pod
from moorage.plugin.groups import Quorum
from moorage.plugin.topology import Layout
from moorage.runtime.decide.group_diagnosis import GroupDiagnosis
from moorage.runtime.decide.post_filter import comes_true
from moorage.runtime.decide.seating import Seating, shape_of
from moorage.runtime.decide.ties import Ties
from moorage.runtime.decide.what_if import ForkedCluster

# No further domain is tried after this many steps.
_MAX_STEPS = 20_000


class Candidates(NamedTuple):
    """What is known of a group's pending members. `members` is in the order of the last plan."""

    members: Sequence[Pod]
    gated: Set[str] = frozenset()
    """Kept out of the queue by a plugin. Nobody is evicted on their account."""
    failed_late: Set[str] = frozenset()
    """Had a node in a plan, and failed in their own cycles."""
    refused_nodes: Set[str] = frozenset()


class Packer:
    """Every try starts from `cluster`, and one that fails is noted in `diagnosis`."""

    def __init__(
        self, cluster: ForkedCluster, group: GroupInfo, quorum: Quorum, candidates: Candidates
    ) -> None:
        self.cluster, self.group, self.candidates = cluster, group, candidates
        self.diagnosis = GroupDiagnosis(group, quorum)
        self.needed = max(missing(quorum, cluster.counts_of(group, quorum)), 1)
        """The fewest members that a plan seats."""
        refused = candidates.refused_nodes
        self.usable = cluster.shown.table.row_of.keys() - refused if refused else None
        self.last_try: Seating | None = None
        self._quorum = quorum
        self._spare = len(candidates.members) - self.needed
        self._ties = Ties(candidates.members, cluster.nodes)
        self._steps = 0
        self._unfinished: dict[tuple[Pod, ...], Seating] = {}

    @property
    def is_spent(self) -> bool:
        return self._steps >= _MAX_STEPS

    def would_do(self, members: Sequence[Pod]) -> bool:
        """Whether there would be a quorum with these seated."""
        counts = self.cluster.counts_of(self.group, self._quorum)
        counts.update(map(self.group.task_of, members))
        return bool(members) and not shortfall(self._quorum, counts)

    def pack(
        self, layout: Layout | None = None, *, evict: bool
    ) -> Generator[int, None, ForkedCluster | None]:
        """Each order of the members in each domain of their ties, until one seats enough."""
        tried: list[list[Hashable]] = []
        for order in self._orders(layout, evict=evict):
            if (shapes := [pod.derived(shape_of) for pod in order]) in tried:
                continue
            tried.append(shapes)
            start_in: Set[str] | None = None
            while start_in is None or (start_in and not self.is_spent):
                seating = self.last_try = self._seating(order, layout, start_in)
                for steps in seating.fill(order, evict=evict):
                    self._steps += steps
                    yield steps
                if seating.missing <= 0 and (seated := (yield from self._checked(seating))):
                    return seated
                self.diagnosis.note(seating, evicting=evict)
                start_in = self._other_domains(seating, start_in, evict=evict)
        return None

    def seating(self, cluster: ForkedCluster, layout: Layout | None) -> Seating:
        return Seating(self.group, self._quorum, cluster, self._ties, self.usable, layout)

    def _orders(self, layout: Layout | None, *, evict: bool) -> Iterator[list[Pod]]:
        members, gated, failed_late, _ = self.candidates
        if layout:
            by_uid = {pod.uid: pod for pod in members}
            members = [by_uid[uid] for uid in layout.within if uid in by_uid]
        members = [pod for pod in members if not (evict and pod.uid in gated)]
        if not self.would_do(members):
            return

        def doubtful_last(pods: list[Pod]) -> list[Pod]:
            # Only where they can be done without: the order also decides how well members pack.
            doubtful = gated | failed_late if self._spare else gated
            return sorted(pods, key=lambda pod: pod.uid in doubtful)

        # The largest first pack best. If some can be left out, the smallest cost least to seat.
        smallest_first = sorted(members, key=lambda pod: pod.size)
        largest_first = sorted(members, key=lambda pod: pod.size, reverse=True)
        best = smallest_first if evict and self._spare else largest_first
        if layout:  # One that may go anywhere must not take the seat of one that may not.
            yield doubtful_last(sorted(best, key=lambda pod: len(layout.within[pod.uid])))
        yield doubtful_last(best)
        yield doubtful_last(largest_first)
        yield sorted(
            largest_first, key=lambda pod: pod.derived(shape_of) not in self.diagnosis.by_shape
        )
        yield doubtful_last(smallest_first)

    def _seating(
        self, order: list[Pod], layout: Layout | None, start_in: Set[str] | None
    ) -> Seating:
        """With evictions, an order that may go anywhere goes on from where it got without them."""
        goes_anywhere = start_in is None and layout is None
        if goes_anywhere and (seating := self._unfinished.pop(tuple(order), None)):
            return seating
        seating = self.seating(self.cluster.fork(), layout)
        seating.start_in = start_in
        if goes_anywhere:
            self._unfinished[tuple(order)] = seating
        return seating

    def _checked(self, seating: Seating) -> Generator[int, None, ForkedCluster | None]:
        """A later member's victims may have been what let an earlier one fit."""
        plan = seating.cluster.plan()
        if not plan.victims or comes_true(plan, self.cluster.fork()):
            return seating.cluster
        cluster = self.cluster.fork()
        cluster.remove(plan.victims)
        again = self.seating(cluster, seating.layout)
        yield from again.fill([pod for pod, _ in plan.nominations])
        if again.missing <= 0 and comes_true(again.cluster.plan(), self.cluster.fork()):
            return again.cluster
        return None

    def _other_domains(self, failed: Seating, left: Set[str] | None, *, evict: bool) -> Set[str]:
        """The nodes where the tied members could start next, of those that were `left`."""
        if failed.domain is None:
            return set()
        cycle = self.cluster.cycle_for(max(self.candidates.members, key=lambda pod: pod.priority))
        widens = cycle.hooks.rank_victim or cycle.hooks.offer_victims
        floor = (inf if widens else cycle.pod.priority) if evict else -inf
        # Only a resource that a plugin found short is known to be enforced.
        short = {name for miss in failed.misses for _, s in miss.objections for name in s.lacks}
        too_small = self._ties.too_small(self.cluster.nodes, short, self._spare, floor)
        untried = cycle.table.row_of.keys() if left is None else left
        return untried - failed.domain - too_small
