"""A simulation's figures: utilisation, waiting times and stranded GPUs."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.offline.simulate.history import Change, History

_GPU_ENDINGS = ("gpu", "gpu-count", "gpu.intel.com/i915", "gpu.intel.com/xe")
_SMALLEST_POD = (("cpu", 1), ("memory", 1), ("pods", 1))


class Sample(NamedTuple):
    """The cluster after that many `changes`. `requested` is in the order of `Usage.allocatable`."""

    changes: int
    seconds: float
    placed: int
    waiting: int
    requested: tuple[int, ...]


class NodeFill(NamedTuple):
    name: str
    allocatable: Mapping[str, int]
    requested: Counter[str]

    def has_room_for(self, requests: Iterable[tuple[str, int]]) -> bool:
        return all(self.free(name) >= amount for name, amount in requests if amount)

    def free(self, resource: str) -> int:
        return max(self.allocatable.get(resource, 0) - self.requested[resource], 0)


class Gpus(NamedTuple):
    total: int
    free: int
    stranded: int


@dataclass(frozen=True)
class Usage:
    """`nodes` and `gpus` are as of `busiest`: in a replay the fullest moment, else the end."""

    allocatable: dict[str, int]
    samples: list[Sample]
    busiest: Sample
    nodes: list[NodeFill]
    gpus: dict[str, Gpus]
    waits: dict[str, float]

    @property
    def seconds(self) -> float:
        return self.samples[-1].seconds

    def shares(self, sample: Sample) -> dict[str, float]:
        return {
            name: amount / total
            for (name, total), amount in zip(
                self.allocatable.items(), sample.requested, strict=True
            )
        }

    def utilisation(self) -> dict[str, dict[str, float]]:
        """Per resource, the share that is requested: at the end, at its peak, and over time."""
        moments, figures = settled(self.samples), {}
        for index, (name, total) in enumerate(self.allocatable.items()):
            amounts = [moment.requested[index] for moment in moments]
            area = sum(
                amount * (later.seconds - moment.seconds)
                for amount, moment, later in zip(amounts, moments, moments[1:], strict=False)
            )
            mean = area / self.seconds if self.seconds else amounts[-1]
            shares = {"final": amounts[-1], "peak": max(amounts), "mean": mean}
            figures[name] = {label: round(amount / total, 4) for label, amount in shares.items()}
        return figures


def is_gpu(resource: str) -> bool:
    return resource.endswith(_GPU_ENDINGS)


def settled(samples: Sequence[Sample]) -> list[Sample]:
    """Of the samples at each moment, the last."""
    return list({sample.seconds: sample for sample in samples}.values())


def measure(history: History, nodes: Sequence[NodeInfo], *, replay: bool) -> Usage:
    totals: Counter[str] = Counter()
    for node in nodes:
        totals.update(node.allocatable)
    asked = {name for change in history.changes for name in change.pod.requests} | {"cpu", "memory"}
    names = [name for name in totals if totals[name] and (name in asked or is_gpu(name))]
    names.sort(key=lambda name: (name not in ("cpu", "memory"), name))
    allocatable = {name: totals[name] for name in names}
    samples = _samples(history, names, {node.name for node in nodes})

    def fullness(sample: Sample) -> tuple[float, int]:
        shares = (
            amount / totals[name] for name, amount in zip(names, sample.requested, strict=True)
        )
        return max(shares, default=0), sample.waiting

    busiest = max(settled(samples), key=fullness) if replay else samples[-1]
    fills, waiting = _state_after(history.changes[: busiest.changes], nodes)
    everyone = [change.pod for change in history.changes]
    gpus = {name: _gpus(name, fills, waiting, everyone) for name in names if is_gpu(name)}
    waits = sorted(bound.seconds - bound.arrived for bound in history.bound)
    return Usage(allocatable, samples, busiest, fills, gpus, _spread(waits))


def _samples(history: History, resources: list[str], nodes: set[str]) -> list[Sample]:
    requested, placed, waiting = (0,) * len(resources), 0, 0
    samples = [Sample(0, 0, 0, 0, requested)]
    for count, (seconds, pod, sign, queue) in enumerate(history.changes, start=1):
        if queue:
            waiting += sign
        elif pod.node_name in nodes:
            amounts = zip(resources, requested, strict=True)
            requested = tuple([total + sign * pod.requests.get(name, 0) for name, total in amounts])
            placed += sign > 0 and count > history.given and not pod.placeholder
        samples.append(Sample(count, seconds, placed, waiting, requested))
    return samples[history.given :]


def _state_after(
    changes: Sequence[Change], nodes: Sequence[NodeInfo]
) -> tuple[list[NodeFill], list[Pod]]:
    fills = {node.name: NodeFill(node.name, node.allocatable, Counter()) for node in nodes}
    waiting: dict[str, Pod] = {}
    for _, pod, sign, queue in changes:
        if queue and sign > 0:
            waiting[pod.uid] = pod
        elif queue:
            del waiting[pod.uid]
        elif fill := fills.get(pod.node_name):
            for name, amount in (*pod.requests.items(), ("pods", 1)):
                fill.requested[name] += sign * amount
    return list(fills.values()), list(waiting.values())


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


def _spread(ordered: list[float]) -> dict[str, float]:
    ordered = ordered or [0]
    ranks = {"median": 0.5, "p95": 0.95, "max": 1}
    figures = {name: ordered[math.ceil(rank * len(ordered)) - 1] for name, rank in ranks.items()}
    figures = {"mean": sum(ordered) / len(ordered)} | figures
    return {name: round(seconds, 3) for name, seconds in figures.items()}
