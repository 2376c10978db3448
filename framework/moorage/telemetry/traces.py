"""A trace per attempt, whose spans all end, at their own times, once the attempt is over."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, StatusCode, set_span_in_context, use_span

from moorage.telemetry.observer import AttemptReport, Timing, Timings
from moorage.telemetry.points import PointTiming, by_point
from moorage.telemetry.sdk import forgiving, resource


class _Spans(NamedTuple):
    root: Span
    points: list[Span]
    plugins: list[Span]


class Traces:
    def __init__(self, exporters: Sequence[SpanExporter]) -> None:
        forgiving("OTEL_PYTHON_METER_PROVIDER", metrics.get_meter_provider)  # The SDK will ask.
        provider = partial(TracerProvider, resource=resource(), shutdown_on_exit=False)
        self._provider = forgiving("OTEL_.*_LIMIT", provider)
        for exporter in exporters:
            batches = forgiving("OTEL_BSP_", partial(BatchSpanProcessor, exporter))
            self._provider.add_span_processor(batches)
        trace.set_tracer_provider(self._provider)  # For plugins that make spans of their own.
        self._tracer = self._provider.get_tracer("moorage")

    def running(self, timings: Timings, point: str, plugin: str) -> AbstractContextManager[object]:
        """Makes the plugin's span current. In a trace that is not sampled, the root stands in."""
        spans = timings.spans = timings.spans or self._start()
        if (span := spans.root).is_recording():
            if not timings or timings[-1].point != point:
                spans.points.append(self._child(spans.root, point, point))
            spans.plugins.append(span := self._child(spans.points[-1], plugin, point))
        return use_span(span, record_exception=False, set_status_on_exception=False)

    def record(self, report: AttemptReport) -> None:
        pod = report.pod
        attributes: dict[str, str | int] = {
            "k8s.namespace.name": pod.namespace,
            "k8s.pod.name": pod.name,
            "k8s.pod.uid": pod.uid,
            "moorage.profile": report.profile,
            "moorage.attempt": report.attempts,
            "moorage.result": report.result,
        }
        if report.node_name:
            attributes["k8s.node.name"] = report.node_name
        if report.message:
            attributes["moorage.message"] = report.message
        timings = report.timings
        spans = timings.spans if isinstance(timings, Timings) else self._start(report.start)
        root = spans.root
        if root.is_recording():
            root.set_attributes(attributes)
            ended: list[tuple[Span, Timing | PointTiming]] = [
                *zip(spans.points, by_point(timings), strict=False),
                *zip(spans.plugins, timings, strict=False),
            ]
            for span, timing in ended:
                span.set_attribute("moorage.status", timing.status)
                if timing.status == "Error":
                    span.set_status(StatusCode.ERROR)
                span.end(timing.end)
            if report.result == "error":
                root.set_status(StatusCode.ERROR, report.message)
        root.end(report.end)

    def close(self) -> None:
        self._provider.shutdown()

    def _start(self, start: int | None = None) -> _Spans:
        # An empty context, since this attempt's task may have been started by another's hook.
        return _Spans(self._tracer.start_span("Schedule", Context(), start_time=start), [], [])

    def _child(self, parent: Span, name: str, point: str) -> Span:
        attributes = {"moorage.extension_point": point}
        return self._tracer.start_span(name, set_span_in_context(parent), attributes=attributes)
