"""JSON: one value, or several in a row as `jq` prints them."""

import json
import math
import re
from typing import Any

import msgspec

from moorage.files.limits import check_depth, too_deep
from moorage.model.errors import InputError

_NEXT_VALUE = re.compile(r"[^ \t\r\n\ufeff]")


def parse_json(data: bytes, source: str) -> list[Any]:
    try:
        values: list[Any] = json.loads(
            data,
            cls=_ValuesInARow,
            object_pairs_hook=_without_duplicates,
            parse_float=_finite,
            parse_constant=_finite,
        )
        for value in values:
            check_depth(value, source)
        msgspec.json.encode(values)  # Python lets half a character through, and fails on it later.
        return values
    except RecursionError:
        raise too_deep(source) from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}, column {error.colno}: not valid JSON: {_cause(error)}"
        ) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}, line {line}: {error.reason}. Save it as UTF-8.") from None
    except UnicodeEncodeError:
        raise InputError(f"{source}: a \\u escape is half of a surrogate pair.") from None
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


class _ValuesInARow(json.JSONDecoder):
    def decode(self, text: str, *_: object) -> list[Any]:
        values, end = [], 0
        while start := _NEXT_VALUE.search(text, end):
            value, end = self.raw_decode(text, start.start())
            values.append(value)
        return values


def _cause(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :].lstrip()
    if not rest or error.msg.startswith("Unterminated"):
        return "the text ends too soon. Was it cut short?"
    return (
        f"{error.msg}, at {rest[0]!r}. JSON has no comments and no trailing commas; "
        "if this is YAML, start it with a line of ---."
    )


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if mapping[key] != value:
                raise ValueError(
                    f"duplicate key {key!r}, with another value, in the object whose keys are "
                    f"{list(mapping)[:8]}. Remove one."
                )
    return mapping


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a number that Kubernetes accepts.")
    return number
