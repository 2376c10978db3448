"""Counts, lists and suggestions, as a message has them."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import lru_cache


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Collection[str], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    shown = ", ".join(sorted(names)[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


@lru_cache(maxsize=1024)
def nearest(word: str, choices: tuple[str, ...], likeness: float = 0.8) -> str | None:
    """The choice of which `word` is most likely a misspelling."""
    by_folded = {choice.casefold(): choice for choice in choices}
    found = get_close_matches(word.strip().casefold(), by_folded, n=1, cutoff=likeness)
    return by_folded[found[0]] if found else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with its leading space, that names the nearest choice; empty if none is near."""
    meant = nearest(word, tuple(choices), 0.7)
    return f" Did you mean {meant!r}?" if meant else ""
