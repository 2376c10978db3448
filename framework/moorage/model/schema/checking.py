"""Checks an object against its type, and leaves it as the API server would decode it.

A manifest that was misread gives a wrong answer with no sign of it, so what looks like a slip is
refused. What looks like a newer Kubernetes is let through, and noted.
"""

from functools import cache
from typing import Any

from moorage.model.objects import Obj
from moorage.model.pod_defaults import copy_of
from moorage.model.schema.rules import RULES, check_resource_name, judge_unknown
from moorage.model.schema.types import fields_of, parts_of
from moorage.model.schema.values import (
    LEAVES,
    FieldError,
    Reading,
    Validator,
    anything,
    integer,
    one_of,
    word,
    wrong_type,
)


def check_pod(pod: Obj) -> None:
    """Check the types of the fields that scheduling reads, in a pod or a pod template.

    For a template inside a custom resource, which no API server has checked. Unknown fields
    pass. Raises ValueError, naming the field.
    """
    check(copy_of(pod), "PodTemplateSpec", Reading(types_only=True))


def check(obj: Obj, type_name: str, reading: Reading) -> None:
    """Changes `obj` in place. Raises ValueError, naming the field."""
    try:
        _validator(type_name)(obj, reading)
    except FieldError as error:
        raise ValueError(f"{error.path.lstrip('.')}: {error}") from None


@cache
def _validator(notation: str) -> Validator:
    holder, held = parts_of(notation)
    if holder == "{}":
        return _map_of(_validator(held), amounts=held == "Quantity")
    if holder:
        return _list_of(_validator(held))
    if held.startswith("("):
        return one_of(held.strip("()"))
    if ".." in held:
        return integer(*map(int, held.split("..")))
    return LEAVES.get(held) or _record(held)


def _list_of(item: Validator) -> Validator:
    def check(value: Any, reading: Reading) -> None:
        if type(value) is not list:
            raise wrong_type(value, "a list")
        for index, element in enumerate(value):
            try:
                if (stored := item(element, reading)) is not None:
                    value[index] = stored
            except FieldError as error:
                raise error.under(f"[{index}]") from None

    return check


def _map_of(item: Validator, *, amounts: bool) -> Validator:
    def check(value: Any, reading: Reading) -> None:
        if type(value) is not dict:
            raise wrong_type(value, "a mapping")
        for name, element in value.items():
            try:
                word(name, reading)
                if (stored := item(element, reading)) is not None:
                    value[name] = stored
                if amounts and not reading.types_only:
                    check_resource_name(name)
            except FieldError as error:
                raise error.under(f".{name}") from None

    return check


def _passes(empty_field: str, reading: Reading) -> bool:
    """No API server takes these empty, but a stored Reservation's template may have them so."""
    return reading.types_only and empty_field in ("name", "key", "claimName", "nodeSelectorTerms")


def _record(type_name: str) -> Validator:
    notations = fields_of(type_name)
    fields = {name: _validator(notation) for name, notation in notations.items()}
    needed = [name for name, notation in notations.items() if notation.endswith("!")]
    rule = RULES.get(type_name)

    def check(value: Any, reading: Reading) -> Obj | None:
        if type(value) is not dict:
            if value is not None or reading.types_only:
                raise wrong_type(value, "a mapping")
            check({}, reading)
            return {}
        nulls: tuple[str, ...] = ()
        for name, element in value.items():
            validator = fields.get(name)
            try:
                if validator is None:
                    judge_unknown(name, type_name, reading)
                elif element is None:
                    nulls += (name,)
                elif validator is anything:
                    continue
                elif (stored := validator(element, reading)) is not None:
                    value[name] = stored
            except FieldError as error:
                raise error.under(f".{name}") from None
        for name in nulls:
            del value[name]
        if not reading.patch:
            for name in needed:
                if name not in value or (value[name] in ("", []) and not _passes(name, reading)):
                    raise FieldError("is required", f".{name}")
            if rule and not reading.types_only:
                rule(value)
        return None

    return check
