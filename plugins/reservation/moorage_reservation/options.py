"""The best hold on each node for a pod."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Self

from moorage import Pod
from moorage_reservation.hold import Hold
from moorage_reservation.holds import Holds
from moorage_reservation.names import REQUIRES
from moorage_reservation.replicas import Replicas
from moorage_reservation.room import Room
from moorage_reservation.what_if import Changes

Rank = tuple[float, ...]

_SHAPES_KEPT = 16


@dataclass
class Options:
    """Where one attempt's pod may go, by node name. The lowest rank is preferred."""

    ranks: dict[str, Rank] = field(default_factory=dict)
    holds: dict[str, Hold] = field(default_factory=dict)
    entries: dict[str, tuple[Pod, ...]] = field(default_factory=dict)
    """What stands for each of `holds` in the ledger."""
    crowded: dict[str, Hold] = field(default_factory=dict)
    """Holds that the pod could take only if consumers were evicted."""
    only: set[str] | None = None
    end: float = inf
    """It may borrow the holds that start at this time or later."""

    def clone(self) -> Self:
        return self

    def copy(self) -> Self:
        return type(self)(self.ranks.copy(), self.holds.copy(), self.entries.copy())


class BestHolds:
    """The holds that pods may take. Owners are much alike, so the answer for one is kept."""

    def __init__(self, holds: Holds) -> None:
        self._holds = holds
        self._kept: dict[Hashable, tuple[int, Options]] = {}

    def of(self, reservations: Sequence[Replicas], pod: Pod, changes: Changes) -> Options:
        shape = frozenset(pod.requests.items()), pod.host_ports, _is_confined(pod)
        key = shape, *(replicas.stored.uid for replicas in reservations)
        as_of, options = self._kept.pop(key, (0, None))
        if options and (stale := self._holds.nodes_changed_since(as_of)) is not None:
            self._redo(options, stale, reservations, pod, {})
        else:
            options = Options()
            _add(options, (hold for each in reservations for hold in each.holds.values()), pod, {})
        self._kept[key] = self._holds.change_count, options
        if len(self._kept) > _SHAPES_KEPT:
            del self._kept[next(iter(self._kept))]
        options = options.copy()
        self._redo(options, {hold.node for hold in changes}, reservations, pod, changes)
        return options

    def _redo(
        self,
        options: Options,
        names: set[str],
        reservations: Sequence[Replicas],
        pod: Pod,
        changes: Changes,
    ) -> None:
        for name in names & options.holds.keys():
            del options.ranks[name], options.holds[name], options.entries[name]
        keys = {replicas.stored.key for replicas in reservations}
        holds = (hold for name in sorted(names) for hold in self._holds.on_node(name))
        _add(options, (hold for hold in holds if hold.stored.key in keys), pod, changes)


def _add(options: Options, holds: Iterable[Hold], pod: Pod, changes: Changes) -> None:
    """One hold a node: a pod that drew on several would leave their other owners short."""
    ranks, best = options.ranks, options.holds
    rank_of: dict[Room, Rank | None] = {}
    for hold in holds:
        _, room, entry, is_on_offer = changes.get(hold) or hold.usage
        if entry and is_on_offer:
            if room not in rank_of:
                rank_of[room] = room.misfit(pod) if admits(hold, room, pod) else None
            rank, node = rank_of[room], hold.node
            if rank and (node not in best or (rank, hold.order) < (ranks[node], best[node].order)):
                ranks[node], best[node], options.entries[node] = rank, hold, (entry,)


def admits(hold: Hold, room: Room, pod: Pod) -> bool:
    return room.admits(pod, restricted=hold.spec.restricted, required=_is_confined(pod))


def _is_confined(pod: Pod) -> bool:
    return bool(pod.annotations.get(REQUIRES))
