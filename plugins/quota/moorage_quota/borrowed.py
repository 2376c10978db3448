"""Which running work is within its queue's guarantee, and which is borrowed."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from moorage import Handle, Pod
from moorage_quota.book import Book, Job
from moorage_quota.tree import Branch, Tree
from moorage_quota.units import Amounts, add, amounts_of, may_go, needed, quorum_of, total
from moorage_quota.usage import governed


class Unit(NamedTuple):
    """Running pods that are reclaimed together. Units sort in the order they get the guarantee."""

    is_leaving: bool
    may_go: bool
    started: float
    placed_at: tuple[float, int]
    is_spare: bool
    """Whether it is a member above its group's quorum."""
    pods: Sequence[Pod]
    amounts: Amounts
    leaf: Branch
    job: Job

    @property
    def taken_along(self) -> Sequence[Pod]:
        """Its pods, and those that cannot run without it."""
        return self.pods if self.is_spare else list(self.job.pods.values())

    @property
    def since(self) -> float:
        return self.placed_at[0] if self.started == inf else self.started


class Borrowed:
    """Answers are kept until a job in the branch changes."""

    def __init__(self, handle: Handle) -> None:
        self._book = handle.shared(Book)
        self._book.on_charged.append(self._forget)
        self._tree: Tree | None = None
        self._known: dict[Branch, list[Unit]] = {}

    def of(self, branch: Branch) -> list[Unit]:
        """The units that fit no guarantee from their leaf up to this branch, oldest first."""
        if self._book.tree is not self._tree:
            self._tree, self._known = self._book.tree, {}
        if branch not in self._known:
            self._known[branch] = self._beyond_guarantee(branch)
        return self._known[branch]

    def units_in(self, leaf: Branch) -> Iterator[Unit]:
        for job in self._book.jobs_in.get(leaf, ()):
            yield from _units(job, leaf)

    def _beyond_guarantee(self, branch: Branch) -> list[Unit]:
        guaranteed = branch.queue.guaranteed
        room = {name: guaranteed.get(name, 0) - branch.used[name] for name in governed(self._book)}
        if branch.problem or min(room.values(), default=0) >= 0:
            return []
        lent = (child for child in branch.children if child.queue.reclaimable)
        units = sorted([*self.units_in(branch), *(unit for each in lent for unit in self.of(each))])
        for name in room:
            room[name] += sum([unit.amounts.get(name, 0) for unit in units])
        borrowed: list[Unit] = []
        borrowed_quorums: set[Job] = set()
        for unit in units:
            wanted = [(name, unit.amounts[name]) for name in room if unit.amounts.get(name)]
            is_orphan = unit.job in borrowed_quorums
            if unit.is_leaving or is_orphan or any(n > room[name] for name, n in wanted):
                borrowed.append(unit)
                if not unit.is_spare:
                    borrowed_quorums.add(unit.job)
            else:
                room.update((name, room[name] - n) for name, n in wanted)
        return borrowed

    def _forget(self, leaf: Branch) -> None:
        for branch in leaf.path if self._known else ():
            self._known.pop(branch, None)


def _units(job: Job, leaf: Branch) -> list[Unit]:
    def alone(pod: Pod) -> Unit:
        started = inf if pod.started_at is None else pod.started_at
        order = pod.terminating, pod.derived(may_go), started, job.placed_at[pod.uid]
        return Unit(*order, job.group is not None, [pod], amounts_of(pod), leaf, job)

    singles = sorted(map(alone, job.pods.values()))
    if job.group is None:
        return singles
    staying = [unit for unit in singles if not unit.is_leaving]
    core, quorum = [unit.pods[0] for unit in staying], quorum_of(job.group)
    if not (quorum and quorum.disruption == "all"):
        core = needed(job.group, core)
    if not core:
        return singles
    amounts, taken = total(core), set(core)
    add(amounts, job.unspent)
    # It stands where its first member would, so it keeps its age when another is replaced.
    whole = staying[0]._replace(is_spare=False, pods=core, amounts=amounts)
    return [whole, *(unit for unit in singles if unit.pods[0] not in taken)]
