"""kube-scheduler's metrics, with its names, labels and buckets, so that its dashboards work."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from operator import mul

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Histogram, Observation, set_meter_provider
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricExporter, PeriodicExportingMetricReader
from prometheus_client import REGISTRY, CollectorRegistry, Metric, generate_latest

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
        self._attempts = self._counter(
            "schedule_attempts_total", "Attempts to schedule a pod.", "result", "profile"
        )
        self._incoming = self._counter(
            "queue_incoming_pods_total", "Pods that entered a queue, by cause.", "queue", "event"
        )
        self._preemptions = self._counter("preemption_attempts_total", "Runs of PostFilter.")
        self._preemptions[()] = 0
        self._attempt_seconds = self._histogram(
            "scheduling_attempt_duration_seconds", "One attempt, binding included.", 0.001, 2, 15
        )
        self._point_seconds = self._histogram(
            "framework_extension_point_duration_seconds",
            "All plugins at an extension point, in a sample of attempts.",
            0.0001,
            2,
            12,
        )
        self._plugin_seconds = self._histogram(
            "plugin_execution_duration_seconds",
            "One plugin at an extension point, in a sample of attempts.",
            0.00001,
            1.5,
            20,
        )
        self._attempts_a_pod = self._histogram(
            "pod_scheduling_attempts", "Attempts that it took to bind a pod.", 1, 2, 5
        )
        self._pod_seconds = self._histogram(
            "pod_scheduling_sli_duration_seconds",
            "From a pod's first entry into the active queue until it is bound.",
            0.01,
            2,
            20,
        )
        self._victims = self._histogram("preemption_victims", "Victims of a preemption.", 1, 2, 7)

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
        self._attempts[report.result, report.profile] += 1
        labels = {"result": report.result, "profile": report.profile}
        self._attempt_seconds.record((report.end - report.start) / 1e9, labels)
        if report.result == "scheduled":
            self._attempts_a_pod.record(report.attempts)
            if report.admitted_at is not None:
                seconds = max(0, report.end / 1e9 - report.admitted_at)
                attempts = str(report.attempts) if report.attempts < 15 else "15+"
                self._pod_seconds.record(seconds, {"attempts": attempts})

    def count_timings(self, report: AttemptReport) -> None:
        for point, status, start, end, plugins in by_point(report.timings):
            labels = {"extension_point": point, "status": status, "profile": report.profile}
            self._point_seconds.record((end - start) / 1e9, labels)
            for timing in plugins:
                labels = {
                    "plugin": timing.plugin,
                    "extension_point": point,
                    "status": timing.status,
                }
                self._plugin_seconds.record((timing.end - timing.start) / 1e9, labels)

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
        """OpenTelemetry's families, then prometheus_client's: the process's, and plugins'."""
        families = list(self._registry.collect())
        yield from families
        taken = {family.name for family in families}  # Prometheus refuses a name that comes twice.
        try:
            yield from (family for family in REGISTRY.collect() if family.name not in taken)
        except Exception:
            log.exception("A prometheus_client collector failed, so it and later ones are left out")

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
        self, name: str, about: str, start: float, factor: float, count: int
    ) -> Histogram:
        # Multiplied step by step, as Prometheus' Go client does, so that `le` is spelt the same.
        bounds = list(accumulate([start, *[factor] * (count - 1)], mul))
        return self._meter.create_histogram(
            f"scheduler_{name}", description=about, explicit_bucket_boundaries_advisory=bounds
        )


def _observations(readings: Readings, labels: Sequence[str]) -> list[Observation]:
    return [
        Observation(value, dict(zip(labels, values, strict=True)))
        for values, value in list(readings.items())
    ]
