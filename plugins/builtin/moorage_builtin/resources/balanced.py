"""NodeResourcesBalancedAllocation."""

import numpy as np

from moorage import MAX_SCORE, Column, Nodes, Plugin, Pod, Status, hookimpl
from moorage_builtin.resources.args import BalancedAllocationArgs
from moorage_builtin.resources.scored import scored_resources


class NodeResourcesBalancedAllocation(Plugin):
    """Prefer nodes on which the pod leaves each resource about equally used."""

    args: BalancedAllocationArgs

    @hookimpl
    def pre_score(self, pod: Pod) -> Status | None:
        return None if self._requests(pod) else Status.skip()

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        if not (requests := self._requests(pod)):
            return 0
        fractions = [_fraction_used(nodes, name, amount) for name, amount in requests]
        scores = _deviation(fractions)
        np.subtract(1, scores, out=scores)
        scores *= MAX_SCORE
        return scores.astype(np.int64)

    def _requests(self, pod: Pod) -> list[tuple[str, int]]:
        """Empty if the pod asks for none: such pods would all pile on the best balanced node."""
        scored = scored_resources(self.args.resources, pod.requests)
        for _, _, amount in scored:
            if amount:
                return [(name, amount) for name, _, amount in scored]
        return []


def _fraction_used(nodes: Nodes, resource: str, amount: int) -> Column:
    """At most 1, and NaN on a node that does not have the resource."""
    capacity = nodes.allocatable(resource)
    fraction = np.minimum(nodes.requested(resource, amount), capacity).astype(float)
    with np.errstate(invalid="ignore"):
        fraction /= capacity.astype(float)
    return fraction


def _deviation(fractions: list[Column]) -> Column:
    """Per node, the standard deviation of the fractions that it has, in upstream's float order."""
    if len(fractions) == 2:
        gap = fractions[0]
        gap -= fractions[1]
        np.abs(gap, out=gap)
        gap *= 0.5
        gap[np.isnan(gap)] = 0
        return gap
    stacked = np.array(fractions)
    counts = np.count_nonzero(~np.isnan(stacked), axis=0)
    divisors = np.maximum(counts, 1)
    offsets = stacked - np.nansum(stacked, axis=0) / divisors
    of_many = np.sqrt(np.nansum(offsets * offsets, axis=0) / divisors)
    of_two = (np.fmax.reduce(stacked) - np.fmin.reduce(stacked)) / 2
    deviation: Column = np.where(counts == 2, of_two, of_many)
    return deviation
