"""A live, read-only collection that tells subscribers of each change."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from moorage.model.errors import PLUGIN_FAULTS

T = TypeVar("T")
_Subscribers = tuple[Callable[[Any, Any], object], ...]

log = logging.getLogger("moorage")


class Store(Mapping[str, T]):
    """Values by key, changed only between cycles.

    For a watched kind the key is `namespace/name`, or the name alone if it has no namespace.
    `served` is False while the cluster does not have the kind. `malformed` gives, by key, why
    each object that could not be parsed is missing.
    """

    def __init__(self) -> None:
        self._values: dict[str, T] = {}
        self._subscribers: _Subscribers = ()
        self._unannounced: deque[tuple[_Subscribers, T | None, T | None]] = deque()
        self.served = True
        self.malformed: dict[str, str] = {}

    def subscribe(self, on_change: Callable[[T | None, T | None], object]) -> None:
        """Call `on_change(old, new)` for what is here now, then after every change.

        `old` is None for an addition and `new` for a deletion.
        """
        # Changes that are still being announced are in the values, so they are not repeated.
        self._subscribers = (*self._subscribers, on_change)
        for value in list(self._values.values()):
            on_change(None, value)

    def __getitem__(self, key: str) -> T:
        return self._values[key]

    def get(self, key: str, default: Any = None) -> T | None:  # type: ignore[override]
        return self._values.get(key, default)

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    # A store is one source of events, whatever it holds.
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __deepcopy__(self, _: object) -> Store[T]:
        return self


def publish(store: Store[T], key: str, new: T | None) -> None:
    """Set a value, or delete it with None, and tell the subscribers."""
    old = store._values.get(key)
    if new is None:
        store._values.pop(key, None)
    else:
        store._values[key] = new
    if not store._subscribers:
        return
    # A subscriber may cause a change itself. Queue it, so that all see changes in one order.
    waiting = store._unannounced
    waiting.append((store._subscribers, old, new))
    if len(waiting) > 1:
        return
    while waiting:
        subscribers, old, new = waiting[0]
        for on_change in subscribers:
            try:
                on_change(old, new)
            except PLUGIN_FAULTS:
                log.exception("%s failed on a change", getattr(on_change, "__qualname__", "?"))
        waiting.popleft()
