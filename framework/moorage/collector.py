"""How often Python's garbage collector runs. Nothing else tunes it.

Nearly all that moorage allocates is freed by reference counts, or kept for long.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_rarely() -> None:
    """For a command that will end, and for a scheduler until it has synced."""
    # What outlives one collection is nearly always kept for long, so a second look finds little.
    gc.set_threshold(500_000, 20, 100)
    # On its way out, Python would walk all that is left several times, only to free it.
    atexit.register(gc.freeze)


def collect_steadily() -> None:
    """For a scheduler that has synced, and now runs for good."""
    gc.freeze()  # No later collection need walk the modules or the cluster as first listed.
    # Rarely enough that a pod's attempt has come and gone, and often enough for short pauses.
    gc.set_threshold(20_000, 10, 5)


@contextmanager
def kept_to_the_end() -> Iterator[None]:
    """What is made in here is never walked by the collector."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
