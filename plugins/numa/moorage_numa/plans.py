"""What each kind of node aligns for a pod, and which zones its policy allows."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from types import MappingProxyType
from typing import NamedTuple

from moorage_numa.demand import Container, Demand
from moorage_numa.enhancements import Enhancements
from moorage_numa.zones import Amounts, Layout, Policy, Zone, covers, is_memory, sets_of, total

ZoneSet = tuple[Zone, ...]


class Rules(NamedTuple):
    """The arguments of one profile that decide what is aligned."""

    native: bool
    aligned: tuple[str, ...]


class Step(NamedTuple):
    """Requests that the node aligns together: one container's, or the whole pod's.

    `kept` is the part that running containers use. The rest is for init containers. A whole pod's
    `containers` are each served by themselves, from the zones that the pod is given.
    """

    subject: str
    requests: Amounts
    kept: Amounts
    containers: tuple["Step", ...] = ()


class Plan(NamedTuple):
    """How one kind of node treats one kind of pod.

    `closes` names the resources of which an exclusive pod takes all that its zones have. `agent`
    has the pod's wishes if Katalyst's agent picks the zones. `unchecked` is charged beside the
    last step, though the agent does not align it.
    """

    layout: Layout
    steps: tuple[Step, ...]
    aligned: tuple[str, ...]
    closes: tuple[str, ...]
    agent: Enhancements | None = None
    unchecked: Amounts = MappingProxyType({})


@lru_cache(maxsize=4096)
def plan_for(layout: Layout, demand: Demand, rules: Rules) -> Plan | None:
    """None if the node leaves this pod alone."""
    wishes, policy = demand.wishes, layout.policy
    closes = rules.aligned if wishes.exclusive and policy is not Policy.OTHER else ()
    if not layout.katalyst:
        pinned = demand.pinned or (wishes.dedicated and wishes.binding)
        if pinned or demand.scalars:
            return Plan(layout, _kubelet_steps(layout, demand, pinned, closes), (), closes)
    elif rules.native:
        if demand.pinned and policy in (Policy.SINGLE, Policy.RESTRICTED):
            return Plan(layout, _kubelet_steps(layout, demand, pinned=True), (), ())
    elif (
        policy in (Policy.SINGLE, Policy.NUMERIC)
        and not layout.pod_scope
        and (wishes.dedicated or wishes.binding or demand.holds_zones)
    ):
        # The containers of a shared pod have one pool, so the agent judges their sum.
        whole = _as_one([_step(c, c.requests) for c in demand.containers]).requests
        main = _listed(layout, demand.main if wishes.dedicated else whole)
        rest = _listed(layout, {name: n - main.get(name, 0) for name, n in demand.requests.items()})
        steps = (Step("container", main, main),) if main or closes else ()
        return Plan(layout, steps, rules.aligned, closes, wishes, rest)
    return None


def candidate_sets(plan: Plan, requests: Amounts) -> Sequence[ZoneSet]:
    """The zone sets that the policy allows, in the node's order, whether or not they have room."""
    layout, wishes = plan.layout, plan.agent
    if wishes and (wishes.zone_count or (wishes.exclusive and layout.policy is Policy.NUMERIC)):
        return _agents_sets(plan, wishes, requests)
    if layout.policy is Policy.RESTRICTED:
        width, *others = set(narrowest_widths(layout, requests).values()) or {1}
        # A kubelet compares sets as bit masks, so by their highest zones first.
        sets = () if others else sets_of(layout.zones, width)
        return sorted(sets, key=lambda zones: [zone.id for zone in reversed(zones)])
    return layout.singles


def reads_sizes(plan: Plan) -> bool:
    """Whether `candidate_sets` may depend on how large the zones are."""
    return plan.layout.policy is Policy.RESTRICTED or bool(plan.agent and plan.agent.exclusive)


def narrowest_widths(layout: Layout, requests: Amounts) -> dict[str, int]:
    """By resource, the fewest zones of an idle node that could serve it."""
    zones = layout.zones
    widths = {name: _fewest(zones, name, n) for name, n in requests.items() if not is_memory(name)}
    if memory := {name: n for name, n in requests.items() if is_memory(name)}:
        # One manager serves memory and huge pages together, and leaves out what is reserved.
        sizes = range(1, len(zones) + 1)
        sets = (zone_set for size in sizes for zone_set in sets_of(zones, size))
        enough = (s for s in sets if covers(total(zone.allocatable for zone in s), memory))
        widths[" with ".join(sorted(memory))] = len(next(enough, zones))
    return widths


def surplus_of(steps: Sequence[Step]) -> dict[str, int]:
    """What init containers are given, and no later container reuses."""
    surplus: dict[str, int] = {}
    for step in steps:
        for name, amount in step.requests.items():
            surplus[name] = max(surplus.get(name, 0), amount) - step.kept.get(name, 0)
    return {name: amount for name, amount in surplus.items() if amount}


def _kubelet_steps(
    layout: Layout, demand: Demand, pinned: bool, closes: Sequence[str] = ()
) -> tuple[Step, ...]:
    steps = [
        _step(container, _listed(layout, demand.own_part(container, pinned=pinned)))
        for container in demand.containers
    ]
    if layout.pod_scope:
        steps = [_as_one(steps)]
    return tuple([step for step in steps if step.requests] or (steps[-1:] if closes else ()))


def _step(container: Container, requests: Amounts) -> Step:
    return Step(container.role, requests, requests if container.keeps_running else {})


def _as_one(steps: Sequence[Step]) -> Step:
    kept = total(step.kept for step in steps)
    return Step("pod", total([kept, surplus_of(steps)]), kept, tuple(steps))


def _listed(layout: Layout, requests: Amounts) -> Amounts:
    return {name: n for name, n in requests.items() if n > 0 and name in layout.listed}


def _agents_sets(plan: Plan, wishes: Enhancements, requests: Amounts) -> list[ZoneSet]:
    zones = plan.layout.zones
    widths = (_fewest(zones, name, requests[name]) for name in plan.aligned if name in requests)
    size = wishes.zone_count or max(widths, default=1)
    if size > 1 and plan.layout.policy is Policy.SINGLE:
        return []
    if wishes.zone_ids:
        return list(sets_of([zone for zone in zones if zone.id in wishes.zone_ids], size))
    sockets = [zone.socket for zone in zones]
    if size > max(map(sockets.count, sockets), default=0):
        return list(sets_of(zones, size))
    return [
        zone_set
        for socket in dict.fromkeys(sockets)
        for zone_set in sets_of([zone for zone in zones if zone.socket == socket], size)
    ]


def _fewest(zones: Sequence[Zone], resource: str, amount: int) -> int:
    """All of them, if even they are too few."""
    largest_first = sorted((zone.capacity.get(resource, 0) for zone in zones), reverse=True)
    return 1 + sum(capacity < amount for capacity in accumulate(largest_first[:-1]))
