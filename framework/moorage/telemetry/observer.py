"""What the engine reports about its work. By itself, an Observer ignores all of it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from moorage.model.pod import Pod


class Timing(NamedTuple):
    """One plugin at one extension point, both by upstream's names, in epoch nanoseconds."""

    point: str
    plugin: str
    status: str
    start: int
    end: int


class AttemptReport(NamedTuple):
    """A finished attempt. `timings` is empty unless `Observer.should_time` asked for them."""

    pod: Pod
    profile: str
    result: Literal["scheduled", "unschedulable", "error"]
    node_name: str
    message: str
    plugins: Sequence[str]
    """Those that turned the pod away or failed."""
    attempts: int
    start: int
    end: int
    timings: Sequence[Timing]
    admitted_at: float | None
    """When the pod first entered the active queue, in epoch seconds."""


class Observer:
    def should_time(self) -> bool:
        """Whether to time each plugin in the attempt that is about to start."""
        return False

    def attempt_finished(self, report: AttemptReport) -> None:
        """Called exactly once for each attempt."""

    def pod_queued(self, queue: str, event: str) -> None:
        """A pod entered `active`, `backoff`, `unschedulable` or `gated` because of `event`."""

    def preemption_attempted(self, victims: int | None) -> None:
        """PostFilter ran; `victims` is None if it led to no plan."""

    def pod_preempted(self, victim: Pod, preemptor: Pod) -> None:
        """The victim's deletion was accepted."""
