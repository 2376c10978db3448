"""The cluster's devices, and which of them are taken."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Set
from dataclasses import dataclass, field

from moorage import Handle, NodeInfo, Obj
from moorage_builtin.devices import objects
from moorage_builtin.devices.objects import Claim, DeviceId, Slice, devices_taken, parse_claim


@dataclass(slots=True)
class InFlightAllocation:
    """An allocation, written or not, that the pods with these UIDs are about to bind with."""

    allocation: Obj
    pods: set[str] = field(default_factory=set)


class Inventory:
    """Slices, classes and claims. One for each process.

    A device is taken while any of three things says so: the watch, the reply to a write that
    the watch has yet to show, or an in-flight allocation. `revision` rises whenever the free
    devices change.
    """

    def __init__(self, handle: Handle) -> None:
        self.claims = handle.watch(objects.CLAIM, parse_claim)
        self.classes = handle.watch(objects.DEVICE_CLASS, objects.parse_class)
        self.slices = handle.watch(objects.SLICE, objects.parse_slice)
        self.taken: Counter[DeviceId] = Counter()
        self.in_flight: dict[str, InFlightAllocation] = {}
        self.revision = 0
        self._assumed_for: dict[str, list[Claim]] = {}
        self._ahead_of_watch: dict[str, Claim] = {}
        self._taken_by: dict[str, frozenset[DeviceId]] = {}
        self._listeners: list[Callable[[str | None], None]] = []
        self._in_pool = self.slices.index(lambda one: [one.pool])
        self._on_node = self.slices.index(lambda one: [one.node_name or None])
        self.claims.subscribe(self._claim_changed)
        self.slices.subscribe(lambda *versions: self._announce(filter(None, versions)))

    def subscribe(self, on_change: Callable[[str | None], None]) -> None:
        """Hear of each node whose free devices change. None is every node."""
        self._listeners.append(on_change)

    def slices_for(self, node: NodeInfo) -> list[Slice]:
        """The node's own slices, then those that it shares with others."""
        shared = [one for one in self._on_node[None] if one.reach.matches(node)]
        return sorted([*self._on_node[node.name], *shared], key=_search_order)

    def is_only_on(self, device: DeviceId, node_name: str) -> bool:
        """Whether no other node can reach the device's pool."""
        return all(one.node_name == node_name for one in self._in_pool[device.driver, device.pool])

    def claim(self, key: str) -> Claim | None:
        """The newest version that we know of."""
        return self._ahead_of_watch.get(key) or self.claims.get(key)

    def allocation(self, claim: Claim) -> Obj | None:
        """What the claim has been allocated, or is about to be."""
        if claim.allocation is None and claim.uid in self.in_flight:
            return self.in_flight[claim.uid].allocation
        return claim.allocation

    def learn(self, obj: Obj) -> Claim:
        """Take in a claim that the API server has just returned."""
        claim = parse_claim(obj)
        known = self.claim(claim.key)
        if known and known.uid == claim.uid and known.version < claim.version:
            self._ahead_of_watch[claim.key] = claim
            self._recount(claim)
        return claim

    def assume(self, claim: Claim, allocation: Obj, pod_uid: str) -> None:
        in_flight = self.in_flight.setdefault(claim.uid, InFlightAllocation(allocation))
        in_flight.allocation = allocation
        in_flight.pods.add(pod_uid)
        self._assumed_for.setdefault(pod_uid, []).append(claim)
        self._recount(claim)

    def assumed_for(self, pod_uid: str) -> list[Claim]:
        return self._assumed_for.get(pod_uid, [])

    def assumed_for_any(self, pod_uids: Set[str]) -> Collection[Claim]:
        uids = self._assumed_for.keys() & pod_uids
        return {claim.uid: claim for uid in uids for claim in self._assumed_for[uid]}.values()

    def forget(self, pod_uid: str) -> None:
        """Undo `assume` for each of the pod's claims."""
        for claim in self._assumed_for.pop(pod_uid, ()):
            pods = self.in_flight[claim.uid].pods
            pods.discard(pod_uid)
            if not pods:
                del self.in_flight[claim.uid]
                self._recount(claim)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        for claim in filter(None, (old, new)):
            ahead = self._ahead_of_watch.get(claim.key)
            if ahead and (new is None or new.uid != ahead.uid or new.version >= ahead.version):
                del self._ahead_of_watch[claim.key]
            self._recount(claim)

    def _recount(self, claim: Claim) -> None:
        newest, in_flight = self.claim(claim.key), self.in_flight.get(claim.uid)
        now = devices_taken(newest.allocation if newest and newest.uid == claim.uid else None)
        if in_flight:
            now |= devices_taken(in_flight.allocation)
        before = self._taken_by.pop(claim.uid, frozenset())
        if now:
            self._taken_by[claim.uid] = now
        self.taken.update(now - before)
        for device in before - now:
            self.taken[device] -= 1
            if not self.taken[device]:
                del self.taken[device]
        for pool in {(device.driver, device.pool) for device in now ^ before}:
            self._announce(self._in_pool[pool])

    def _announce(self, slices: Iterable[Slice]) -> None:
        self.revision += 1
        names = {one.node_name or None for one in slices}
        for name in [None] if None in names else names:
            for on_change in self._listeners:
                on_change(name)


def _search_order(one: Slice) -> tuple[object, ...]:
    return (not one.node_name, one.pool, one.name)
