"""Slices put together into pools, and what each node reaches of them."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from moorage import Handle, NodeInfo
from moorage_builtin.devices import objects
from moorage_builtin.devices.capacity import Amount
from moorage_builtin.devices.objects import DeviceId
from moorage_builtin.devices.slices import (
    CounterName,
    Device,
    Slice,
    TaintRule,
    parse_slice,
    parse_taint_rule,
)
from moorage_builtin.telltales import Label, telltale_labels

PoolKey = tuple[str, str]


@dataclass(eq=False, slots=True)
class Pool:
    """One generation of a pool, with the rules' taints on its devices.

    Nothing is allocated from it unless `flaw` is empty. `consumers` are the devices with counters.
    """

    name: str
    devices: dict[str, Device]
    counters: dict[CounterName, Amount]
    consumers: list[Device]
    flaw: str
    offers: "dict[tuple[str, ...], Offer]" = field(default_factory=dict)


class Outline(NamedTuple):
    """An offer without its names. `shape` is all but two things that differ from node to node:
    for each attribute that selectors only test, its `texts`, and the `values` for constraints."""

    shape: str
    texts: Sequence[Sequence[str]]
    values: Sequence[Hashable]


@dataclass(eq=False, slots=True)
class Offer:
    """The devices of a pool that some node reaches, and what CEL expressions said of them.

    `outlines` last until a device of the pool is taken or freed.
    """

    pool: Pool
    devices: list[Device]
    verdicts: dict[str, list[bool | str | None]] = field(default_factory=dict)
    outlines: dict[Hashable, Outline] = field(default_factory=dict)


class Pools:
    """All that does not depend on claims. `on_change` hears of a node, or with None of all."""

    def __init__(self, handle: Handle, on_change: Callable[[str | None], None]) -> None:
        self.classes = handle.watch(objects.DEVICE_CLASS, objects.parse_class)
        self.slices = handle.watch(objects.SLICE, parse_slice)
        self.rules = [handle.watch(kind, parse_taint_rule) for kind in objects.TAINT_RULES]
        self._on_change = on_change
        self._in_pool = self.slices.index(lambda one: [one.pool])
        self._on_node = self.slices.index(_node_names)
        self._near_label = self.slices.index(_labels_of_nodes)
        self._rules_for = [rules.index(lambda rule: [rule.target.pool]) for rules in self.rules]
        self._pools: dict[PoolKey, dict[tuple[str, ...], Pool]] = {}
        self._offers: dict[str, tuple[Offer, ...]] = {}
        self.slices.subscribe(self._slice_changed)
        self.classes.subscribe(self._forget_all)
        for rules in self.rules:
            rules.subscribe(self._forget_all)
        handle.node_store.subscribe(lambda old, _: old and self._offers.pop(old.name, None))

    def offered_to(self, node: NodeInfo) -> tuple[Offer, ...]:
        """Pools that need no waiting come first, and then the node's own before shared ones."""
        if node.name not in self._offers:
            near = (s for label in (None, *node.labels.items()) for s in self._near_label[label])
            shared = (s for s in near if any(at.has(node) for at in s.places))
            keys = {one.pool for one in (*self._on_node[node.name], *shared)}
            offers = filter(None, (self._offer(key, node) for key in keys))
            self._offers[node.name] = tuple(sorted(offers, key=_search_order))
        return self._offers[node.name]

    def unsupported(self, wanted: DeviceId) -> str:
        devices = (device for one in self._in_pool[wanted[:2]] for device in one.devices)
        return next((device.unsupported for device in devices if device.id == wanted), "")

    def nodes_reaching(self, key: PoolKey) -> set[str | None]:
        """None stands for the nodes of any selector."""
        return {name for one in self._in_pool[key] for name in _node_names(one)}

    def forget_outlines(self, key: PoolKey) -> None:
        for pool in self._pools.get(key, {}).values():
            for offer in pool.offers.values():
                offer.outlines.clear()

    def _offer(self, key: PoolKey, node: NodeInfo) -> Offer | None:
        """As upstream does, it looks past the node's slices only if they are not a whole pool."""
        everywhere = self._in_pool[key]
        self._pools.setdefault(key, {})
        slices = near = _newest([one for one in everywhere if any(p.has(node) for p in one.places)])
        if len(near) != near[0].slice_count:
            slices = _newest(everywhere)
            if slices[0].generation > near[0].generation:
                return None
        pool = self._pool(key, slices)
        names = tuple(
            device.id.name
            for one in near
            for device in one.devices
            if len(one.places) == 1 or device.place.has(node)
        )
        if names not in pool.offers:
            pool.offers[names] = Offer(pool, [pool.devices[name] for name in names])
        return pool.offers[names]

    def _pool(self, key: PoolKey, slices: list[Slice]) -> Pool:
        known, names = self._pools[key], tuple(one.name for one in slices)
        if names not in known:
            rules = [rule for by in self._rules_for for rule in (*by[""], *by[key[1]])]
            devices = [self._tainted(device, rules) for one in slices for device in one.devices]
            known[names] = _assemble("/".join(key), slices, devices)
        return known[names]

    def _tainted(self, device: Device, rules: list[TaintRule]) -> Device:
        more = [taint for rule in rules if self._picks(rule, device) for taint in rule.taints]
        return device._replace(taints=(*device.taints, *more)) if more else device

    def _picks(self, rule: TaintRule, device: Device) -> bool:
        if any(
            wanted not in ("", part) for wanted, part in zip(rule.target, device.id, strict=True)
        ):
            return False
        named = self.classes.get(rule.class_name)
        expressions = (*(named.selectors if named else ()), *rule.selectors)
        return bool(named or not rule.class_name) and all(
            evaluator()(expression, device) is True for expression in expressions
        )

    def _slice_changed(self, old: Slice | None, new: Slice | None) -> None:
        names: set[str | None] = set()
        for one in filter(None, (old, new)):
            names.update(_node_names(one))
            # One slice can complete a pool for the nodes of all the others.
            if self._pools.pop(one.pool, None) is not None:
                names |= self.nodes_reaching(one.pool)
        for name in [None] if None in names else names:
            if name is None:
                self._offers.clear()
            else:
                self._offers.pop(name, None)
            self._on_change(name)

    def _forget_all(self, *_: object) -> None:
        self._pools.clear()
        self._offers.clear()
        self._on_change(None)


@cache
def evaluator() -> Callable[[str, Device], bool | str]:
    """`cel_selectors.evaluate`, which is slow to import."""
    from moorage_builtin.devices.cel_selectors import evaluate

    return evaluate


def _assemble(name: str, slices: list[Slice], devices: list[Device]) -> Pool:
    sets = [counter_set for one in slices for counter_set in one.counter_sets]
    counters = {(group, name): amount for group, amounts in sets for name, amount in amounts}
    # Groups also keep out the devices that name none.
    if any(device.unsupported == "compatibilityGroups" for device in devices):
        devices = [
            d._replace(unsupported="compatibilityGroups") if d.counters else d for d in devices
        ]
    consumers = [device for device in devices if device.counters]
    faults = [
        *(f"duplicate device name {n}" for n in _repeated(device.id.name for device in devices)),
        *(f"duplicate counter set name {n}" for n in _repeated(group for group, _ in sets)),
        *(
            f"counter {counter[1]} not found in counter set {counter[0]}"
            for device in consumers
            for counter, _ in device.counters
            if counter not in counters
        ),
    ]
    flaw = f"invalid: {faults[0]}" if faults else ""
    if len(slices) != slices[0].slice_count:
        flaw = "being updated"
    return Pool(name, {one.id.name: one for one in devices}, counters, consumers, flaw)


def _newest(slices: Collection[Slice]) -> list[Slice]:
    """Those of the highest generation, in the order in which they are tried."""
    newest = max(one.generation for one in slices)
    current = [one for one in slices if one.generation == newest]
    return sorted(current, key=lambda one: (_must_wait(one.devices), one.name))


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]


def _node_names(one: Slice) -> list[str | None]:
    return [place.node_name or None for place in one.places]


def _labels_of_nodes(one: Slice) -> Iterator[Label | None]:
    for place in one.places:
        if not place.node_name:
            yield from telltale_labels(place.parsed)


def _must_wait(devices: Iterable[Device]) -> bool:
    return any(device.binding for device in devices)


def _search_order(offer: Offer) -> tuple[object, ...]:
    is_own = any(device.place.node_name for device in offer.devices)
    return _must_wait(offer.devices), not is_own, offer.pool.name
