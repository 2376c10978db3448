"""The OpenTelemetry SDK's resource and exporters, as the standard OTEL_* variables ask.

As its specification says, a bad value is a warning and never stops the process.
"""

import logging
import os
import re
from collections.abc import Callable
from importlib.metadata import entry_points, version
from typing import Any, Literal, TypeVar

from opentelemetry.sdk.resources import OTELResourceDetector, Resource

log = logging.getLogger("moorage")

T = TypeVar("T")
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
    made = [_exporter(signal, variable, n) for n in names if n not in ("", "none", "prometheus")]
    return list(filter(None, made))


def forgiving(variables: str, build: Callable[[], T]) -> T:
    """If the SDK refuses its settings, unset the variables that match, and build with defaults."""
    try:
        return build()
    except Exception as error:
        if not (names := sorted(name for name in os.environ if re.match(variables, name))):
            raise
        log.warning("Ignoring %s: %r", ", ".join(names), error)
    for name in names:
        del os.environ[name]
    return build()


def _exporter(signal: Signal, variable: str, name: str) -> Any:
    """None, with a warning, if it cannot be made."""
    if name == "otlp":
        protocol = _otlp_setting(signal, "PROTOCOL").lower() or "http/protobuf"
        if protocol not in _BY_PROTOCOL:
            log.warning("Ignoring OTEL_EXPORTER_OTLP_PROTOCOL=%s: sending http/protobuf", protocol)
        name = _BY_PROTOCOL.get(protocol, "otlp_proto_http")
    package = f"opentelemetry-exporter-{name.replace('_', '-')}"
    problem = f"it is not installed. Install {package}, or use otlp over http/protobuf"
    for found in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
        try:
            # The SDK reads its limits when it is imported.
            return forgiving("OTEL_.*_LIMIT", found.load)()
        except Exception as error:  # Each exporter raises what it likes.
            problem = f"{error}. Check the OTEL_EXPORTER_ variables"
    log.warning("%s: no %s go to the exporter %r: %s", variable, signal, name, problem)
    return None


def _otlp_setting(signal: Signal, name: str) -> str:
    specific = _setting(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return specific or _setting(f"OTEL_EXPORTER_OTLP_{name}")


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip()
