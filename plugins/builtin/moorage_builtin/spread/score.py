"""The score for ScheduleAnyway constraints."""

import math
from collections.abc import Sequence

import numpy as np

from moorage import MAX_SCORE, Column, Mask, Nodes, Pod
from moorage_builtin.spread.args import HOSTNAME
from moorage_builtin.spread.constraints import Constraint, with_every_key


def spread_scores(
    pod: Pod, nodes: Nodes, constraints: Sequence[Constraint], *, needs_every_key: bool
) -> Column | int:
    """Highest where the fewest peers are. With `needs_every_key`, a node that lacks one gets 0."""
    labelled = with_every_key(nodes.cluster, constraints) if needs_every_key else None
    scored = None if labelled is None else with_every_key(nodes, constraints)
    if scored is None:
        return _inverted(_crowding(pod, nodes, constraints, labelled))
    scores = np.zeros(len(nodes), np.int64)
    if scored.any():
        scores[scored] = _inverted(_crowding(pod, nodes.take(scored), constraints, labelled))
    return scores


def _crowding(
    pod: Pod, nodes: Nodes, constraints: Sequence[Constraint], labelled: Mask | None
) -> Column:
    total = np.zeros(len(nodes))
    for constraint in constraints:
        if constraint.key == HOSTNAME:
            peers, domains = nodes.count(constraint.counted), len(nodes)
        else:
            peers, domains = _peers_by_domain(pod, nodes, constraint, labelled)
        # With many domains each has few pods, so each pod is given more weight.
        crowding = peers.astype(float)
        crowding *= math.log(domains + 2)
        crowding += constraint.max_skew - 1
        if (has_key := with_every_key(nodes, [constraint])) is not None:
            crowding *= has_key
        total += crowding
    total += 0.5  # Halves round up, as in Go.
    return total.astype(np.int64)


def _peers_by_domain(
    pod: Pod, nodes: Nodes, constraint: Constraint, labelled: Mask | None
) -> tuple[Column, int]:
    """The peers in each node's domain, and how many domains the nodes span."""
    key = constraint.key
    peers = constraint.counts(pod, nodes, labelled).in_own_domain()
    sizes = np.bincount(nodes.domains(key))
    domains = int(np.count_nonzero(sizes))
    if labelled is None and np.count_nonzero(blank := nodes.has_label(key, "")):
        # Upstream reads a missing label as an empty one, so the two make one domain.
        unlabelled = constraint.eligible(pod, nodes, ~nodes.cluster.has_label(key))
        peers = peers + blank * nodes.cluster.count(constraint.counted)[unlabelled].sum()
        domains -= bool(sizes[0])
    return peers, domains


def _inverted(crowding: Column) -> Column | int:
    lowest, highest = int(crowding.min()), int(crowding.max())
    if lowest == highest:
        return MAX_SCORE
    np.subtract(highest + lowest, crowding, out=crowding)
    crowding *= MAX_SCORE
    crowding //= highest
    return crowding
