"""Amounts of resources, in the units of `Pod.requests`."""

from collections.abc import Iterable, Mapping

from moorage import Pod

Amounts = Mapping[str, int]

_BINARY_UNITS = (("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10))


def left_by(pods: Iterable[Pod], capacity: Amounts) -> dict[str, int]:
    """What the pods leave of `capacity`. A resource that they use up is left out."""
    left = dict(capacity)
    for pod in pods:
        for name in left:
            left[name] -= pod.requests.get(name, 0)
    return {name: amount for name, amount in left.items() if amount > 0}


def as_quantities(amounts: Amounts) -> dict[str, str]:
    return {name: _quantity(name, amount) for name, amount in sorted(amounts.items())}


def _quantity(name: str, amount: int) -> str:
    if name == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    for suffix, size in _BINARY_UNITS:
        if amount and amount % size == 0:
            return f"{amount // size}{suffix}"
    return str(amount)
