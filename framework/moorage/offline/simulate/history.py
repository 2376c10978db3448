"""What held room where, and who waited, as a simulation went on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from moorage.backend.clock import Clock
from moorage.model.pod import Pod
from moorage.offline.scheduler import awaits_a_node
from moorage.plugin.records import Placement
from moorage.runtime import Scheduler


class Change(NamedTuple):
    """`pod` took (+1) or freed (-1) room, or, if `queue`, began or ceased to wait."""

    seconds: float
    pod: Pod
    sign: int
    queue: bool


@dataclass(slots=True)
class Bound:
    pod: Pod
    arrived: float
    seconds: float
    annotations: dict[str, str]
    """Those that plugins added with the Binding."""


class History:
    """Times are seconds from the start. The first `given` changes are the input's own state."""

    def __init__(self, scheduler: Scheduler, clock: Clock, on_bound: Callable[[], object]) -> None:
        self.changes: list[Change] = []
        self.bound: list[Bound] = []
        self._clock, self._start, self._on_bound = clock, clock.now(), on_bound
        self._arrived: dict[str, float] = {}
        scheduler.ledger.subscribe(self._placement_changed)
        scheduler.pods.subscribe(self._pod_changed)
        self.given = len(self.changes)

    def _seconds(self) -> float:
        return round(self._clock.now() - self._start, 3)

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        before, after = (entry.pod if entry and not entry.assumed else None for entry in (old, new))
        if (
            before
            and after
            and (before.node_name, before.requests) == (after.node_name, after.requests)
        ):
            return
        for pod, sign in ((before, -1), (after, 1)):
            if pod:
                self.changes.append(Change(self._seconds(), pod, sign, queue=False))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        waited, waits = bool(old and awaits_a_node(old)), bool(new and awaits_a_node(new))
        if new and waits and not waited:
            self._arrived[new.uid] = self._seconds()
            self.changes.append(Change(self._seconds(), new, 1, queue=True))
        elif old and waited and not waits:
            self.changes.append(Change(self._seconds(), old, -1, queue=True))
            arrived = self._arrived.pop(old.uid)
            if new and new.node_name:
                annotations = dict(sorted(new.annotations.items() - old.annotations.items()))
                self.bound.append(Bound(new, arrived, self._seconds(), annotations))
                self._on_bound()
