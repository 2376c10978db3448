"""How much of a device's capacity a request consumes."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from moorage import Obj, format_quantity, parse_quantity

Amount = int | Fraction
Amounts = tuple[tuple[str, Amount], ...]
"""By name."""


def parse_amount(quantity: str | float) -> Amount:
    """Exact, and an integer where it can be, since the search adds those far faster."""
    amount = parse_quantity(quantity)
    return amount.numerator if amount.denominator == 1 else amount


def parse_amounts(quantities: Obj | None) -> Amounts:
    return tuple(sorted((name, parse_amount(one)) for name, one in (quantities or {}).items()))


def format_amount(amount: Amount) -> str:
    if amount.denominator == 1:
        return format_quantity("", amount.numerator)
    thousandths = amount * 1000
    return f"{thousandths}m" if thousandths.denominator == 1 else f"{-(-amount * 10**9 // 1)}n"


class Capacity(NamedTuple):
    """One capacity and its request policy. Requests and results use `name`, which is as written."""

    name: str
    total: Amount
    default: Amount
    valid_values: tuple[Amount, ...]
    least: Amount
    step: Amount
    most: Amount

    def rounded(self, asked: Amount) -> Amount | None:
        """The least valid amount that covers what is asked, if there is one."""
        if self.valid_values:
            return min((value for value in self.valid_values if value >= asked), default=None)
        amount = max(asked, self.least)
        if self.step:
            amount += (self.least - amount) % self.step
        return amount if amount <= self.most else None


def parse_capacity(name: str, capacity: Obj) -> Capacity:
    total: str = capacity["value"]
    policy: Obj = capacity.get("requestPolicy") or {}
    span: Obj = policy.get("validRange") or {}
    return Capacity(
        name=name,
        total=parse_amount(total),
        default=parse_amount(policy.get("default", total)),
        valid_values=tuple(map(parse_amount, policy.get("validValues") or ())),
        least=parse_amount(span.get("min", 0)),
        step=parse_amount(span.get("step", 0)),
        most=parse_amount(span.get("max", total)),
    )


def consumption(capacities: Iterable[Capacity], asked: Amounts) -> Amounts | None:
    """What a request would consume of each capacity, or None if the device cannot serve it."""
    wanted, consumed = dict(asked), []
    for one in capacities:
        amount = one.rounded(wanted.pop(one.name)) if one.name in wanted else one.default
        if amount is None or amount > one.total:
            return None
        consumed.append((one.name, amount))
    return None if wanted else tuple(consumed)
