"""Some pods as columns: what each adds to a node's totals and counts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import count, repeat
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from moorage.model.affinity import AffinityTerm
from moorage.model.pod import Pod
from moorage.model.pod_selector import PodSelector
from moorage.model.selectors import Requirement
from moorage.table.arrays import Column, Mask, Rows
from moorage.table.pod_counts import Counted, selectors_in

_MOST_KEPT = 256
_MOST_IN_INT64 = 2**62


class Amount(NamedTuple):
    """A resource in the `requests` or the `nonzero_requests` of pods."""

    field: str
    resource: str


Measure = Amount | Counted


class PodColumns:
    """Works out each measure once, however many views the pods take part in."""

    def __init__(self, pods: Sequence[Pod], source: tuple[PodColumns, Rows] | None = None) -> None:
        self.pods = pods
        self._source = source
        self._sums: dict[Measure, Column | None] = {}
        self._values: dict[str, tuple[dict[Any, int], Rows]] = {}

    def take(self, which: Rows) -> PodColumns:
        """Some of the pods, whose measures come from these."""
        return PodColumns([self.pods[i] for i in which.tolist()], (self, which))

    @cached_property
    def uids(self) -> frozenset[str]:
        return frozenset([pod.uid for pod in self.pods])

    @cached_property
    def carriers(self) -> dict[AffinityTerm, list[int]]:
        """For each term, the indexes of the pods that carry it."""
        carriers: dict[AffinityTerm, list[int]] = {}
        for index, pod in enumerate(self.pods):
            for term in pod.affinity_terms:
                carriers.setdefault(term, []).append(index)
        return carriers

    @cached_property
    def requests(self) -> list[tuple[str, list[int]]]:
        """Each resource that the pods request, with its `running_sum`."""
        names = {"pods"}.union(*[pod.requests for pod in self.pods])
        sums = [(name, self.running_sum(Amount("requests", name))) for name in names]
        return [(name, column.tolist()) for name, column in sums if column is not None]

    def running_sum(self, measure: Measure) -> Column | None:
        """At index i, the sum over the first i pods. None if no pod adds anything."""
        try:
            return self._sums[measure]
        except KeyError:
            if len(self._sums) >= _MOST_KEPT:
                self._sums.clear()
        weights = self._weights(measure)
        sums = None
        if weights is not None and np.count_nonzero(weights):
            sums = np.zeros(len(weights) + 1, weights.dtype)
            weights.cumsum(out=sums[1:])
        self._sums[measure] = sums
        return sums

    def _weights(self, measure: Measure) -> Column | None:
        if self._source is not None:
            whole, which = self._source
            sums = whole.running_sum(measure)
            return None if sums is None else sums[which + 1] - sums[which]
        if isinstance(measure, Amount):
            return self._amounts(measure)
        if isinstance(measure, PodSelector):
            return self._counts([measure], ())
        if isinstance(measure, AffinityTerm):
            return self._counts((), [measure])
        return self._counts(selectors_in(measure), [t for t in self.carriers if t in measure])

    def _amounts(self, measure: Amount) -> Column:
        field, resource = measure
        if resource == "pods":
            return np.ones(len(self.pods), np.int64)
        amounts = [*map(dict.get, map(attrgetter(field), self.pods), repeat(resource), repeat(0))]
        return np.fromiter(amounts, np.int64 if sum(amounts) < _MOST_IN_INT64 else object)

    def _counts(self, selectors: Iterable[PodSelector], terms: Iterable[AffinityTerm]) -> Column:
        carrying = [i for term in terms for i in self.carriers.get(term, ())]
        counts = np.bincount(np.array(carrying, np.intp), minlength=len(self.pods))
        for selector in selectors:
            if (picked := self._picked(selector)) is not None:
                counts += picked
        return counts

    def _picked(self, selector: PodSelector) -> Mask | None:
        """`selector.matches` for each pod; None if it is plain that it picks none."""
        requirements = [*selector.labels.requirements]
        if selector.namespaces is not None:
            requirements.append(Requirement(_NAMESPACE, "In", selector.namespaces))
        if not selector.include_terminating:
            requirements.append(Requirement(_TERMINATING, "DoesNotExist"))
        picked = np.ones(len(self.pods), bool)
        for requirement in requirements:
            code_of, codes = self._column_of(requirement.key)
            if requirement.operator == "In" and code_of.keys().isdisjoint(requirement.values):
                return None
            picked &= np.fromiter(map(requirement.admits, code_of), bool, len(code_of))[codes]
        return picked

    def _column_of(self, key: str) -> tuple[dict[Any, int], Rows]:
        if key not in self._values:
            if key in _FIELDS:
                values = list(map(_FIELDS[key], self.pods))
            else:
                values = [pod.labels.get(key) for pod in self.pods]
            code_of = dict(zip(dict.fromkeys(values), count()))
            self._values[key] = code_of, np.fromiter(map(code_of.get, values), np.intp, len(values))
        return self._values[key]


# These stand in for label keys; none starts with a slash.
_NAMESPACE, _TERMINATING = "/namespace", "/terminating"
_FIELDS: dict[str, Callable[[Pod], str | None]] = {
    _NAMESPACE: attrgetter("namespace"),
    _TERMINATING: lambda pod: "true" if pod.terminating else None,
}
