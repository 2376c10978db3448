"""Who may be evicted for a pod: borrowed work of other queues, and lower priorities of its own."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import NamedTuple

from moorage import CycleState, Handle, Pod, Preemption, Status, WhatIf
from moorage_quota.args import CapacitySchedulingArgs
from moorage_quota.book import Book
from moorage_quota.borrowed import Borrowed, Unit
from moorage_quota.tree import Branch
from moorage_quota.units import may_go
from moorage_quota.usage import Excess, Usage, governed

# An eviction loses this much besides the time that was run, so that new work has a cost too.
_RESTART_SECONDS = 60

_NOT_BORROWED = Status.unschedulable("preemption: a victim is within its queue's guarantee.")
_UNFAIR = Status.unschedulable("preemption: a victim's queue would be left with the smaller share.")
_FOOTHOLD = Status.unschedulable("preemption: it would borrow on top of reclaimed room.")
_TOO_LITTLE = Status.unresolvable(
    "preemption: too little may be evicted to make room in the quota."
)


class Offer(NamedTuple):
    """`lost` is the work that the whole unit would lose."""

    unit: Unit
    lost: float
    borrower: Branch


class _Borrowing(NamedTuple):
    units: list[Unit]
    offers: dict[str, Offer]
    ripe_at: float


def may_reclaim(book: Book, args: CapacitySchedulingArgs, pod: Pod, what_if: WhatIf | None) -> bool:
    """A cheap first test, which most waiting pods fail at every change to the cluster."""
    is_as_booked = not (args.reclaim_for_fairness or (what_if and what_if.removed))
    if is_as_booked and not book.may_be_guaranteed(pod):
        return False
    leaf = book.leaf_of(pod)
    return bool(leaf.parent and not leaf.problem and pod.spec.get("preemptionPolicy") != "Never")


class Reclaim:
    """For one cycle. `ripe_at` is when work that was passed over will have had its minimum time."""

    def __init__(
        self, handle: Handle, args: CapacitySchedulingArgs, state: CycleState, pod: Pod
    ) -> None:
        self._handle, self._args, self._state, self._pod = handle, args, state, pod
        self._book, self._borrowed = handle.shared(Book), handle.shared(Borrowed)
        self._leaf, self._now = self._book.leaf_of(pod), handle.now()
        self._shares: dict[Branch, float] = {}
        self._rivals: dict[Branch, Branch] = {}
        """For a borrower whose work goes for fairness, the branch whose share must stay smaller."""
        self.ripe_at = inf
        self.spares_all = False
        """Set while another plugin might clear a node for a pod that lacks room in the quota."""

    def __deepcopy__(self, _: object) -> "Reclaim":
        return self

    @cached_property
    def offers(self) -> dict[str, Offer]:
        """By UID, the pods of other queues that may go."""
        leaf, pod, what_if = self._leaf, self._pod, self._state.what_if
        if not may_reclaim(self._book, self._args, pod, what_if):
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
                    if other is not own and other.queue.reclaimable and (theirs := self._of(other)):
                        self._shares[other] = usage.share(other) or 1
                        if not is_guaranteed:
                            self._rivals[other] = own
                        offers.update(theirs if is_guaranteed else _fair(theirs, usage, own))
        return offers

    @cached_property
    def costs(self) -> dict[str, float]:
        """A unit costs the work that it would lose, and less the more that its branch borrows."""
        offers, shares = self.offers.items(), self._shares
        return {uid: lost / shares[by] / len(unit.pods) for uid, (unit, lost, by) in offers}

    def spares(self, victim: Pod) -> bool:
        if self.spares_all or self._leaf is self._book.tree.system:
            return self.spares_all
        if self._book.leaf_of(victim) is not self._leaf:
            return victim.uid not in self._book.job_of or victim.uid not in self.offers
        job = self._book.job_of.get(victim.uid)
        if self._leaf.parent is None:
            return False
        if job is None:  # A nominee, whose plan may be too new to have been noted.
            return victim.uid in self._book.reclaimers or bool(self._handle.evicting)
        since = job.placed_at[victim.uid][0] if victim.started_at is None else victim.started_at
        return not ((victim.is_hold or victim.derived(may_go)) and self._is_ripe(self._leaf, since))

    def could_make_room(self) -> bool:
        """Whether evictions could get the unit admitted."""
        return bool(self._candidates) and not self._excess(_pods_of(self._candidates))

    def review(self, plan: Preemption) -> Preemption | Status:
        """The plan with room in the quota, if its final victims may all go."""
        if self._leaf is self._book.tree.system:
            return plan
        victims = list(plan.victims)
        if self._excess(victims):
            if (more := self._room_in_quota(victims)) is None:
                return _TOO_LITTLE
            victims = list(dict.fromkeys([*victims, *more]))
            violations = self._without(victims).budget_violations
            plan = replace(plan, victims=tuple(victims), budget_violations=violations)
        if self._borrows_on_reclaimed_room(victims):
            return _FOOTHOLD
        strangers = [pod for pod in victims if self._book.leaf_of(pod) is not self._leaf]
        if any(pod.uid not in self.offers for pod in strangers):
            return _NOT_BORROWED
        if rivals := self._rivals.keys() & {self.offers[pod.uid].borrower for pod in strangers}:
            # Else each of many claimants would find the share as large as the first one did.
            leaving = [each.unit.pods[0] for each in self.offers.values() if each.unit.is_leaving]
            trial = self._without([*victims, *leaving, *self._handle.evicting.values()])
            usage = Usage(self._handle, self._pod, trial, largest=True)
            if any(usage.share(self._rivals[other]) > usage.share(other) for other in rivals):
                return _UNFAIR
        return plan

    def _borrows_on_reclaimed_room(self, victims: list[Pod]) -> bool:
        """The other queue could then reclaim it in turn, and so on for ever."""
        leaf, book = self._leaf, self._book
        if not any(pod.uid in book.reclaimers and book.leaf_of(pod) is leaf for pod in victims):
            return False
        usage = Usage(self._handle, self._pod, self._without(victims), drawn={})
        grows = any(usage.used(leaf, name) > leaf.used[name] for name in governed(book))
        return grows and not usage.is_within_guarantee(leaf)

    def _of(self, borrower: Branch) -> dict[str, Offer]:
        """The members of a group that is being planned all get the first one's answer."""
        notes = what_if.notes if (what_if := self._state.what_if) else {}
        key = _Borrowing, self._args, borrower, self._pod.priority
        units = self._borrowed.of(borrower)
        known: _Borrowing | None = notes.get(key)
        if known is None or known.units is not units:
            offers = dict(self._offers_among(units, borrower))
            known = notes[key] = _Borrowing(units, offers, self.ripe_at)
        self.ripe_at = min(self.ripe_at, known.ripe_at)
        return known.offers

    def _offers_among(self, units: list[Unit], borrower: Branch) -> Iterator[tuple[str, Offer]]:
        capacity, names = self._book.capacity, governed(self._book)
        for unit in units:
            lost = 0.0
            if not unit.is_leaving:
                if not unit.may_go or self._would_come_back(unit.pods[0]):
                    continue
                if not self._is_ripe(unit.leaf, unit.since):
                    continue
                part = max([unit.amounts.get(name, 0) / (capacity[name] or 1) for name in names])
                lost = part * (max(self._now - unit.since, 0) + _RESTART_SECONDS)
            offer = Offer(unit, lost, borrower)
            for pod in unit.pods:
                yield pod.uid, offer

    def _would_come_back(self, victim: Pod) -> bool:
        """Whether its replacement would go by priority alone, and so take the room again."""
        if victim.priority <= self._pod.priority:
            return False
        profile = self._handle.profile_of(victim)
        return profile not in self._book.profiles and bool(profile or victim.controller)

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
                if all(pod.priority < priority for pod in unit.taken_along):
                    yield unit

    @cached_property
    def _candidates(self) -> list[Unit]:
        """What may go to make room in the quota, in order: cheap borrowed work, then its own."""
        offers, costs = self.offers, self.costs

        def cost(unit: Unit) -> float:
            return sum(costs.get(pod.uid, 0) for pod in unit.taken_along)

        borrowed = {offer.unit.pods[0].uid: offer.unit for offer in offers.values()}
        lesser = sorted(self._lesser(), reverse=True)
        lesser.sort(key=lambda unit: (not unit.is_leaving, unit.pods[0].priority))
        units = [*sorted(borrowed.values(), key=cost), *lesser]
        if not units:
            return []
        allowed = set(self._handle.evictable(self._state, self._pod, _pods_of(units)))
        return [unit for unit in units if allowed.issuperset(unit.taken_along)]

    def _room_in_quota(self, victims: list[Pod]) -> list[Pod] | None:
        """More victims, on any node, until the unit is admitted. Needless ones are put back."""
        left, taken, trial = dict(enumerate(self._candidates)), [], self._without(victims)
        while excess := Usage(self._handle, self._pod, trial).excess():
            helpful = [at for at, unit in left.items() if _helps(unit, excess)]
            if not helpful:
                return None
            harmless = (at for at in helpful if not _breaks_a_budget(trial, left[at]))
            taken.append(left.pop(next(harmless, helpful[0])))
            trial.remove(taken[-1].taken_along)
        for unit in taken[-2::-1]:
            others = [other for other in taken if other is not unit]
            if not self._excess([*victims, *_pods_of(others)]):
                taken = others
        return _pods_of(taken)

    def _excess(self, victims: Collection[Pod]) -> Excess | None:
        if not self._book.may_refuse(self._leaf):
            return None
        return Usage(self._handle, self._pod, self._without(victims)).excess()

    def _without(self, victims: Collection[Pod]) -> WhatIf:
        trial = self._handle.what_if()
        trial.remove(victims)
        return trial


def _fair(offers: dict[str, Offer], usage: Usage, own: Branch) -> dict[str, Offer]:
    """Those that would not leave their branch with a smaller share than this one."""
    ours = usage.share(own)
    return {
        uid: offer
        for uid, offer in offers.items()
        if offer.unit.is_leaving or 0 < ours <= usage.share(offer.borrower, offer.unit.amounts)
    }


def _pods_of(units: Iterable[Unit]) -> list[Pod]:
    return list(dict.fromkeys(pod for unit in units for pod in unit.taken_along))


def _helps(unit: Unit, excess: Excess) -> bool:
    is_inside = excess.branch is None or excess.branch in unit.leaf.path
    return is_inside and bool(unit.amounts.get(excess.resource))


def _breaks_a_budget(trial: WhatIf, unit: Unit) -> bool:
    without = trial.fork()
    without.remove(unit.taken_along)
    return without.budget_violations > trial.budget_violations
