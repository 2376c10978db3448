"""Predicts the zones that a node will give a pod."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from moorage_numa.demand import Demand, is_compute
from moorage_numa.zones import (
    Amounts,
    Free,
    Layout,
    Policy,
    Room,
    Zone,
    close,
    copy_of,
    covers,
    pooled,
    sets_of,
    take,
    total,
)

_UNKNOWN_DISTANCE = 255


class Rules(NamedTuple):
    """The arguments of one profile that decide what is aligned."""

    native: bool
    aligned: tuple[str, ...]


class Step(NamedTuple):
    """Requests that the node aligns together: one container's, or the whole pod's."""

    subject: str
    requests: Amounts
    keeps_running: bool = True


class Plan(NamedTuple):
    """How one kind of node treats one kind of pod.

    `unchecked` is charged beside the last step, though the node does not align it. `closes`
    names the resources of which an exclusive pod takes all that its zones have.
    """

    layout: Layout
    steps: tuple[Step, ...]
    unchecked: Amounts
    aligned: tuple[str, ...]
    closes: tuple[str, ...]


class Fit(NamedTuple):
    zones: tuple[int, ...]
    free: Free


@lru_cache(maxsize=4096)
def plan_for(layout: Layout, demand: Demand, rules: Rules) -> Plan | None:
    """None if the node leaves this pod alone."""
    binding = demand.binding or (layout.katalyst and demand.holds_zones)
    compute = demand.guaranteed or binding
    closes = rules.aligned if demand.exclusive and layout.policy is not Policy.OTHER else ()
    steps = [Step(c.role, c.requests, c.keeps_running) for c in demand.containers]
    unchecked = demand.overhead
    if layout.pod_scope:
        steps, unchecked = [Step("pod", demand.requests)], {}
    if not layout.katalyst:
        applies = compute or bool(demand.scalars)
    elif rules.native:
        applies = layout.policy is Policy.SINGLE and demand.guaranteed and demand.whole_cpus
        closes = ()
    else:
        applies = layout.policy is not Policy.OTHER and not layout.pod_scope and binding
        steps = [Step("container", demand.main)]
        unchecked = {name: n - demand.main.get(name, 0) for name, n in demand.requests.items()}
    if not applies:
        return None

    def in_zones(requests: Amounts) -> Amounts:
        return {name: n for name, n in requests.items() if n > 0 and lives_in_zones(name)}

    def lives_in_zones(name: str) -> bool:
        if is_compute(name):
            return compute and (layout.policy is Policy.SINGLE or layout.lists(name))
        return layout.lists(name)

    steps = [step._replace(requests=in_zones(step.requests)) for step in steps]
    needed = [step for step in steps if step.requests] or (steps[-1:] if closes else [])
    return Plan(layout, tuple(needed), in_zones(unchecked), rules.aligned, closes)


@lru_cache(maxsize=8192)
def fit_in(room: Room, demand: Demand, rules: Rules) -> Fit | Step | None:
    """`place`, for a pod that the node does not leave alone."""
    plan = plan_for(room.layout, demand, rules)
    return place(plan, room.free) if plan else None


def place(plan: Plan, free: Free, among: Collection[int] = ()) -> Fit | Step:
    """The pod's zones, from `among` if given, and what is then left; or the step that fails."""
    usable = [zone for zone in open_zones(plan, free) if not among or zone.id in among]
    running, lowest = copy_of(free), copy_of(free)
    used: dict[int, None] = {}
    chosen: list[int] = []
    for step in plan.steps:
        chosen = [zone.id for zone in _choose(plan, usable, running, step.requests)]
        if not chosen:
            return step
        used.update(dict.fromkeys(chosen))
        left = running if step.keeps_running else copy_of(running)
        take(left, [*chosen, *free], step.requests)
        # Later containers reuse what an init container had, but the pod does not give it back.
        _lower(lowest, left)
    if plan.unchecked:
        take(running, chosen, plan.unchecked)
        _lower(lowest, running)
    close(lowest, used, plan.closes)
    return Fit(tuple(sorted(used)), lowest)


def force(plan: Plan, free: Free, zones: Collection[int]) -> None:
    """Charge a pod that does not fit: to these zones, or with none to each zone in full."""
    wanted = total([plan.unchecked, *(s.requests for s in plan.steps if s.keeps_running)])
    known = [zone for zone in zones if zone in free]
    for group in [known] if known else [[zone] for zone in free]:
        take(free, group, wanted)
        close(free, group, plan.closes)


def open_zones(plan: Plan, free: Free) -> list[Zone]:
    """All zones, or for an exclusive pod the idle ones."""
    return [
        zone
        for zone in plan.layout.zones
        if all(free[zone.id].get(name, 0) >= zone.allocatable.get(name, 0) for name in plan.closes)
    ]


def candidate_sets(plan: Plan, usable: Sequence[Zone], requests: Amounts) -> list[tuple[Zone, ...]]:
    """The zone sets that the policy allows, lowest first, whether or not they have room."""
    zones = plan.layout.zones
    if plan.layout.policy is not Policy.NUMERIC or not plan.closes:
        return [(zone,) for zone in usable]
    size = max([1, *(_fewest(zones, n, requests[n]) for n in plan.aligned if n in requests)])
    sockets = [zone.socket for zone in zones]
    if size > max(map(sockets.count, sockets), default=0):
        return list(sets_of(usable, size))
    return [
        zone_set
        for socket in dict.fromkeys(sockets)
        for zone_set in sets_of([zone for zone in usable if zone.socket == socket], size)
    ]


def narrowest(zones: Sequence[Zone], free: Free, requests: Amounts) -> tuple[Sequence[Zone], bool]:
    """The fewest and nearest zones with room, and whether no set of that size is nearer."""
    if zones and covers(pooled(free, zones), requests):
        for size in range(1, len(zones) + 1):
            by_distance = sorted(sets_of(zones, size), key=_distance)
            for zone_set in by_distance:
                if covers(pooled(free, zone_set), requests):
                    return zone_set, _distance(zone_set) == _distance(by_distance[0])
    return (), False


def _choose(plan: Plan, usable: Sequence[Zone], free: Free, requests: Amounts) -> Sequence[Zone]:
    policy = plan.layout.policy
    if policy is Policy.OTHER:
        return narrowest(usable, free, requests)[0] or plan.layout.zones
    candidates = candidate_sets(plan, usable, requests)
    wishes = [requests]
    if policy is Policy.NUMERIC and covers(total(free.values()), requests):
        # What is not aligned may spill into other zones.
        wishes.append({name: n for name, n in requests.items() if name in plan.aligned})
    for wanted in wishes:
        for zone_set in candidates:
            if covers(pooled(free, zone_set), wanted):
                return zone_set
    return ()


def _fewest(zones: Sequence[Zone], resource: str, amount: int) -> int:
    largest_first = sorted((zone.capacity.get(resource, 0) for zone in zones), reverse=True)
    return 1 + sum(capacity < amount for capacity in accumulate(largest_first))


def _distance(zones: Sequence[Zone]) -> int:
    return sum(a.costs.get(b.id, _UNKNOWN_DISTANCE) for a in zones for b in zones)


def _lower(lowest: Free, level: Free) -> None:
    for zone, amounts in level.items():
        floor = lowest[zone]
        for name, amount in amounts.items():
            if amount < floor[name]:
                floor[name] = amount
