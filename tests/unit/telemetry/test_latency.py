from prometheus_client.parser import text_string_to_metric_families

from moorage.backend.clock import VirtualClock
from moorage.model.pod import Pod
from moorage.plugin.triggers import Change
from moorage.queue.entry import ERROR
from moorage.queue.queue import SchedulingQueue
from moorage.telemetry.observer import AttemptReport
from moorage.telemetry.recorder import Recorder
from moorage.testing import make_pod


class Gates:
    sorter, choose = "Gates", None

    def gate(self, entry):
        return ("Gates", "gated") if entry.pod.labels else None

    def order(self, entry):
        return None, 0


async def test_a_pods_latency_spans_its_attempts_but_not_its_first_wait_at_a_gate():
    clock, recorder = VirtualClock(), Recorder()
    queue = SchedulingQueue(Gates(), clock, recorder, (1, 1), lambda: None)
    queue.open()
    queue.add(Pod(make_pod(labels={"gated": "yes"})), "moorage")
    (entry,) = queue.entries.values()
    clock.move_to(clock.now() + 100)
    queue.update(entry, Pod(make_pod()), Change.LABELS)
    for _ in range(16):
        queue.requeue(queue.pop(), ERROR)
        clock.move_to(clock.now() + 2)
        queue.activate(entry)
    now = int(clock.now() * 1e9)
    outcome = "moorage", "scheduled", "n1", "", (), entry.attempts, now, now, ()
    recorder.attempt_finished(AttemptReport(entry.pod, *outcome, entry.admitted_at))

    families = text_string_to_metric_families(recorder.metrics.exposition().decode())
    name = "scheduler_pod_scheduling_sli_duration_seconds_sum"
    (total,) = (sample for family in families for sample in family.samples if sample.name == name)
    assert (total.labels, round(total.value)) == ({"attempts": "15+"}, 32)
