"""In a process of its own, since both libraries keep their instruments in globals."""

import subprocess
import sys
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

PROGRAM = """
import prometheus_client
from opentelemetry import metrics
from moorage.telemetry.recorder import Recorder

def gauge(name, read):
    meter.create_observable_gauge(name, [lambda _: [metrics.Observation(read(), {"team": "a"})]])

meter = metrics.get_meter("mine")
early = meter.create_counter("early")
gauge("early_gauge", lambda: 3)
gauge("broken_gauge", lambda: 1 / 0)
prometheus_client.Counter("plain_total", "").inc(5)
prometheus_client.Counter("scheduler_preemption_attempts_total", "").inc(9)
prometheus_client.Gauge("broken", "").set_function(lambda: 1 / 0)
with Recorder() as recorder:
    early.add(2)
    gauge("late_gauge", lambda: 4)
    print(recorder.metrics.exposition().decode())
"""


def test_plugins_instruments_are_served_and_a_broken_one_hides_none_of_ours():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    families = list(text_string_to_metric_families(done.stdout))
    values = {sample.name: sample.value for family in families for sample in family.samples}
    wanted = {"early_total": 2, "early_gauge": 3, "late_gauge": 4, "plain_total": 5}
    assert wanted.items() <= values.items()
    assert values["scheduler_preemption_attempts_total"] == 0
    assert "python_gc_collections_total" in values
    assert set(Counter(family.name for family in families).values()) == {1}
    assert "broken_gauge" in done.stderr
    assert "A prometheus_client collector failed" in done.stderr
