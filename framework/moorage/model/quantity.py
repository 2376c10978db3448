"""Kubernetes quantities and durations, read and written exactly."""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any

_QUANTITY = re.compile(
    r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)
_BINARY = {f"{s}i": 1 << 10 * n for n, s in enumerate("KMGTPE", start=1)}
_SUFFIXES: dict[str, Fraction | int] = {
    **{s: Fraction(1000) ** n for n, s in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)},
    **_BINARY,
}
_DURATION_PART = re.compile(r"(\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h)", re.ASCII)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def parse_quantity(quantity: str | float) -> Fraction:
    """The exact value of a quantity such as `250m`, `1.5Gi` or `2e9`. Raises ValueError."""
    return Fraction(*_ratio(quantity))


def _ratio(quantity: str | float) -> tuple[int, int]:
    """A numerator and a denominator. Arithmetic on Fractions takes several times as long."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError(
            f"{quantity!r} is not a quantity; write a number with an optional suffix "
            "(m, k, M, G, T, Ki, Mi, Gi, Ti), such as 250m or 2Gi"
        )
    number, exponent, suffix = match.groups()
    scale = Fraction(10) ** int(exponent) if exponent else _SUFFIXES[suffix or ""]
    whole, _, decimals = number.partition(".")
    return int(whole + decimals) * scale.numerator, 10 ** len(decimals) * scale.denominator


@lru_cache(maxsize=16384, typed=True)
def thousandths(quantity: str | float) -> int:
    """A quantity times 1000, rounded up: the precision at which the API server keeps resources."""
    numerator, denominator = _ratio(quantity)
    return -(-numerator * 1000 // denominator)


def in_units(amounts: Mapping[str, int]) -> dict[str, int]:
    """Thousandths as the scheduler counts them: millicores for cpu, else whole units rounded up."""
    return {name: n if name == "cpu" else -(-n // 1000) for name, n in amounts.items()}


def parse_resources(resources: Mapping[str, Any] | None) -> dict[str, int]:
    """A resource list as integers: millicores for cpu, whole units (rounded up) for the rest."""
    return in_units({name: thousandths(amount) for name, amount in (resources or {}).items()})


def format_quantity(resource: str, amount: int) -> str:
    """An amount in the units of `parse_resources` as an exact quantity, such as `250m` or `2Gi`."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    for suffix in ("Ti", "Gi", "Mi", "Ki"):
        if amount and amount % _BINARY[suffix] == 0:
            return f"{amount // _BINARY[suffix]}{suffix}"
    return str(amount)


def parse_duration(text: str) -> float:
    """Seconds in a Go duration such as `15s` or `1h30m`. Raises ValueError."""
    if only := _DURATION_PART.fullmatch(text):
        return float(only[1]) * _SECONDS[only[2]]
    unsigned = text[1:] if text.startswith(("+", "-")) else text
    if unsigned != "0" and (not unsigned or _DURATION_PART.sub("", unsigned)):
        raise ValueError(f"{text!r} is not a duration; write it with a unit, such as 15s or 1h30m")
    seconds = sum(float(n) * _SECONDS[unit] for n, unit in _DURATION_PART.findall(unsigned))
    return -seconds if text.startswith("-") else float(seconds)


def format_duration(seconds: float) -> str:
    """A duration of under an hour as Go prints it."""
    if 0 < seconds < 1:
        return f"{seconds * 1000:g}ms"
    minutes, rest = divmod(seconds, 60)
    return f"{minutes:g}m{rest:g}s" if minutes else f"{rest:g}s"
