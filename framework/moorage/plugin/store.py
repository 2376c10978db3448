"""A live, read-only collection that keeps indexes and tells subscribers of each change."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any, Generic, TypeVar

from moorage.model.errors import PLUGIN_FAULTS

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
_Subscribers = tuple[Callable[[Any, Any], object], ...]

log = logging.getLogger("moorage")


class Store(Mapping[str, T]):
    """Values by key, kept current by the scheduler.

    For a watched kind the key is `namespace/name`, or the name alone if it has no namespace.
    `served` is False while the cluster does not have the kind, and `forbidden` True while an
    `OptionalKind` cannot be listed, for RBAC or any other reason. `malformed` gives, by key, why
    each object that could not be parsed is missing.
    """

    def __init__(self) -> None:
        self._real: dict[str, T] = {}
        # What reads go to. An overlay takes its place, so they need not ask if there is one.
        self._shown: Mapping[str, T] = self._real
        self._changes: Mapping[str, T | None] | None = None
        self._indexes: dict[object, Index[Any, T]] = {}
        self._subscribers: _Subscribers = ()
        self._unannounced: deque[tuple[_Subscribers, T | None, T | None]] = deque()
        self.served = True
        self.forbidden = False
        self.malformed: dict[str, str] = {}

    def subscribe(self, on_change: Callable[[T | None, T | None], object]) -> None:
        """Call `on_change(old, new)` for what is here now, then after every change.

        `old` is None for an addition and `new` for a deletion.
        """
        # Changes that are still being announced are in the values, so they are not repeated.
        self._subscribers = (*self._subscribers, on_change)
        with _Showing(self, None):
            for value in list(self._real.values()):
                on_change(None, value)

    def index(self, keys: Callable[[T], Iterable[K]]) -> Index[K, T]:
        """The values, found by any of the hashable keys that `keys(value)` gives for them.

        The index is kept current, and has each change before any subscriber hears of it.
        `keys` must depend on the value alone. If it raises, that is logged and the value is left
        out. Equal arguments give the same index, which lasts as long as the store.
        """
        if keys not in self._indexes:
            self._indexes[keys] = Index(self, keys)
        return self._indexes[keys]

    def __getitem__(self, key: str) -> T:
        return self._shown[key]

    def get(self, key: str, default: Any = None) -> T | None:  # type: ignore[override]
        return self._shown.get(key, default)

    def __contains__(self, key: object) -> bool:
        return key in self._shown

    def __iter__(self) -> Iterator[str]:
        return iter(self._shown)

    def __len__(self) -> int:
        return len(self._shown)

    # A store is one source of events, whatever it holds.
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __deepcopy__(self, _: object) -> Store[T]:
        return self


class Index(Generic[K, T]):
    """What `Store.index` returns. Its length, `in` and iteration are of the keys in use."""

    def __init__(self, store: Store[T], keys: Callable[[T], Iterable[K]]) -> None:
        self._store = store
        self._real = _Groups(keys)
        self._overlay = _Groups(keys)
        self._overlay_of: dict[str, T | None] = {}
        for name, value in store._real.items():
            self._real.put(name, value)

    def __getitem__(self, key: K) -> Collection[T]:
        """The values that have the key, or none. Copy them to keep them past the next change."""
        real = self._real.by_key.get(key)
        if not (changes := self._store._changes):
            return real.values() if real else ()
        values = [value for name, value in real.items() if name not in changes] if real else []
        if changed := self._changed(changes).get(key):
            values += changed.values()
        return values

    def __contains__(self, key: K) -> bool:
        return bool(self[key])

    def __iter__(self) -> Iterator[K]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())

    def __deepcopy__(self, _: object) -> Index[K, T]:
        return self

    def _keys(self) -> Collection[K]:
        real = self._real.by_key
        if not (changes := self._store._changes):
            return real
        kept = {key: group for key, group in real.items() if not group.keys() <= changes.keys()}
        return kept | self._changed(changes)

    def _changed(self, changes: Mapping[str, T | None]) -> dict[K, dict[str, T]]:
        """The overlay's values by key. Its owner may have edited it since the last read."""
        before = self._overlay_of
        if before != changes:
            for name in before.keys() - changes.keys():
                self._overlay.put(name, None)
            for name, value in changes.items():
                if before.get(name) is not value:
                    self._overlay.put(name, value)
            self._overlay_of = dict(changes)
        return self._overlay.by_key


class _Groups(Generic[K, T]):
    """Values by index key, and within that by their name in the store."""

    def __init__(self, keys: Callable[[T], Iterable[K]]) -> None:
        self.by_key: dict[K, dict[str, T]] = {}
        self._keys = keys
        self._keys_by_name: dict[str, tuple[K, ...]] = {}

    def put(self, name: str, value: T | None) -> None:
        for key in self._keys_by_name.pop(name, ()):
            group = self.by_key[key]
            del group[name]
            if not group:
                del self.by_key[key]
        if value is not None and (keys := self._keys_of(value)):
            self._keys_by_name[name] = keys
            for key in keys:
                self.by_key.setdefault(key, {})[name] = value

    def _keys_of(self, value: T) -> tuple[K, ...]:
        try:
            keys = self._keys(value)
            if isinstance(keys, str):
                raise TypeError(f"an index needs a list of keys: return [{keys!r}]")
            return tuple(dict.fromkeys(keys)) if keys else ()
        except PLUGIN_FAULTS:
            _log_fault(self._keys)
            return ()


class _Overlay(Mapping[str, T]):
    def __init__(self, real: Mapping[str, T], changes: Mapping[str, T | None]) -> None:
        self._real = real
        self._changes = changes

    def __getitem__(self, key: str) -> T:
        value = self._changes[key] if key in self._changes else self._real[key]
        if value is None:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[str]:
        changes = self._changes
        yield from (key for key in self._real if key not in changes)
        yield from (key for key, value in changes.items() if value is not None)

    def __len__(self) -> int:
        real = self._real
        return len(real) + sum((v is not None) - (k in real) for k, v in self._changes.items())


class _Showing(Generic[T]):
    """Shows a store with `changes`, or with None as it really is."""

    __slots__ = ("_before", "_changes", "_store")

    def __init__(self, store: Store[T], changes: Mapping[str, T | None] | None) -> None:
        self._store = store
        self._changes = changes

    def __enter__(self) -> None:
        store, changes = self._store, self._changes
        self._before = store._shown, store._changes
        store._shown = store._real if changes is None else _Overlay(store._real, changes)
        store._changes = changes

    def __exit__(self, *_: object) -> None:
        self._store._shown, self._store._changes = self._before


def overlaid(store: Store[T], changes: Mapping[str, T | None]) -> AbstractContextManager[None]:
    """Within the block, the store and its indexes read as if `changes` had been published.

    None stands for a deletion. The caller may go on editing `changes`. An inner overlay replaces
    an outer one. Subscribers hear nothing of it and do not see it. Do not await in the block.
    """
    return _Showing(store, changes)


def publish(store: Store[T], key: str, new: T | None) -> None:
    """Set a value, or delete it with None, and tell the subscribers."""
    if store._changes is not None:
        with _Showing(store, None):
            publish(store, key, new)
        return
    old = store._real.get(key)
    if new is None:
        store._real.pop(key, None)
    else:
        store._real[key] = new
    for index in store._indexes.values():
        index._real.put(key, new)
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
                _log_fault(on_change)
        waiting.popleft()


def _log_fault(function: object) -> None:
    log.exception("%s failed on a change", getattr(function, "__qualname__", "?"))
