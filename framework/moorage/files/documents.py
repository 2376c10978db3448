"""From files, folders and standard input to API objects."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from moorage.files.folders import files_in
from moorage.files.from_json import parse_json
from moorage.files.from_yaml import parse_yaml
from moorage.files.limits import MAX_BYTES, too_large
from moorage.model.errors import InputError
from moorage.model.objects import Obj
from moorage.wording import did_you_mean

_CHUNK = 2**24
# As for kubectl, the opening decides, since a pipe has no name: `{"` is JSON.
_OPENS_AS_JSON = re.compile(rb'[\s\0\x80-\xff\[]*\{[\s\0]*"')
# A comment, a trailing comma or a word that JSON lacks, outside strings. For kubectl it is YAML.
_HAS_YAML = re.compile(
    rb"""(?:[^"/#,'A-DF-MO-Zb-dg-kmo-qv-z]++|"(?:[^"\\]++|\\.)*+"|,(?!\s*[]}]))*+[^"/]""", re.DOTALL
)
# `kubectl cluster-info dump` prints each container's log between its lists.
_LOG = re.compile(rb"\n==== START logs (for [^\r\n]*).*?(?:==== END logs \1|\Z)", re.DOTALL)
_LIST_FIELDS = ("apiVersion", "kind", "metadata", "items")


class Document(NamedTuple):
    """An object, and its place for messages: `cluster.yaml, document 3, item 2`."""

    obj: Obj
    where: str


def read_documents(paths: Sequence[Path | str]) -> Iterator[Document]:
    """The objects in files, folders and `-` (standard input), with Lists flattened."""
    for path in paths:
        if str(path) == "-":
            yield from parse_documents(_read_stream(sys.stdin.buffer, "stdin"), "stdin")
            continue
        try:
            for file in files_in(Path(path)):
                yield from parse_documents(_read(file), str(file))
        except OSError as error:
            raise _unreadable(Path(error.filename or path), error) from None


def read_file(path: Path) -> bytes:
    try:
        return _read(path)
    except OSError as error:
        raise _unreadable(path, error) from None


def parse_documents(data: bytes, source: str) -> Iterator[Document]:
    """The objects in YAML or JSON. Each parser decodes the bytes itself."""
    data = _LOG.sub(lambda log: b"\n" * log[0].count(b"\n"), data)  # Lines keep their numbers.
    values = parse_json(data, source) if _is_json(data, source) else parse_yaml(data, source)
    for number, value in enumerate(values, start=1):
        if value is not None:
            yield from _flatten(
                value, f"{source}, document {number}" if len(values) > 1 else source
            )


def _is_json(data: bytes, source: str) -> bool:
    if not _OPENS_AS_JSON.match(data) or b"\n---" in data:
        return False
    return source.lower().endswith(".json") or not _HAS_YAML.match(data)


def _read(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES:
        raise too_large(str(file))
    with file.open("rb") as stream:
        return _read_stream(stream, str(file))


def _read_stream(stream: BinaryIO, source: str) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK):
        if (size := size + len(chunk)) > MAX_BYTES:
            raise too_large(source)
        chunks.append(chunk)
    return b"".join(chunks)


def _unreadable(path: Path, error: OSError) -> InputError:
    hint = ""
    if isinstance(error, FileNotFoundError) and os.access(path.parent, os.R_OK):
        hint = did_you_mean(path.name, set(os.listdir(path.parent)) - {path.name})
    return InputError(f"{path}: cannot be read: {error.strerror}.{hint}")


def _flatten(value: Any, where: str) -> Iterator[Document]:
    if isinstance(value, list):
        items = value
    elif not isinstance(value, dict):
        raise InputError(
            f"{where}: expected a Kubernetes object, with apiVersion and kind, "
            f"but found {value!r:.60}."
        )
    elif _is_list(value, where):
        items = _items(value, where)
    else:
        yield Document(value, where)
        return
    for number, item in enumerate(items, start=1):
        yield from _flatten(item, f"{where}, item {number}")


def _is_list(obj: Obj, where: str) -> bool:
    kind = obj.get("kind")
    if kind is None and "items" in obj:
        # kubectl prints `kind` after `items`.
        raise InputError(f"{where}: has items but no 'kind: List'. Was the file cut short?")
    if not isinstance(kind, str) or not kind.strip().lower().endswith("list"):
        return False
    # A custom resource's kind may end in List too.
    return kind == "List" or any(field.strip().lower() == "items" for field in obj)


def _items(obj: Obj, where: str) -> list[Any]:
    if "items" not in obj:
        for field in obj:
            if field not in _LIST_FIELDS:
                hint = did_you_mean(field, _LIST_FIELDS)
                raise InputError(f"{where}: a {obj['kind']!r} has no field {field!r}.{hint}")
    items = obj.get("items") or []
    if not isinstance(items, list):
        raise InputError(f"{where}: items must be a list. Start each object with a dash.")
    # The API server leaves the type out of a PodList's items.
    if kind := obj["kind"].strip()[: -len("List")]:
        for item in items:
            if isinstance(item, dict):
                item.setdefault("kind", kind)
                item.setdefault("apiVersion", obj.get("apiVersion"))
    return items
