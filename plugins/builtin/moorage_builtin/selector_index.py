"""Objects that select pods, such as Services, found from a pod without trying them all."""

from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

from moorage import Pod, Selector, Store
from moorage_builtin.indexes import discard

_Place = tuple[str, tuple[str, str] | None]


class SelectsPods(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def selector(self) -> Selector: ...


T = TypeVar("T", bound=SelectsPods)


class SelectorIndex(Generic[T]):
    """A store's values, filed under a label that their pods must have.

    One with an empty selector selects nothing, as both Services and disruption budgets do here.
    """

    def __init__(self, store: Store[T]) -> None:
        self.store = store
        self._filed: dict[_Place, dict[str, T]] = {}
        store.subscribe(self._refile)

    def selecting(self, pod: Pod) -> list[T]:
        filed = self._filed
        if not filed:
            return []
        return [
            item
            for label in (None, *pod.labels.items())
            if (items := filed.get((pod.namespace, label)))
            for item in items.values()
            if item.selector.matches(pod.labels)
        ]

    def _refile(self, old: T | None, new: T | None) -> None:
        if old is not None:
            for place in _places(old):
                discard(self._filed, place, old.name)
        if new is not None:
            for place in _places(new):
                self._filed.setdefault(place, {})[new.name] = new


def _places(item: SelectsPods) -> Iterator[_Place]:
    requirements = item.selector.requirements
    if by_value := [(r.key, sorted(r.values)) for r in requirements if r.operator == "In"]:
        key, values = min(by_value)
        yield from ((item.namespace, (key, value)) for value in values)
    elif requirements:
        yield item.namespace, None
