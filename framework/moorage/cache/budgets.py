"""PodDisruptionBudgets, which preemption respects when it can."""

from collections.abc import Iterable
from typing import NamedTuple

from moorage.model.objects import Kind, Obj
from moorage.model.pod import Pod
from moorage.model.selectors import Selector
from moorage.plugin.index import SelectorIndex
from moorage.plugin.store import Store

BUDGET = Kind("policy/v1", "PodDisruptionBudget")

_MOST_KEPT = 8192


class Budget(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    allowed: int
    already_disrupted: frozenset[str]


Spent = dict[Budget, int]
"""How many of each budget's pods a plan has taken so far."""


class Budgets:
    def __init__(self, store: Store[Budget]) -> None:
        self._index = SelectorIndex(store)
        self._by_labels: dict[tuple[object, ...], list[Budget]] = {}
        """A search asks about thousands of pods, of which most are replicas of a few."""
        store.subscribe(lambda *_: self._by_labels.clear())

    def __bool__(self) -> bool:
        return bool(self._index.store)

    def charge(self, pods: Iterable[Pod], spent: Spent) -> set[Pod]:
        """Add the pods to `spent`, in order. Returns those that break a budget."""
        breaking: set[Pod] = set()
        for pod in pods if self else ():
            for budget in self._selecting(pod) if pod.labels else ():
                if pod.name not in budget.already_disrupted:
                    spent[budget] = taken = spent.get(budget, 0) + 1
                    if taken > budget.allowed:
                        breaking.add(pod)
        return breaking

    def _selecting(self, pod: Pod) -> list[Budget]:
        key = pod.namespace, *pod.labels.items()
        budgets = self._by_labels.get(key)
        if budgets is None:
            if len(self._by_labels) >= _MOST_KEPT:
                self._by_labels.clear()
            budgets = self._by_labels[key] = self._index.selecting(pod)
        return budgets


def parse_budget(obj: Obj) -> Budget:
    metadata, status = obj["metadata"], obj.get("status") or {}
    return Budget(
        metadata.get("namespace") or "default",
        metadata["name"],
        Selector.parse((obj.get("spec") or {}).get("selector")),
        status.get("disruptionsAllowed") or 0,
        frozenset(status.get("disruptedPods") or ()),
    )
