"""The heart of the victim search, in arrays: putting back each pod that can stay."""

from collections.abc import Callable

import numpy as np

from moorage.table.arrays import Mask, Rows
from moorage.table.nodes import Nodes, with_layers
from moorage.table.views import REMOVE, Layer

_FIRST_RUN = 8
_RUN_GROWTH = 4


def reprieve(nodes: Nodes, removed: Layer, fitting: Callable[[Nodes], Rows | None]) -> Mask:
    """Which of the `removed` pods cannot go back, if each row's are tried one by one, in order.

    `fitting` gives the positions of the rows that the incoming pod fits, or None for all.

    Most pods can stay, so a round tries a run of them on every node at once: a row with the first
    one back, a row with the first two, and so on. Up to the first row that fails, those are the
    very rows that one pod at a time would give. The rows after it are ignored.
    """
    _, pods, first, end = removed
    is_victim = np.zeros(len(pods.pods), bool)
    undecided, run = first.copy(), np.full(len(nodes), _FIRST_RUN)
    while len(active := (undecided < end).nonzero()[0]):
        lengths = np.minimum(run[active], (end - undecided)[active])
        offsets = lengths.cumsum() - lengths
        owner = active.repeat(lengths)
        place_in_run = np.arange(len(owner)) - offsets.repeat(lengths)
        layers = [Layer(REMOVE, pods, undecided[owner] + place_in_run + 1, end[owner])]
        if np.count_nonzero(is_victim):
            layers.insert(0, removed.where(is_victim).take(owner))
        fits = fitting(with_layers(nodes.take(owner), layers))
        place_in_run[slice(None) if fits is None else fits] = len(owner)
        staying = np.minimum(np.minimum.reduceat(place_in_run, offsets), lengths)
        failed = staying < lengths
        is_victim[(undecided[active] + staying)[failed]] = True
        undecided[active] += staying + failed
        # One victim tends to be followed by more, and each would waste the rest of a long run.
        run[active] = np.where(failed, 1, lengths * _RUN_GROWTH)
    return is_victim
