"""What held room where, and who waited, as a simulation went on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from moorage.backend.clock import Clock
from moorage.model.pod import Pod
from moorage.offline.engine import awaits_a_node
from moorage.plugin.records import Placement
from moorage.runtime import Scheduler


class Step(NamedTuple):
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
    claims: dict[str, str]
    """The annotations that plugins added with the Binding."""


class History:
    """Times are seconds from the start. The first `given` steps are the input's own state."""

    def __init__(self, scheduler: Scheduler, clock: Clock, on_bound: Callable[[], object]) -> None:
        self.steps: list[Step] = []
        self.bound: list[Bound] = []
        self._clock, self._start, self._on_bound = clock, clock.now(), on_bound
        self._arrived: dict[str, float] = {}
        scheduler.ledger.subscribe(self._placement_changed)
        scheduler.pods.subscribe(self._pod_changed)
        self.given = len(self.steps)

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
                self.steps.append(Step(self._seconds(), pod, sign, queue=False))

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        waited, waits = bool(old and awaits_a_node(old)), bool(new and awaits_a_node(new))
        if new and waits and not waited:
            self._arrived[new.uid] = self._seconds()
            self.steps.append(Step(self._seconds(), new, 1, queue=True))
        elif old and waited and not waits:
            self.steps.append(Step(self._seconds(), old, -1, queue=True))
            arrived = self._arrived.pop(old.uid)
            if new and new.node_name:
                claims = dict(sorted(new.annotations.items() - old.annotations.items()))
                self.bound.append(Bound(new, arrived, self._seconds(), claims))
                self._on_bound()
