"""Which running work is within its queue's guarantee, and which is borrowed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from moorage import Handle, Pod
from moorage_quota.book import Book, Job
from moorage_quota.queues import KOORDINATOR
from moorage_quota.tree import Branch, Tree
from moorage_quota.units import Amounts, add, amounts_of, needed, quorum_of, total
from moorage_quota.usage import governed

_PREEMPTABLE = "volcano.sh/preemptable"


class Unit(NamedTuple):
    """Running pods that are reclaimed together. Units sort in the order they get the guarantee."""

    is_leaving: bool
    may_go: bool
    started: float
    placed_at: tuple[float, int]
    pods: Sequence[Pod]
    amounts: Amounts
    leaf: Branch
    quorum: "Unit | None" = None
    """For a member above the quorum, the unit without which it cannot run."""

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
        borrowed: dict[tuple[float, int], Unit] = {}
        for unit in units:
            wanted = [(name, unit.amounts[name]) for name in room if unit.amounts.get(name)]
            is_orphan = unit.quorum and unit.quorum.placed_at in borrowed
            if unit.is_leaving or is_orphan or any(n > room[name] for name, n in wanted):
                borrowed[unit.placed_at] = unit
            else:
                room.update((name, room[name] - n) for name, n in wanted)
        return list(borrowed.values())

    def _forget(self, leaf: Branch) -> None:
        for branch in leaf.path if self._known else ():
            self._known.pop(branch, None)


def may_go(pod: Pod) -> bool:
    """Work that cannot be evicted gets the guarantee first, so that the rest can be reclaimed."""
    refusals = (pod.labels.get(key) for key in (_PREEMPTABLE, KOORDINATOR + "preemptible"))
    opts_out = "false" in (*refusals, pod.annotations.get(_PREEMPTABLE))
    return not (opts_out or pod.static or pod.is_hold)


def _units(job: Job, leaf: Branch) -> list[Unit]:
    def unit(pods: Sequence[Pod], amounts: Amounts, quorum: Unit | None = None) -> Unit:
        started = max(inf if pod.started_at is None else pod.started_at for pod in pods)
        placed_at = max(job.placed_at[pod.uid] for pod in pods)
        is_free = all(pod.derived(may_go) for pod in pods) and (not quorum or quorum.may_go)
        return Unit(pods[0].terminating, is_free, started, placed_at, pods, amounts, leaf, quorum)

    staying = [pod for pod in job.pods.values() if not pod.terminating]
    whole: Unit | None = None
    if job.group and staying:
        quorum = quorum_of(job.group)
        staying.sort(key=lambda pod: job.placed_at[pod.uid])
        core = staying if quorum and quorum.disruption == "all" else needed(job.group, staying)
        if core:
            amounts: Counter[str] = total(core)
            add(amounts, job.unspent)
            whole = unit(core, amounts)
    taken = set(whole.pods if whole else ())
    singles = [unit([pod], amounts_of(pod), whole) for pod in job.pods.values() if pod not in taken]
    return [whole, *singles] if whole else singles
