"""Counts of placed pods per node, kept current as pods come and go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Generic, TypeVar

from moorage.model.affinity import AffinityTerm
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
_TERMINATING: _Tag = ("/terminating", None)


def _tags_of(pod: Pod) -> list[_Tag]:
    labels = pod.labels
    tags = [_ANY, (_NAMESPACE, pod.namespace), *labels.items(), *[(key, None) for key in labels]]
    return [*tags, _TERMINATING] if pod.terminating else tags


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

    def among(self, items: set[T], tags: Iterable[_Tag]) -> set[T]:
        return set().union(*[self._items[tag].keys() & items for tag in tags if tag in self._items])

    def size(self, tags: Iterable[_Tag]) -> int:
        return sum(len(self._items.get(tag, ())) for tag in tags)


class PodCounter:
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


class PodCounts:
    """Counters per selector that is in use, and per affinity term that a placed pod carries.

    Pods and selectors are indexed by label, so neither a new pod nor a new selector is compared
    with all of the others.
    """

    def __init__(self) -> None:
        self.pods: dict[str, Pod] = {}
        self._node_names: dict[str, str] = {}
        self._uids: _TagIndex[str] = _TagIndex()
        self._selectors: _TagIndex[PodSelector] = _TagIndex()
        self._terms: _TagIndex[AffinityTerm] = _TagIndex()
        self.counters: dict[Countable, PodCounter] = {}

    @property
    def counts_for_selectors(self) -> bool:
        return bool(self._selectors)

    def carriers(self, term: AffinityTerm) -> int:
        counter = self.counters.get(term)
        return counter.total if counter else 0

    def add(self, pod: Pod) -> list[PodCounter]:
        """Count a placed pod. Returns the counters that changed."""
        tags = _tags_of(pod)
        self.pods[pod.uid], self._node_names[pod.uid] = pod, pod.node_name
        self._uids.add(pod.uid, tags)
        for term in pod.affinity_terms:
            if term not in self.counters:
                limit = term.namespaces if term.namespace_selector is None else None
                self.counters[term] = counter = PodCounter(self._rarest_tags(term.labels, limit))
                self._terms.add(term, counter.tags)
        return self._count(pod, tags, 1)

    def remove(self, pod: Pod) -> list[PodCounter]:
        tags = _tags_of(pod)
        del self.pods[pod.uid], self._node_names[pod.uid]
        self._uids.remove(pod.uid, tags)
        changed = self._count(pod, tags, -1)
        for term in set(pod.affinity_terms):
            if not self.counters[term].by_node:
                self._terms.remove(term, self.counters.pop(term).tags)
        return changed

    def swap(self, pod: Pod) -> None:
        """Take a new version of a pod that differs in nothing that is counted."""
        self.pods[pod.uid] = pod

    def counter(self, counted: Countable) -> PodCounter | None:
        """The counter for a selector, started if need be; None for a term that no pod carries."""
        counter = self.counters.get(counted)
        if counter is not None:
            counter.used = True
        elif isinstance(counted, PodSelector):
            counter = PodCounter(self._rarest_tags(counted.labels, counted.namespaces))
            uids = self._picked(counted, counter.tags)
            counter.by_node = dict(Counter(map(self._node_names.__getitem__, uids)))
            counter.total = len(uids)
            self.counters[counted] = counter
            self._selectors.add(counted, counter.tags)
        elif not isinstance(counted, AffinityTerm):
            raise TypeError(
                f"pods are counted by a PodSelector or an AffinityTerm, not {counted!r:.80}"
            )
        return counter

    def drop_unused(self) -> None:
        """Stop counting for the selectors that nobody asked about since the last call."""
        for counted, counter in list(self.counters.items()):
            if isinstance(counted, PodSelector) and not counter.used:
                self._selectors.remove(counted, self.counters.pop(counted).tags)
            counter.used = False

    def terms_that_may_select(self, pod: Pod) -> list[AffinityTerm]:
        """Placed pods' terms, less most of those that do not select the pod."""
        return self._terms.under(_tags_of(pod)) if self._terms else []

    def _picked(self, selector: PodSelector, rarest: list[_Tag]) -> set[str]:
        """The UIDs that match. They may be most of the cluster, so no pod is looked at."""
        uids = set(self._uids.under(rarest))
        for tags in _tag_choices(selector.labels, selector.namespaces):
            if tags not in ([_ANY], rarest):
                uids = self._uids.among(uids, tags)
        for key, operator, values in selector.labels.requirements:
            if operator in ("NotIn", "DoesNotExist"):
                shunned = values if operator == "NotIn" else [None]
                uids -= self._uids.among(uids, [(key, value) for value in shunned])
            elif operator in ("Gt", "Lt"):
                uids = {uid for uid in uids if selector.matches(self.pods[uid])}
        return (
            uids if selector.include_terminating else uids - self._uids.among(uids, [_TERMINATING])
        )

    def _rarest_tags(self, labels: Selector, namespaces: frozenset[str] | None) -> list[_Tag]:
        return min(_tag_choices(labels, namespaces), key=self._uids.size)

    def _count(self, pod: Pod, tags: list[_Tag], step: int) -> list[PodCounter]:
        changed = [self.counters[s] for s in self._selectors.under(tags) if s.matches(pod)]
        changed += [self.counters[term] for term in pod.affinity_terms]
        for counter in changed:
            counter.change(pod.node_name, step)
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
