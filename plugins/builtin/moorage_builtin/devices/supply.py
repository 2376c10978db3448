"""What is left of counters and of shared devices' capacity, as a search takes from them."""

from collections.abc import Callable, Collection, Hashable

from moorage_builtin.devices.capacity import Amount
from moorage_builtin.devices.needs import Candidate
from moorage_builtin.devices.objects import DeviceId, Use
from moorage_builtin.devices.pools import Pool
from moorage_builtin.devices.slices import Device

Balance = dict[Hashable, Amount]
_SHARES = object()
"""In a shared device's balance: minus the number of its shares."""


class Supply:
    """`uses` says who has a device already. Each balance is worked out when it is first needed."""

    def __init__(self, uses: Callable[[DeviceId], Collection[Use]]) -> None:
        self._uses = uses
        self._balances: dict[Pool | DeviceId, Balance] = {}
        self._taken: list[list[tuple[Balance, Hashable, Amount]]] = []

    def has_room(self, candidate: Candidate) -> bool:
        """Whether a shared device has the capacity left, whatever the counters say."""
        left = self.capacity(candidate.device)
        return all(amount <= left[name] for name, amount in candidate.consumed)

    def take(self, candidate: Candidate) -> bool:
        """Charge for the device, unless something is short."""
        device = candidate.device
        costs: list[tuple[Balance, Hashable, Amount]] = []
        if device.is_shared and not self.has_room(candidate):
            return False
        # A shared device consumes its counters once, with its first share.
        if device.counters and not (device.is_shared and self.capacity(device)[_SHARES]):
            left = self.counters(candidate.pool)
            if any(amount > left[name] for name, amount in device.counters):
                return False
            costs += [(left, *cost) for cost in device.counters]
        if device.is_shared:
            left = self.capacity(device)
            costs += [(left, _SHARES, 1), *((left, *cost) for cost in candidate.consumed)]
        for left, name, amount in costs:
            left[name] -= amount
        self._taken.append(costs)
        return True

    def give_back(self) -> None:
        """Undo the last `take` that succeeded."""
        for left, name, amount in self._taken.pop():
            left[name] += amount

    def traits(self, candidate: Candidate) -> Hashable:
        """Equal for devices that cost the same and have the same left."""
        device = candidate.device
        left = device.is_shared and tuple(self.capacity(device).items())
        return device.counters and (candidate.pool, device.counters), left

    def capacity(self, device: Device) -> Balance:
        if device.id not in self._balances:
            uses = self._uses(device.id)
            left = self._balances[device.id] = {_SHARES: -len(uses)}
            for one in device.capacity.values():
                left[one.name] = one.total - sum(
                    dict(use.consumed).get(one.name, 0) for use in uses
                )
        return self._balances[device.id]

    def counters(self, pool: Pool) -> Balance:
        if pool not in self._balances:
            left = self._balances[pool] = dict(pool.counters.items())
            for device in pool.consumers:
                for name, amount in device.counters if self._uses(device.id) else ():
                    left[name] -= amount
        return self._balances[pool]
