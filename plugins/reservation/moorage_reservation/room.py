"""What a hold keeps, and how well that suits a pod. Amounts are in the units of `Pod.requests`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from moorage import HostPort, Pod, format_quantity

Amounts = Mapping[str, int]

# A status repeats the same few amounts for every hold.
_written = lru_cache(maxsize=1024)(format_quantity)


@dataclass(frozen=True, eq=False, slots=True)
class Room:
    """What is `left` of a `capacity`, less any resource that is used up, and the spare `ports`.

    Untouched holds of one template share one, so that it is judged once for them all.
    """

    capacity: Amounts
    left: Amounts
    ports: tuple[HostPort, ...] = ()

    def without(self, consumers: Collection[Pod]) -> Self:
        if not consumers:
            return self
        left = {
            name: amount - sum(pod.requests.get(name, 0) for pod in consumers)
            for name, amount in self.left.items()
        }
        in_use = {port for pod in consumers for port in pod.host_ports}
        ports = tuple(port for port in self.ports if port not in in_use)
        return type(self)(self.capacity, positive(left), ports)

    def less(self, amounts: Amounts) -> Self:
        left = {name: amount - amounts.get(name, 0) for name, amount in self.left.items()}
        return type(self)(self.capacity, positive(left), self.ports)

    def admits(self, pod: Pod, *, restricted: bool, required: bool) -> bool:
        wanted = {name: amount for name in self.capacity if (amount := pod.requests.get(name))}
        if not wanted:
            return required or not self.capacity
        if restricted:
            return all(amount <= self.left.get(name, 0) for name, amount in wanted.items())
        return any(name in self.left for name in wanted)

    def misfit(self, pod: Pod) -> tuple[float, float]:
        """What it lacks, then what it wastes: a launcher must not use up a worker's hold."""
        lacking = _excess(pod.requests, self.left) + len(set(pod.host_ports) - set(self.ports))
        return lacking, _excess(self.left, pod.requests)


def positive(amounts: Amounts) -> Amounts:
    return {name: amount for name, amount in amounts.items() if amount > 0}


def as_quantities(amounts: Amounts) -> dict[str, str]:
    return {name: _written(name, amount) for name, amount in sorted(amounts.items())}


def _excess(amounts: Amounts, other: Amounts) -> float:
    """The shares of `amounts` that `other` does not cover, summed."""
    return sum(max(n - other.get(name, 0), 0) / n for name, n in amounts.items() if n)
