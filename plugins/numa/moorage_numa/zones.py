"""The one model of NUMA zones that both kinds of report are read into."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import combinations, islice
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from moorage import Obj

Amounts = Mapping[str, int]
"""By resource name, in the units of `Pod.requests`."""

Free = dict[int, dict[str, int]]
"""What is left in each zone, by zone number."""

MEMORY_SET = "memory-set"
"""In `Free`, not an amount: the `set_mark` of the zones that serve memory only together."""

DEFAULT_MAX_ZONES = 8

EXACT_LIMIT = 2**53
"""Below this, an amount is exact as a float, and 100 times it fits in an int64."""

# Every set of up to 12 zones is tried. Larger machines would otherwise stall the queue.
_MAX_SETS_OF_ONE_SIZE = 1000
_UNKNOWN_DISTANCE = 255


class Policy(Enum):
    SINGLE = "single-numa-node"
    RESTRICTED = "restricted"
    NUMERIC = "numeric"
    OTHER = "other"
    """`none` or `best-effort`, under which no pod is filtered."""


class Zone(NamedTuple):
    id: int
    socket: str
    capacity: Amounts
    allocatable: Amounts
    costs: Mapping[int, int]


@dataclass(frozen=True, eq=False)
class Layout:
    """What does not change as pods come and go. `zones` are in ascending order."""

    katalyst: bool
    policy: Policy = Policy.SINGLE
    pod_scope: bool = False
    max_zones: int = DEFAULT_MAX_ZONES
    zones: tuple[Zone, ...] = ()

    @cached_property
    def listed(self) -> frozenset[str]:
        """The resources that the node aligns. Of one whose manager is off, no zone has any."""
        return frozenset(name for zone in self.zones for name, n in zone.allocatable.items() if n)

    @cached_property
    def singles(self) -> tuple[tuple[Zone], ...]:
        return tuple((zone,) for zone in self.zones)

    @cached_property
    def by_id(self) -> Mapping[int, Zone]:
        return {zone.id: zone for zone in self.zones}

    @cached_property
    def resources(self) -> frozenset[str]:
        return frozenset(name for zone in self.zones for name in zone.capacity)

    @cached_property
    def is_huge(self) -> bool:
        sizes = (sizes for zone in self.zones for sizes in (zone.capacity, zone.allocatable))
        return max(total(sizes).values(), default=0) >= EXACT_LIMIT

    @property
    def kind(self) -> Hashable:
        """All but the zones' sizes, which differ a little even between machines of one model."""
        zones = [(zone.id, zone.socket, frozenset(zone.costs.items())) for zone in self.zones]
        settings = self.policy, self.pod_scope, self.max_zones
        return *settings, self.listed, self.resources, self.is_huge, *zones

    def interned(self) -> "Layout":
        return _LAYOUTS.setdefault(msgspec.json.encode(self), self)


@dataclass(frozen=True, eq=False)
class Room:
    """A node's zones with every charge taken off. Never changed once made."""

    layout: Layout
    free: Free

    def interned(self) -> "Room":
        return _ROOMS.setdefault((self.layout, msgspec.json.encode(self.free)), self)


# Nodes that are alike share one object, so an answer that is cached for one serves them all.
_LAYOUTS: WeakValueDictionary[bytes, Layout] = WeakValueDictionary()
_ROOMS: WeakValueDictionary[tuple[Layout, bytes], Room] = WeakValueDictionary()


@dataclass(frozen=True, slots=True)
class Report:
    """One NodeResourceTopology or CustomNodeResource. With a `problem` it has no zones."""

    node_name: str
    reference: Obj
    layout: Layout
    problem: str = ""
    available: Free = field(default_factory=dict)
    version: str = ""
    fingerprint: str = ""
    allocations: Mapping[str, Free] = field(default_factory=dict)
    """What each pod was given, by UID. `available` does not have these taken off."""


def is_memory(resource: str) -> bool:
    return resource == "memory" or resource.startswith("hugepages-")


def copy_of(free: Free) -> Free:
    return {zone: amounts.copy() for zone, amounts in free.items()}


def total(parts: Iterable[Amounts]) -> dict[str, int]:
    summed: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            summed[name] = summed.get(name, 0) + amount
    return summed


def covers(room: Amounts, wanted: Amounts) -> bool:
    for name, amount in wanted.items():
        if room.get(name, 0) < amount:
            return False
    return True


def take(free: Free, zones: Iterable[int], wanted: Amounts) -> None:
    """Draw on the zones in turn, emptying each before the next. What none has is left owing."""
    owed = dict(wanted)
    for zone in zones:
        left = free[zone]
        for name in owed.keys() & left.keys():
            drawn = min(owed[name], left[name])
            left[name] -= drawn
            owed[name] -= drawn


def take_each(free: Free, parts: Iterable[Free]) -> None:
    for part in parts:
        for zone, amounts in part.items():
            take(free, [zone], amounts)


def covers_each(free: Free, parts: Sequence[Free]) -> bool:
    return all(covers(free[zone], total(part.get(zone, {}) for part in parts)) for zone in free)


def close(free: Free, zones: Iterable[int], resources: Sequence[str]) -> None:
    for zone in zones:
        free[zone].update({name: 0 for name in resources if name in free[zone]})


def set_mark(zones: Iterable[int]) -> int:
    return hash(frozenset(zones))


def join_memory(free: Free, zones: Sequence[int]) -> None:
    for zone in zones:
        free[zone][MEMORY_SET] = set_mark(zones)


def sets_of(zones: Sequence[Zone], size: int) -> Iterator[tuple[Zone, ...]]:
    """Sets of `size` zones, the lowest-numbered first."""
    return islice(combinations(zones, size), _MAX_SETS_OF_ONE_SIZE)


def pooled(free: Free, zones: Sequence[Zone]) -> Amounts:
    return free[zones[0].id] if len(zones) == 1 else total(free[zone.id] for zone in zones)


def nearest_first(zones: Sequence[Zone]) -> Iterator[tuple[tuple[Zone, ...], bool]]:
    """Sets by size and then by distance, each with whether no set of its size is nearer."""
    for size in range(1, len(zones) + 1):
        by_distance = sorted(sets_of(zones, size), key=_distance)
        for zone_set in by_distance:
            yield zone_set, _distance(zone_set) == _distance(by_distance[0])


def narrowest(zones: Sequence[Zone], free: Free, requests: Amounts) -> tuple[Zone, ...]:
    """The fewest and nearest zones with room, if any have."""
    if not (zones and covers(pooled(free, zones), requests)):
        return ()
    return next(s for s, _ in nearest_first(zones) if covers(pooled(free, s), requests))


def _distance(zones: Sequence[Zone]) -> int:
    return sum(a.costs.get(b.id, _UNKNOWN_DISTANCE) for a in zones for b in zones)
