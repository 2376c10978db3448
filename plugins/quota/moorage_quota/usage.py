"""What the queues would use with a pod's unit started, and the rules that go by that."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from moorage import Handle, NodeInfo, Pod, WhatIf, format_quantity
from moorage_quota.book import Book, min_resources
from moorage_quota.queues import VOLCANO_QUEUE
from moorage_quota.tree import Branch
from moorage_quota.units import Amounts, JobKey, add, amounts_of, at_least, waiting_group


class Excess(NamedTuple):
    """Too much of a `resource` is charged to the `branch`; with None, promised in the cluster."""

    branch: Branch | None
    resource: str
    why: str


class Usage:
    """The book as changed by a what-if and by nominations, and then by the `pod` and its unit.

    Where a group could start with different members, the unit is the `largest` or the smallest.
    A pod that has `drawn` on a hold is charged the rest. Its siblings may have holds of their own,
    so those that are yet to come are left out.
    """

    def __init__(
        self,
        handle: Handle,
        pod: Pod,
        what_if: WhatIf | None = None,
        *,
        largest: bool = False,
        drawn: Amounts | None = None,
    ) -> None:
        self._book = book = handle.shared(Book)
        self._handle, self._what_if = handle, what_if
        self.leaf = book.leaf_of(pod)
        self._changes: dict[Branch, Counter[str]] = {}
        self._unplaced: Counter[str] = Counter()
        """How much more than in the book is charged and not on a node."""
        key = handle.group_of(pod) or pod.uid
        jobs = self._changed_jobs(pod, key)
        own = jobs.pop(key, None) or _Change(book, key, pod)
        for job in jobs.values():
            self._apply(job.leaf, job.before, job.charge(), job.newly_placed)
        without = own.charge()
        own.take(pod, 1, on_a_node=False)
        if drawn is None and (group := waiting_group(handle, pod)):
            demand = book.demand_of(group)
            own.floor = demand.most if largest else demand.least
        charge = own.charge()
        self._apply(own.leaf, own.before, charge, own.newly_placed)
        self._requested = [name for name, amount in charge.items() if amount]
        self._more = {name: n - without.get(name, 0) for name, n in charge.items()}
        self._own_unplaced = {name: n - own.placed[name] for name, n in charge.items()}
        if drawn:
            self._apply(own.leaf, drawn, {}, {})
            self._more = {name: n - drawn.get(name, 0) for name, n in self._more.items()}

    def used(self, branch: Branch, resource: str) -> int:
        change = self._changes.get(branch)
        return branch.used[resource] + (change[resource] if change else 0)

    def is_within_guarantee(self, branch: Branch) -> bool:
        more = {name: self.used(branch, name) - branch.used[name] for name in self._requested}
        return self._book.would_be_guaranteed(branch, more)

    def share(self, branch: Branch, without: Amounts | None = None) -> float:
        change = self._changes.get(branch, Counter()).copy()
        add(change, without or {}, -1)
        return share(self._book, branch, change)

    def excess(self) -> Excess | None:
        """What keeps the unit from starting: a limit on its path, or room that others hold."""
        for branch in self.leaf.path:
            for name, limit in branch.queue.limit.items():
                if self._more.get(name, 0) > 0 and self.used(branch, name) > limit:
                    return Excess(branch, name, self._over_limit(branch, name))
        for name, more in self._more.items():
            if more > 0 and self._takes_held_room(name, more):
                return Excess(None, name, f"the free {name} is held for other queues or groups")
        return None

    def _takes_held_room(self, resource: str, more: int) -> bool:
        tree = self._book.tree
        held = self._unused(tree.root, resource)
        promised = held + self._book.unspent[resource] + self._unplaced[resource]
        if not (held or self._book.unspent[resource]) or promised <= self._own_unplaced[resource]:
            return False
        if self._unused(tree.root, resource, more) - held >= more:
            return False  # It takes only what its own queue holds.
        nodes = self._what_if.nodes if self._what_if else self._handle.nodes
        free = (nodes.allocatable(resource) - nodes.requested(resource)).clip(0)
        return promised > sum(free[nodes.column(_is_open, dtype=bool)].tolist())

    def _unused(self, branch: Branch, resource: str, less: int = 0) -> int:
        """What is held in the branch and not used, were the unit's leaf to use so much `less`."""
        if not branch.holds:
            return 0
        used = self.used(branch, resource) - (less if branch in self.leaf.path else 0)
        below = sum(self._unused(child, resource, less) for child in branch.children)
        return max(branch.queue.held.get(resource, 0) - used, below)

    def _over_limit(self, branch: Branch, resource: str) -> str:
        queue = branch.queue
        limit = f"{format_quantity(resource, queue.limit[resource])} {resource}"
        if (
            branch.parent is None
            and self._book.tree.assigned.get(resource) == queue.limit[resource]
        ):
            return f"total ElasticQuota used is more than min: all guarantees come to {limit}"
        if queue.kind == VOLCANO_QUEUE:
            return f"queue resource quota insufficient: {queue.title} has a capability of {limit}"
        return f"with it, {queue.title} is more than Max, which is {limit}"

    def _changed_jobs(self, asker: Pod, but: JobKey) -> dict[JobKey, "_Change"]:
        jobs: dict[JobKey, _Change] = {}

        def note(pods: Iterable[Pod], sign: int, *, on_a_node: bool) -> None:
            for pod in pods:
                key = self._handle.group_of(pod) or pod.uid
                if on_a_node or key != but:
                    jobs[key] = jobs.get(key) or _Change(self._book, key, pod)
                    jobs[key].take(pod, sign, on_a_node=on_a_node)

        added: Collection[str] = self._what_if.added if self._what_if else ()
        if self._what_if:
            note(self._what_if.removed.values(), -1, on_a_node=True)
            note(self._what_if.added.values(), 1, on_a_node=True)
        for nominee in self._handle.nominees.values():
            is_placed = nominee.uid in added or nominee.uid in self._book.job_of
            is_lesser = nominee.priority < asker.priority
            if not (is_placed or (is_lesser and self._book.leaf_of(nominee) is self.leaf)):
                note([nominee], 1, on_a_node=False)
        return jobs

    def _apply(self, leaf: Branch, before: Amounts, after: Amounts, newly_placed: Amounts) -> None:
        for changes in (
            *(self._changes.setdefault(b, Counter()) for b in leaf.path),
            self._unplaced,
        ):
            add(changes, after)
            add(changes, before, -1)
        add(self._unplaced, newly_placed, -1)


class _Change:
    """A job with some pods gone and others come."""

    def __init__(self, book: Book, key: JobKey, pod: Pod) -> None:
        job = book.jobs.get(key)
        self.leaf = book.leaf_of(pod)
        self.before: Amounts = job.charge if job else {}
        self.floor = {} if isinstance(key, str) else min_resources(key)
        self.placed: Counter[str] = job.requests.copy() if job else Counter()
        self.newly_placed: Counter[str] = Counter()
        self._requests = self.placed.copy()

    def take(self, pod: Pod, sign: int, *, on_a_node: bool) -> None:
        for amounts in (self._requests, *((self.placed, self.newly_placed) if on_a_node else ())):
            add(amounts, amounts_of(pod), sign)

    def charge(self) -> Amounts:
        return at_least(self._requests, self.floor) if self._requests["pods"] else {}


def governed(book: Book) -> Collection[str]:
    """With no guarantee anywhere, queues share all resources by their weights."""
    return book.tree.governed or book.capacity.keys() - {"pods"}


def share(book: Book, branch: Branch, plus: Amounts) -> float:
    """The largest part of the cluster that it borrows of any resource, divided by its weight."""
    queue, capacity, largest = branch.queue, book.capacity, 0.0
    for name in governed(book):
        borrowed = branch.used[name] + plus.get(name, 0) - queue.guaranteed.get(name, 0)
        if borrowed > 0 and capacity[name]:
            # One division of integers, so that equal shares are equal floats.
            weight = queue.weight
            largest = max(
                largest, borrowed * weight.denominator / (capacity[name] * weight.numerator)
            )
    return largest


def _is_open(node: NodeInfo) -> bool:
    return not node.unschedulable
