"""Who may be evicted for a pod: borrowed work of other queues, and lower priorities of its own."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import NamedTuple

from moorage import CycleState, Handle, Pod, Preemption, Status
from moorage_quota.args import CapacitySchedulingArgs
from moorage_quota.book import Book
from moorage_quota.borrowed import Borrowed, Unit, may_go
from moorage_quota.tree import Branch
from moorage_quota.usage import Excess, Usage, governed

# An eviction loses this much besides the time that was run, so that new work has a cost too.
_RESTART_SECONDS = 60

_NOT_WHOLE = Status.unschedulable("preemption: a victim's group cannot be reclaimed whole")
_NOT_BORROWED = Status.unschedulable("preemption: a victim is within its queue's guarantee")
_UNFAIR = Status.unschedulable("preemption: a victim's queue would be left with the smaller share")
_TOO_LITTLE = Status.unresolvable("preemption: too little may be evicted to make room in the quota")


class Offer(NamedTuple):
    """`rivals` are the two branches whose shares must stay in order, if it goes for fairness."""

    unit: Unit
    cost: float
    rivals: tuple[Branch, Branch] | None


class Reclaim:
    """For one cycle. `ripe_at` is when work that was passed over will have had its minimum time."""

    def __init__(
        self, handle: Handle, args: CapacitySchedulingArgs, state: CycleState, pod: Pod
    ) -> None:
        self._handle, self._args, self._state, self._pod = handle, args, state, pod
        self._book, self._borrowed = handle.shared(Book), handle.shared(Borrowed)
        self._leaf, self._now = self._book.leaf_of(pod), handle.now()
        self.ripe_at = inf

    def __deepcopy__(self, _: object) -> "Reclaim":
        return self

    @cached_property
    def offers(self) -> dict[str, Offer]:
        """By UID, the pods of other queues that may go."""
        leaf, pod = self._leaf, self._pod
        if leaf.problem or not leaf.parent or pod.spec.get("preemptionPolicy") == "Never":
            return {}
        what_if = self._state.what_if
        is_as_booked = not (self._args.reclaim_for_fairness or (what_if and what_if.removed))
        if is_as_booked and not self._book.may_be_guaranteed(pod):
            return {}
        usage = Usage(self._handle, pod, what_if, largest=True)
        over = excess.branch if leaf.is_limited and (excess := usage.excess()) else None
        offers: dict[str, Offer] = {}
        is_guaranteed = False
        for own in leaf.path:
            if own is over or own.parent is None:  # Work further away would not lift that limit.
                break
            is_guaranteed = is_guaranteed or usage.is_within_guarantee(own)
            if is_guaranteed or self._args.reclaim_for_fairness:
                for other in own.parent.children:
                    if other is not own and other.queue.reclaimable:
                        offers.update(self._of(other, usage, None if is_guaranteed else own))
        return offers

    def spares(self, victim: Pod) -> bool:
        if self._book.leaf_of(victim) is not self._leaf:
            return victim.uid not in self._book.job_of or victim.uid not in self.offers
        job = self._book.job_of.get(victim.uid)
        if job is None or self._leaf.parent is None:
            return False
        since = job.placed_at[victim.uid][0] if victim.started_at is None else victim.started_at
        return not ((victim.is_hold or victim.derived(may_go)) and self._is_ripe(self._leaf, since))

    def could_make_room(self) -> bool:
        """Whether there is anyone at all to evict."""
        return bool(self.offers) or any(self._lesser())

    def review(self, plan: Preemption) -> Preemption | Status:
        """The plan with whole groups and room in the quota, if its final victims may all go."""
        victims = self._whole(plan.victims)
        if self._excess(victims):
            if (more := self._room_in_quota(victims)) is None:
                return _TOO_LITTLE
            victims = more
        strangers = [pod for pod in victims if self._book.leaf_of(pod) is not self._leaf]
        if refused := [pod for pod in strangers if pod.uid not in self.offers]:
            return _NOT_BORROWED if refused[0] in plan.victims else _NOT_WHOLE
        if rivals := {pair for pod in strangers if (pair := self.offers[pod.uid].rivals)}:
            usage = self._usage_without(victims, largest=True)
            if any(usage.share(own) > usage.share(other) for own, other in rivals):
                return _UNFAIR
        if len(self._handle.evictable(self._state, self._pod, victims)) < len(victims):
            return _NOT_WHOLE if len(victims) > len(plan.victims) else plan
        return replace(plan, victims=tuple(victims))

    def _of(self, other: Branch, usage: Usage, own: Branch | None) -> Iterator[tuple[str, Offer]]:
        """A unit costs the work that it would lose, and less the more that its branch borrows."""
        if not (units := self._borrowed.of(other)):
            return
        capacity, names = self._book.capacity, governed(self._book)
        theirs, ours = usage.share(other) or 1, own and usage.share(own)
        for unit in units:
            cost = 0.0
            if not unit.is_leaving:
                if own and (not ours or ours > usage.share(other, unit.amounts)):
                    continue
                if not (unit.may_go and self._is_ripe(unit.leaf, unit.since)):
                    continue
                part = max([unit.amounts.get(name, 0) / (capacity[name] or 1) for name in names])
                cost = part * (max(self._now - unit.since, 0) + _RESTART_SECONDS) / theirs
            offer = Offer(unit, cost / len(unit.pods), (own, other) if own else None)
            for pod in unit.pods:
                yield pod.uid, offer

    def _is_ripe(self, leaf: Branch, since: float) -> bool:
        seconds: float = self._args.min_runtime_seconds
        for branch in reversed(leaf.path):
            seconds = seconds if branch.queue.min_runtime is None else branch.queue.min_runtime
        if seconds and since + seconds > self._now:
            self.ripe_at = min(self.ripe_at, since + seconds)
            return False
        return True

    def _lesser(self) -> Iterator[Unit]:
        priority = self._pod.priority
        jobs = self._book.jobs_in.get(self._leaf, ())
        if any(pod.priority < priority for job in jobs for pod in job.pods.values()):
            for unit in self._borrowed.units_in(self._leaf):
                if all(pod.priority < priority for pod in unit.pods):
                    yield unit

    def _whole(self, pods: Iterable[Pod]) -> list[Pod]:
        """With all of each group whose quorum is reclaimed."""
        whole = {pod.uid: pod for pod in pods}
        offers = (self.offers.get(uid) for uid in whole) if whole else ()
        units = {offer.unit.pods[0].uid: offer.unit for offer in offers if offer}
        for uid, unit in units.items():
            if not (unit.quorum or unit.is_leaving):
                whole = self._book.job_of[uid].pods | whole
        gone = self._state.what_if.removed if self._state.what_if else ()
        return [pod for uid, pod in whole.items() if uid not in gone]

    def _room_in_quota(self, victims: list[Pod]) -> list[Pod] | None:
        """More victims, on any node, until the unit is admitted. Needless ones are put back."""
        offers = sorted(self.offers.values(), key=lambda offer: offer.cost * len(offer.unit.pods))
        lesser = sorted(self._lesser(), reverse=True)
        lesser.sort(key=lambda unit: (not unit.is_leaving, unit.pods[0].priority))
        left = {unit.placed_at: unit for unit in (*(offer.unit for offer in offers), *lesser)}
        taken: list[Unit] = []

        def with_units(units: Iterable[Unit]) -> list[Pod]:
            return self._whole([*victims, *(pod for unit in units for pod in unit.pods)])

        while excess := self._excess(with_units(taken)):
            if (unit := next((u for u in left.values() if self._helps(u, excess)), None)) is None:
                return None
            taken.append(left.pop(unit.placed_at))
        for unit in taken[-2::-1]:
            if not self._excess(with_units(others := [u for u in taken if u is not unit])):
                taken = others
        return with_units(taken)

    def _helps(self, unit: Unit, excess: Excess) -> bool:
        return (
            bool(unit.amounts.get(excess.resource))
            and (excess.branch is None or excess.branch in unit.leaf.path)
            and len(self._handle.evictable(self._state, self._pod, unit.pods)) == len(unit.pods)
        )

    def _excess(self, victims: Collection[Pod]) -> Excess | None:
        return self._usage_without(victims).excess() if self._book.may_refuse(self._leaf) else None

    def _usage_without(self, victims: Collection[Pod], *, largest: bool = False) -> Usage:
        trial = self._handle.what_if()
        trial.remove(victims)
        return Usage(self._handle, self._pod, trial, largest=largest)
