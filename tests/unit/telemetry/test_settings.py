import json
import subprocess
import sys

import pytest

from moorage.telemetry.sdk import exporters

ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318"}


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    ("variables", "traces", "metrics"),
    [
        ({}, 0, 0),
        (ENDPOINT, 1, 0),
        (ENDPOINT | {"OTEL_EXPORTER_OTLP_PROTOCOL": "HTTP/PROTOBUF"}, 1, 0),
        (ENDPOINT | {"OTEL_TRACES_EXPORTER": "none", "OTEL_METRICS_EXPORTER": "otlp"}, 0, 1),
        (ENDPOINT | {"OTEL_SDK_DISABLED": "true"}, 0, 0),
        ({"OTEL_TRACES_EXPORTER": "console", "OTEL_METRICS_EXPORTER": "prometheus"}, 1, 0),
    ],
)
def test_the_standard_variables_choose_the_exporters(monkeypatch, variables, traces, metrics):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (len(exporters("traces")), len(exporters("metrics"))) == (traces, metrics)


def test_a_missing_exporter_names_its_package(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    assert exporters("traces") == []
    assert "Install opentelemetry-exporter-otlp-proto-grpc" in caplog.text


def test_bad_values_are_warnings_and_tracing_goes_on(monkeypatch):
    bad = {
        "OTEL_TRACES_EXPORTER": "jaeger,OTLP",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
        "OTEL_BSP_MAX_QUEUE_SIZE": "100",
        "OTEL_METRIC_EXPORT_INTERVAL": "-5",
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "many",
        "OTEL_PYTHON_METER_PROVIDER": "absent",
    }
    for name, value in (bad | {"OTEL_METRICS_EXPORTER": "console"}).items():
        monkeypatch.setenv(name, value)
    done = python("from moorage.telemetry.recorder import Recorder; print(Recorder()._traces)")
    assert "Traces object" in done.stdout
    assert [name for name in bad if name not in done.stderr] == []


def test_tracing_that_is_off_is_not_even_imported():
    code = "import sys; from moorage.telemetry.recorder import Recorder; Recorder(); "
    assert python(code + "print('opentelemetry.sdk.trace' in sys.modules)").stdout == "False\n"


def test_users_text_cannot_forge_a_log_line_or_drive_the_terminal():
    code = (
        "import logging; from moorage.telemetry.logs import configure_logging; "
        "configure_logging(as_json=False, verbosity=0); "
        r"logging.getLogger('moorage').info('%s', 'a\nERROR b\x1b[2J')"
    )
    assert python(code).stderr.split(" ", 1)[1] == "INFO a\n    ERROR b\\x1b[2J\n"


def test_an_error_that_goes_on_is_repeated_once_a_minute_with_its_count():
    code = """
import logging, time
from moorage.telemetry.logs import configure_logging
configure_logging(as_json=True, verbosity=0)
for second in range(100):
    time.monotonic = lambda: second
    try:
        {}[second]
    except KeyError:
        logging.getLogger("moorage").exception("%s failed", second, extra={"level": 1, "pod": "a"})
"""
    lines = [json.loads(line) for line in python(code).stderr.splitlines()]
    shown = [(x["msg"], x["level"], x["pod"], x.get("count"), "err" in x) for x in lines]
    assert shown == [("0 failed", "error", "a", None, True), ("60 failed", "error", "a", 61, False)]
