"""YAML, built straight from libyaml's events.

PyYAML's own constructor is several times slower, reads scalars otherwise than kubectl, and
recurses into whatever nesting it is given before any limit can apply.
"""

import re
from base64 import b64decode
from codecs import BOM_UTF8
from typing import Any

import msgspec
import yaml

from moorage.files.limits import (
    ALIAS_BYTES,
    ALIAS_FACTOR,
    MAX_BYTES,
    MAX_DEPTH,
    check_depth,
    too_deep,
)
from moorage.files.scalars import Scalar, as_key, resolve
from moorage.model.errors import InputError

_TAG = "tag:yaml.org,2002:"
_RESOLVED_TAGS = {_TAG + name for name in ("int", "float", "bool", "null")}


def parse_yaml(data: bytes, source: str) -> list[Any]:
    """Every document, with None for an empty one."""
    # Files that were joined with `cat` keep a mark at the start of each.
    data = data.replace(b"\n" + BOM_UTF8, b"\n")
    try:
        return _Builder(data, source).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data, source) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise InputError(
            f"{source}, line {line}: {error.reason} (0x{error.character & 0xFFFF:02x}). "
            "Save it as plain, uncompressed UTF-8 text."
        ) from None


class _Builder:
    def __init__(self, data: bytes, source: str) -> None:
        self._source = source
        self._next_event: Any = yaml.CBaseLoader(data).get_event
        self._plain: dict[str, Scalar] = {}
        self._anchors: dict[str, Any] = {}
        self._alias_budget = min(ALIAS_BYTES + ALIAS_FACTOR * len(data), MAX_BYTES)

    def documents(self) -> list[Any]:
        documents = []
        while (event := self._next_event()) is not None:
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                documents.append(self._value(self._next_event(), 1))
        return documents

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        value: Any
        if kind is yaml.ScalarEvent:
            try:
                value = self._scalar(event)
            except ValueError as error:
                raise self._error(event, str(error)) from None
        elif kind is yaml.AliasEvent:
            return self._expand(event, depth)
        elif depth > MAX_DEPTH:
            raise too_deep(self._where(event))
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := self._next_event()) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _scalar(self, event: Any) -> Scalar:
        text: str = event.value
        if event.implicit[0] if event.tag is None else event.tag in _RESOLVED_TAGS:
            if text not in self._plain:
                self._plain[text] = resolve(text)
            return self._plain[text]
        return b64decode(text).decode(errors="replace") if event.tag == _TAG + "binary" else text

    def _mapping(self, depth: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        inherited: set[str] = set()
        while type(event := self._next_event()) is not yaml.MappingEndEvent:
            key = self._value(event, depth)
            value = self._value(self._next_event(), depth)
            if type(key) is not str or not key.isascii():
                try:
                    key = as_key(key)
                except ValueError as error:
                    raise self._error(event, str(error)) from None
            if key == "<<" and type(event) is yaml.ScalarEvent and event.implicit[0]:
                # As in kubectl, and unlike the YAML spec, a merge overrides the keys above it.
                merged = self._merged(event, value)
                mapping.update(merged)
                inherited.update(merged)
                continue
            if key in mapping:
                if key not in inherited and mapping[key] != value:
                    raise self._error(
                        event,
                        f"duplicate key {key!r}, with another value. Remove one, "
                        "or put a line of --- between two objects.",
                    )
                inherited.discard(key)
            mapping[key] = value
        return mapping

    def _merged(self, event: Any, value: Any) -> dict[str, Any]:
        parts = value if isinstance(value, list) else [value]
        if not all(isinstance(part, dict) for part in parts):
            raise self._error(event, "<< merges only a mapping or a list of mappings.")
        return {key: item for part in reversed(parts) for key, item in part.items()}

    def _expand(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(
                event, f"the alias *{event.anchor} has no finished anchor above it in its document."
            )
        # Going through JSON measures what the alias adds, and gives this use a copy of its own.
        encoded = msgspec.json.encode(self._anchors[event.anchor])
        self._alias_budget -= len(encoded)
        if self._alias_budget < 0:
            raise self._error(
                event,
                f"aliases expand past the limit of {ALIAS_BYTES // 2**20} MiB plus "
                f"{ALIAS_FACTOR} times the file's size.",
            )
        value = msgspec.json.decode(encoded)
        check_depth(value, self._where(event), MAX_DEPTH - depth + 1)
        return value

    def _where(self, event: Any) -> str:
        return f"{self._source}, line {event.start_mark.line + 1}"

    def _error(self, event: Any, text: str) -> InputError:
        return InputError(f"{self._where(event)}: {text}")


def _syntax_error(error: yaml.MarkedYAMLError, data: bytes, source: str) -> InputError:
    mark = error.problem_mark
    assert mark is not None
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, and has a limit of its own.
        return too_deep(f"{source}, line {mark.line + 1}")
    context = ""
    if error.context and error.context_mark and error.context_mark.line != mark.line:
        context = f" {error.context} from line {error.context_mark.line + 1}"
    nearby = b"\n".join(data.splitlines()[max(mark.line - 2, 0) : mark.line + 1])
    return InputError(
        f"{source}, line {mark.line + 1}, column {mark.column + 1}: "
        f"not valid YAML: {error.problem}{context}. {_advice(nearby.decode(errors='replace'))}"
    )


def _advice(lines: str) -> str:
    if "```" in lines:
        return "Remove the Markdown code fence (```)."
    if re.search(r"^\s*/[/*]", lines, re.MULTILINE):
        return "A comment starts with # in YAML, and JSON has none."
    if "\t" in lines:
        return "Indent with spaces, not tabs."
    if "\N{NO-BREAK SPACE}" in lines:
        return "Replace the no-break spaces (U+00A0) with plain ones."
    if "{{" in lines:
        return "If this is a template, render it first."
    if "*" in lines:
        return 'Check the indentation, and quote a star: "*".'
    return "Check the indentation and the quotes."
