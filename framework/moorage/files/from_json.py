"""JSON: one value, or several in a row as `jq` prints them."""

import json
import math
import re
from typing import Any

import msgspec

from moorage.files.limits import check_depth, too_deep
from moorage.model.errors import InputError

_SPACE = re.compile(r"[ \t\r\n]*")


def parse_json(data: bytes, source: str) -> list[Any]:
    """Raises JSONDecodeError if the text is not JSON, and InputError if it is but will not do."""
    try:
        return _quickly(data, source) or _carefully(data.decode(), source)
    except RecursionError:
        raise too_deep(source) from None


def is_cut_short(error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or not error.doc[error.pos :].strip()


def syntax_error(error: json.JSONDecodeError, source: str) -> InputError:
    before, found = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if is_cut_short(error):
        cause = "the text ends too soon. Was it cut short?"
    elif found in "/#":
        cause = "JSON has no comments. Remove this one."
    elif before == "," and found in "]}":
        cause = f"remove the trailing comma before this {found}."
    else:
        cause = f"{error.msg}, at {found!r}."
    return InputError(
        f"{source}, line {error.lineno}, column {error.colno}: not valid JSON: {cause}"
    )


def _quickly(data: bytes, source: str) -> list[Any] | None:
    try:
        value = msgspec.json.decode(data)
    except msgspec.DecodeError:
        return None
    encoded = msgspec.json.encode(value)
    # msgspec keeps the last of two equal keys in silence, but a colon goes missing with the first.
    if encoded.count(b":") != data.count(b":"):
        return None
    check_depth(value, encoded, source)
    return [value]


def _carefully(text: str, source: str) -> list[Any]:
    decoder = json.JSONDecoder(
        object_pairs_hook=_without_duplicates, parse_float=_finite, parse_constant=_finite
    )
    values, position = [], 0
    try:
        while (position := _skip_space(text, position)) < len(text):
            value, position = decoder.raw_decode(text, position)
            check_depth(value, msgspec.json.encode(value), source)
            values.append(value)
    except json.JSONDecodeError:
        raise
    except UnicodeEncodeError:
        raise InputError(f"{source}: a \\u escape is half of a surrogate pair.") from None
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None
    return values


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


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
