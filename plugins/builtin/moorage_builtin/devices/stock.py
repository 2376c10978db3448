"""The inventory as one cycle sees it, be that real or in a what-if."""

from collections import Counter
from collections.abc import Collection

from moorage import Handle, Obj, Pod, WhatIf
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import Claim, DeviceId, Use, uses_of
from moorage_builtin.devices.slices import Device
from moorage_builtin.notes import Notes, all_give_back

_ALLOCATIONS: Notes[Obj] = Notes()
"""By claim UID."""
_NO_USES: Counter[Use] = Counter()
_USES: Notes[bool] = Notes()
_EVER_PLANNED = object()
"""With a device, keys its uses that may be in `_USES`; with None, those of shared pools."""


class Stock:
    """A removed pod frees only what was never written: the rest waits for a controller."""

    def __init__(self, handle: Handle, inventory: Inventory, what_if: WhatIf | None) -> None:
        self._inventory = inventory
        self._what_if = what_if
        self._given_back: set[str] = set()
        self._freed: Counter[Use] = Counter()
        for claim in inventory.assumed_for_any(what_if.removed.keys()) if what_if else ():
            in_flight, newest = inventory.in_flight[claim.uid], inventory.claim(claim.key)
            is_written = newest is not None and newest.allocation is not None
            if not is_written and all_give_back(handle, what_if, in_flight.pods):
                self._given_back.add(claim.uid)
                self._freed.update(uses_of(in_flight.allocation))

    def uses(self, device: DeviceId) -> Collection[Use]:
        """Who has the device, or a share of it."""
        real = self._inventory.uses.get(device, _NO_USES)
        if self._what_if is None:
            return real
        return {use for use, n in real.items() if n > self._freed[use]} | self._planned(device)

    def is_taken(self, device: Device) -> bool:
        """A driver may change its mind about sharing a device that is in use."""
        uses = self.uses(device.id)
        return bool(uses) and not (device.is_shared and all(use.share for use in uses))

    def allocation(self, claim: Claim) -> Obj | None:
        planned = _ALLOCATIONS.get(self._what_if, claim.uid)
        if planned is not None or claim.uid in self._given_back:
            return planned
        return self._inventory.allocation(claim)

    def consumers(self, claim: Claim) -> int:
        planned = _ALLOCATIONS.users(self._what_if, claim.uid) if self._what_if else ()
        return len({*claim.consumer_uids, *(pod.uid for pod in planned)})

    def changes(self) -> tuple[frozenset[Use], ...]:
        """For a signature: what a node's own pods do not tell of the devices that it reaches."""
        if self._what_if is None:
            return ()
        return frozenset(self._freed), frozenset(self._planned(None))

    def changed_pools(self) -> set[str]:
        return {"/".join(use.device[:2]) for uses in self.changes() for use in uses}

    def plan(self, claim: Claim, allocation: Obj, pod: Pod, node_name: str) -> None:
        """`Inventory.assume`, in a what-if."""
        what_if = self._what_if
        assert what_if
        _ALLOCATIONS.put(what_if, pod, claim.uid, allocation)
        for use in uses_of(allocation):
            _USES.put(what_if, pod, use, True)
            is_local = self._inventory.pools.nodes_reaching(use.device[:2]) <= {node_name}
            for key in [use.device] if is_local else [use.device, None]:
                what_if.notes[_EVER_PLANNED, key] = {use, *self._planned(key)}

    def _planned(self, key: DeviceId | None) -> set[Use]:
        assert self._what_if
        noted = self._what_if.notes.get((_EVER_PLANNED, key), ())
        return {use for use in noted if _USES.get(self._what_if, use)}
