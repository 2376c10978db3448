"""The what-if behind `Handle.what_if`. plugin/what_if.py says what each member does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from copy import copy
from random import Random
from typing import Any

from moorage.cache.budgets import Spent
from moorage.cache.cache import Cache, Shown
from moorage.cache.groups import GroupInfo
from moorage.model.pod import Pod, placed_on
from moorage.model.preemption import Preemption
from moorage.model.quantity import format_quantity
from moorage.plugin.groups import Group, Quorum
from moorage.plugin.records import Placement
from moorage.runtime.decide.counting import hooks_in_what_if
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.diagnosis import Diagnosis
from moorage.runtime.decide.feasible import NodeFinder
from moorage.runtime.decide.score import best_node
from moorage.runtime.profile.profile import Profile, Profiles
from moorage.table.fork import Fork
from moorage.table.nodes import Nodes

SeatGroup = Callable[[Cache, "ForkedCluster", GroupInfo, Set[str] | None], "ForkedCluster | str"]
"""Gives the what-if with the group seated on these nodes, or why it cannot be."""


class ForkedCluster:
    """`fallback` is the profile for pods that no profile takes. `group_plan.what_if` makes one."""

    def __init__(
        self, cache: Cache, profiles: Profiles, fallback: Profile, seat_group: SeatGroup
    ) -> None:
        self._cache = cache
        self._seat_group = seat_group
        self._profiles = profiles
        self._fallback = fallback
        self._try_release = tuple(profiles.once_each("try_release").values())
        # Its own, so that asking a question does not change later real decisions.
        self._random = Random(cache.table.version)
        self._finder = NodeFinder()
        self._table = Fork(cache.table)
        self._placements: dict[str, Placement | None] = {}
        self._spent: Spent = {}
        self._lost: dict[GroupInfo, tuple[str, ...]] = {}
        self._victims: dict[str, Pod] = {}
        self._drawn_on: set[str] = set()
        self._violations = 0
        self._last_miss: Diagnosis | str = ""
        self.seats: dict[str, tuple[Pod, str]] = {}
        """By UID, each pod that was placed, and its node."""
        self.notes: dict[Hashable, Any] = {}

    @property
    def shown(self) -> Shown:
        return Shown(self._table, self._placements, self._spent, self._lost, self)

    @property
    def nodes(self) -> Nodes:
        return Nodes(self._table)

    @property
    def added(self) -> Mapping[str, Pod]:
        return self._table.added

    @property
    def removed(self) -> Mapping[str, Pod]:
        return self._table.removed

    @property
    def why_not(self) -> str:
        return miss if isinstance(miss := self._last_miss, str) else miss.message()

    @property
    def budget_violations(self) -> int:
        return self._violations

    def fork(self) -> ForkedCluster:
        other = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, dict | set):
                setattr(other, name, value.copy())
        other._table = self._table.fork()
        return other

    def fork_for_hook(self) -> ForkedCluster:
        """To a hook that runs in this what-if it is the cluster, so its plans start from here."""
        other = self.fork()
        other.seats, other._victims, other._violations = {}, {}, 0
        return other

    def remove(self, pods: Iterable[Pod]) -> None:
        for uid in [pod.uid for pod in pods]:
            if pod := self._table.pod(uid):
                self._table.remove_pod(pod)
                self._placements[uid] = None
                self.seats.pop(uid, None)
                if self._cache.table.pod(uid) and uid not in self._drawn_on:
                    self._note_victim(pod)
                for try_release in self._try_release:
                    with self._cache.showing(self.shown):
                        try_release(self, pod)

    def add(self, pod: Pod) -> None:
        if not pod.node_name:
            raise ValueError(f"{pod.key} names no node. Use place to find it one.")
        self._put(Placement(pod, self._profiles.origin_of(pod)))

    def place(self, pod: Pod, *, within: Iterable[str] | None = None) -> str | None:
        outcome = self.schedule(self.cycle_for(pod), None if within is None else set(within))
        return outcome if isinstance(outcome, str) else None

    def place_group(self, group: Group, *, within: Iterable[str] | None = None) -> bool:
        assert isinstance(group, GroupInfo)
        names = None if within is None else set(within)
        seated = self._seat_group(self._cache, self.fork_for_hook(), group, names)
        if isinstance(seated, str):
            self._last_miss = seated
            return False
        self._catch_up_with(seated)
        return True

    def counts_of(self, group: GroupInfo, quorum: Quorum) -> Counter[str]:
        """By task, the members that count towards the quorum here."""
        counts = group.counts(quorum, [pod for pod in group.pending if self._table.pod(pod.uid)])
        return counts - Counter(self._lost[group]) if group in self._lost else counts

    def plan(self) -> Preemption:
        seats = tuple(self.seats.values())
        if not seats:
            raise ValueError("a plan needs a pod that has been placed. Call place first.")
        return Preemption(seats[0][1], tuple(self._victims.values()), self._violations, seats)

    def cycle_for(self, pod: Pod) -> Cycle:
        profile = self._profiles.get(self._profiles.name_for(pod) or "", self._fallback)
        return Cycle(self._cache, self.shown, profile, pod, hooks=hooks_in_what_if(profile))

    def schedule(self, cycle: Cycle, within: Set[str] | None) -> str | Diagnosis:
        """`place`, for a cycle from `cycle_for`: the node, or why there is none."""
        pod = cycle.pod
        if self._table.pod(pod.uid):
            raise ValueError(f"{pod.key} already has a node in this what-if. Remove it first.")
        with self._cache.showing(cycle.shown):
            feasible = self._finder.find(cycle, within)
            if not len(feasible.nodes):
                self._last_miss = diagnosis = feasible.diagnosis(cycle)
                return diagnosis
            name = best_node(cycle, feasible.nodes, self._random)
            holds = [hold for hold in cycle.holds.get(name, ()) if self._table.pod(hold.uid)]
            origin = self._profiles.origin_of(pod)
            self._put(Placement(placed_on(pod, name), origin, True, tuple(holds)))
            self.seats[pod.uid] = pod, name
            for hold in holds:
                self._draw_on(hold.uid, pod)
            for _, try_reserve in cycle.hooks.try_reserve:
                try_reserve(cycle, pod, name)
        return name

    def _catch_up_with(self, fork: ForkedCluster) -> None:
        """In place, since its `nodes` and `notes` may have been handed out."""
        for uid, placement in fork._placements.items():
            if placement and placement is not self._placements.get(uid):
                self._put(placement)
            elif not placement and (pod := self._table.pod(uid)):
                self._table.remove_pod(pod)
                self._placements[uid] = None
        self._drawn_on |= fork._drawn_on
        self.seats |= fork.seats
        self.notes |= fork.notes

    def _put(self, placement: Placement) -> None:
        self._table.add_pod(placement.pod)
        self._placements[placement.pod.uid] = placement
        self._victims.pop(placement.pod.uid, None)

    def _note_victim(self, pod: Pod) -> None:
        self._victims[pod.uid] = pod
        self._violations += len(self._cache.budgets.charge([pod], self._spent))
        group = self._cache.groups.by_member.get(pod.uid)
        if group and group.is_placed(pod.uid):
            self._lost[group] = (*self._lost.get(group, ()), group.task_of(pod))

    def _draw_on(self, uid: str, pod: Pod) -> None:
        """Leave of the hold the bare amounts that the pod does not use. Its owner knows best."""
        self._drawn_on.add(uid)
        if hold := self._table.pod(uid):
            left = {name: n - pod.requests.get(name, 0) for name, n in hold.requests.items()}
            requests = {name: format_quantity(name, n) for name, n in left.items() if n > 0}
            container = {"name": "hold", "resources": {"requests": requests}}
            spec = {"nodeName": hold.node_name, "containers": [container]}
            metadata = {"name": hold.name, "namespace": hold.namespace, "uid": uid}
            if requests:
                self.add(Pod({"metadata": metadata, "spec": spec}, placeholder=hold.placeholder))
            else:
                self.remove([hold])

    def __deepcopy__(self, _: object) -> ForkedCluster:
        return self
