"""Pods by selector and selectors by pod, without a scan of either."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Generic, TypeVar

from moorage.memory import MemoryCluster
from moorage.model.objects import POD, Obj, key_of
from moorage.model.selectors import Selector
from moorage.offline.controllers.templates import labels_of

T = TypeVar("T")
_Shelf = tuple[str, ...]
"""A namespace, alone or with a label's key and value."""


class Selection(Generic[T]):
    """Of holders that each have a selector. It costs nothing until there is one."""

    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        self._pods: dict[_Shelf, dict[str, None]] = defaultdict(dict)
        self._holders: dict[_Shelf, dict[T, Selector]] = defaultdict(dict)
        self._shelf_of: dict[T, _Shelf] = {}

    def add(self, holder: T, namespace: str, selector: Selector) -> list[Obj]:
        """Returns the pods that it selects now."""
        if not self._holders:
            self._cluster.follow(POD, self._file, self._unfile)
        shelves: list[_Shelf] = sorted(
            (namespace, requirement.key, *requirement.values)
            for requirement in selector.requirements
            if requirement.operator == "In" and len(requirement.values) == 1
        )
        shelf = min([*shelves, (namespace,)], key=lambda one: len(self._pods[one]))
        self._holders[shelf][holder], self._shelf_of[holder] = selector, shelf
        pods = filter(None, map(self._cluster.stored(POD).get, self._pods[shelf]))
        return [pod for pod in pods if selector.matches(labels_of(pod))]

    def discard(self, holder: T) -> None:
        if shelf := self._shelf_of.pop(holder, None):
            del self._holders[shelf][holder]

    def selecting(self, pod: Obj) -> Iterator[T]:
        for shelf in _shelves(pod) if self._shelf_of else ():
            for holder, selector in self._holders.get(shelf, {}).items():
                if selector.matches(labels_of(pod)):
                    yield holder

    def _file(self, pod: Obj) -> None:
        key = key_of(pod)
        for shelf in _shelves(pod):
            self._pods[shelf][key] = None

    def _unfile(self, pod: Obj) -> None:
        for shelf in _shelves(pod):
            self._pods[shelf].pop(key_of(pod), None)


def _shelves(pod: Obj) -> list[_Shelf]:
    namespace = pod["metadata"]["namespace"]
    return [(namespace,), *((namespace, *label) for label in labels_of(pod).items())]
