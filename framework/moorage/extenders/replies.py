"""What extenders answer, read as Go reads it: keys in any letter case, and null as absent."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as shapes

T = TypeVar("T")

_shape_of: Callable[[Any], shapes.Type] = cache(shapes.type_info)


class _Reply(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    pass


class _Metadata(_Reply):
    name: str = ""


class _Node(_Reply):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class _NodeList(_Reply):
    items: list[_Node] = []


class BindReply(_Reply):
    error: str = ""


class FilterReply(_Reply):
    nodes: _NodeList = msgspec.field(default_factory=_NodeList)
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] = {}
    failed_and_unresolvable_nodes: dict[str, str] = {}
    error: str = ""


class HostScore(_Reply):
    host: str = ""
    score: int = 0


class _PodId(_Reply):
    uid: str = ""


class Victims(_Reply):
    pods: list[_PodId] = []
    num_pdb_violations: int = 0


class PreemptReply(_Reply):
    node_name_to_meta_victims: dict[str, Victims] = {}


def read_reply(value: Any, reply_type: type[T]) -> T:
    """Raises msgspec.ValidationError."""
    return msgspec.convert(_folded(value, _shape_of(reply_type)), reply_type)


def _folded(value: Any, shape: shapes.Type) -> Any:
    """Only the wanted fields, in lower case. The keys of maps are node names, and stay."""
    if isinstance(shape, shapes.StructType) and isinstance(value, dict | None):
        given = {key.lower(): item for key, item in (value or {}).items() if item is not None}
        return {
            field.encode_name: _folded(given[field.encode_name], field.type)
            for field in shape.fields
            if field.encode_name in given
        }
    if isinstance(shape, shapes.ListType) and isinstance(value, list | None):
        return [_folded(item, shape.item_type) for item in value or ()]
    if isinstance(shape, shapes.DictType) and isinstance(value, dict):
        return {key: _folded(item, shape.value_type) for key, item in value.items()}
    return "" if value is None and isinstance(shape, shapes.StrType) else value
