"""The two endings of an attempt, as the queue, the user and telemetry learn of them."""

import time
from collections.abc import Callable, Sequence
from typing import Literal

from moorage.cache.nominations import Nominations
from moorage.model.status import Code
from moorage.queue.entry import Entry, QueueName
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.commit.attempt import Attempt
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.commit.reporting import Reporter
from moorage.runtime.decide.failure import Failure
from moorage.runtime.profile.faults import PluginError, log_fault
from moorage.telemetry.attempt_logs import log_attempt
from moorage.telemetry.observer import AttemptReport, Observer


class Outcomes:
    """`on_missing_node` hears of a node that an error says does not exist."""

    def __init__(
        self,
        queue: SchedulingQueue,
        nominations: Nominations,
        nominator: Nominator,
        reporter: Reporter,
        observer: Observer,
        on_missing_node: Callable[[str], None],
    ) -> None:
        self._queue = queue
        self._nominations = nominations
        self._nominator = nominator
        self._reporter = reporter
        self._observer = observer
        self._on_missing_node = on_missing_node

    def succeeded(self, attempt: Attempt) -> None:
        self._queue.remove(attempt.entry)
        self._report(attempt, "scheduled", "", ())

    def failed(self, attempt: Attempt, failure: Failure) -> None:
        entry, pod, status = attempt.entry, attempt.pod, failure.status
        is_error = status.code is Code.ERROR
        if node_name := failure.missing_node:
            self._on_missing_node(node_name)
        if is_error and entry.queue is QueueName.IN_FLIGHT:
            node = attempt.node_name or None
            log_fault(pod.key, status.message, failure.error, pod=pod.key, node=node)
        if entry.queue is QueueName.IN_FLIGHT and not failure.keeps_nomination:
            self._nominator.note(pod, None)
        for _, call in attempt.cycle.hooks.attempt_failed:
            call(attempt.cycle, pod, status)
        if entry.queue is QueueName.IN_FLIGHT:  # Else the pod is gone, perhaps by one of those.
            self.tell(entry, failure)
            self._queue.requeue(entry, failure.retry)
        error = failure.error
        blamed = [error.plugin] if isinstance(error, PluginError) else failure.retry.plugins
        plugins = sorted(filter(None, blamed))
        self._report(attempt, "error" if is_error else "unschedulable", status.message, plugins)

    def tell(self, entry: Entry, failure: Failure) -> None:
        """Write on the pod why it is pending."""
        entry.message, entry.reasons = failure.status.message, failure.reasons
        reason = "SchedulerError" if failure.status.code is Code.ERROR else "Unschedulable"
        nominated = self._nominations.node_of(entry.pod.uid) or ""
        self._reporter.failed(entry.profile, entry.pod, reason, entry.full_message, nominated)

    def _report(
        self,
        attempt: Attempt,
        result: Literal["scheduled", "unschedulable", "error"],
        message: str,
        plugins: Sequence[str],
    ) -> None:
        report = AttemptReport(
            attempt.pod,
            attempt.cycle.profile.name,
            result,
            attempt.node_name,
            message,
            plugins,
            attempt.entry.attempts,
            attempt.start,
            time.time_ns(),
            attempt.cycle.timings or (),
            attempt.entry.admitted_at,
        )
        log_attempt(report)
        self._observer.attempt_finished(report)
