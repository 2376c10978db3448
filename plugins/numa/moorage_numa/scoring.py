"""The four scoring strategies, with scheduler-plugins' arithmetic."""

from functools import lru_cache

from moorage import MAX_SCORE
from moorage_numa.args import ScoringStrategy
from moorage_numa.demand import Demand
from moorage_numa.fitting import busy_zones
from moorage_numa.plans import Plan, Rules, candidate_sets, plan_for
from moorage_numa.zones import Amounts, Free, Policy, Room, copy_of, narrowest, pooled, take


@lru_cache(maxsize=8192)
def score_in(room: Room, demand: Demand, rules: Rules, strategy: ScoringStrategy) -> int | None:
    """None if the node leaves this pod alone."""
    layout = room.layout
    plan = plan_for(layout, demand, rules)
    if plan is None:
        return None
    if strategy.type == "LeastNUMANodes":
        return _least_zones(plan, room.free)
    if layout.policy in (Policy.OTHER, Policy.RESTRICTED):
        return 0
    parts = [demand.requests] if layout.pod_scope else [c.requests for c in demand.containers]
    if plan.agent:
        parts = [{name: n for name, n in part.items() if name in plan.aligned} for part in parts]
    return sum(_worst_zone(plan, room.free, part, strategy) for part in parts) // len(parts)


def _least_zones(plan: Plan, free: Free) -> int:
    busy, left = busy_zones(plan, free), copy_of(free)
    zones = [zone for zone in plan.layout.zones if zone.id not in busy]
    widest, nearest = 0, True
    for step in plan.steps:
        chosen, is_nearest = narrowest(zones, left, step.requests)
        if not chosen:
            return 0
        widest, nearest = max(widest, len(chosen)), nearest and is_nearest
        take(left, [zone.id for zone in chosen], step.kept)
    per_zone = MAX_SCORE // plan.layout.max_zones
    bonus = per_zone // 2 if widest and nearest else 0
    return max(0, MAX_SCORE - widest * per_zone + bonus)


def _worst_zone(plan: Plan, free: Free, requests: Amounts, strategy: ScoringStrategy) -> int:
    """The node picks the zone, so expect the worst of those that score at all."""
    if not requests:
        return 0
    rate = _balance if strategy.type == "BalancedAllocation" else _allocation
    busy = busy_zones(plan, free) if plan.closes else None
    scores = [
        rate(requests, pooled(free, zone_set), strategy)
        for zone_set in candidate_sets(plan, requests)
        if not busy or all(zone.id not in busy for zone in zone_set)
    ]
    return min(filter(None, scores), default=0)


def _allocation(requests: Amounts, free: Amounts, strategy: ScoringStrategy) -> int:
    points = weights = 0
    for name, amount in requests.items():
        weight, room = strategy.weight_of(name), free.get(name, 0)
        weights += weight
        if room and amount <= room:
            asked, room = _whole(name, amount), _whole(name, room)
            share = asked if strategy.type == "MostAllocated" else room - asked
            points += share * MAX_SCORE // room * weight
    return points // weights


def _balance(requests: Amounts, free: Amounts, _: ScoringStrategy) -> int:
    shares = [
        _whole(name, amount) / _whole(name, free[name]) if free.get(name) else 1.0
        for name, amount in requests.items()
    ]
    if max(shares) > 1:
        return 0
    mean = sum(shares) / len(shares)
    variance = sum((share - mean) ** 2 for share in shares) / max(1, len(shares) - 1)
    return int((1 - variance) * MAX_SCORE)


def _whole(resource: str, amount: int) -> int:
    """Scores count whole CPUs, rounded up."""
    return -(-amount // 1000) if resource == "cpu" else amount
