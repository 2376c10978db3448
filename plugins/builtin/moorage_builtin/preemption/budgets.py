"""PodDisruptionBudgets, which preemption respects when it can."""

from collections.abc import Iterable
from typing import NamedTuple

from moorage import Handle, Kind, Obj, Pod, Selector, SelectorIndex

_KIND = Kind("policy/v1", "PodDisruptionBudget")


class Budget(NamedTuple):
    namespace: str
    name: str
    selector: Selector
    allowed: int
    already_disrupted: frozenset[str]


class Budgets:
    """One for the process: get it with `handle.shared(Budgets)`."""

    def __init__(self, handle: Handle) -> None:
        self._index = SelectorIndex(handle.watch(_KIND, _parse))

    def overspent_by(self, pods: Iterable[Pod]) -> set[Pod]:
        """The pods that would break a budget if all were evicted in this order."""
        breaking: set[Pod] = set()
        if not self._index.store:
            return breaking
        left: dict[Budget, int] = {}
        for pod in pods:
            for budget in self._index.selecting(pod) if pod.labels else ():
                if pod.name not in budget.already_disrupted:
                    left[budget] = left.get(budget, budget.allowed) - 1
                    if left[budget] < 0:
                        breaking.add(pod)
        return breaking


def _parse(obj: Obj) -> Budget:
    metadata, status = obj["metadata"], obj.get("status") or {}
    return Budget(
        metadata.get("namespace") or "default",
        metadata["name"],
        Selector.parse((obj.get("spec") or {}).get("selector")),
        status.get("disruptionsAllowed") or 0,
        frozenset(status.get("disruptedPods") or ()),
    )
