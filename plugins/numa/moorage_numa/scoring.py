"""The four scoring strategies, with scheduler-plugins' arithmetic, for many nodes at once."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np

from moorage import MAX_SCORE, Column
from moorage_numa.args import ScoringStrategy
from moorage_numa.columns import Rooms
from moorage_numa.demand import Demand
from moorage_numa.plans import Plan, ZoneSet, candidate_sets
from moorage_numa.zones import EXACT_LIMIT, Amounts, Policy, nearest_first

N = TypeVar("N", int, Column)


def scores_in(
    rooms: Rooms, plan: Plan, demand: Demand, strategy: ScoringStrategy
) -> Iterator[tuple[Rooms, Column | int]]:
    """The nodes in parts, each with its scores."""
    layout = plan.layout
    if strategy.type == "LeastNUMANodes":
        for some in rooms.split(rooms.is_busy(zone, plan) for zone in layout.singles):
            yield some, _least_zones(some, plan)
    elif layout.policy in (Policy.OTHER, Policy.RESTRICTED):
        yield rooms, 0
    else:
        parts = [demand.requests] if layout.pod_scope else [c.requests for c in demand.containers]
        if plan.agent:
            parts = [{k: n for k, n in part.items() if k in plan.aligned} for part in parts]
        for some, own in rooms.by_candidates(plan, parts):
            points = sum(_worst_zone(some, own, part, strategy) for part in parts if part)
            yield some, points // len(parts)


def _least_zones(rooms: Rooms, plan: Plan) -> Column:
    """The nodes agree on which zones are busy."""
    zones = [zone for zone in plan.layout.zones if not rooms.is_busy([zone], plan)[0]]
    drawn_on: dict[tuple[int, str], Column] = {}

    def left(zone: int, name: str) -> Column:
        return drawn_on.get((zone, name), rooms.free(zone, name))

    widest = np.zeros(len(rooms), np.int64)
    fits, nearest = np.ones((2, len(rooms)), bool)
    for step in plan.steps:
        fits &= rooms.covers(left, zones, step.requests) & bool(zones)
        unplaced = fits.copy()
        for zone_set, is_nearest in nearest_first(zones):
            if not (here := unplaced & rooms.covers(left, zone_set, step.requests)).any():
                continue
            widest = np.maximum(widest, here * len(zone_set))
            nearest &= ~here | is_nearest
            for name, amount in step.kept.items():
                owed: Column | int = amount
                for zone in zone_set:
                    drawn = np.minimum(left(zone.id, name), owed) * here
                    drawn_on[zone.id, name], owed = left(zone.id, name) - drawn, owed - drawn
            if not (unplaced := unplaced & ~here).any():
                break
        if not fits.any():
            break
    per_zone = MAX_SCORE // plan.layout.max_zones
    bonus = ((widest > 0) & nearest) * (per_zone // 2)
    scores: Column = np.maximum(0, MAX_SCORE - widest * per_zone + bonus) * fits
    return scores


def _worst_zone(rooms: Rooms, plan: Plan, requests: Amounts, strategy: ScoringStrategy) -> Column:
    """The node picks the zone, so expect the worst of those that score at all."""
    rate = _balance if strategy.type == "BalancedAllocation" else _allocation
    worst = np.full(len(rooms), MAX_SCORE + 1)
    for zone_set in candidate_sets(plan, requests):
        scores = rate(rooms, zone_set, requests, strategy).astype(np.int64, copy=False)
        worst = np.where(
            (scores > 0) & (scores < worst) & ~rooms.is_busy(zone_set, plan), scores, worst
        )
    return np.where(worst > MAX_SCORE, 0, worst)


def _allocation(
    rooms: Rooms, zones: ZoneSet, requests: Amounts, strategy: ScoringStrategy
) -> Column:
    weights = sum(map(strategy.weight_of, requests))
    points = np.zeros(len(rooms), np.int64 if weights < EXACT_LIMIT else object)
    for name, amount in requests.items():
        free = rooms.pooled(rooms.free, zones, name)
        asked, room = _whole(name, amount), np.maximum(_whole(name, free), 1)
        share = asked if strategy.type == "MostAllocated" else room - asked
        percent = share * MAX_SCORE // room * (free >= max(amount, 1))
        points += percent.astype(points.dtype, copy=False) * strategy.weight_of(name)
    return points // weights


def _balance(rooms: Rooms, zones: ZoneSet, requests: Amounts, _: ScoringStrategy) -> Column:
    shares = []
    for name, amount in requests.items():
        room = _whole(name, rooms.pooled(rooms.free, zones, name))
        shares.append(np.where(room > 0, _whole(name, amount) / np.maximum(room, 1), 1.0))
    mean = sum(shares) / len(shares)
    variance = sum((share - mean) ** 2 for share in shares) / max(1, len(shares) - 1)
    return np.where(np.max(shares, axis=0) > 1, 0, (1 - variance) * MAX_SCORE)


def _whole(resource: str, amount: N) -> N:
    """Scores count whole CPUs, rounded up."""
    return -(-amount // 1000) if resource == "cpu" else amount
