"""Kubernetes' CEL functions for quantities, semantic versions and lists.

The CEL runtime cannot carry Python objects, so a quantity or a version travels as bytes: a tag
and a canonical text. Being canonical makes `==` compare values, as Kubernetes does.
"""

import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from itertools import pairwise
from typing import Any

from cel_expr_python import cel
from semver import Version

from moorage import parse_quantity

_QUANTITY, _SEMVER = b"quantity:", b"semver:"


def quantity(text: str) -> bytes:
    return _pack(parse_quantity(text))


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        *numbers, last = text.removeprefix("v").split(".", 2)
        parts = [part.lstrip("0") for part in (*numbers, last)]
        parts = [part if part[:1].isdigit() else f"0{part}" for part in parts]
        text = ".".join([*parts, "0", "0"][:3])
    return _SEMVER + str(Version.parse(text).replace(build=None)).encode()


def _pack(amount: Fraction) -> bytes:
    return _QUANTITY + str(amount).encode()


def _text(value: bytes, tag: bytes) -> str:
    if not value.startswith(tag):
        raise TypeError(f"no such overload: expected a {tag.decode().rstrip(':')}")
    return value[len(tag) :].decode()


def _amount(value: bytes | int) -> Fraction:
    return Fraction(value if isinstance(value, int) else _text(value, _QUANTITY))


def _version(value: bytes) -> Version:
    return Version.parse(_text(value, _SEMVER))


def _sign(amount: Fraction) -> int:
    return (amount > 0) - (amount < 0)


def _compare(left: bytes, right: bytes) -> int:
    if left.startswith(_SEMVER):
        return _version(left).compare(_version(right))
    return _sign(_amount(left) - _amount(right))


def _as_integer(value: bytes) -> int:
    amount = _amount(value)
    if amount.denominator != 1 or not -(2**63) <= amount < 2**63:
        raise ValueError("cannot convert value to integer")
    return amount.numerator


def _succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def check(*args: Any) -> bool:
        try:
            function(*args)
        except ValueError:
            return False
        return True

    return check


def _function(
    name: str, result: Any, impl: Callable[..., Any], *signatures: list[Any], member: bool = True
) -> Any:
    overloads = [
        cel.Overload(f"{name}_{number}", result, parameters, is_member=member, impl=impl)
        for number, parameters in enumerate(signatures)
    ]
    return cel.FunctionDecl(name, overloads)


def functions() -> list[Any]:
    types = cel.Type
    value, text, integer, boolean = types.BYTES, types.STRING, types.INT, types.BOOL
    items, pair = types.List(types.DYN), [value, value]
    return [
        _function("quantity", value, quantity, [text], member=False),
        _function("isQuantity", boolean, _succeeds(quantity), [text], member=False),
        _function("semver", value, semver, [text], [text, boolean], member=False),
        _function("isSemver", boolean, _succeeds(semver), [text], [text, boolean], member=False),
        _function("compareTo", integer, _compare, pair),
        _function("isLessThan", boolean, lambda a, b: _compare(a, b) < 0, pair),
        _function("isGreaterThan", boolean, lambda a, b: _compare(a, b) > 0, pair),
        _function("sign", integer, lambda q: _sign(_amount(q)), [value], member=False),
        _function("isInteger", boolean, _succeeds(_as_integer), [value]),
        _function("asInteger", integer, _as_integer, [value]),
        _function("asApproximateFloat", types.DOUBLE, lambda q: float(_amount(q)), [value]),
        _function(
            "add", value, lambda a, b: _pack(_amount(a) + _amount(b)), pair, [value, integer]
        ),
        _function(
            "sub", value, lambda a, b: _pack(_amount(a) - _amount(b)), pair, [value, integer]
        ),
        _function("major", integer, lambda v: _version(v).major, [value]),
        _function("minor", integer, lambda v: _version(v).minor, [value]),
        _function("patch", integer, lambda v: _version(v).patch, [value]),
        _function("isSorted", boolean, lambda xs: all(a <= b for a, b in pairwise(xs)), [items]),
        _function("sum", types.DYN, lambda xs: reduce(operator.add, xs or [0]), [items]),
        _function("min", types.DYN, min, [items]),
        _function("max", types.DYN, max, [items]),
    ]
