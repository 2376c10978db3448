"""A simulation's room over time: utilisation, held room and stranded GPUs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from operator import mul, sub, truediv
from typing import NamedTuple, TypeVar

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.offline.simulate.history import Change, History

T = TypeVar("T")

_BASIC = ("cpu", "memory")
_GPU_ENDINGS = ("gpu", "gpu-count", "gpu.intel.com/i915", "gpu.intel.com/xe")
_SMALLEST_POD = (("cpu", 1), ("memory", 1), ("pods", 1))


Amounts = tuple[int, ...]
"""In the order of `Usage.resources`."""


class Sample(NamedTuple):
    """The cluster after that many `changes`. `held` is the part of `requested` that nobody uses."""

    changes: int
    seconds: float
    placed: int
    waiting: int
    allocatable: Amounts
    requested: Amounts
    held: Amounts


class NodeFill(NamedTuple):
    name: str
    labels: Mapping[str, str]
    allocatable: Mapping[str, int]
    requested: Counter[str]
    held: Counter[str]

    def has_room_for(self, requests: Iterable[tuple[str, int]]) -> bool:
        return all(self.free(name) >= amount for name, amount in requests if amount)

    def free(self, resource: str) -> int:
        return max(self.allocatable.get(resource, 0) - self.requested[resource], 0)


class Gpus(NamedTuple):
    total: int
    free: int
    stranded: int


Shares = dict[str, dict[str, float]]
_Series = tuple[int, ...]
"""One resource's amount at each moment."""


@dataclass(frozen=True)
class Usage:
    """`nodes` and `gpus` are as of `busiest`: in a replay the fullest moment, else the end.

    `moments` has the last sample of each moment. `main` is the resource that measures a job.
    """

    resources: list[str]
    main: str
    samples: list[Sample]
    moments: list[Sample]
    busiest: Sample
    nodes: list[NodeFill]
    gpus: dict[str, Gpus]
    node_count: int
    """All that were ever there."""

    @property
    def seconds(self) -> float:
        return self.samples[-1].seconds

    @cached_property
    def offered(self) -> dict[str, float]:
        """Per resource, allocatable times seconds."""
        return dict(zip(self.resources, map(self._area, self._allocatable), strict=True))

    @cached_property
    def utilisation(self) -> Shares:
        return self._shares(self._requested)

    @cached_property
    def used(self) -> Shares:
        pairs = zip(self._requested, self._held, strict=True)
        return self._shares([tuple(map(sub, requested, held)) for requested, held in pairs])

    @cached_property
    def held(self) -> Shares:
        return self._shares(self._held)

    @cached_property
    def _allocatable(self) -> list[_Series]:
        return _by_resource(moment.allocatable for moment in self.moments)

    @cached_property
    def _requested(self) -> list[_Series]:
        return _by_resource(moment.requested for moment in self.moments)

    @cached_property
    def _held(self) -> list[_Series]:
        return _by_resource(moment.held for moment in self.moments)

    @cached_property
    def _spans(self) -> list[float]:
        return [later.seconds - moment.seconds for moment, later in pairwise(self.moments)]

    def _area(self, amounts: _Series) -> float:
        return float(sum(map(mul, amounts, self._spans)))

    def _shares(self, series: list[_Series]) -> Shares:
        """Per resource, a share of what was there: at the end, at its peak, and over time."""
        figures = {}
        for name, amounts, wholes in zip(self.resources, series, self._allocatable, strict=True):
            shares = list(map(truediv if all(wholes) else share, amounts, wholes))
            mean = share(self._area(amounts), self.offered[name]) if self.seconds else shares[-1]
            found = {"final": shares[-1], "peak": max(shares), "mean": mean}
            figures[name] = {label: round(value, 4) for label, value in found.items()}
        return figures


def _by_resource(moments: Iterable[Amounts]) -> list[_Series]:
    return list(zip(*moments, strict=True))


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def is_gpu(resource: str) -> bool:
    return resource.endswith(_GPU_ENDINGS)


def measure(history: History, *, replay: bool) -> Usage:
    subjects = [change.subject for change in history.changes if change.sign > 0]
    everyone = [pod for pod in subjects if isinstance(pod, Pod)]
    nodes = [node for node in subjects if isinstance(node, NodeInfo)]
    offered = {name for node in nodes for name, amount in node.allocatable.items() if amount}
    asked = Counter(name for pod in everyone for name in pod.requests)
    names = [name for name in offered if name in asked or name in _BASIC or is_gpu(name)]
    names.sort(key=lambda name: (name not in _BASIC, name))
    samples = _samples(history, names)
    moments = list({sample.seconds: sample for sample in samples}.values())

    def fullness(sample: Sample) -> tuple[float, int]:
        return max(map(share, sample.requested, sample.allocatable), default=0), sample.waiting

    busiest = max(moments, key=fullness) if replay else samples[-1]
    fills, waiting = _state_after(history, history.changes[: busiest.changes])
    gpus = {name: _gpus(name, fills, waiting, everyone) for name in names if is_gpu(name)}
    main = next((name for name, _ in asked.most_common() if name in gpus), "cpu")
    return Usage(names, main, samples, moments, busiest, fills, gpus, len({n.name for n in nodes}))


def _samples(history: History, resources: list[str]) -> list[Sample]:
    def plus(totals: Amounts, sign: int, amounts: Mapping[str, int]) -> Amounts:
        pairs = zip(resources, totals, strict=True)
        return tuple([total + sign * amounts.get(name, 0) for name, total in pairs])

    allocatable = requested = held = (0,) * len(resources)
    placed = waiting = 0
    samples = [Sample(0, 0, 0, 0, allocatable, requested, held)]
    for count, (seconds, subject, sign, queue) in enumerate(history.changes, start=1):
        if queue:
            waiting += sign
        elif isinstance(subject, NodeInfo):
            allocatable = plus(allocatable, sign, subject.allocatable)
        else:
            requested = plus(requested, sign, subject.requests)
            placed += sign > 0 and count > history.given and not subject.placeholder
            if history.only_holds(subject):
                held = plus(held, sign, subject.requests)
        samples.append(Sample(count, seconds, placed, waiting, allocatable, requested, held))
    return samples[history.given :]


def _state_after(history: History, changes: Sequence[Change]) -> tuple[list[NodeFill], list[Pod]]:
    nodes: dict[str, NodeInfo] = {}
    waiting: dict[str, Pod] = {}
    placed: dict[str, Pod] = {}
    for _, subject, sign, queue in changes:
        if isinstance(subject, NodeInfo):
            _note(nodes, subject.name, subject, sign)
        else:
            _note(waiting if queue else placed, subject.uid, subject, sign)
    fills = {
        name: NodeFill(name, node.labels, node.allocatable, Counter(), Counter())
        for name, node in nodes.items()
    }
    for pod in placed.values():
        fill = fills[pod.node_name]
        fill.requested.update(pod.requests)
        fill.requested["pods"] += 1
        if history.only_holds(pod):
            fill.held.update(pod.requests)
    return list(fills.values()), list(waiting.values())


def _note(present: dict[str, T], key: str, subject: T, sign: int) -> None:
    if sign > 0:
        present[key] = subject
    else:
        del present[key]


def _gpus(resource: str, nodes: list[NodeFill], waiting: list[Pod], everyone: list[Pod]) -> Gpus:
    spare = [node for node in nodes if node.free(resource)]

    def out_of_reach(pods: list[Pod]) -> int:
        sizes = {(*p.requests.items(), ("pods", 1)) for p in pods if p.requests.get(resource)}
        sizes = sizes or {_SMALLEST_POD}
        return sum(node.free(resource) for node in spare if not any(map(node.has_room_for, sizes)))

    # Capped by what they ask for, or one oversized pod would make an idle cluster look stranded.
    wanted = sum(pod.requests.get(resource, 0) for pod in waiting)
    return Gpus(
        total=sum(node.allocatable.get(resource, 0) for node in nodes),
        free=sum(node.free(resource) for node in spare),
        stranded=max(out_of_reach(everyone), min(out_of_reach(waiting), wanted)),
    )
