"""A trace per attempt, built from its timings once it is over: the cycle itself makes no spans."""

from collections.abc import Sequence
from functools import partial

from opentelemetry import metrics, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import Span, StatusCode, set_span_in_context

from moorage.telemetry.observer import AttemptReport, Timing
from moorage.telemetry.points import PointTiming, by_point
from moorage.telemetry.sdk import forgiving, resource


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
        root = self._tracer.start_span("Schedule", attributes=attributes, start_time=report.start)
        if root.is_recording():
            for point in by_point(report.timings):
                parent = self._child(root, point.point, point)
                for timing in point.plugins:
                    self._child(parent, timing.plugin, timing).end(timing.end)
                parent.end(point.end)
            if report.result == "error":
                root.set_status(StatusCode.ERROR, report.message)
        root.end(report.end)

    def close(self) -> None:
        self._provider.shutdown()

    def _child(self, parent: Span, name: str, timing: Timing | PointTiming) -> Span:
        attributes = {"moorage.extension_point": timing.point, "moorage.status": timing.status}
        span = self._tracer.start_span(
            name, set_span_in_context(parent), attributes=attributes, start_time=timing.start
        )
        if timing.status == "Error":
            span.set_status(StatusCode.ERROR)
        return span
