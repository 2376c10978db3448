"""Names for the NumPy arrays that cross the API, and the rule that keeps integers exact."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
"""One truth value for each row."""

Column = NDArray[Any]
"""One value for each row."""

Rows = NDArray[np.intp]

# Below this, the sum of two amounts times 100 still fits in an int64.
EXACT_LIMIT = 2**55


def amounts_column(amounts: list[int]) -> Column:
    """An int64 column, or one of Python integers if a score formula could overflow on it."""
    return np.array(amounts, np.int64 if max(amounts, default=0) < EXACT_LIMIT else object)


def is_huge(amounts: Column) -> bool:
    """Whether they need Python integers. On a short column, `max` costs several times `argmax`."""
    return bool(len(amounts) and amounts[amounts.argmax()] >= EXACT_LIMIT)


def read_only(column: Column) -> Column:
    view = column.view()
    view.flags.writeable = False
    return view
