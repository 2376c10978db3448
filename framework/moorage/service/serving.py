"""Hooks a scheduler up to its gauges and, unless the port is 0, to the HTTPS server."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from moorage.kube.credentials import Credentials
from moorage.kube.transport import REPLIES
from moorage.runtime import Scheduler
from moorage.service.debug import queue_lengths
from moorage.telemetry.recorder import Recorder


@dataclass(frozen=True)
class Serving:
    """With no `address`: every address inside a pod, and loopback elsewhere."""

    port: int
    address: str | None = None
    certificate: Path | None = None
    key: Path | None = None


def expose(
    serving: Serving,
    scheduler: Scheduler,
    recorder: Recorder,
    credentials: Credentials,
    alive: Callable[[], bool],
) -> AbstractContextManager[None]:
    metrics, config = recorder.metrics, scheduler.config
    for profile in config.profiles:
        metrics.expect_profile(profile.name)
    metrics.gauge(
        "scheduler_pending_pods", "Pods in each queue.", lambda: queue_lengths(scheduler), "queue"
    )
    metrics.gauge(
        "leader_election_master_status",
        "1 if this process schedules, 0 if it stands by.",
        lambda: {(config.lease.name,): int(scheduler.world.background.leading)},
        "name",
    )
    metrics.counter(
        "rest_client_requests_total",
        "Requests to the API server.",
        REPLIES,
        *("code", "method", "host"),
    )
    if not serving.port:
        return nullcontext()
    from moorage.service.server import serve  # Only now is the import worth its time.

    return serve(serving, scheduler, recorder, credentials, alive)
