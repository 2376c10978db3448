"""Kubernetes' CEL functions for quantities, semantic versions and lists.

The CEL runtime cannot carry Python objects, so a quantity or a version travels as bytes: a tag
and a canonical text. Being canonical makes `==` compare values, as Kubernetes does.
"""

import operator
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Any

from cel_expr_python import cel
from semver import Version

from moorage import parse_quantity

_QUANTITY, _SEMVER = b"quantity:", b"semver:"
WITH_LISTS = "_with_lists"
"""The runtime has `indexOf` and `lastIndexOf` for strings alone, and lets nothing add to them."""
BEFORE_LITERAL = "_before_literal"
"""Called on a field before `== "text"`. For a version that is an error, and not just false."""


def quantity(amount: Fraction | int) -> bytes:
    return _QUANTITY + str(amount).encode()


def _parse_quantity(text: str) -> bytes:
    return quantity(parse_quantity(text))


@lru_cache(maxsize=1024)
def semver(text: str, normalize: bool = False) -> bytes:
    if normalize:
        *numbers, last = text.removeprefix("v").split(".", 2)
        parts = [part.lstrip("0") for part in (*numbers, last)]
        parts = [part if part[:1].isdigit() else f"0{part}" for part in parts]
        text = ".".join([*parts, "0", "0"][:3])
    return _SEMVER + str(Version.parse(text).replace(build=None)).encode()


def untag(value: bytes, tag: bytes) -> str:
    if not value.startswith(tag):
        raise TypeError(f"no such overload: expected a {tag.decode().rstrip(':')}")
    return value[len(tag) :].decode()


def _amount(value: bytes | int) -> Fraction:
    return Fraction(value if isinstance(value, int) else untag(value, _QUANTITY))


def _version(value: bytes) -> Version:
    return Version.parse(untag(value, _SEMVER))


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


def _index_of(within: Any, item: Any, start: int = 0) -> int:
    if isinstance(within, str):
        return within.find(item, _offset(within, start))
    return min(_positions(within, item), default=-1)


def _last_index_of(within: Any, item: Any, last: int | None = None) -> int:
    if isinstance(within, str):
        return within.rfind(item, 0, None if last is None else _offset(within, last) + len(item))
    return max(_positions(within, item), default=-1)


def _offset(text: str, at: int) -> int:
    if not 0 <= at <= len(text):
        raise ValueError(f"index out of range: {at}")
    return at


def _positions(within: Any, item: Any) -> list[int]:
    """Where a list has the item. A single value counts as a list of one, and `true` is not 1."""
    items = within if isinstance(within, list) else [within]
    is_bool = isinstance(item, bool)
    return [at for at, one in enumerate(items) if one == item and isinstance(one, bool) == is_bool]


def succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def check(*args: Any) -> bool:
        try:
            function(*args)
        except ValueError:
            return False
        return True

    return check


def declare(
    name: str, result: Any, impl: Callable[..., Any], *signatures: list[Any], member: bool = True
) -> Any:
    overloads = [
        cel.Overload(f"{name}_{number}", result, parameters, is_member=member, impl=impl)
        for number, parameters in enumerate(signatures)
    ]
    return cel.FunctionDecl(name, overloads)


def _not_a_version(value: Any) -> Any:
    if isinstance(value, bytes | bytearray) and value.startswith(_SEMVER):
        raise TypeError('no such overload: compare a version with semver("1.2.3")')
    return value


def functions(value: Any = cel.Type.BYTES) -> list[Any]:
    """`value` is the type of a quantity or a version."""
    types = cel.Type
    text, integer, boolean = types.STRING, types.INT, types.BOOL
    items, pair = types.List(types.DYN), [value, value]
    # The runtime picks an overload by the exact type of each argument.
    scalars = (value, text, integer, boolean, types.UINT, types.DOUBLE)
    in_list = [[items, scalar] for scalar in scalars]
    in_either = [*in_list, [text, text], [text, text, integer]]
    in_attribute = [*in_list, *([one, other] for one in scalars for other in scalars)]
    return [
        declare("indexOf" + WITH_LISTS, integer, _index_of, *in_either),
        declare("lastIndexOf" + WITH_LISTS, integer, _last_index_of, *in_either),
        declare(BEFORE_LITERAL, types.DYN, _not_a_version, [items], *([one] for one in scalars)),
        declare("includes", boolean, lambda *both: bool(_positions(*both)), *in_attribute),
        declare("quantity", value, _parse_quantity, [text], member=False),
        declare("isQuantity", boolean, succeeds(_parse_quantity), [text], member=False),
        declare("semver", value, semver, [text], [text, boolean], member=False),
        declare("isSemver", boolean, succeeds(semver), [text], [text, boolean], member=False),
        declare("compareTo", integer, _compare, pair),
        declare("isLessThan", boolean, lambda a, b: _compare(a, b) < 0, pair),
        declare("isGreaterThan", boolean, lambda a, b: _compare(a, b) > 0, pair),
        declare("sign", integer, lambda q: _sign(_amount(q)), [value], member=False),
        declare("isInteger", boolean, succeeds(_as_integer), [value]),
        declare("asInteger", integer, _as_integer, [value]),
        declare("asApproximateFloat", types.DOUBLE, lambda q: float(_amount(q)), [value]),
        declare(
            "add", value, lambda a, b: quantity(_amount(a) + _amount(b)), pair, [value, integer]
        ),
        declare(
            "sub", value, lambda a, b: quantity(_amount(a) - _amount(b)), pair, [value, integer]
        ),
        declare("major", integer, lambda v: _version(v).major, [value]),
        declare("minor", integer, lambda v: _version(v).minor, [value]),
        declare("patch", integer, lambda v: _version(v).patch, [value]),
        declare("isSorted", boolean, lambda xs: all(a <= b for a, b in pairwise(xs)), [items]),
        declare("sum", types.DYN, lambda xs: reduce(operator.add, xs or [0]), [items]),
        declare("min", types.DYN, min, [items]),
        declare("max", types.DYN, max, [items]),
    ]
