"""Namespaces' labels, by which an affinity term may select pods."""

from collections.abc import Mapping

from cachetools import LRUCache

from moorage.model.affinity import AffinityTerm
from moorage.model.objects import EMPTY
from moorage.model.pod import Pod
from moorage.model.pod_selector import PodSelector
from moorage.model.selectors import Selector


class Namespaces:
    def __init__(self) -> None:
        self._labels: dict[str, Mapping[str, str]] = {}
        self._selected: LRUCache[Selector, frozenset[str]] = LRUCache(1024)

    def set(self, name: str, labels: Mapping[str, str] | None) -> None:
        """None is for a namespace that is gone."""
        if labels is None:
            self._labels.pop(name, None)
        else:
            self._labels[name] = labels
        self._selected.clear()

    def selects(self, term: AffinityTerm, pod: Pod) -> bool:
        by_label = term.namespace_selector
        return term.labels.matches(pod.labels) and (
            pod.namespace in term.namespaces
            or (by_label is not None and by_label.matches(self._labels.get(pod.namespace, EMPTY)))
        )

    def selector_of(self, term: AffinityTerm) -> PodSelector:
        by_label = term.namespace_selector
        if by_label is None:
            return PodSelector(term.labels, term.namespaces)
        if by_label.is_empty:
            return PodSelector(term.labels)
        if by_label not in self._selected:
            self._selected[by_label] = frozenset(
                name for name, labels in self._labels.items() if by_label.matches(labels)
            )
        return PodSelector(term.labels, term.namespaces | self._selected[by_label])
