"""Secondary indexes over a store, kept current by subscription."""

from collections.abc import Callable, Collection, Hashable
from typing import Any, Generic, TypeVar

from moorage import Store

T = TypeVar("T")


def discard(groups: dict[Any, dict[Any, Any]], group: Hashable, member: Hashable) -> None:
    """Take a member out of its group, and the group too once it is empty."""
    members = groups.get(group)
    if members is not None:
        members.pop(member, None)
        if not members:
            del groups[group]


class Index(Generic[T]):
    """A store's values grouped by `group(value)`. Those whose group is empty are left out."""

    def __init__(self, store: Store[T], group: Callable[[T], Hashable]) -> None:
        self._group = group
        self._groups: dict[Hashable, dict[int, T]] = {}
        store.subscribe(self._changed)

    def __getitem__(self, group: Hashable) -> Collection[T]:
        members = self._groups.get(group)
        return members.values() if members else ()

    def _changed(self, old: T | None, new: T | None) -> None:
        if old is not None:
            discard(self._groups, self._group(old), id(old))
        if new is not None and (group := self._group(new)):
            self._groups.setdefault(group, {})[id(new)] = new
