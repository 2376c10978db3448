"""The backtracking search for devices that meet a pod's claims together."""

import time
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from moorage_builtin.devices.objects import Device, DeviceId, Option, Slice

MAX_DEVICES_PER_CLAIM = 32
# The clock is read this rarely so that an easy node is still judged when time has run out.
_STEPS_BETWEEN_CHECKS = 256


class AllocationError(Exception):
    """A claim or a pool is at fault, so that the attempt fails whatever the other nodes offer."""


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


class Candidate(NamedTuple):
    """A device that an option selects. If `fault` is set, trying it is an error."""

    device: Device
    source: Slice
    fault: str = ""


class Way(NamedTuple):
    """An option on one node, and in `then` anything that must be met along with it.

    `attributes` must be equal, by constraint number, across a claim.
    """

    option: Option
    candidates: list[Candidate]
    attributes: dict[int, str]
    then: "Way | None" = None

    @property
    def size(self) -> int:
        return len(self.candidates) if self.option.amount is None else self.option.amount


class Need(NamedTuple):
    """One request of the claim with this key."""

    claim: str
    ways: list[Way]


class Pick(NamedTuple):
    claim: str
    option: Option
    candidate: Candidate


Agreed = dict[tuple[str, int], Any]
"""By claim and constraint, the attribute value that the devices picked so far have."""


class Search:
    """Finds the first solution in the order of requests, options and devices, as upstream does.

    It gets there sooner by trying sets of devices rather than their permutations, and only one
    of several devices that no request or constraint can tell apart.
    """

    def __init__(self, needs: Sequence[Need], taken: Container[DeviceId], budget: Budget):
        self._needs = needs
        self._taken = taken
        self._budget = budget
        self._picks: list[Pick] = []
        self._steps = 0
        self._traits: dict[DeviceId, Hashable] = {}

    def run(self) -> list[Pick] | None:
        """Raises AllocationError, or TimeoutError."""
        with self._budget:
            return self._solve()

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
                stack.append(self._meet(self._needs[len(stack) - 1], agreed))
        return None

    def _meet(self, need: Need, agreed: Agreed) -> Iterator[Agreed]:
        """Yield once for each way to meet the request, with its devices in `_picks`."""
        room = MAX_DEVICES_PER_CLAIM - sum(pick.claim == need.claim for pick in self._picks)
        for way in need.ways:
            self._step()
            if not 0 < way.size <= room:
                continue
            usable = self._usable(need.claim, way)
            if way.option.amount is None:
                yield from self._pick_all(need.claim, way, usable, agreed)
            else:
                for candidate in usable if len(usable) < way.size else ():
                    _raise_fault(candidate)
                for so_far in self._pick(need.claim, way, usable, way.size, agreed):
                    yield from (
                        self._meet(Need(need.claim, [way.then]), so_far) if way.then else [so_far]
                    )

    def _usable(self, claim: str, way: Way) -> list[Candidate]:
        if way.option.admin_access:
            picked = {pick.candidate.device.id for pick in self._picks if pick.claim == claim}
            return [one for one in way.candidates if one.device.id not in picked]
        picked = {pick.candidate.device.id for pick in self._picks}
        return [
            one
            for one in way.candidates
            if one.device.id not in self._taken and one.device.id not in picked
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
            if (with_it := _agree(agreed, claim, way, candidate.device)) is not None:
                self._picks.append(Pick(claim, way.option, candidate))
                yield from self._pick(claim, way, usable[at + 1 :], count - 1, with_it)
                self._picks.pop()
                tried.add(self._traits_of(candidate))

    def _pick_all(
        self, claim: str, way: Way, usable: list[Candidate], agreed: Agreed
    ) -> Iterator[Agreed]:
        for candidate in way.candidates:
            if candidate not in usable or candidate.device.unsupported:
                return
            with_it = _agree(agreed, claim, way, candidate.device)
            if with_it is None:
                raise AllocationError(
                    f"claim {claim}, request {way.option.name.rpartition('/')[2]}: cannot add "
                    f"device {candidate.device.id} because a claim constraint "
                    "would not be satisfied"
                )
            agreed = with_it
        self._picks += [Pick(claim, way.option, candidate) for candidate in usable]
        yield agreed
        del self._picks[-len(usable) :]

    def _traits_of(self, candidate: Candidate) -> Hashable:
        """All that the search reads of a device: devices with equal traits are interchangeable."""
        if not self._traits:
            traits: dict[DeviceId, list[Hashable]] = {}
            ways = [way for need in self._needs for way in need.ways]
            for number, way in enumerate(ways + [way.then for way in ways if way.then]):
                for device, _, fault in way.candidates:
                    values = map(device.attributes.get, way.attributes.values())
                    known = traits.setdefault(device.id, [device.id in self._taken])
                    known.append((number, fault, *values))
            self._traits = {device: tuple(known) for device, known in traits.items()}
        return self._traits[candidate.device.id]

    def _step(self) -> None:
        self._steps += 1
        if not self._steps % _STEPS_BETWEEN_CHECKS:
            self._budget.check()


def _raise_fault(candidate: Candidate) -> None:
    if candidate.fault:
        raise AllocationError(candidate.fault)


def _agree(agreed: Agreed, claim: str, way: Way, device: Device) -> Agreed | None:
    """`agreed` with the device added, or None if a constraint refuses it."""
    for number, name in way.attributes.items():
        value = device.attributes.get(name)
        if value is None or agreed.get((claim, number), value) != value:
            return None
        agreed = agreed | {(claim, number): value}
    return agreed
