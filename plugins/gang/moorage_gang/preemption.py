"""Turns a plan for one pod into one that is worth carrying out where gangs are concerned."""

from moorage import CycleState, Handle, Pod, Preemption
from moorage_gang.evictions import Evictions
from moorage_gang.gang import Gang, Member, Standing
from moorage_gang.topology import Domain
from moorage_gang.what_if import WhatIf

GangPlan = tuple[Preemption, dict[str, str]]
"""A plan, and by UID the node that it gives each member."""

_MAX_SEARCHES = 16  # Each one that fails has looked at every node.


class Planner:
    """Plans for the attempt of `pod`, and changes nothing."""

    def __init__(self, handle: Handle, state: CycleState, pod: Pod, *, whole_gangs: bool) -> None:
        self._handle, self._state, self._pod = handle, state, pod
        self._whole_gangs = whole_gangs

    def for_one_pod(self, plan: Preemption) -> Preemption:
        """`plan`, unless it breaks a gang: then with all of that gang, or else a milder plan."""
        evictions = self._evictions()
        harm = evictions.harm(plan.victims)
        if not evictions.add(plan.victims):
            return plan
        others = self._evictions()
        what_if = WhatIf(self._handle, self._state, self._pod, others)
        if what_if.seat(self._pod) and self._evictions().harm([*others.victims.values()]) < harm:
            return others.plan(what_if.homes[self._pod.uid])
        return evictions.plan(plan.node_name)

    def can_start_without_it(self, gang: Gang) -> bool:
        """Whether the other members would make a quorum with no eviction."""
        others = [m for m in gang.having(Standing.PENDING) if m.pod.uid != self._pod.uid]
        tasks = gang.by_task(Standing.WAITING)
        tasks.update(member.membership.task for member in others)
        if gang.rules is None or gang.rules.shortfall(tasks):
            return False
        what_if = WhatIf(self._handle, self._state, self._pod, self._evictions(), evict=False)
        return self._seat_quorum(gang, what_if, sorted(others, key=_size))

    def for_gang(self, gang: Gang) -> GangPlan | None:
        """The evictions that make room for a quorum, or None if none do."""
        pod = self._pod
        own = gang.members[pod.uid]._replace(pod=pod)
        unplaced = gang.having(Standing.PENDING, Standing.MISFIT)
        others = sorted((member for member in unplaced if member.pod.uid != pod.uid), key=_size)
        # The smallest cost the fewest victims if some can be left out; else the largest pack best.
        orders = [[own, *others], sorted([own, *others], key=_size, reverse=True)]
        for order in orders[: 1 if orders[0] == orders[1] else 2]:
            if found := self._in_order(gang, order):
                return found
        return None

    def _in_order(self, gang: Gang, members: list[Member]) -> GangPlan | None:
        """Members that must stay together get one domain after another, until one is enough."""
        pod = self._pod
        shunned: list[Domain] = []
        while len(shunned) < _MAX_SEARCHES:
            evictions = self._evictions()
            what_if = WhatIf(self._handle, self._state, pod, evictions, shunned=shunned)
            has_quorum = self._seat_quorum(gang, what_if, members)
            if has_quorum and (pod.uid in what_if.homes or what_if.seat(pod)):
                return evictions.plan(what_if.homes[pod.uid]), what_if.homes
            if what_if.topology.anchor is None:
                break
            shunned.append(what_if.topology.anchor)
        return None

    def _seat_quorum(self, gang: Gang, what_if: WhatIf, members: list[Member]) -> bool:
        if (rules := gang.rules) is None:
            return False
        seated = gang.by_task(Standing.WAITING)
        possible = seated.copy()
        possible.update(member.membership.task for member in members)
        unseated = 0
        for member in members:
            task = member.membership.task
            if not rules.wants(task, seated):
                continue
            if what_if.seat(member.pod):
                seated[task] += 1
                continue
            possible[task] -= 1
            unseated += 1
            if rules.shortfall(possible) or unseated > _MAX_SEARCHES:
                break
        return not rules.shortfall(seated)

    def _evictions(self) -> Evictions:
        return Evictions(self._handle, self._state, self._pod, whole_gangs=self._whole_gangs)


def _size(member: Member) -> tuple[int, int, int]:
    requests = member.pod.requests
    cpu, memory = requests.get("cpu", 0), requests.get("memory", 0)
    devices = sum(amount for name, amount in requests.items() if "/" in name)
    return devices, cpu, memory
