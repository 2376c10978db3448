"""Checks of single values, with errors that a person can act on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from moorage.model.objects import parse_time
from moorage.model.quantity import thousandths
from moorage.wording import did_you_mean, nearest

_TYPE_NAMES = {bool: "the boolean", int: "the number", float: "the number", str: "the string"}


class FieldError(ValueError):
    """`path` grows outwards as the error rises, so a good object pays nothing for it."""

    def __init__(self, problem: str, path: str = "") -> None:
        super().__init__(problem)
        self.path = path

    def under(self, step: str) -> "FieldError":
        self.path = step + self.path
        return self


@dataclass
class Reading:
    """How one object is read. `unknown` gathers what was let through."""

    dumped: bool = False
    """It came from an API server, which may be newer than we are."""
    patch: bool = False
    """It is laid over another, so it need not be whole."""
    types_only: bool = False
    """It is used as it stands, so nothing is mended, and what only looks like a slip passes."""
    unknown: list[str] = field(default_factory=list)


Validator = Callable[[Any, Reading], Any]
"""Raises FieldError. Returns None, or what the API server would store in the value's place."""


def wrong_type(value: Any, wanted: str, fix: str = "") -> FieldError:
    if isinstance(value, dict | list):
        found = "a mapping" if isinstance(value, dict) else "a list"
    elif value is None:
        found = "empty"
    else:
        shown = str(value).lower() if isinstance(value, bool) else repr(value)[:80]
        found = f"{_TYPE_NAMES.get(type(value), 'the value')} {shown}"
    return FieldError(f"must be {wanted}, but is {found}{fix}")


def anything(value: Any, reading: Reading) -> None:
    """For fields that no decision depends on."""


def mapping(value: Any, reading: Reading) -> None:
    if type(value) is not dict:
        raise wrong_type(value, "a mapping")


def text(value: Any, reading: Reading) -> str | None:
    if type(value) is str:
        return None
    if value is None and not reading.types_only:
        return ""
    scalar = not isinstance(value, dict | list)
    raise wrong_type(value, "a string", "; put it in quotes" if scalar else "")


def word(value: Any, reading: Reading) -> str | None:
    """A string that is matched exactly, such as a name or a label."""
    if type(value) is not str:
        return text(value, reading)
    if value != value.strip() and not reading.types_only:
        raise FieldError(f"{value!r} begins or ends with a space; write {value.strip()!r}")
    return None


def flag(value: Any, reading: Reading) -> None:
    if type(value) is not bool:
        raise wrong_type(value, "true or false, without quotes")


def integer(low: int, high: int) -> Validator:
    def check(value: Any, reading: Reading) -> int:
        if type(value) is float and value.is_integer() and not reading.types_only:
            value = int(value)  # kubectl sends 3.0 as 3.
        if type(value) is not int:
            raise wrong_type(value, "a whole number, without quotes")
        if not low <= value <= high:
            raise FieldError(f"must be from {low} to {high}, but is {value}")
        return value

    return check


def number_or_share(value: Any, reading: Reading) -> Any:
    return None if type(value) is str else LEAVES["count"](value, reading)


def quantity(value: Any, reading: Reading) -> str | None:
    if value is None and not reading.types_only:
        return "0"
    if type(value) not in (str, int, float):
        raise wrong_type(value, "a quantity, such as 250m or 2Gi")
    if reading.types_only:
        return None
    try:
        amount = thousandths(value)
    except ValueError as error:
        raise FieldError(str(error)) from None
    if amount < 0:
        raise FieldError(f"cannot be negative, but is {value}")
    return None


def timestamp(value: Any, reading: Reading) -> None:
    try:
        parse_time(value)
    except (TypeError, ValueError, OverflowError):
        raise wrong_type(value, "a time such as 2026-01-31T09:30:00Z") from None


def one_of(choices: str) -> Validator:
    allowed = tuple(choices.split())

    def check(value: Any, reading: Reading) -> None:
        if value in allowed or value == "":
            return
        if type(value) is not str:
            raise wrong_type(value, f"one of {', '.join(allowed)}")
        if reading.dumped and not nearest(value, allowed):
            reading.unknown.append(f"value {value!r}")
            return
        advice = did_you_mean(value, allowed)
        raise FieldError(f"{value!r} is not one of {', '.join(allowed)}.{advice}")

    return check


LEAVES: dict[str, Validator] = {
    "any": anything,
    "mapping": mapping,
    "text": text,
    "word": word,
    "bool": flag,
    "count": integer(0, 2**31 - 1),
    "long": integer(0, 2**63 - 1),
    "IntOrString": number_or_share,
    "Quantity": quantity,
    "Time": timestamp,
}
