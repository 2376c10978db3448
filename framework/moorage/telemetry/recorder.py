"""The Observer of `moorage run`: metrics, traces, and each pod's last decision."""

import threading
import time
from collections import OrderedDict
from contextlib import AbstractContextManager, nullcontext
from random import Random
from typing import TYPE_CHECKING, NamedTuple, Self

from moorage.telemetry.metrics import Metrics
from moorage.telemetry.observer import AttemptReport, Observer, Timings
from moorage.telemetry.sdk import exporters

if TYPE_CHECKING:
    from moorage.telemetry.traces import Traces

_TIMED_SHARE = 0.1
_SAMPLE_GAP_SECONDS = 0.1
_DECISIONS_KEPT = 10_000
_FLUSH_SECONDS = 3


class Decision(NamedTuple):
    uid: str
    profile: str
    result: str
    node_name: str
    message: str
    plugins: tuple[str, ...]
    attempts: int
    start: int
    end: int


class Recorder(Observer):
    """A context manager, whose exit sends what has not been exported yet."""

    def __init__(self) -> None:
        self.metrics = Metrics(exporters("metrics"))
        self.decisions: OrderedDict[str, Decision] = OrderedDict()
        """By `namespace/name`, for the pods that were tried most recently."""
        self._random = Random()
        self._sampled_at = 0.0
        self._traces: Traces | None = None
        if span_exporters := exporters("traces"):
            from moorage.telemetry import traces  # Tracing that is off costs not even its import.

            self._traces = traces.Traces(span_exporters)

    def __enter__(self) -> Self:
        self.metrics.make_global()
        return self

    def __exit__(self, *_: object) -> None:
        def flush() -> None:
            if self._traces:
                self._traces.close()
            self.metrics.close()

        # A collector that is down must not hold up a shutdown.
        flusher = threading.Thread(target=flush, name="flush", daemon=True)
        flusher.start()
        flusher.join(_FLUSH_SECONDS)

    def should_time(self) -> bool:
        return self._times_all() or self._takes_sample()

    def running(self, timings: Timings, point: str, plugin: str) -> AbstractContextManager[object]:
        return self._traces.running(timings, point, plugin) if self._traces else nullcontext()

    def attempt_finished(self, report: AttemptReport) -> None:
        self.metrics.count_attempt(report)
        if self._traces:
            self._traces.record(report)
        if report.timings and (not self._times_all() or self._takes_sample()):
            self.metrics.count_timings(report)
        pod, profile, result, node_name, message, plugins, attempts, start, end, _, _ = report
        self.decisions.pop(pod.key, None)
        self.decisions[pod.key] = Decision(
            pod.uid, profile, result, node_name, message, tuple(plugins), attempts, start, end
        )
        if len(self.decisions) > _DECISIONS_KEPT:
            self.decisions.popitem(last=False)

    def pod_queued(self, queue: str, event: str) -> None:
        self.metrics.count_queued(queue, event)

    def preemption_attempted(self, victims: int | None) -> None:
        self.metrics.count_preemption(victims)

    def _times_all(self) -> bool:
        return self._traces is not None or super().should_time()

    def _takes_sample(self) -> bool:
        """The first attempt, then one in ten, but few enough a second to cost a backlog nothing."""
        if self._sampled_at and self._random.random() >= _TIMED_SHARE:
            return False
        if time.monotonic() - self._sampled_at < _SAMPLE_GAP_SECONDS:
            return False
        self._sampled_at = time.monotonic()
        return True
