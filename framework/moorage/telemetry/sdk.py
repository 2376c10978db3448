"""The OpenTelemetry SDK's resource and exporters, as the standard OTEL_* variables ask."""

import os
from importlib.metadata import entry_points, version
from typing import Any, Literal

from opentelemetry.sdk.resources import OTELResourceDetector, Resource

from moorage.model.errors import InputError

Signal = Literal["traces", "metrics"]

_BY_PROTOCOL = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def resource() -> Resource:
    ours = Resource.create({"service.name": "moorage", "service.version": version("moorage")})
    return ours.merge(OTELResourceDetector().detect())


def exporters(signal: Signal) -> list[Any]:
    """Traces go out once an OTLP endpoint is set; metrics, which /metrics serves, only if asked."""
    if _setting("OTEL_SDK_DISABLED").lower() == "true":
        return []
    variable = f"OTEL_{signal.upper()}_EXPORTER"
    has_endpoint = signal == "traces" and _otlp_setting(signal, "ENDPOINT")
    wanted = _setting(variable).lower() or ("otlp" if has_endpoint else "none")
    names = [name.strip() for name in wanted.split(",")]
    return [_exporter(signal, variable, n) for n in names if n not in ("", "none", "prometheus")]


def _exporter(signal: Signal, variable: str, name: str) -> Any:
    if name == "otlp":
        protocol = _otlp_setting(signal, "PROTOCOL") or "http/protobuf"
        if protocol not in _BY_PROTOCOL:
            raise InputError(
                f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol!r}; use {' or '.join(_BY_PROTOCOL)}."
            )
        name = _BY_PROTOCOL[protocol]
    for found in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        return found.load()()
    raise InputError(
        f"{variable}: the exporter {name!r} is not installed. Install "
        f"opentelemetry-exporter-{name.replace('_', '-')}, or use otlp over http/protobuf."
    )


def _otlp_setting(signal: Signal, name: str) -> str:
    specific = _setting(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return specific or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()
