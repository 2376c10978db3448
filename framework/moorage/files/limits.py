"""How much input is too much."""

from typing import Any

import numpy as np

from moorage.model.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_DEPTH = 200
# Aliases may add this much JSON to a file, and this many times the file's own size besides.
ALIAS_BYTES = 8 * 2**20
ALIAS_FACTOR = 50

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def too_large(where: str) -> InputError:
    return InputError(
        f"{where}: is larger than the limit of {MAX_BYTES // 2**30} GiB for one file. Split it."
    )


def too_deep(where: str) -> InputError:
    return InputError(f"{where}: nesting is deeper than the limit of {MAX_DEPTH} levels.")


def check_depth(value: Any, as_json: bytes, where: str, levels: int = MAX_DEPTH) -> None:
    """Refuse `value` if it has more than `levels` of nesting. `as_json` is its encoding."""
    steps = np.frombuffer(as_json.translate(_STEPS, _NOT_BRACKETS), np.int8)
    if len(steps) <= levels or steps.cumsum(dtype=np.int32).max(initial=0) <= levels:
        return
    # Brackets inside strings were counted too, so only a walk can tell.
    level = [value]
    for _ in range(levels):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    if any(isinstance(child, dict | list) for child in level):
        raise too_deep(where)
