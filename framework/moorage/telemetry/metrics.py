"""kube-scheduler's metrics, with its names, labels and buckets, so that its dashboards work."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from operator import mul

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Observation, set_meter_provider
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricExporter, PeriodicExportingMetricReader
from prometheus_client import REGISTRY, CollectorRegistry, Metric, generate_latest

from moorage.telemetry.histogram import Histogram
from moorage.telemetry.observer import AttemptReport
from moorage.telemetry.points import by_point
from moorage.telemetry.sdk import forgiving, resource

log = logging.getLogger("moorage")

Readings = Mapping[tuple[str, ...], int]
"""A value for each combination of label values."""


class Metrics:
    """Counts are kept in dicts and read when scraped, which costs the cycle next to nothing."""

    def __init__(self, exporters: Sequence[MetricExporter]) -> None:
        self._registry = CollectorRegistry()
        readers = [
            PrometheusMetricReader(scope_info_enabled=False, registry=self._registry),
            *(
                forgiving("OTEL_METRIC_EXPORT_", partial(PeriodicExportingMetricReader, exporter))
                for exporter in exporters
            ),
        ]
        self._provider = MeterProvider(
            readers, resource(), AlwaysOffExemplarFilter(), shutdown_on_exit=False
        )
        self._meter = self._provider.get_meter("moorage")
        self._exports = bool(exporters)
        self._histograms: list[Histogram] = []
        self._attempts = self._counter(
            "schedule_attempts_total", "Attempts to schedule a pod.", "result", "profile"
        )
        self._incoming = self._counter(
            "queue_incoming_pods_total", "Pods that entered a queue, by cause.", "queue", "event"
        )
        self._preemptions = self._counter("preemption_attempts_total", "Runs of PostFilter.")
        self._preemptions[()] = 0
        self._attempt_seconds = self._histogram(
            "scheduling_attempt_duration_seconds",
            "One attempt, binding included.",
            _exponential(0.001, 2, 15),
            ("result", "profile"),
        )
        self._point_seconds = self._histogram(
            "framework_extension_point_duration_seconds",
            "All plugins at an extension point, in a sample of attempts.",
            _exponential(0.0001, 2, 12),
            ("extension_point", "status", "profile"),
        )
        self._plugin_seconds = self._histogram(
            "plugin_execution_duration_seconds",
            "One plugin at an extension point, in a sample of attempts.",
            _exponential(0.00001, 1.5, 20),
            ("plugin", "extension_point", "status"),
        )
        self._attempts_a_pod = self._histogram(
            "pod_scheduling_attempts", "Attempts that it took to bind a pod.", _exponential(1, 2, 5)
        )
        self._pod_seconds = self._histogram(
            "pod_scheduling_sli_duration_seconds",
            "From a pod's first entry into the active queue until it is bound.",
            _exponential(0.01, 2, 20),
            ("attempts",),
        )
        self._victims = self._histogram(
            "preemption_victims", "Victims of a preemption.", _exponential(1, 2, 7)
        )

    def gauge(self, name: str, about: str, read: Callable[[], Readings], *labels: str) -> None:
        """`read` is called from other threads."""
        callback = [lambda _: _observations(read(), labels)]
        self._meter.create_observable_gauge(name, callback, description=about)

    def counter(self, name: str, about: str, counts: Readings, *labels: str) -> None:
        callback = [lambda _: _observations(counts, labels)]
        self._meter.create_observable_counter(name, callback, description=about)

    def expect_profile(self, profile: str) -> None:
        """Start its counts at zero, so that a rate shows the first error too."""
        for result in ("scheduled", "unschedulable", "error"):
            self._attempts[result, profile] += 0

    def count_attempt(self, report: AttemptReport) -> None:
        result, profile, attempts = report.result, report.profile, report.attempts
        self._attempts[result, profile] += 1
        self._attempt_seconds.record((report.end - report.start) / 1e9, result, profile)
        if result == "scheduled":
            self._attempts_a_pod.record(attempts)
            if report.admitted_at is not None:
                seconds = report.end / 1e9 - report.admitted_at
                self._pod_seconds.record(seconds, str(attempts) if attempts < 15 else "15+")

    def count_timings(self, report: AttemptReport) -> None:
        for point, status, start, end, plugins in by_point(report.timings):
            self._point_seconds.record((end - start) / 1e9, point, status, report.profile)
            for timing in plugins:
                seconds = (timing.end - timing.start) / 1e9
                self._plugin_seconds.record(seconds, timing.plugin, point, timing.status)

    def count_queued(self, queue: str, event: str) -> None:
        self._incoming[queue, event] += 1

    def count_preemption(self, victims: int | None) -> None:
        self._preemptions[()] += 1
        if victims:
            self._victims.record(victims)

    def make_global(self) -> None:
        """Serve plugins' OpenTelemetry instruments too, those that are already made included."""
        set_meter_provider(self._provider)

    def collect(self) -> Iterator[Metric]:
        """Our histograms, OpenTelemetry's families, then the process's and plugins' own."""
        families = [*map(Histogram.family, self._histograms), *self._registry.collect()]
        try:
            families += REGISTRY.collect()
        except Exception:
            log.exception("A prometheus_client collector failed, so it and later ones are left out")
        # Prometheus refuses a name that comes twice.
        first: dict[str, Metric] = {}
        return (family for family in families if first.setdefault(family.name, family) is family)

    def exposition(self) -> bytes:
        """Prometheus' text format."""
        return generate_latest(self)

    def close(self) -> None:
        self._provider.shutdown()

    def _counter(self, name: str, about: str, *labels: str) -> Counter[tuple[str, ...]]:
        counts: Counter[tuple[str, ...]] = Counter()
        self.counter(f"scheduler_{name}", about, counts, *labels)
        return counts

    def _histogram(
        self, name: str, about: str, bounds: Sequence[float], labels: Sequence[str] = ()
    ) -> Histogram:
        meter = self._meter if self._exports else None
        self._histograms.append(Histogram(f"scheduler_{name}", about, bounds, labels, meter))
        return self._histograms[-1]


def _exponential(start: float, factor: float, count: int) -> list[float]:
    """Multiplied step by step, as Prometheus' Go client does, so that `le` is spelt the same."""
    return list(accumulate([start, *[factor] * (count - 1)], mul))


def _observations(readings: Readings, labels: Sequence[str]) -> list[Observation]:
    return [
        Observation(value, dict(zip(labels, values, strict=True)))
        for values, value in list(readings.items())
    ]
