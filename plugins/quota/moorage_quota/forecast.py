"""When room will be free on a node, going by its pods' declared ends."""

from collections.abc import Iterator
from itertools import islice
from math import inf

import numpy as np

from moorage import Column, NodeInfo, Pod
from moorage_quota.units import Amounts, amounts_of, total

UNDECLARED = 2.0**35
"""A moment is the last declared end to wait for, plus this for each pod that declares none."""


def openings(node: NodeInfo, each: Amounts, now: float) -> Iterator[tuple[float, list[Pod]]]:
    """For one more pod of these amounts at a time: when it fits, and the pods that go by then."""
    short = {name: -node.free(name) for name in each}
    moment, awaited = 0.0, list[Pod]()
    left: list[tuple[float, float, str, Pod]] | None = None
    while True:
        for name, amount in each.items():
            short[name] += amount
        for name in each:
            while short[name] > 0:
                left = _by_end(node, now) if left is None else left
                entry = next((e for e in left if name in amounts_of(e[-1])), None)
                if entry is None:
                    return
                left.remove(entry)
                end, pod = entry[0], entry[-1]
                for freed, amount in amounts_of(pod).items():
                    short[freed] = short.get(freed, 0) - amount
                declared = moment % UNDECLARED
                moment += UNDECLARED if end == inf else max(end - declared, 0)
                awaited = [*awaited, pod]
        yield moment, awaited


def free_at(node: NodeInfo, amounts: Amounts, now: float) -> float:
    return next(openings(node, amounts, now), (inf,))[0]


def whole(node: NodeInfo) -> Amounts:
    """All of the node that could ever be free."""
    kept = total(filter(stays, node.pods))
    return {name: n - kept[name] for name, n in node.allocatable.items() if n > kept[name]}


def stays(pod: Pod) -> bool:
    """Whether the pod's room is not to be waited for."""
    return pod.static or pod.is_hold or pod.derived(_controller) == "DaemonSet"


class Forecast:
    """For each node, when each of `count` more pods fits. With no amounts, a pod takes it whole."""

    def __init__(self, names: list[str], domains: Column, each: Amounts | None, count: int) -> None:
        self._names, self._domains, self._each, self._count = names, domains, each, count
        self._row_of = {name: row for row, name in enumerate(names)}
        self._moments = np.full((len(names), 1), inf)

    def note(self, node: NodeInfo, now: float) -> None:
        if (row := self._row_of.get(node.name)) is None:
            return
        moments = [moment for moment, _ in islice(self._openings(node, now), self._count)]
        if (wider := len(moments) - self._moments.shape[1]) > 0:
            self._moments = np.pad(self._moments, ((0, 0), (0, wider)), constant_values=inf)
        self._moments[row] = moments + [inf] * -wider

    def awaited(self, node: NodeInfo, pods: int, now: float) -> list[Pod]:
        return next(islice(self._openings(node, now), pods - 1, None))[1]

    def sooner(self, than: float, taken: set[str]) -> list[tuple[float, list[str]]]:
        """For each domain with room before then, soonest first: when, and a node for each pod."""
        in_time = self._moments < than
        in_time[[self._row_of[name] for name in taken if name in self._row_of]] = False
        rows, found = in_time.nonzero()[0], []
        domains = self._domains[rows]
        for domain in (np.bincount(domains) >= self._count).nonzero()[0].tolist():
            moments, theirs = self._moments[in_time][domains == domain], rows[domains == domain]
            first = moments.argsort(kind="stable")[: self._count]
            found.append((moments[first[-1]], [self._names[row] for row in theirs[first].tolist()]))
        return sorted(found, key=lambda option: option[0])

    def _openings(self, node: NodeInfo, now: float) -> Iterator[tuple[float, list[Pod]]]:
        return openings(node, self._each or whole(node), now)


def _by_end(node: NodeInfo, now: float) -> list[tuple[float, float, str, Pod]]:
    """Of those that declare no end, the oldest first: a newcomer is the last to be waited for."""
    return sorted(
        (now if pod.terminating else pod.declared_end(now), pod.started_at or inf, pod.uid, pod)
        for pod in node.pods
        if not stays(pod)
    )


def _controller(pod: Pod) -> str:
    return str((pod.controller or {}).get("kind"))
