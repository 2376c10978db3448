"""Counts of placed pods per node, kept current as pods come and go."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Generic, TypeVar

from cachetools import LRUCache

from moorage.model.affinity import AffinityTerm
from moorage.model.objects import EMPTY
from moorage.model.pod import Pod
from moorage.model.pod_selector import PodSelector
from moorage.model.selectors import Selector

T = TypeVar("T", bound=Hashable)
Countable = PodSelector | AffinityTerm
Counted = Countable | frozenset[Countable]
"""What to count. The counts of a set are summed."""
_Tag = tuple[str, str | None]

_NAMESPACE = "/namespace"  # No label key starts with a slash.
_ANY: _Tag = ("", None)


def _tags_of(pod: Pod) -> list[_Tag]:
    labels = pod.labels
    return [_ANY, (_NAMESPACE, pod.namespace), *labels.items(), *[(key, None) for key in labels]]


def _tag_choices(labels: Selector, namespaces: frozenset[str] | None) -> Iterator[list[_Tag]]:
    """Lists of tags such that a matching pod has exactly one tag of each list."""
    for key, operator, values in labels.requirements:
        if operator == "In":
            yield [(key, value) for value in values]
        elif operator == "Exists":
            yield [(key, None)]
    if namespaces is not None:
        yield [(_NAMESPACE, name) for name in namespaces]
    yield [_ANY]


class _TagIndex(Generic[T]):
    """Items filed under tags, in a stable order."""

    def __init__(self) -> None:
        self._items: dict[_Tag, dict[T, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._items)

    def add(self, item: T, tags: Iterable[_Tag]) -> None:
        for tag in tags:
            self._items.setdefault(tag, {})[item] = None

    def remove(self, item: T, tags: Iterable[_Tag]) -> None:
        for tag in tags:
            del self._items[tag][item]
            if not self._items[tag]:
                del self._items[tag]

    def under(self, tags: Iterable[_Tag]) -> list[T]:
        items = self._items
        return [item for tag in tags if tag in items for item in items[tag]] if items else []

    def size(self, tags: Iterable[_Tag]) -> int:
        return sum(len(self._items.get(tag, ())) for tag in tags)


class Tally:
    """How many counted pods each node has. A node with none has no entry."""

    __slots__ = ("by_node", "tags", "total", "used")

    def __init__(self, tags: list[_Tag]) -> None:
        self.by_node: dict[str, int] = {}
        self.tags = tags
        self.total = 0
        self.used = True

    def change(self, node_name: str, step: int) -> None:
        self.total += step
        if count := self.by_node.get(node_name, 0) + step:
            self.by_node[node_name] = count
        else:
            del self.by_node[node_name]


class Census:
    """Tallies per selector that is in use, and per affinity term that a placed pod carries.

    Pods and selectors are indexed by label, so neither a new pod nor a new selector is compared
    with all of the others.
    """

    def __init__(self) -> None:
        self._pods: dict[str, Pod] = {}
        self._uids: _TagIndex[str] = _TagIndex()
        self._selectors: _TagIndex[PodSelector] = _TagIndex()
        self._terms: _TagIndex[AffinityTerm] = _TagIndex()
        self._namespaces: dict[str, Mapping[str, str]] = {}
        self._selected_namespaces: LRUCache[Selector, frozenset[str]] = LRUCache(1024)
        self.tallies: dict[Countable, Tally] = {}
        self.namespace_changes = 0

    @property
    def counts_for_selectors(self) -> bool:
        return bool(self._selectors)

    def pod(self, uid: str) -> Pod | None:
        return self._pods.get(uid)

    def carriers(self, term: AffinityTerm) -> int:
        tally = self.tallies.get(term)
        return tally.total if tally else 0

    def add(self, pod: Pod) -> list[Tally]:
        """Count a placed pod. Returns the tallies that changed."""
        tags = _tags_of(pod)
        self._pods[pod.uid] = pod
        self._uids.add(pod.uid, tags)
        for term in pod.affinity_terms:
            if term not in self.tallies:
                limit = term.namespaces if term.namespace_selector is None else None
                self.tallies[term] = tally = Tally(self._rarest_tags(term.labels, limit))
                self._terms.add(term, tally.tags)
        return self._count(pod, tags, 1)

    def remove(self, pod: Pod) -> list[Tally]:
        tags = _tags_of(pod)
        del self._pods[pod.uid]
        self._uids.remove(pod.uid, tags)
        changed = self._count(pod, tags, -1)
        for term in set(pod.affinity_terms):
            if not self.tallies[term].by_node:
                self._terms.remove(term, self.tallies.pop(term).tags)
        return changed

    def swap(self, pod: Pod) -> None:
        """Take a new version of a pod that differs in nothing that is counted."""
        self._pods[pod.uid] = pod

    def tally(self, counted: Countable) -> Tally | None:
        """The tally for a selector, started if need be; None for a term that no pod carries."""
        tally = self.tallies.get(counted)
        if tally is not None:
            tally.used = True
        elif isinstance(counted, PodSelector):
            tally = Tally(self._rarest_tags(counted.labels, counted.namespaces))
            for uid in self._uids.under(tally.tags):
                if counted.matches(pod := self._pods[uid]):
                    tally.change(pod.node_name, 1)
            self.tallies[counted] = tally
            self._selectors.add(counted, tally.tags)
        return tally

    def drop_unused(self) -> None:
        """Stop counting for the selectors that nobody asked about since the last call."""
        for counted, tally in list(self.tallies.items()):
            if isinstance(counted, PodSelector) and not tally.used:
                self._selectors.remove(counted, self.tallies.pop(counted).tags)
            tally.used = False

    def terms_selecting(self, pod: Pod) -> list[AffinityTerm]:
        if not self.tallies:
            return []
        return [term for term in self._terms.under(_tags_of(pod)) if self.selects(term, pod)]

    def selects(self, term: AffinityTerm, pod: Pod) -> bool:
        by_label = term.namespace_selector
        return term.labels.matches(pod.labels) and (
            pod.namespace in term.namespaces
            or (
                by_label is not None
                and by_label.matches(self._namespaces.get(pod.namespace, EMPTY))
            )
        )

    def selector_of(self, term: AffinityTerm) -> PodSelector:
        by_label = term.namespace_selector
        if by_label is None:
            return PodSelector(term.labels, term.namespaces)
        if by_label.is_empty:
            return PodSelector(term.labels)
        if by_label not in self._selected_namespaces:
            self._selected_namespaces[by_label] = frozenset(
                name for name, labels in self._namespaces.items() if by_label.matches(labels)
            )
        return PodSelector(term.labels, term.namespaces | self._selected_namespaces[by_label])

    def set_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        if labels is None:
            self._namespaces.pop(name, None)
        else:
            self._namespaces[name] = labels
        self._selected_namespaces.clear()
        self.namespace_changes += 1

    def _rarest_tags(self, labels: Selector, namespaces: frozenset[str] | None) -> list[_Tag]:
        return min(_tag_choices(labels, namespaces), key=self._uids.size)

    def _count(self, pod: Pod, tags: list[_Tag], step: int) -> list[Tally]:
        changed = [self.tallies[s] for s in self._selectors.under(tags) if s.matches(pod)]
        changed += [self.tallies[term] for term in pod.affinity_terms]
        for tally in changed:
            tally.change(pod.node_name, step)
        return changed


def weight_in(counted: Counted, pod: Pod) -> int:
    """What one pod adds to a count."""
    if isinstance(counted, PodSelector):
        return counted.matches(pod)
    if isinstance(counted, AffinityTerm):
        return pod.affinity_terms.count(counted)
    carried = sum([term in counted for term in pod.affinity_terms])
    return carried + sum([selector.matches(pod) for selector in selectors_in(counted)])


@lru_cache(maxsize=16)
def selectors_in(counted: frozenset[Countable]) -> list[PodSelector]:
    return [each for each in counted if isinstance(each, PodSelector)]
