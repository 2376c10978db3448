"""The metrics that are read from the scheduler when they are scraped."""

from collections import Counter

from moorage.kube.transport import REPLIES
from moorage.queue.entry import QueueName
from moorage.runtime import Scheduler
from moorage.telemetry.recorder import Recorder

_QUEUES = (QueueName.ACTIVE, QueueName.BACKOFF, QueueName.UNSCHEDULABLE, QueueName.GATED)


def register_gauges(scheduler: Scheduler, recorder: Recorder) -> None:
    metrics, config = recorder.metrics, scheduler.config
    for profile in config.profiles:
        metrics.expect_profile(profile.name)
        for plugin in profile.plugins:  # From zero, so that a rate shows the first restart too.
            scheduler.lifecycle.restarts[plugin,] += 0
    metrics.gauge(
        "scheduler_pending_pods", "Pods in each queue.", lambda: _queue_lengths(scheduler), "queue"
    )
    metrics.gauge(
        "leader_election_master_status",
        "1 if this process schedules, 0 if it stands by.",
        lambda: {(config.lease.resource_name,): int(_schedules(scheduler))},
        "name",
    )
    metrics.counter(
        "scheduler_plugin_task_restarts_total",
        "Background tasks of plugins that failed, and were started again.",
        scheduler.lifecycle.restarts,
        "plugin",
    )
    metrics.counter(
        "rest_client_requests_total",
        "Requests to the API server.",
        REPLIES,
        *("code", "method", "host"),
    )


def _schedules(scheduler: Scheduler) -> bool:
    """A dry run must not silence an alert that there is no leader."""
    return scheduler.background.leading and not scheduler.dry_run


def _queue_lengths(scheduler: Scheduler) -> dict[tuple[str, ...], int]:
    """Safe on any thread. A standby queues no pods, and so reports none."""
    places = Counter(entry.queue for entry in list(scheduler.queue.entries.values()))
    return {(place.value,): places[place] for place in _QUEUES}
