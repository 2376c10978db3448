"""A small vocabulary for validating API objects, with errors that a person can act on.

A manifest that was misread gives a wrong answer with no sign of it, so what looks like a slip is
refused. What looks like a newer Kubernetes is let through, and noted.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from moorage.model.objects import Obj, parse_time
from moorage.model.quantity import thousandths
from moorage.wording import did_you_mean, nearest

# Fields that change a decision, and where they go. Elsewhere they are a slip of the indentation.
_HOMES = {
    **dict.fromkeys(
        [
            "nodeSelector",
            "nodeName",
            "affinity",
            "tolerations",
            "topologySpreadConstraints",
            "priorityClassName",
            "schedulerName",
            "schedulingGates",
            "runtimeClassName",
            "containers",
            "initContainers",
            "volumes",
        ],
        "a pod's spec",
    ),
    **dict.fromkeys(["nodeAffinity", "podAffinity", "podAntiAffinity"], "affinity"),
    **dict.fromkeys(["requests", "limits"], "resources"),
    **dict.fromkeys(["cpu", "memory"], "resources.requests, or a node's status.allocatable"),
    **dict.fromkeys(["labels", "annotations", "namespace"], "metadata"),
    **dict.fromkeys(["allocatable", "capacity"], "a node's status"),
    **dict.fromkeys(["taints", "unschedulable"], "a node's spec"),
    **dict.fromkeys(["matchLabels", "matchExpressions"], "a selector"),
    "resources": "a container",
    "hostPort": "a container's ports",
    "replicas": "a workload's spec",
}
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
    """`dumped` objects came from an API server. `unknown` gathers what was let through."""

    dumped: bool = False
    unknown: list[str] = field(default_factory=list)


Validator = Callable[[Any, Reading], object]


def _wrong_type(value: Any, wanted: str, fix: str = "") -> FieldError:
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


def text(value: Any, reading: Reading) -> None:
    if type(value) is not str:
        scalar = not isinstance(value, dict | list)
        raise _wrong_type(value, "a string", "; put it in quotes" if scalar else "")


def word(value: Any, reading: Reading) -> None:
    """A string that is matched exactly, such as a name or a label."""
    if type(value) is not str:
        text(value, reading)
    if value != value.strip():
        raise FieldError(f"{value!r} begins or ends with a space; write {value.strip()!r}")


def flag(value: Any, reading: Reading) -> None:
    if type(value) is not bool:
        raise _wrong_type(value, "true or false, without quotes")


def integer(low: int = 0, high: int = 2**31 - 1) -> Validator:
    def check(value: Any, reading: Reading) -> None:
        if type(value) is not int:
            raise _wrong_type(value, "a whole number, without quotes")
        if not low <= value <= high:
            raise FieldError(f"must be from {low} to {high}, but is {value}")

    return check


def quantity(value: Any, reading: Reading) -> None:
    if type(value) not in (str, int, float):
        raise _wrong_type(value, "a quantity, such as 250m or 2Gi")
    try:
        amount = thousandths(value)
    except ValueError as error:
        raise FieldError(str(error)) from None
    if amount < 0:
        raise FieldError(f"cannot be negative, but is {value}")


def timestamp(value: Any, reading: Reading) -> None:
    try:
        parse_time(value)
    except (TypeError, ValueError, OverflowError):
        raise _wrong_type(value, "a time such as 2026-01-31T09:30:00Z") from None


def one_of(choices: str) -> Validator:
    allowed = tuple(choices.split())

    def check(value: Any, reading: Reading) -> None:
        if value in allowed or value == "":
            return
        text(value, reading)
        if reading.dumped and not nearest(value, allowed):
            reading.unknown.append(f"value {value!r}")
            return
        advice = did_you_mean(value, allowed)
        raise FieldError(f"{value!r} is not one of {', '.join(allowed)}.{advice}")

    return check


def list_of(item: Validator) -> Validator:
    def check(value: Any, reading: Reading) -> None:
        if type(value) is not list:
            raise _wrong_type(value, "a list")
        for index, element in enumerate(value):
            try:
                item(element, reading)
            except FieldError as error:
                raise error.under(f"[{index}]") from None

    return check


def map_of(item: Validator, key: Validator = word) -> Validator:
    def check(value: Any, reading: Reading) -> None:
        if type(value) is not dict:
            raise _wrong_type(value, "a mapping")
        for name, element in value.items():
            try:
                key(name, reading)
                item(element, reading)
            except FieldError as error:
                raise error.under(f".{name}") from None

    return check


def record(
    others: str = "",
    *,
    needs: str = "",
    partial: bool = False,
    rule: Callable[[Obj], None] | None = None,
    **checked: Validator,
) -> Validator:
    """A mapping with the `checked` fields, and `others` whose values do not matter.

    Null fields are removed, as the API server removes them. If `partial`, not every field is
    listed. `rule` judges the fields together, once each is valid.
    """
    fields: dict[str, Validator] = dict.fromkeys(others.split(), anything) | checked
    names, needed = tuple(fields), needs.split()

    def check(value: Any, reading: Reading) -> None:
        if type(value) is not dict:
            raise _wrong_type(value, "a mapping")
        nulls: tuple[str, ...] = ()
        for name, element in value.items():
            validator = fields.get(name)
            try:
                if validator is None:
                    _judge_unknown(str(name), names, reading, partial=partial)
                elif element is None:
                    nulls += (name,)
                elif validator is not anything:
                    validator(element, reading)
            except FieldError as error:
                raise error.under(f".{name}") from None
        for name in nulls:
            del value[name]
        for name in needed:
            if value.get(name, "") in ("", []):
                raise FieldError("is required", f".{name}")
        if rule:
            rule(value)

    return check


def _judge_unknown(name: str, names: tuple[str, ...], reading: Reading, *, partial: bool) -> None:
    if name in _HOMES and not (reading.dumped or partial):
        raise FieldError(f"does not belong here, but under {_HOMES[name]}; check the indentation")
    meant = nearest(name, names, 0.9 if reading.dumped or partial else 0.8)
    # A newer API may add `versions` beside `version`, but never a name in another letter case.
    if meant and (not reading.dumped or nearest(name, names, 1)):
        raise FieldError(f"is not a known field. Did you mean {meant!r}?")
    if meant or not partial:
        reading.unknown.append(f"field {name!r}" + (f" (not {meant!r})" if meant else ""))
