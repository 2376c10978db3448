"""Requests as they stand on one node, and what can be told of them without a search."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from moorage_builtin.devices.capacity import Amounts
from moorage_builtin.devices.objects import Constraint, DeviceId, Option
from moorage_builtin.devices.pools import Pool
from moorage_builtin.devices.slices import Device


class Candidate(NamedTuple):
    """A device that an option selects, and what the option would consume if it is shared.

    If `fault` is set, trying it is an error. One that is barred can only spoil a request for All.
    """

    device: Device
    pool: Pool
    consumed: Amounts
    fault: str
    is_barred: bool


class Way(NamedTuple):
    """An option on one node, with the claim's constraints that apply to it, by number."""

    option: Option
    candidates: list[Candidate]
    constraints: dict[int, Constraint]

    @property
    def size(self) -> int:
        return len(self.candidates) if self.option.amount is None else self.option.amount


class Need(NamedTuple):
    """One request of the claim with this key."""

    claim: str
    ways: list[Way]


def values_of(device: Device, attribute: str) -> frozenset[Hashable]:
    """The attribute as a set, which for a list has each of its values."""
    kind, value = device.attributes.get(attribute, ("", ()))
    return frozenset((kind, one) for one in (value if isinstance(value, tuple) else [value]))


def in_search_order(needs: list[Need]) -> list[Need]:
    """With several constraints, each one's requests together, so that a misfit shows at once.

    Alternatives keep the order as written, since it says whose preference counts first.
    """
    if len(needs) < 3 or any(len(need.ways) > 1 for need in needs):
        return needs
    ties = [(claim, *list(ways[0].constraints)[-1:]) for claim, ways in needs]
    if len({tie for tie in ties if tie[1:]}) < 2:
        return needs
    return [needs[at] for at in sorted(range(len(needs)), key=lambda at: ties.index(ties[at]))]


def is_hopeless(needs: Sequence[Need]) -> bool:
    """Whether counting shows that there are too few whole devices, or too few that match."""
    if len(needs) < 3 or any(map(_may_raise, (way for need in needs for way in need.ways))):
        return False
    certain = [(claim, ways[0]) for claim, ways in needs if len(ways) == 1 and _is_whole(ways[0])]
    wanted: Counter[frozenset[DeviceId]] = Counter()
    teams: dict[tuple[str, int, Constraint], list[Way]] = {}
    for claim, way in certain:
        wanted[_choice(way)] += way.size
        # One constraint for each request, so that no request is in two teams.
        for number, constraint in [c for c in way.constraints.items() if not c[1].distinct][-1:]:
            teams.setdefault((claim, number, constraint), []).append(way)
    alike: Counter[Hashable] = Counter()
    for (_, _, constraint), team in teams.items():
        shape = constraint.attribute, *((_choice(way), way.size) for way in team)
        alike[shape] += 1
        if alike[shape] > _most_teams(team, constraint):
            return True
    return any(
        sum(count for other, count in wanted.items() if other <= choice) > len(choice)
        for choice in (*wanted, frozenset().union(*wanted))
    )


def _may_raise(way: Way) -> bool:
    is_all = way.option.amount is None
    return (is_all and bool(way.constraints)) or any(one.fault for one in way.candidates)


def _is_whole(way: Way) -> bool:
    return not (way.option.admin_access or any(one.device.is_shared for one in way.candidates))


def _choice(way: Way) -> frozenset[DeviceId]:
    return frozenset(one.device.id for one in way.candidates)


def _most_teams(team: list[Way], constraint: Constraint) -> int:
    """At most how often these requests can be met with matching devices, as GPU and NIC are."""
    have = [
        Counter(v for one in way.candidates for v in values_of(one.device, constraint.attribute))
        for way in team
    ]
    return sum(
        min(count[value] // way.size for count, way in zip(have, team, strict=True))
        for value in have[0]
    )
