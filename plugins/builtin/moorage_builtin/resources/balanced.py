"""NodeResourcesBalancedAllocation."""

import numpy as np

from moorage import MAX_SCORE, Column, Nodes, Plugin, Pod, Status, hookimpl
from moorage_builtin.resources.args import CPU_AND_MEMORY, BalancedAllocationArgs
from moorage_builtin.resources.scored import scored_resources


class NodeResourcesBalancedAllocation(Plugin):
    """Prefer nodes on which the pod leaves each resource about equally used."""

    args: BalancedAllocationArgs

    @hookimpl
    def pre_score(self, pod: Pod) -> Status | None:
        return None if self._asks_for_any(pod) else Status.skip()

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        if not self._asks_for_any(pod):
            return 0
        fractions, on_every_node = [], True
        for name, _, amount in scored_resources(self.args.resources, pod.requests):
            capacity = nodes.allocatable(name)
            used = np.minimum(nodes.requested(name, amount), capacity).astype(float)
            size = capacity.astype(float)
            if np.count_nonzero(capacity) < len(capacity):
                size[capacity == 0], on_every_node = np.nan, False
            used /= size
            fractions.append(used)
        is_pair = on_every_node and len(fractions) == 2
        scores = _half_gap(*fractions) if is_pair else _deviation(fractions)
        np.subtract(1.0, scores, out=scores)
        scores *= MAX_SCORE
        return scores.astype(np.int64)

    def _asks_for_any(self, pod: Pod) -> bool:
        """Pods that ask for none would all pile on the best balanced node."""
        for resource in self.args.resources or CPU_AND_MEMORY:
            if pod.requests.get(resource.name):
                return True
        return False


def _half_gap(first: Column, second: Column) -> Column:
    """The standard deviation of two values, computed in the place of `first`."""
    first -= second
    np.abs(first, out=first)
    first *= 0.5
    return first


def _deviation(fractions: list[Column]) -> Column:
    """Per node, the standard deviation of the fractions that are not NaN, in upstream's order."""
    stacked = np.array(fractions)
    counts = np.count_nonzero(~np.isnan(stacked), axis=0)
    divisors = np.maximum(counts, 1)
    offsets = stacked - np.nansum(stacked, axis=0) / divisors
    of_many = np.sqrt(np.nansum(offsets * offsets, axis=0) / divisors)
    of_two = _half_gap(np.fmax.reduce(stacked), np.fmin.reduce(stacked))
    deviation: Column = np.where(counts == 2, of_two, of_many)
    return deviation
