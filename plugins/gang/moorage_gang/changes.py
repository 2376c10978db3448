"""Tells gangs that found no room when the cluster has really changed.

The queue's own triggers cannot: to them, a gang giving its room back is room freed, so a gang
that is too large would wake itself for ever, and two such gangs each other.
"""

from collections.abc import Callable, Mapping
from itertools import count
from typing import NamedTuple

from moorage import Handle, Placement, Pod
from moorage_gang.gang import Gang

_Footprint = tuple[str, Mapping[str, int]] | None


class _Interest(NamedTuple):
    since: int
    in_arrivals: bool


class Changes:
    """Calls `stir(gang)` once for each `listen(gang)`, on the first change that might help it."""

    def __init__(self, handle: Handle, stir: Callable[[Gang], None]) -> None:
        self._handle, self._stir = handle, stir
        self._listening: dict[Gang, _Interest] = {}
        self._sequence = count(1)
        self._assumed_at: dict[str, int] = {}
        self._holds_before: dict[str, _Footprint] = {}
        self._borrowers: set[str] = set()
        handle.ledger.subscribe(self._on_placement)

    def listen(self, gang: Gang, *, in_arrivals: bool = False) -> None:
        """`in_arrivals` if a new pod might help, as it can with affinity and spreading."""
        if known := self._listening.get(gang):
            in_arrivals |= known.in_arrivals
        self._listening[gang] = _Interest(next(self._sequence), in_arrivals)

    def forget(self, gang: Gang) -> None:
        self._listening.pop(gang, None)

    def stir(self, gang: Gang) -> None:
        if self._listening.pop(gang, None):
            self._stir(gang)

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        if new is not None and new.assumed:
            if new.holds:
                self._borrowers.add(new.pod.uid)
            if self._listening and old is None:
                self._assumed_at[new.pod.uid] = next(self._sequence)
            return
        if (placement := new or old) is None:
            return
        pod = placement.pod
        assumed_at = self._assumed_at.pop(pod.uid, 0)
        if pod.uid in self._borrowers:
            self._borrowers.remove(pod.uid)
            if not self._borrowers:
                self._handle.call_later(0, self._compare_holds)
        rolled_back = new is None and placement.assumed
        if pod.placeholder and not rolled_back:
            self._note_hold(pod.uid, old)
        elif not self._listening:
            return
        elif rolled_back:
            # It can help only a gang that failed while this room was taken.
            self._stir_where(lambda g, i: i.since > assumed_at and pod.uid not in g.members)
        elif new is None or (old is not None and _frees_room(old.pod, pod)):
            self._stir_where(lambda gang, _: pod.uid not in gang.victims)
        elif old is None or old.assumed:
            self._stir_where(lambda _, interest: interest.in_arrivals)

    def _note_hold(self, uid: str, before: Placement | None) -> None:
        """Holds shrink and grow back as pods borrow them, so only the net change counts."""
        if not self._holds_before:
            self._handle.call_later(0, self._compare_holds)
        self._holds_before.setdefault(uid, _footprint(before))

    def _compare_holds(self) -> None:
        if self._borrowers:
            return
        before, self._holds_before = self._holds_before, {}
        if any(_footprint(self._handle.ledger.get(uid)) != was for uid, was in before.items()):
            self._stir_where(lambda *_: True)

    def _stir_where(self, wanted: Callable[[Gang, _Interest], bool]) -> None:
        for gang in [gang for gang, interest in self._listening.items() if wanted(gang, interest)]:
            self.stir(gang)


def _frees_room(old: Pod, new: Pod) -> bool:
    return (old.requests, old.labels, old.terminating) != (
        new.requests,
        new.labels,
        new.terminating,
    )


def _footprint(placement: Placement | None) -> _Footprint:
    if placement is None or placement.assumed:
        return None
    return placement.pod.node_name, placement.pod.requests
