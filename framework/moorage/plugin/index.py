"""Objects that select pods, such as Services, found from a pod without trying them all."""

from collections.abc import Iterator
from typing import Generic, Protocol, TypeVar

from moorage.model.pod import Pod
from moorage.model.selectors import Selector
from moorage.plugin.store import Store


class SelectsPods(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def selector(self) -> Selector: ...


T = TypeVar("T", bound=SelectsPods)


class SelectorIndex(Generic[T]):
    """Finds the values of `store` that select a pod. Each has a `namespace` and a `selector`.

    One with an empty selector selects nothing, as both Services and disruption budgets do here.
    """

    def __init__(self, store: Store[T]) -> None:
        self.store = store
        self._by_label = store.index(_required_labels)

    def selecting(self, pod: Pod) -> list[T]:
        """The values in the pod's namespace whose selector matches its labels."""
        by_label = self._by_label
        if not by_label:
            return []
        return [
            item
            for label in (None, *pod.labels.items())
            for item in by_label[pod.namespace, label]
            if item.selector.matches(pod.labels)
        ]


def _required_labels(item: SelectsPods) -> Iterator[tuple[str, tuple[str, str] | None]]:
    """Labels of which a selected pod has exactly one. None is for a selector that names none."""
    requirements = item.selector.requirements
    if by_value := [(r.key, sorted(r.values)) for r in requirements if r.operator == "In"]:
        key, values = min(by_value)
        yield from ((item.namespace, (key, value)) for value in values)
    elif requirements:
        yield item.namespace, None
