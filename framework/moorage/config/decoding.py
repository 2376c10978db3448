"""Strict decoding into a declared type that, unlike msgspec alone, goes on after a mistake."""

import json
import re
from typing import Any

import msgspec
from msgspec import inspect

from moorage.config.report import Report
from moorage.wording import did_you_mean

UNREADABLE: Any = object()

_Record = inspect.StructType | inspect.DataclassType | inspect.TypedDictType
_Collection = inspect.ListType | inspect.VarTupleType | inspect.SetType | inspect.FrozenSetType
_EXPECTED: tuple[tuple[Any, tuple[type, ...], str], ...] = (
    (inspect.StrType, (str,), "text"),
    (inspect.BoolType, (bool,), "true or false"),
    (inspect.IntType, (int,), "a whole number"),
    (inspect.FloatType, (int, float), "a number"),
    (_Collection, (list, tuple), "a list"),
    (_Record | inspect.DictType, (dict,), "a mapping"),
)
_MSGSPEC_PLACE = re.compile(r"(.*) - at `\$(.*)`", re.DOTALL)


def decode(value: Any, declared: Any, path: str, report: Report) -> Any:
    """An instance, in which faulty fields have their defaults; UNREADABLE if none can be made."""
    return _read(value, inspect.type_info(declared), path, report)


def has_field(declared: Any, name: str) -> bool:
    info = inspect.type_info(declared)
    return isinstance(info, _Record) and name in _fields(info)


def _read(value: Any, info: inspect.Type, path: str, report: Report) -> Any:
    info = _narrow(info, value)
    if complaint := _mismatch(value, info):
        report.unreadable(path, complaint)
        return UNREADABLE
    if isinstance(info, _Record):
        return _read_record(value, info, path, report)
    if isinstance(info, _Collection):
        items = [
            _read(item, info.item_type, f"{path}[{index}]", report)
            for index, item in enumerate(value)
        ]
        return UNREADABLE if UNREADABLE in items else items
    if isinstance(info, inspect.DictType):
        entries = {
            key: _read(item, info.value_type, f"{path}[{key!r}]", report)
            for key, item in value.items()
        }
        return UNREADABLE if UNREADABLE in entries.values() else entries
    return value


def _narrow(info: inspect.Type, value: Any) -> inspect.Type:
    """The member of a union that `value` is meant as, where that is plain."""
    if isinstance(info, inspect.Metadata):
        return _narrow(info.type, value)
    if not isinstance(info, inspect.UnionType) or value is None:
        return info
    members = [member for member in info.types if not isinstance(member, inspect.NoneType)]
    if len(members) > 1:
        members = [member for member in members if not _mismatch(value, member)]
    return _narrow(members[0], value) if len(members) == 1 else info


def _mismatch(value: Any, info: inspect.Type) -> str:
    if isinstance(info, inspect.LiteralType | inspect.EnumType):
        choices = (
            list(info.values)
            if isinstance(info, inspect.LiteralType)
            else [member.value for member in info.cls]
        )
        if value in choices:
            return ""
        hint = did_you_mean(str(value), map(str, choices))
        return f"must be one of {', '.join(map(_show, choices))}, not {_show(value)}.{hint}"
    for kinds, types, expected in _EXPECTED:
        if isinstance(info, kinds) and type(value) not in types:
            return f"must be {expected}, not {_show(value)}.{_advice(value, info)}"
    if isinstance(info, inspect.IntType):
        if info.ge is not None and value < info.ge:
            return f"must be at least {info.ge}, not {value}."
        if info.le is not None and value > info.le:
            return f"must be at most {info.le}, not {value}."
    return ""


def _advice(value: Any, info: inspect.Type) -> str:
    if isinstance(info, inspect.StrType) and isinstance(value, int | float):
        return " Put it in quotes: YAML reads words such as yes and no, and numbers, as values."
    if isinstance(value, str) and re.fullmatch(r"-?[\d.]+|true|false", value):
        return " Remove the quotes."
    if isinstance(value, str) and isinstance(info, _Record) and "name" in _fields(info):
        return f" Write `name: {_show(value)}`."
    return " Start each entry with a dash." if isinstance(info, _Collection) else ""


def _show(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return f"{json.dumps(value, default=repr):.80}"


def _fields(info: _Record) -> dict[str, inspect.Field]:
    """By the names that a config may use. A dataclass cannot ask for camelCase, so it gets both."""
    fields = {field.encode_name: field for field in info.fields}
    if isinstance(info, inspect.StructType):
        return fields
    return fields | {
        re.sub(r"(?<=[^_])_(.)", lambda match: match[1].upper(), name): field
        for name, field in fields.items()
    }


def _read_record(value: dict[str, Any], info: _Record, path: str, report: Report) -> Any:
    fields, prefix = _fields(info), f"{path}." if path else ""
    tag = info.tag_field if isinstance(info, inspect.StructType) else None
    read: dict[str, Any] = {}
    complete = True
    for name, item in value.items():
        if name == tag:
            read[name] = item
        elif (field := fields.get(name)) is None:
            hint = did_you_mean(str(name), fields) or _known(info)
            report.problem(prefix + _printable(name), f"unknown field.{hint}")
            complete = False
        # As in Go, null means that the field was left out.
        elif item is not None or (field.required and not _mismatch(None, field.type)):
            read[field.encode_name] = _read(item, field.type, prefix + name, report)
    for field in info.fields:
        if field.required and field.encode_name not in read:
            report.unreadable(prefix + field.encode_name, "is required.")
            read[field.encode_name] = UNREADABLE
    good = {name: item for name, item in read.items() if item is not UNREADABLE}
    # Checks of the whole would blame the user for the defaults that stand in for faulty fields.
    if (not complete or len(good) < len(read)) and hasattr(info.cls, "__post_init__"):
        return UNREADABLE
    if any(field.required and field.encode_name not in good for field in info.fields):
        return UNREADABLE
    return _construct(good, info.cls, path, report)


def _known(info: _Record) -> str:
    names = ", ".join(field.encode_name for field in info.fields)
    return f" The fields here are: {names}." if names else " There are none here."


def _printable(name: object) -> str:
    return name if isinstance(name, str) and name.isidentifier() else repr(name)


def _construct(fields: dict[str, Any], cls: type, path: str, report: Report) -> Any:
    try:
        return msgspec.convert(fields, cls)
    except (msgspec.ValidationError, ValueError) as error:
        located = _MSGSPEC_PLACE.fullmatch(str(error))
        text, below = located.groups() if located else (str(error), "")
        report.problem((path + below).lstrip("."), text)
    except Exception as error:  # A plugin's own __post_init__ can raise anything.
        report.problem(path, f"checking it raised {type(error).__name__}: {error}")
    return UNREADABLE
