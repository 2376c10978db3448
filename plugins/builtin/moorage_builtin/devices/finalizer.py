"""Adding a finalizer to a claim without disturbing a byte of its spec.

The API server compares opaque driver parameters byte for byte, and serves them as JSON with the
white space taken out. So it refuses every JSON write to a claim that was created with any, as
Python clients create them, for changing an immutable spec. Protobuf keeps the bytes.
"""

from typing import Any

from moorage import ApiError
from moorage_builtin.devices.objects import API, CLAIM

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
_OBJECT, _METADATA, _FINALIZERS = 2, 1, 14  # Field numbers, from the envelope inwards.
_TIMEOUT_SECONDS = 30


def add_finalizer(client: Any, claim_key: str, finalizer: str) -> None:
    """Blocks. `client` is a `kubernetes.client.ApiClient`. Raises ApiError."""
    namespace, _, name = claim_key.partition("/")
    path = f"/apis/{API}/namespaces/{namespace}/{CLAIM.plural}/{name}"
    envelope = _fields(_call(client, "GET", path).removeprefix(_MAGIC))
    # A message that occurs twice is merged, so appending is enough.
    envelope[_OBJECT] += _field(_METADATA, _field(_FINALIZERS, finalizer.encode()))
    _call(client, "PUT", path, _MAGIC + b"".join(_field(*one) for one in envelope.items()))


def _call(client: Any, method: str, path: str, body: bytes | None = None) -> bytes:
    headers = {"Accept": _PROTOBUF, "Content-Type": _PROTOBUF}
    try:
        request = client.param_serialize(
            method, path, header_params=headers, body=body, auth_settings=["BearerToken"]
        )
        reply = client.call_api(*request, _request_timeout=_TIMEOUT_SECONDS)
        data: bytes = reply.read()
    except Exception as error:
        raise ApiError(0, f"{method} {path}: {error}") from error
    if reply.status >= 300:
        raise ApiError(reply.status, f"{method} {path}: {reply.status} {reply.reason}")
    return data


def _field(number: int, value: bytes) -> bytes:
    head, size = bytearray([number << 3 | 2]), len(value)
    while size >= 0x80:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + value


def _fields(message: bytes) -> dict[int, bytes]:
    """By number, the fields of a message that has only a few, all of them length-delimited."""
    fields, at = {}, 0
    while at < len(message):
        number, size, shift, more = message[at] >> 3, 0, 0, True
        while more:
            at += 1
            size |= (message[at] & 0x7F) << shift
            shift, more = shift + 7, message[at] >= 0x80
        fields[number] = message[at + 1 : at + 1 + size]
        at += 1 + size
    return fields
