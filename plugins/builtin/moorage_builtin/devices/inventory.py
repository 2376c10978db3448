"""The cluster's devices, and which of them are taken."""

from collections import Counter
from collections.abc import Callable, Collection, Set
from dataclasses import dataclass, field

from moorage import Handle, Obj
from moorage_builtin.devices import objects
from moorage_builtin.devices.objects import Claim, DeviceId, Use, parse_claim, uses_of
from moorage_builtin.devices.pools import Pools


@dataclass(slots=True)
class InFlightAllocation:
    """An allocation, written or not, that the pods with these UIDs are about to bind with."""

    allocation: Obj
    pods: set[str] = field(default_factory=set)


class Inventory:
    """Pools and claims. One for each process.

    A device is in use while any of three things says so: the watch, the reply to a write that
    the watch has yet to show, or an in-flight allocation. `revision` rises whenever the free
    devices change.
    """

    def __init__(self, handle: Handle) -> None:
        self.claims = handle.watch(objects.CLAIM, parse_claim)
        self.uses: dict[DeviceId, Counter[Use]] = {}
        self.in_flight: dict[str, InFlightAllocation] = {}
        self.revision = 0
        self._assumed_for: dict[str, list[Claim]] = {}
        self._ahead_of_watch: dict[str, Claim] = {}
        self._uses_by: dict[str, frozenset[Use]] = {}
        self._listeners: list[Callable[[str | None], None]] = []
        self.pools = Pools(handle, self._announce)
        self._made_for = self.claims.index(
            lambda claim: [claim.owner_uid] if claim.is_for_extended_resources else []
        )
        self.claims.subscribe(self._claim_changed)

    def subscribe(self, on_change: Callable[[str | None], None]) -> None:
        """Hear of each node whose free devices change. None is every node."""
        self._listeners.append(on_change)

    def made_for(self, pod_uid: str) -> Claim | None:
        """The claim that some attempt created for the pod's extended resources."""
        return next(iter(self._made_for[pod_uid]), None)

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
        now = uses_of(newest.allocation if newest and newest.uid == claim.uid else None)
        if in_flight:
            now |= uses_of(in_flight.allocation)
        before = self._uses_by.pop(claim.uid, frozenset())
        if now:
            self._uses_by[claim.uid] = now
        for use in now - before:
            self.uses.setdefault(use.device, Counter())[use] += 1
        for use in before - now:
            self.uses[use.device] -= Counter([use])
            if not self.uses[use.device]:
                del self.uses[use.device]
        pools = {use.device[:2] for use in now ^ before}
        for pool in pools:
            self.pools.forget_outlines(pool)
        names = {name for pool in pools for name in self.pools.nodes_reaching(pool)}
        for name in [None] if None in names else names:
            self._announce(name)

    def _announce(self, node_name: str | None) -> None:
        self.revision += 1
        for on_change in self._listeners:
            on_change(node_name)
