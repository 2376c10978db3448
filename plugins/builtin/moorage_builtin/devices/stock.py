"""The inventory as one cycle sees it, be that real or in a what-if."""

from collections import Counter
from collections.abc import Container, Hashable

from moorage import Handle, Obj, Pod, WhatIf
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import Claim, DeviceId, devices_taken
from moorage_builtin.notes import Notes, all_give_back

_ALLOCATIONS: Notes[Obj] = Notes()
"""By claim UID."""
_DEVICES: Notes[bool] = Notes()
_SHARED_DEVICES = object()


class Stock(Container[DeviceId]):
    """It contains the devices that are taken.

    A removed pod frees only what was never written: the rest waits for Kubernetes' controller.
    """

    def __init__(self, handle: Handle, inventory: Inventory, what_if: WhatIf | None) -> None:
        self._inventory = inventory
        self._what_if = what_if
        self._given_back: set[str] = set()
        self._freed: Counter[DeviceId] = Counter()
        for claim in inventory.assumed_for_any(what_if.removed.keys()) if what_if else ():
            in_flight, newest = inventory.in_flight[claim.uid], inventory.claim(claim.key)
            is_written = newest is not None and newest.allocation is not None
            if not is_written and all_give_back(handle, what_if, in_flight.pods):
                self._given_back.add(claim.uid)
                self._freed.update(devices_taken(in_flight.allocation))

    def __contains__(self, device: object) -> bool:
        taken = self._inventory.taken
        if self._what_if is None or not isinstance(device, DeviceId):
            return device in taken
        return taken[device] > self._freed[device] or bool(_DEVICES.get(self._what_if, device))

    def allocation(self, claim: Claim) -> Obj | None:
        planned = _ALLOCATIONS.get(self._what_if, claim.uid)
        if planned is not None or claim.uid in self._given_back:
            return planned
        return self._inventory.allocation(claim)

    def consumers(self, claim: Claim) -> int:
        planned = _ALLOCATIONS.users(self._what_if, claim.uid) if self._what_if else ()
        return len({*claim.consumer_uids, *(pod.uid for pod in planned)})

    def changes(self) -> Hashable:
        """For a signature: what a node's own pods do not tell of the devices that it reaches."""
        if self._what_if is None:
            return None
        shared = self._what_if.notes.get(_SHARED_DEVICES, ())
        return frozenset(self._freed), frozenset(filter(self.__contains__, shared))

    def plan(self, claim: Claim, allocation: Obj, pod: Pod, node_name: str) -> None:
        """`Inventory.assume`, in a what-if."""
        what_if = self._what_if
        assert what_if
        _ALLOCATIONS.put(what_if, pod, claim.uid, allocation)
        for device in devices_taken(allocation):
            _DEVICES.put(what_if, pod, device, True)
            if not self._inventory.is_only_on(device, node_name):
                what_if.notes[_SHARED_DEVICES] = {device, *what_if.notes.get(_SHARED_DEVICES, ())}
