from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from prometheus_client import CollectorRegistry

from moorage.telemetry.histogram import Histogram

BOUNDS = [0.001, 0.5, 1, 2]
VALUES = st.one_of(st.sampled_from(BOUNDS), st.floats(-1, 3))


def samples(family):
    return {(s.name, *sorted(s.labels.items())): s.value for s in family.samples}


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.lists(st.tuples(VALUES, st.sampled_from("ab")), min_size=1))
def test_what_is_scraped_is_what_is_exported(records):
    registry = CollectorRegistry()
    reader = PrometheusMetricReader(True, scope_info_enabled=False, registry=registry)
    meter = MeterProvider([reader], shutdown_on_exit=False).get_meter("test")
    histogram = Histogram("wait", "", BOUNDS, ["team"], meter)
    for value, team in records:
        histogram.record(value, team)
    (exported,) = registry.collect()
    assert samples(histogram.family()) == samples(exported)
