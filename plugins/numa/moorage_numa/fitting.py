"""Predicts the zones that a node will give a pod, or why it will give none.

`likeness` must know of all that is read here from a node's zones.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from moorage_numa.demand import Demand
from moorage_numa.plans import (
    Plan,
    Rules,
    Step,
    ZoneSet,
    candidate_sets,
    narrowest_widths,
    plan_for,
    surplus_of,
)
from moorage_numa.zones import (
    MEMORY_SET,
    Amounts,
    Free,
    Policy,
    Room,
    Zone,
    close,
    copy_of,
    covers,
    is_memory,
    join_memory,
    narrowest,
    pooled,
    set_mark,
    take,
    take_each,
    total,
)


class Share(NamedTuple):
    """What a pod has of each zone.

    A kubelet reports what is `shown`. It also keeps what is `unseen` for as long as the pod
    lives, and `passing`, the memory of init containers, until they have run.
    """

    zones: tuple[int, ...]
    shown: Free
    unseen: Free
    passing: Free
    memory_sets: dict[tuple[int, ...], bool]
    """The sets of several zones that serve it memory, and whether a running container has some."""

    def hidden(self, *, starting: bool) -> list[Free]:
        return [self.unseen, self.passing] if starting else [self.unseen]

    def take_hidden(self, free: Free, *, starting: bool) -> None:
        take_each(free, self.hidden(starting=starting))
        for zones, lasts in self.memory_sets.items():
            if lasts or starting:
                join_memory(free, zones)


@lru_cache(maxsize=8192)
def refusal_in(room: Room, demand: Demand, rules: Rules, ordinary: int) -> str:
    """Why the node would reject the pod, or nothing. `ordinary` is as for `place`."""
    plan = plan_for(room.layout, demand, rules)
    if plan is None:
        return ""
    admission = _Admission(plan, room.free, (), ordinary)
    for step in plan.steps:
        chosen = admission.choose(step)
        if not chosen:
            return f"cannot align {step.subject}: {admission.why_not(step)}"
        if step is not plan.steps[-1]:
            admission.give(step, chosen)
    return ""


def place(plan: Plan, free: Free, among: Collection[int] = (), ordinary: int = 0) -> Share | None:
    """The pod's share, from `among` if given. Katalyst keeps `ordinary` CPUs out of bound zones."""
    admission = _Admission(plan, free, among, ordinary)
    chosen: ZoneSet = ()
    for step in plan.steps:
        if not (chosen := admission.choose(step)):
            return None
        admission.give(step, chosen)
    return admission.share(chosen)


def force(plan: Plan, free: Free, zones: Collection[int]) -> None:
    """Charge a pod that does not fit: to these zones, or with none to each zone in full."""
    wanted = total([plan.unchecked, surplus_of(plan.steps), *(step.kept for step in plan.steps)])
    known = [zone for zone in zones if zone in free]
    for group in [known] if known else [[zone] for zone in free]:
        take(free, group, wanted)
        close(free, group, plan.closes)


def _busy_zones(plan: Plan, free: Free) -> dict[int, str]:
    """The zones that an exclusive pod cannot have, and why."""
    return {
        zone.id: f"{name} already in use"
        for name in reversed(plan.closes)
        for zone in plan.layout.zones
        if free[zone.id].get(name, 0) < zone.allocatable.get(name, 0)
    }


class _Admission:
    """One pod's way through a node's managers, a step at a time."""

    def __init__(self, plan: Plan, free: Free, among: Collection[int], ordinary: int) -> None:
        self._plan, self._free = plan, free
        self._room = free
        """What the next step may have: all that is free, and the surplus."""
        self._surplus: Free = {}
        self._shown: Free = {}
        self._used: set[int] = set()
        self._memory_sets: dict[int, ZoneSet] = {}
        self._barred = _busy_zones(plan, free) if plan.closes else {}
        if ordinary and plan.agent:
            self._barred |= self._kept_for(ordinary)
        if among:
            self._barred |= dict.fromkeys(free.keys() - among, "no record")

    def choose(self, step: Step) -> ZoneSet:
        plan, requests = self._plan, step.requests
        if plan.layout.policy is Policy.OTHER:
            usable = [zone for zone in plan.layout.zones if zone.id not in self._barred]
            return narrowest(usable, self._room, requests) or plan.layout.zones
        candidates = self._candidates(step)
        for zone_set in candidates:
            if not self._obstacle(zone_set, requests):
                return zone_set
        essential = self._essential(requests)
        return next((s for s in candidates if not self._obstacle(s, essential)), ())

    def why_not(self, step: Step) -> str:
        layout, requests = self._plan.layout, self._essential(step.requests)
        candidates, fixed = self._candidates(step), self._fixed_zones(step)
        if not candidate_sets(self._plan, step.requests):
            if layout.policy is not Policy.RESTRICTED:
                return "the node has no such set of zones as the pod asks for"
            widths = sorted(narrowest_widths(layout, requests).items())
            needs = " and ".join(f"{name} needs {width}" for name, width in widths)
            return f"{needs} of the zones"
        if not candidates:
            return f"it needs fewer than its init container's {_named(fixed)}"
        obstacles: dict[str, set[int]] = {}
        for zone_set in candidates:
            zones = obstacles.setdefault(self._obstacle(zone_set, requests), set())
            zones.update(zone.id for zone in zone_set)
        width = len(candidates[0])
        where = "in" if width == 1 else f"for a set of {width} in"
        text = " and ".join(f"{what} {where} {_named(zones)}" for what, zones in obstacles.items())
        return f"{text} (fixed by an init container)" if fixed else text

    def give(self, step: Step, chosen: ZoneSet) -> None:
        if self._room is self._free:
            self._room = copy_of(self._free)
            self._surplus = {zone: {} for zone in self._free}
            self._shown = copy_of(self._surplus)
        self._used.update(zone.id for zone in chosen)
        for container in step.containers or [step]:
            for name, amount in container.requests.items():
                self._draw(chosen, name, amount, kept=name in container.kept)
                if is_memory(name) and self._plan.layout.policy is Policy.RESTRICTED:
                    self._memory_sets |= {zone.id: chosen for zone in chosen}

    def share(self, last: ZoneSet) -> Share:
        unseen: Free = {zone: {} for zone in self._surplus}
        passing: Free = {zone: {} for zone in self._surplus}
        for zone, surplus in self._surplus.items():
            for name, amount in surplus.items():
                (passing if is_memory(name) else unseen)[zone][name] = amount
        wide = {tuple(zone.id for zone in s) for s in self._memory_sets.values() if len(s) > 1}
        sets = {ids: any(is_memory(k) for zone in ids for k in self._shown[zone]) for ids in wide}
        if last and self._plan.unchecked:
            room = self._room[last[0].id]
            unseen[last[0].id] |= {
                k: min(n, room.get(k, 0)) for k, n in self._plan.unchecked.items()
            }
        return Share(tuple(sorted(self._used)), self._shown, unseen, passing, sets)

    def _candidates(self, step: Step) -> Sequence[ZoneSet]:
        candidates, wishes = candidate_sets(self._plan, step.requests), self._plan.agent
        if wishes and wishes.binding and not wishes.dedicated:  # The agent spreads shared pods.
            return sorted(candidates, key=lambda zones: -pooled(self._room, zones).get("cpu", 0))
        if self._surplus and (fixed := self._fixed_zones(step)):
            return [zones for zones in candidates if fixed <= {zone.id for zone in zones}]
        return candidates

    def _fixed_zones(self, step: Step) -> set[int]:
        """A container must have every zone with CPUs or devices that it could reuse."""
        return {
            zone
            for zone, surplus in self._surplus.items()
            if any(surplus.get(name) and not is_memory(name) for name in step.requests)
        }

    def _essential(self, requests: Amounts) -> Amounts:
        """Under Numeric, what is not aligned may spill into other zones."""
        if self._plan.layout.policy is Policy.NUMERIC and covers(
            total(self._room.values()), requests
        ):
            return {name: n for name, n in requests.items() if name in self._plan.aligned}
        return requests

    def _obstacle(self, zone_set: ZoneSet, requests: Amounts) -> str:
        for zone in zone_set if self._barred else ():
            if zone.id in self._barred:
                return self._barred[zone.id]
        room = pooled(self._room, zone_set)
        for name, amount in requests.items():
            if room.get(name, 0) < amount:
                return f"too little {name}"
        if (
            self._plan.layout.policy is Policy.RESTRICTED
            and any(map(is_memory, requests))
            and not all(self._may_serve_memory(zone, zone_set) for zone in zone_set)
        ):
            return "memory already in use"
        return ""

    def _may_serve_memory(self, zone: Zone, zone_set: ZoneSet) -> bool:
        """A zone serves memory by itself or as part of one set, never in two ways at once."""
        if zone.id in self._memory_sets:
            return self._memory_sets[zone.id] == zone_set
        if (mark := self._free[zone.id].get(MEMORY_SET)) is not None:
            return mark == set_mark(other.id for other in zone_set)
        memory = {name: n for name, n in zone.allocatable.items() if is_memory(name)}
        return len(zone_set) == 1 or covers(self._free[zone.id], memory)

    def _draw(self, chosen: ZoneSet, name: str, amount: int, *, kept: bool) -> None:
        """In each zone, what an init container had is used first."""
        for zone in self._drawing_order(chosen, name, amount):
            room, surplus, shown = self._room[zone], self._surplus[zone], self._shown[zone]
            drawn = min(amount, room.get(name, 0))
            amount -= drawn
            if drawn and kept:
                room[name] -= drawn
                shown[name] = shown.get(name, 0) + drawn
                surplus[name] = max(0, surplus.get(name, 0) - drawn)
            elif drawn:
                surplus[name] = max(surplus.get(name, 0), drawn)

    def _drawing_order(self, chosen: ZoneSet, name: str, amount: int) -> list[int]:
        """Memory comes from the lowest zones; the rest from idle ones, then from the fullest."""
        order = [zone.id for zone in chosen]
        if len(chosen) > 1 and not is_memory(name):
            whole = []
            for zone in chosen:
                size = zone.capacity.get(name, 0)
                if self._room[zone.id].get(name, 0) == size <= amount:
                    whole.append(zone.id)
                    amount -= size
            order.sort(key=lambda zone: (zone not in whole, self._room[zone].get(name, 0)))
        return order + [zone for zone in self._room if zone not in order]

    def _kept_for(self, ordinary: int) -> dict[int, str]:
        """The unbound zones without which the others would be too small for ordinary pods."""
        unbound = {
            zone.id: cpu
            for zone in self._plan.layout.zones
            if (cpu := self._free[zone.id].get("cpu", 0)) >= zone.allocatable.get("cpu", 0)
        }
        spare = sum(unbound.values()) - ordinary
        return {zone: "cpu kept for unbound pods" for zone, cpu in unbound.items() if cpu > spare}


def _named(zones: Iterable[int]) -> str:
    numbers = ",".join(map(str, sorted(zones)))
    return f"zones {numbers}" if "," in numbers else f"zone {numbers}"
