"""Objects from JSON, in the shape in which they leave this backend."""

from collections.abc import Callable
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
    # Of the Status that a failed watch sends in the object's place.
    code: Any
    message: Any


class _PodOrNodeChange(TypedDict):
    type: Any
    object: _PodOrNode


_Decode = Callable[[bytes | msgspec.Raw], Any]
_LEAN_OBJECT: _Decode = msgspec.json.Decoder(_PodOrNode).decode
_LEAN_CHANGE: _Decode = msgspec.json.Decoder(_PodOrNodeChange).decode


def decode_object(kind: Kind, data: bytes | msgspec.Raw) -> Obj:
    """Raises one of `UNDECODABLE`."""
    return tidy(kind, _LEAN_OBJECT(data) if kind in (POD, NODE) else msgspec.json.decode(data))


def change_decoder(kind: Kind) -> _Decode:
    """For the lines of a watch. Their objects still need `tidy`."""
    return _LEAN_CHANGE if kind in (POD, NODE) else msgspec.json.decode


def tidy(kind: Kind, obj: Obj) -> Obj:
    obj["metadata"].pop("managedFields", None)
    obj["apiVersion"], obj["kind"] = kind.api_version, kind.name
    return obj
