"""Amounts of resources, in the units of `Pod.requests`."""

from collections.abc import Iterable, Mapping

from moorage import Pod, format_quantity

Amounts = Mapping[str, int]


def left_by(pods: Iterable[Pod], capacity: Amounts) -> dict[str, int]:
    """What the pods leave of `capacity`. A resource that they use up is left out."""
    left = dict(capacity)
    for pod in pods:
        for name in left:
            left[name] -= pod.requests.get(name, 0)
    return {name: amount for name, amount in left.items() if amount > 0}


def as_quantities(amounts: Amounts) -> dict[str, str]:
    return {name: format_quantity(name, amount) for name, amount in sorted(amounts.items())}
