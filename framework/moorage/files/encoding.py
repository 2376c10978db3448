"""From a stream in whichever encoding an editor or shell chose, to UTF-8."""

import json
from codecs import BOM_UTF8
from typing import BinaryIO

from moorage.files.limits import MAX_BYTES, too_large
from moorage.model.errors import InputError

_HEAD = 4096
_CHUNK = 2**24
_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ")


def read_utf8(stream: BinaryIO, source: str) -> bytes:
    """All of a UTF-8, UTF-16 or UTF-32 stream, as UTF-8 with no byte order marks."""
    head = stream.read(_HEAD)
    encoding = json.detect_encoding(head)
    if head.startswith(_ARCHIVES):
        raise InputError(f"{source}: is compressed. Unpack it first.")
    if "\0" in head.decode(encoding, "replace"):
        raise InputError(f"{source}: holds binary data (NUL bytes), not YAML or JSON.")
    chunks, size = [head], len(head)
    while chunk := stream.read(_CHUNK):
        size += len(chunk)
        if size > MAX_BYTES:
            raise too_large(source)
        chunks.append(chunk)
    data = b"".join(chunks)
    if encoding == "utf-8" and data.isascii():
        return data
    try:
        data = data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{source}, line {line}: byte 0x{error.object[error.start]:02x} is not valid "
            f"{error.encoding.upper()}. Save the file with the UTF-8 encoding."
        ) from None
    # Files that were joined with `cat` keep a mark at the start of each.
    return data.replace(b"\n" + BOM_UTF8, b"\n").removeprefix(BOM_UTF8)
