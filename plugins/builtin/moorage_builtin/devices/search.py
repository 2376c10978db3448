"""The backtracking search for devices that meet a pod's claims together."""

import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from moorage_builtin.devices.needs import Candidate, Need, Way, is_hopeless, values_of
from moorage_builtin.devices.objects import DeviceId, Option
from moorage_builtin.devices.supply import Supply

MAX_DEVICES_PER_CLAIM = 32
# The clock is read this rarely so that an easy node is still judged when time has run out.
_STEPS_BETWEEN_CHECKS = 256


class AllocationError(Exception):
    """A claim or a class is at fault, so that the attempt fails whatever the other nodes offer."""


class Budget:
    """Time that a pod's attempt may spend, across all nodes, inside `with` blocks; 0 is no limit.

    It is real time, as the scheduler's clock stands still offline during a cycle.
    """

    def __init__(self, seconds: float) -> None:
        self._left = seconds or float("inf")
        self._since = 0.0

    def __enter__(self) -> None:
        self._since = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._left -= time.monotonic() - self._since

    def check(self) -> None:
        if time.monotonic() - self._since > self._left:
            raise TimeoutError


class Pick(NamedTuple):
    claim: str
    option: Option
    candidate: Candidate


Agreed = dict[tuple[str, int], frozenset[Hashable]]
"""By claim and constraint, the values that all the picked devices have or, if distinct, any has."""


class Search:
    """Finds the first solution in the order of needs, options and devices, as upstream does.

    It gets there sooner by trying sets of devices rather than their permutations, only one of
    several devices that nothing can tell apart, and no dead end twice.
    """

    def __init__(self, needs: Sequence[Need], supply: Supply, budget: Budget):
        self._needs = needs
        self._supply = supply
        self._budget = budget
        self._picks: list[Pick] = []
        self._steps = 0
        self._traits: dict[DeviceId, Hashable] = {}
        self._dead_ends: set[Hashable] = set()

    def run(self) -> list[Pick] | None:
        """Raises AllocationError, or TimeoutError."""
        with self._budget:
            return None if is_hopeless(self._needs) else self._solve()

    def _solve(self) -> list[Pick] | None:
        # A stack of generators, since 32 requests in each of many claims would overflow Python's.
        stack: list[Iterator[Agreed]] = [iter([{}])]
        while stack:
            agreed = next(stack[-1], None)
            if agreed is None:
                stack.pop()
            elif len(stack) > len(self._needs):
                return self._picks
            else:
                stack.append(self._meet(len(stack) - 1, agreed))
        return None

    def _meet(self, number: int, agreed: Agreed) -> Iterator[Agreed]:
        """Yield once for each way to meet the need, with its devices in `_picks`."""
        if self._dead_ends and self._position(number, agreed) in self._dead_ends:
            return
        claim, ways = self._needs[number]
        room = MAX_DEVICES_PER_CLAIM - sum(pick.claim == claim for pick in self._picks)
        for way in ways:
            self._step()
            if not 0 < way.size <= room:
                continue
            usable = self._usable(claim, way)
            if way.option.amount is None:
                yield from self._pick_all(claim, way, usable, agreed)
            else:
                for candidate in usable if len(usable) < way.size else ():
                    _raise_fault(candidate)
                yield from self._pick(claim, way, usable, way.size, agreed)
        self._dead_ends.add(self._position(number, agreed))

    def _position(self, number: int, agreed: Agreed) -> Hashable:
        """All that decides whether the needs from this one on can be met."""
        picked = Counter((c, one.device.id, one.consumed) for c, _, one in self._picks)
        ahead = {(c, n) for c, ways in self._needs[number:] for w in ways for n in w.constraints}
        values = frozenset(item for item in agreed.items() if item[0] in ahead)
        return number, frozenset(picked.items()), values

    def _usable(self, claim: str, way: Way) -> list[Candidate]:
        is_admin = way.option.admin_access
        picked = {one.device.id for c, _, one in self._picks if c == claim or not is_admin}
        return [
            one for one in way.candidates if one.device.is_shared or one.device.id not in picked
        ]

    def _pick(
        self, claim: str, way: Way, usable: list[Candidate], count: int, agreed: Agreed
    ) -> Iterator[Agreed]:
        if not count:
            yield agreed
            return
        tried: set[Hashable] = set()
        for at in range(len(usable) - count + 1):
            self._step()
            candidate = usable[at]
            _raise_fault(candidate)
            if tried and self._traits_of(candidate) in tried:
                continue
            with_it = _agree(agreed, claim, way, candidate)
            if with_it is not None and self._take(claim, way, candidate):
                yield from self._pick(claim, way, usable[at + 1 :], count - 1, with_it)
                self._give_back()
                tried.add(self._traits_of(candidate))

    def _pick_all(
        self, claim: str, way: Way, usable: list[Candidate], agreed: Agreed
    ) -> Iterator[Agreed]:
        before = len(self._picks)
        for candidate in way.candidates:
            if (
                candidate.is_barred
                or candidate not in usable
                or not self._take(claim, way, candidate)
            ):
                break
            with_it = _agree(agreed, claim, way, candidate)
            if with_it is None:
                raise AllocationError(
                    f"claim {claim}, request {way.option.name.rpartition('/')[2]}: cannot add "
                    f"device {candidate.device.id} because a claim constraint "
                    "would not be satisfied"
                )
            agreed = with_it
        else:
            yield agreed
        while len(self._picks) > before:
            self._give_back()

    def _take(self, claim: str, way: Way, candidate: Candidate) -> bool:
        if fits := self._supply.take(candidate):
            self._picks.append(Pick(claim, way.option, candidate))
        return fits

    def _give_back(self) -> None:
        self._picks.pop()
        self._supply.give_back()

    def _traits_of(self, candidate: Candidate) -> Hashable:
        """All that the search reads of a device: devices with equal traits are interchangeable."""
        if not self._traits:
            traits: dict[DeviceId, list[Hashable]] = {}
            for number, way in enumerate(way for need in self._needs for way in need.ways):
                for device, _, *rest in way.candidates:
                    values = [device.attributes.get(c.attribute) for c in way.constraints.values()]
                    traits.setdefault(device.id, []).append((number, *rest, *values))
            self._traits = {device: tuple(known) for device, known in traits.items()}
        return self._traits[candidate.device.id], self._supply.traits(candidate)

    def _step(self) -> None:
        self._steps += 1
        if not self._steps % _STEPS_BETWEEN_CHECKS:
            self._budget.check()


def _raise_fault(candidate: Candidate) -> None:
    if candidate.fault:
        raise AllocationError(candidate.fault)


def _agree(agreed: Agreed, claim: str, way: Way, candidate: Candidate) -> Agreed | None:
    """`agreed` with the device added, or None if a constraint refuses it."""
    for number, constraint in way.constraints.items():
        values = values_of(candidate.device, constraint.attribute)
        before = agreed.get((claim, number))
        if values and before and constraint.distinct:
            values = frozenset() if values & before else values | before
        elif before:
            values &= before
        if not values:
            return None
        agreed = agreed | {(claim, number): values}
    return agreed
