"""Tells on which nodes the search for a pod's devices must end alike, so that it runs once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain, count, repeat
from typing import NamedTuple

from moorage_builtin.devices.cel_reads import Read, reads_of
from moorage_builtin.devices.needs import values_of
from moorage_builtin.devices.objects import Claim, DeviceClass
from moorage_builtin.devices.pools import Offer, Outline, evaluator
from moorage_builtin.devices.slices import Device
from moorage_builtin.devices.stock import Stock
from moorage_builtin.devices.supply import Supply

_METHODS = {"startsWith": str.startswith, "endsWith": str.endswith, "contains": str.__contains__}
_OUTLINES_KEPT_PER_OFFER = 16


class _Interest(NamedTuple):
    """What claims care about in a device. Claims that differ only in their literals share one.

    `used` is None for everything. Only devices that one of `drivers` picks matter, if it has any.
    """

    used: tuple[Read, ...] | None
    tested: tuple[str, ...]
    constrained: tuple[str, ...]
    drivers: frozenset[str]
    sees_taken: bool


class Likeness:
    """For one pod's claims. Whatever the allocator reads of a device must be in its outline."""

    def __init__(self, claims: Sequence[Claim], classes: Mapping[str, DeviceClass], stock: Stock):
        options = [one for c in claims for request in c.demand.requests for one in request]
        selectors = [(*classes[one.class_name].selectors, *one.selectors) for one in options]
        reads = [reads_of(expression) for expression in set(chain(*selectors))]
        tests = {test for one in reads if one for test in one.tests}
        used = {read for one in reads if one for read in one.used}
        firsts = frozenset(each[0] for each in selectors if each)
        by_driver = all(selectors) and all(map(_reads_no_values, firsts))
        self._interest = _Interest(
            used=None if None in reads else tuple(sorted(used)),
            tested=tuple(sorted({test.attribute for test in tests})),
            constrained=tuple(
                sorted({c.attribute for one in claims for c in one.demand.constraints})
            ),
            drivers=firsts if by_driver else frozenset(),
            sees_taken=any(one.admin_access or one.amount is None for one in options),
        )
        self._equals = {test.literal: test.literal for test in tests if not test.method}.get
        self._methods = [
            (self._interest.tested.index(test.attribute), _METHODS[test.method], test.literal)
            for test in tests
            if test.method
        ]
        self._stock, self._supply = stock, Supply(stock.uses)
        self._unlike_the_real = stock.changed_pools()
        self._of_offer: dict[Offer, tuple[int, Sequence[Hashable]]] = {}
        self._sorts: dict[Hashable, int] = {}

    def of(self, offers: Iterable[Offer]) -> int:
        """A number for a node with these offers."""
        described = [self._of_offer.get(offer) or self._describe(offer) for offer in offers]
        sort = [number for number, _ in described]
        if self._interest.constrained:
            # Constraints care which devices have a value in common, not what it is.
            firsts: dict[Hashable, int] = {}
            sort += [-1, *map(firsts.setdefault, chain(*(v for _, v in described)), count())]
        return self._number(tuple(sort))

    def _number(self, sort: Hashable) -> int:
        return self._sorts.setdefault(sort, len(self._sorts))

    def _describe(self, offer: Offer) -> tuple[int, Sequence[Hashable]]:
        kept = {} if offer.pool.name in self._unlike_the_real else offer.outlines
        outline = kept.get(self._interest)
        if outline is None:
            if len(kept) >= _OUTLINES_KEPT_PER_OFFER:
                kept.clear()
            outline = kept[self._interest] = self._outline(offer)
        shape, texts, values = outline
        sort: list[Hashable] = [shape, *map(self._equals, chain(*texts))]
        for at, method, literal in self._methods:
            sort += map(method, texts[at], repeat(literal))
        described = self._of_offer[offer] = self._number(tuple(sort)), values
        return described

    def _outline(self, offer: Offer) -> Outline:
        interest, pool = self._interest, offer.pool
        devices = list(filter(self._matters, offer.devices))
        values = [values_of(one, name) for one in devices for name in interest.constrained]
        shape = (
            pool.flaw and (pool.name, pool.flaw),
            self._supply.counters(pool) if devices else None,
            list(map(self._traits, devices)),
            list(map(len, values)),
        )
        texts = [[_text(one, name) or "" for one in devices] for name in interest.tested]
        return Outline(repr(shape), texts, list(chain(*values)))

    def _matters(self, device: Device) -> bool:
        drivers = self._interest.drivers
        if self._stock.is_taken(device) and not self._interest.sees_taken:
            return False
        return not drivers or any(evaluator()(one, device) is not False for one in drivers)

    def _traits(self, device: Device) -> object:
        used, attributes = self._interest.used, device.attributes
        return (
            (device.id.driver, device.unsupported, device.taints, device.counters),
            (self._stock.is_taken(device), device.is_shared and self._supply.capacity(device)),
            device.capacity,
            attributes if used is None else [getattr(device, f).get(name) for f, name in used],
            [
                _text(device, name) is not None or attributes.get(name)
                for name in self._interest.tested
            ],
        )


def _reads_no_values(expression: str) -> bool:
    reads = reads_of(expression)
    return reads is not None and not reads.all


def _text(device: Device, attribute: str) -> str | None:
    kind, value = device.attributes.get(attribute, ("", None))
    return value if kind == "string" and isinstance(value, str) else None
