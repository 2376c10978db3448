"""Tells which nodes `fitting` must judge alike, so that it is asked about one of each sort.

It only ever compares what zones have with sums of the pod's requests, so a zone is described by
how many of those sums it reaches.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from moorage import Column, Mask
from moorage_numa.columns import Rooms
from moorage_numa.demand import ordinary_cpu
from moorage_numa.plans import Plan, ZoneSet, candidate_sets
from moorage_numa.zones import MEMORY_SET, Policy, Zone, is_memory, total

_MOST_SUMS = 1024


def likenesses(rooms: Rooms, plan: Plan | None) -> Iterator[tuple[Rooms, list[Column]]]:
    """The nodes in parts, each with the integer columns that tell its nodes apart."""
    if plan is None or plan.layout.policy is Policy.OTHER or rooms.book.report.problem:
        yield rooms, []
    else:
        for some, own in rooms.by_candidates(plan, [step.requests for step in plan.steps]):
            yield some, _traits(some, own)


def _traits(rooms: Rooms, plan: Plan) -> list[Column]:
    steps = plan.steps
    by_step = [list(candidate_sets(plan, step.requests)) for step in steps]
    # What a container leaves of several zones depends on their very amounts.
    if any(len(s) > 1 for sets in by_step[:-1] for s in sets):
        return [rooms.positions]
    sets = list({tuple(zone.id for zone in s): s for each in by_step for s in each}.values())
    asked = total(step.requests for step in steps)
    sums = {name: _sums(plan, name) for name in asked}
    bars = {zone.id: _bars(rooms, plan, zone) for zone in plan.layout.zones}
    _add_kept_for_unbound(rooms, plan, bars)

    def reached(zones: Sequence[Zone]) -> list[Column]:
        return [_rank(rooms.pooled(rooms.free, zones, name), sums[name]) for name in asked]

    traits = _agents_traits(rooms, plan, sets)
    if plan.layout.policy is Policy.NUMERIC:
        traits += reached(plan.layout.zones)
    # No container gets past a set with room for the whole pod, so the later ones do not matter.
    in_doubt = np.ones(len(rooms), bool)
    for zone_set in sets:
        barred = [bar for zone in zone_set for bar in bars[zone.id]]
        if len(zone_set) > 1 and plan.layout.policy is Policy.RESTRICTED:
            memory = list(filter(is_memory, plan.layout.resources))
            barred += [rooms.in_use(zone, name) for zone in zone_set for name in memory]
        traits += [trait * in_doubt for trait in (*reached(zone_set), *barred)]
        if all(each == sets for each in by_step):
            in_doubt &= ~rooms.covers(rooms.free, zone_set, asked) | np.any(barred, axis=0)
    if any(step.kept != step.requests for step in steps[:-1]):
        return traits
    # With no init container to fix its zone, the pod is then sure to fit.
    return [in_doubt, *(trait * in_doubt for trait in traits)]


def _sums(plan: Plan, name: str) -> list[int] | None:
    """None if they are too many to list."""
    sums = {0}
    for step in plan.steps:
        sums |= {earlier + step.requests.get(name, 0) for earlier in sums}
        if len(sums) > _MOST_SUMS:
            return None
    return sorted(sums)


def _rank(amounts: Column, sums: list[int] | None) -> Column:
    return np.searchsorted(sums or np.unique(amounts), amounts, "right")


def _bars(rooms: Rooms, plan: Plan, zone: Zone) -> list[Column]:
    """What may keep the pod out of a zone that has room; 0 where it does not."""
    bars: list[Column] = [rooms.in_use(zone, name) for name in plan.closes]
    if plan.layout.policy is Policy.RESTRICTED:
        bars.append(rooms.free(zone.id, MEMORY_SET).astype(np.int64))
    return bars


def _add_kept_for_unbound(rooms: Rooms, plan: Plan, bars: dict[int, list[Column]]) -> None:
    if not (plan.agent and plan.agent.binding):
        return
    zones = plan.layout.zones
    ordinary = rooms.nodes.column(ordinary_cpu, dtype=object, reads_pods=True)
    unbound: list[Mask] = [~rooms.in_use(zone, "cpu") for zone in zones]
    cpu = [rooms.free(zone.id, "cpu") for zone in zones]
    spare = sum(n * is_unbound for n, is_unbound in zip(cpu, unbound, strict=True))
    for zone, n, is_unbound in zip(zones, cpu, unbound, strict=True):
        bars[zone.id].append(is_unbound & (ordinary > spare - n))


def _agents_traits(rooms: Rooms, plan: Plan, sets: Sequence[ZoneSet]) -> list[Column]:
    """A refusal names the zones in the order in which they were tried."""
    if not (sets and plan.agent and plan.agent.binding and not plan.agent.dedicated):
        return []
    cpu = np.array([rooms.pooled(rooms.free, zone_set, "cpu") for zone_set in sets])
    return list(np.argsort(-cpu, axis=0, kind="stable"))
