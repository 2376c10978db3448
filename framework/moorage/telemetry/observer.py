"""What the engine reports about its work. By itself, an Observer ignores all of it."""

import logging
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from traceback import walk_tb
from typing import Any, Literal, NamedTuple

from moorage.model.pod import Pod

log = logging.getLogger("moorage")


class Fault(NamedTuple):
    """What went wrong in one call of a hook. `pod` is empty if the hook is not about one."""

    plugin: str
    point: str
    pod: str
    message: str
    error: BaseException | None = None
    """None for a mistake that the attempt outlives."""
    is_mistake: bool = True
    """False for an error that the hook may give on purpose, such as `Status.error`."""


def origin_of(error: BaseException) -> Hashable:
    """Equal for errors of one type from the same lines, by whichever way the engine got there."""
    frames = [(f.f_globals.get("__name__", ""), line) for f, line in walk_tb(error.__traceback__)]
    theirs = frozenset(frame for frame in frames if not frame[0].startswith("moorage."))
    return type(error), theirs, *frames[-1:]


class Timing(NamedTuple):
    """One plugin at one extension point, both by upstream's names, in epoch nanoseconds."""

    point: str
    plugin: str
    status: str
    start: int
    end: int


class Timings(list[Timing]):
    """One attempt's. `spans` is the observer's own, to find its trace again."""

    spans: Any = None
    in_hook = False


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
    def around(self, plugin: str, hook: str, call: Callable[..., Any]) -> Callable[..., Any]:
        """Asked at start-up for what to call in place of each hook."""
        return call

    def hook_failed(self, fault: Fault) -> None:
        """Also in a what-if, and in `explain`."""

    def should_time(self) -> bool:
        """Whether to time each plugin in the attempt that is about to start."""
        return log.isEnabledFor(logging.DEBUG)

    def running(self, timings: Timings, point: str, plugin: str) -> AbstractContextManager[object]:
        """Entered around each hook that is timed."""
        return nullcontext()

    def attempt_finished(self, report: AttemptReport) -> None:
        """Called exactly once for each attempt."""

    def pod_queued(self, queue: str, event: str) -> None:
        """A pod entered `active`, `backoff`, `unschedulable` or `gated` because of `event`."""

    def preemption_attempted(self, victims: int | None) -> None:
        """PostFilter ran; `victims` is None if it led to no plan."""

    def pod_preempted(self, victim: Pod, preemptor: Pod) -> None:
        """The victim's deletion was accepted."""


def report_slip(observer: Observer, fault: Fault) -> None:
    """For a mistake that the attempt outlives."""
    observer.hook_failed(fault)
    fields = {"pod": fault.pod, "plugin": fault.plugin, "extension_point": fault.point}
    log.warning('%s plugin "%s": %s', fault.point, fault.plugin, fault.message, extra=fields)
