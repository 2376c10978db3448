"""Counts and lists, as a sentence has them."""

from collections.abc import Collection


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Collection[str], most: int = 3) -> str:
    """`a, b, c and 4 more`."""
    shown = ", ".join(sorted(names)[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
