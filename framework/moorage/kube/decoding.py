"""Objects from JSON, in the shape in which they leave this backend."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypedDict

import msgspec

from moorage.model.objects import NODE, POD, Kind, Obj

UNDECODABLE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class _Metadata(TypedDict, total=False):
    """All of ObjectMeta but `managedFields`, which is half the work of decoding a pod."""

    name: Any
    generateName: Any
    namespace: Any
    selfLink: Any
    uid: Any
    resourceVersion: Any
    generation: Any
    creationTimestamp: Any
    deletionTimestamp: Any
    deletionGracePeriodSeconds: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any


class _PodOrNode(TypedDict, total=False):
    metadata: _Metadata
    spec: Any
    status: Any


class _NodeInParts(TypedDict, total=False):
    metadata: _Metadata
    spec: Any
    status: dict[str, msgspec.Raw] | None


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


Json = bytes | msgspec.Raw

decode_change = msgspec.json.Decoder(_Change).decode
"""For a line of a watch."""
_decode_lean: Callable[[Json], Any] = msgspec.json.Decoder(_PodOrNode).decode
_decode_parts: Callable[[Json], Any] = msgspec.json.Decoder(_NodeInParts).decode
_split_list = msgspec.json.Decoder(list[msgspec.Raw] | None).decode
_decode_shared = lru_cache(maxsize=8192)(msgspec.json.decode)


def decode_object(kind: Kind, data: Json) -> Obj:
    """Raises one of `UNDECODABLE`."""
    return _tidy(kind, _decode_lean(data) if kind in (POD, NODE) else msgspec.json.decode(data))


def decode_watched(kind: Kind, data: Json) -> Obj:
    """For an object that nobody may change. Nodes share their images, which are most of a node."""
    if kind != NODE:
        return decode_object(kind, data)
    node = _decode_parts(data)
    status = node.get("status") or {}
    for field, part in status.items():
        images = _split_list(part) if field == "images" else None
        status[field] = (
            [*map(_decode_shared, map(bytes, images))] if images else msgspec.json.decode(part)
        )
    return _tidy(kind, node)


def _tidy(kind: Kind, obj: Obj) -> Obj:
    obj["metadata"].pop("managedFields", None)
    obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return obj
