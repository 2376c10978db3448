"""When room will be free on a node, going by its pods' declared ends."""

from collections.abc import Hashable, Iterator
from itertools import islice
from math import inf

import numpy as np

from moorage import Column, Handle, Mask, NodeInfo, Pod
from moorage_quota.units import Amounts, amounts_of, total

UNDECLARED = 2.0**35
"""A moment is the last declared end to wait for, plus this for each pod that declares none."""
_MOST_KEPT = 64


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
                entry = next((e for e in left if _frees(e[-1], name)), None)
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
    return pod.stays_with_node or pod.is_hold


class Forecast:
    """For each node, when each of `count` more pods fits. With no amounts, a pod takes it whole."""

    def __init__(self, handle: Handle, each: Amounts | None, count: int) -> None:
        self._handle, self._each, self._count = handle, each, count
        self._names = handle.nodes.names
        self._row_of = {name: row for row, name in enumerate(self._names)}
        self._moments = np.full((len(self._names), 1), inf)
        self._is_stale = np.ones(len(self._names), bool)

    def note_change(self, node_name: str) -> None:
        if node_name in self._row_of:
            self._is_stale[self._row_of[node_name]] = True

    def awaited(self, node_name: str, pods: int) -> list[Pod]:
        return next(islice(self._openings(node_name), pods - 1, None))[1]

    def sooner(
        self, than: float, domains: Column, taken: set[str]
    ) -> list[tuple[float, list[str]]]:
        """For each domain with room before then, soonest first: when, and a node for each pod."""
        in_time = self._in_time(than, domains, taken)
        rows, found = in_time.nonzero()[0], []
        codes = domains[rows]
        for code in (np.bincount(codes) >= self._count).nonzero()[0].tolist():
            moments, theirs = self._moments[in_time][codes == code], rows[codes == code]
            first = moments.argsort(kind="stable")[: self._count]
            found.append((moments[first[-1]], [self._names[row] for row in theirs[first].tolist()]))
        return sorted(found, key=lambda option: option[0])

    def in_order(self, than: float, domains: Column, taken: set[str]) -> list[str]:
        """The node of each opening before then, soonest first."""
        in_time = self._in_time(than, domains, taken)
        rows = in_time.nonzero()[0][self._moments[in_time].argsort(kind="stable")]
        return [self._names[row] for row in rows.tolist()]

    def _in_time(self, than: float, domains: Column, taken: set[str]) -> Mask:
        usable = domains >= 0
        usable[[self._row_of[name] for name in taken if name in self._row_of]] = False
        for row in (self._is_stale & usable).nonzero()[0].tolist():
            self._refresh(row)
        return (self._moments < than) & usable[:, None]

    def _refresh(self, row: int) -> None:
        moments = [moment for moment, _ in islice(self._openings(self._names[row]), self._count)]
        if (wider := len(moments) - self._moments.shape[1]) > 0:
            self._moments = np.pad(self._moments, ((0, 0), (0, wider)), constant_values=inf)
        self._moments[row], self._is_stale[row] = moments + [inf] * -wider, False

    def _openings(self, node_name: str) -> Iterator[tuple[float, list[Pod]]]:
        node = self._handle.node_store[node_name]
        return openings(node, self._each or whole(node), self._handle.now())


class Forecasts:
    """The latest few, since the next in line is often like the last."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._kept: dict[Hashable, Forecast] = {}

    def get(self, each: Amounts | None, count: int) -> Forecast:
        key = each and frozenset(each.items()), count
        forecast = self._kept.pop(key, None) or Forecast(self._handle, each, count)
        if len(self._kept) >= _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        self._kept[key] = forecast
        return forecast

    def note_change(self, node_name: str) -> None:
        for forecast in self._kept.values():
            forecast.note_change(node_name)

    def clear(self) -> None:
        self._kept.clear()


def _by_end(node: NodeInfo, now: float) -> list[tuple[float, float, str, Pod]]:
    """Of those that declare no end, the oldest first: a newcomer is the last to be waited for."""
    return sorted(
        (now if pod.terminating else pod.declared_end(now), pod.started_at or inf, pod.uid, pod)
        for pod in node.pods
    )


def _frees(pod: Pod, resource: str) -> bool:
    return resource in amounts_of(pod) and not stays(pod)
