"""NodeResourcesFit's three ways to score how full a node would be."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from moorage import MAX_SCORE, Column, Nodes, Pod
from moorage_builtin.resources.args import MAX_SHAPE_SCORE, ScoringStrategy, ShapePoint
from moorage_builtin.resources.scored import scored_resources


class Scorer:
    """The weighted mean of a score per resource, over the resources that each node has."""

    def __init__(self, strategy: ScoringStrategy) -> None:
        self._resources = strategy.resources
        self._prefers_empty = strategy.type == "LeastAllocated"
        ratio = strategy.requested_to_capacity_ratio
        by_ratio = strategy.type == "RequestedToCapacityRatio"
        self._curve = _curve(ratio.shape) if ratio and by_ratio else None

    def score(self, pod: Pod, nodes: Nodes) -> Column | int:
        total: Any = None
        weights: Any = 0
        # Upstream's score, unlike its filter, overlooks the incoming pod's pod-level requests.
        requests = pod.nonzero_container_requests
        for name, weight, amount in scored_resources(self._resources, requests):
            capacity = nodes.allocatable(name)
            counted = None
            if np.count_nonzero(capacity) < len(capacity):
                counted = capacity != 0
            scores = self._percentages(nodes.nonzero_requested(name, amount), capacity, counted)
            if self._curve is not None:
                scores = self._curve[scores]
                counted = scores > 0 if counted is None else counted & (scores > 0)
                scores *= counted
            if weight != 1:
                scores *= weight
            weights = weights + (weight if counted is None else weight * counted)
            total = scores if total is None else np.add(total, scores, out=total)
        if total is None:
            return 0
        if not isinstance(weights, int):
            weights = np.maximum(weights, 1)
        if self._curve is not None:  # This strategy alone rounds to the nearest.
            total, weights = 2 * total + weights, 2 * weights
        mean: Column = np.floor_divide(total, weights, out=total)
        return mean

    def _percentages(self, requested: Column, capacity: Column, nonzero: Column | None) -> Column:
        """How much of each node would be free or, for the other strategies, used."""
        part = np.minimum(requested, capacity)
        if self._prefers_empty:
            np.subtract(capacity, part, out=part)
        part *= MAX_SCORE
        part //= capacity if nonzero is None else np.where(nonzero, capacity, 1)
        return part.astype(np.int64, copy=False)


def _curve(shape: Sequence[ShapePoint]) -> Column:
    """The score for each utilization from 0 to 100."""
    points = [(point.utilization, point.score * MAX_SCORE // MAX_SHAPE_SCORE) for point in shape]
    curve = np.full(101, points[0][1], np.int64)
    for (x0, y0), (x1, y1) in pairwise(points):
        # int() truncates toward zero as Go does; `//` would be one too low on a falling segment.
        curve[x0:x1] = [y0 + int((y1 - y0) * (x - x0) / (x1 - x0)) for x in range(x0, x1)]
        curve[x1:] = y1
    return curve
