"""How much input is too much."""

import gc

from moorage.model.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_DEPTH = 200
# Aliases may add this much JSON to a file, and this many times the file's own size besides.
ALIAS_BYTES = 8 * 2**20
ALIAS_FACTOR = 50


def too_large(where: str) -> InputError:
    return InputError(
        f"{where}: is larger than the limit of {MAX_BYTES // 2**30} GiB for one file. Split it."
    )


def too_deep(where: str) -> InputError:
    return InputError(f"{where}: nesting is deeper than the limit of {MAX_DEPTH} levels.")


def check_depth(value: object, where: str, levels: int = MAX_DEPTH) -> None:
    """Refuse `value` if it has more than `levels` of nesting."""
    level = [value]
    for _ in range(levels):
        # The items of every list and mapping on this level, at the speed of C.
        if not (level := gc.get_referents(*level)):
            return
    if any(isinstance(item, dict | list) for item in level):
        raise too_deep(where)
