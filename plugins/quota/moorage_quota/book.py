"""What each queue is charged with, kept from the ledger."""

from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from moorage import Group, Handle, Kind, NodeInfo, Obj, Placement, Pod
from moorage_quota.queues import KINDS, KOORDINATOR, parse_queue
from moorage_quota.tree import Branch, Tree
from moorage_quota.units import (
    Amounts,
    JobKey,
    add,
    amounts_of,
    at_least,
    may_go,
    quorum_of,
    still_needed,
    total,
    waiting_group,
)

QUEUE_NAME = "scheduling.volcano.sh/queue-name"
_SYSTEM_CRITICAL = 2_000_000_000
_NAMESPACE = Kind("v1", "Namespace", namespaced=False)


class Job:
    """A lone pod, or a group's members, that hold room. A group is charged to one queue."""

    def __init__(self, group: Group | None) -> None:
        self.group = group
        self.pods: dict[str, Pod] = {}
        self.placed_at: dict[str, tuple[float, int]] = {}
        self.requests: Counter[str] = Counter()
        self.leaf: Branch | None = None
        self.charge: Amounts = {}
        """Its requests, or its group's `min_resources` where that is more."""
        self.unspent: Amounts = {}


class Demand(NamedTuple):
    """What a waiting group will be charged once it starts, by which members make its quorum."""

    least: Amounts
    most: Amounts


class Book:
    """One for the process. Changes are only noted as they come, and `tree` takes them in."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.lends_unassigned, self.is_fair = True, False
        self.jobs: dict[JobKey, Job] = {}
        self.job_of: dict[str, Job] = {}
        self.jobs_in: dict[Branch, dict[Job, None]] = {}
        self.unspent: Counter[str] = Counter()
        """What running groups have yet to use of their `min_resources`."""
        self.on_change: list[Callable[[], None]] = []
        self.on_new_queues: list[Callable[[], None]] = []
        self.on_charged: list[Callable[[Branch], None]] = []
        self.on_chance: list[Callable[[], None]] = []
        """Told of changes, other than a pod's end, that may let a waiting pod start or reclaim."""
        self.profiles: set[str | None] = set()
        """Those that enable CapacityScheduling."""
        self.reclaimers: set[str] = set()
        """The UIDs of pods whose room was taken from another queue."""
        self._tree: Tree | None = None
        self._is_nested = False
        self._changed: dict[Job, None] = {}
        self._demands: dict[Group, Demand] = {}
        self._capacity: Counter[str] | None = None
        self._placements = count()
        self.holds = handle.ledger.index(_is_hold)
        self._queues = [handle.watch(kind, parse_queue) for kind in KINDS]
        self._namespaces = handle.watch(_NAMESPACE, _queue_of_namespace)
        self._namespaces.subscribe(self._on_queue)
        for store in self._queues:
            store.subscribe(self._on_queue)
        handle.node_store.subscribe(self._on_node)
        handle.groups.subscribe(self._on_group)
        handle.ledger.subscribe(self._on_placement)

    @property
    def tree(self) -> Tree:
        if self._tree is None:
            queues = (queue for store in self._queues for queue in store.values())
            self._tree = Tree(queues, lends_unassigned=self.lends_unassigned)
            self._is_nested = any(branch.children for branch in self._tree.root.children)
            self.jobs_in = {}
            self._changed |= dict.fromkeys(self.jobs.values())
        while self._changed:
            self._recharge(self._changed.popitem()[0], self._tree)
        return self._tree

    @property
    def capacity(self) -> Counter[str]:
        if self._capacity is None:
            self._capacity = Counter()
            for node in self._handle.node_store.values():
                add(self._capacity, node.allocatable)
        return self._capacity

    def leaf_of(self, pod: Pod) -> Branch:
        tree, job = self.tree, self.job_of.get(pod.uid)
        return job.leaf if job and job.leaf else self._leaf(pod, self._handle.group_of(pod), tree)

    def may_refuse(self, leaf: Branch) -> bool:
        """Whether anything is limited or held. If not, a pod's admission costs nothing."""
        tree = self.tree
        is_held = tree.root.holds or any(self.unspent.values())
        return leaf.is_limited or (is_held and leaf is not tree.system)

    def wanted_by(self, pod: Pod) -> Amounts:
        """The least that a pending pod's unit adds to its queue, if none of it runs yet."""
        group = waiting_group(self._handle, pod)
        return self.demand_of(group).least if group else amounts_of(pod)

    def would_be_guaranteed(self, branch: Branch, more: Amounts) -> bool:
        """Whether so much more, of something that is governed, keeps it within its guarantee."""
        wanted, guaranteed = self.tree.governed.intersection(more), branch.queue.guaranteed
        for name in wanted:
            if branch.used[name] + more[name] > guaranteed.get(name, 0):
                return False
        return bool(wanted)

    def may_be_guaranteed(self, pod: Pod) -> bool:
        """Cheaper than a `Usage`, and False only if that would say so at every level."""
        if self._handle.group_of(pod) in self.jobs:
            return True  # Its job is charged for some of it already.
        wanted = self.wanted_by(pod)
        return any(self.would_be_guaranteed(each, wanted) for each in self.leaf_of(pod).path[:-1])

    def demand_of(self, group: Group) -> Demand:
        if group not in self._demands:
            floor = min_resources(group)
            quorums = (still_needed(group, largest=largest) for largest in (False, True))
            charges = (at_least(total([*group.placed, *pods]), floor) for pods in quorums)
            self._demands[group] = Demand(*charges)
        return self._demands[group]

    def _leaf(self, pod: Pod, group: Group | None, tree: Tree) -> Branch:
        first = next(iter(group.members.values()), pod) if group else pod
        quorum, (annotated, labelled) = quorum_of(group), first.derived(_named_queues)
        name = quorum.queue if quorum and quorum.queue != "default" else ""
        name = name or annotated or self._namespaces.get(pod.namespace) or ""
        return tree.leaf(pod.namespace, name, labelled, critical=first.priority >= _SYSTEM_CRITICAL)

    def _recharge(self, job: Job, tree: Tree) -> None:
        self._charge(job, -1)
        job.leaf, job.charge, job.unspent = None, {}, {}
        if job.pods:
            job.leaf = self._leaf(next(iter(job.pods.values())), job.group, tree)
            job.charge = at_least(job.requests, floor := min_resources(job.group))
            job.unspent = {name: job.charge.get(name, 0) - job.requests[name] for name in floor}
            self._charge(job, 1)

    def _charge(self, job: Job, sign: int) -> None:
        if job.leaf is None:
            return
        jobs = self.jobs_in.setdefault(job.leaf, {})
        if sign > 0:
            jobs[job] = None
        else:
            jobs.pop(job, None)
        add(self.unspent, job.unspent, sign)
        for branch in job.leaf.path:
            add(branch.used, job.charge, sign)
        for tell in self.on_charged:
            tell(job.leaf)

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        placed_at = None
        if old and (job := self.job_of.pop(old.pod.uid, None)):
            add(job.requests, amounts_of(job.pods.pop(old.pod.uid)), -1)
            placed_at = job.placed_at.pop(old.pod.uid)
            if not job.pods:
                del self.jobs[job.group or old.pod.uid]
            self._changed[job] = None
        if new:
            pod, group = new.pod, self._handle.group_of(new.pod)
            job = self.jobs[group or pod.uid] = self.jobs.get(group or pod.uid) or Job(group)
            since = self._handle.now() if new.assumed else pod.created_at or 0
            job.placed_at[pod.uid] = placed_at or (since, next(self._placements))
            job.pods[pod.uid], self.job_of[pod.uid] = pod, job
            add(job.requests, amounts_of(pod))
            self._changed[job] = None
            # It may push older work out of a guarantee, or its queue's share above a rival's.
            if self.is_fair or self._is_nested or not pod.derived(may_go):
                _tell(self.on_chance)
        _tell(self.on_change)

    def _on_group(self, old: Group | None, new: Group | None) -> None:
        if group := new or old:
            self._demands.pop(group, None)
            if job := self.jobs.get(group):
                self._changed[job] = None
                if job.unspent or (job.leaf and job.leaf.is_limited):
                    _tell(self.on_chance)
                _tell(self.on_change)

    def _on_queue(self, old: object, new: object) -> None:
        if old or new:
            self._tree = None
            _tell(self.on_new_queues + self.on_change)

    def _on_node(self, old: NodeInfo | None, new: NodeInfo | None) -> None:
        if not (old and new and old.allocatable == new.allocatable):
            self._capacity = None
            _tell(self.on_change)
        elif old.unschedulable and not new.unschedulable:
            _tell(self.on_chance)


def _tell(listeners: list[Callable[[], None]]) -> None:
    for listener in listeners:
        listener()


def min_resources(group: Group | None) -> Amounts:
    return quorum.min_resources if (quorum := quorum_of(group)) else {}


def _is_hold(placement: Placement) -> list[bool]:
    return [True] if placement.pod.is_hold else []


def _named_queues(pod: Pod) -> tuple[str, str]:
    return pod.annotations.get(QUEUE_NAME, ""), pod.labels.get(KOORDINATOR + "name", "")


def _queue_of_namespace(obj: Obj) -> str:
    return str((obj["metadata"].get("annotations") or {}).get(QUEUE_NAME, ""))
