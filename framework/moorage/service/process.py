"""The life of `moorage run`: connect, sync, win the Lease, schedule, hand over."""

import asyncio
import logging
import os
import re
import signal
import sys
import threading
from concurrent.futures import Future
from contextlib import AsyncExitStack, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from moorage.backend.clock import WallClock
from moorage.collector import collect_steadily
from moorage.config import Config
from moorage.event_loop import run_loop
from moorage.extenders import HttpExtenders
from moorage.kube import KubeCluster, connect
from moorage.runtime import Scheduler
from moorage.service.dry_run import printing_to
from moorage.service.election import Election, LeaseLostError
from moorage.service.gauges import register_gauges
from moorage.service.https.options import HttpsOptions
from moorage.service.rights import warn_of_missing_rights
from moorage.service.stalls import record_stall
from moorage.service.watchdog import Watchdog
from moorage.telemetry.recorder import Recorder

if sys.platform == "win32":
    _HANG_UPS = ()
else:
    _HANG_UPS = (signal.SIGHUP,)

T = TypeVar("T")

log = logging.getLogger("moorage")

_NEWEST_KNOWN = (1, 37)
_CONNECT_SECONDS = 10
_CATCH_UP_SECONDS = 10
_GRACE_SECONDS = 10
_FORCED_EXIT_SECONDS = 5
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclass(frozen=True)
class Options:
    """What comes from flags, since a KubeSchedulerConfiguration has no field for it."""

    kubeconfig: Path | None
    https: HttpsOptions
    watch_seconds: float
    stall_seconds: float
    dry_run: bool = False
    shadow: str = ""


def run(config: Config, options: Options) -> int:
    """Schedule until told to stop, and return the exit code. Raises `InputError`."""
    for warning in config.warnings:
        log.warning("%s", warning)
    try:
        with suppress(asyncio.CancelledError):
            run_loop(_serve(config, options))
    except LeaseLostError:
        return 1
    return 0


async def _serve(config: Config, options: Options) -> None:
    _cancel_on_signals()
    async with AsyncExitStack() as stack:
        recorder = stack.enter_context(Recorder())  # First, so that it flushes last.
        watchdog = stack.enter_context(Watchdog(options.stall_seconds))
        cluster = await stack.enter_async_context(
            connect(
                options.kubeconfig,
                config.client,
                wait_seconds=_CONNECT_SECONDS,
                watch_seconds=options.watch_seconds,
                dry_run=options.dry_run,
            )
        )
        await say_where(cluster)
        election = dry_run = None
        if options.dry_run:
            dry_run = printing_to(sys.stdout, options.shadow, recorder.metrics)
            stack.enter_context(redirect_stdout(sys.stderr))  # For a plugin's `print`.
        elif config.lease.leader_elect:
            election = Election(config.lease, cluster.credentials, watchdog.alive)
            cluster.fence = election.fence
        extenders = None
        if config.extenders:
            extenders = HttpExtenders(config.extenders, cluster.fence)
            stack.push_async_callback(extenders.close)
        scheduler = Scheduler(
            config, cluster, WallClock(), extenders=extenders, observer=recorder, dry_run=dry_run
        )
        register_gauges(scheduler, recorder)
        if not dry_run:
            watchdog.record = partial(record_stall, cluster, scheduler.profile_of)
        if options.https.port:
            from moorage.service.https.server import serve  # Only now is the import worth its time.

            stack.enter_context(
                serve(options.https, scheduler, recorder, cluster.credentials, watchdog.alive)
            )

        scheduler.start()
        if not dry_run:
            await warn_of_missing_rights(cluster, scheduler.rights)
        await scheduler.synced()
        stack.push_async_callback(scheduler.shutdown, 0)  # A standby has plugins to stop too.
        await scheduler.lifecycle.start()
        collect_steadily()
        log.info("Synced %d nodes and %d pods", len(scheduler.nodes), len(scheduler.pods))

        if election:
            stack.push_async_callback(election.resign)
            await _win(election, cluster)
        log.info(
            "Scheduling for %s%s%s",
            ", ".join(profile.name for profile in config.profiles),
            " as a dry run, which writes nothing" if dry_run else "",
            f", and judging the Bindings of {options.shadow}" if options.shadow else "",
        )
        await _lead(scheduler, election)


async def say_where(cluster: KubeCluster) -> None:
    credentials, version = cluster.credentials, await cluster.version()
    log.info(
        "Connected to %s, Kubernetes %s, with %s%s",
        credentials.access.endpoint.shown_url,
        version or "of unknown version",
        f"the context {credentials.context!r} of " if credentials.context else "",
        credentials.source,
    )
    if tuple(map(int, re.findall(r"\d+", version)[:2])) > _NEWEST_KNOWN:
        log.warning(
            "Kubernetes %s is newer than %d.%d, the newest that this moorage knows. It may place "
            "pods without regard to fields added since.",
            version,
            *_NEWEST_KNOWN,
        )


async def _win(election: Election, cluster: KubeCluster) -> None:
    election.ended.add_done_callback(_exit_if_lost)
    election.start()
    if await _while_elected(asyncio.wrap_future(election.won), election):
        # Our watches may not have shown us the last leader's last Bindings yet.
        catching_up = asyncio.create_task(asyncio.wait_for(cluster.catch_up(), _CATCH_UP_SECONDS))
        try:
            await _while_elected(catching_up, election)
        except TimeoutError:
            log.warning("Some watches are failing, so the cache may be behind")


async def _lead(scheduler: Scheduler, election: Election | None) -> None:
    try:
        await _while_elected(asyncio.create_task(scheduler.run()), election)
    finally:
        await scheduler.shutdown(0 if election and not election.leading else _GRACE_SECONDS)


async def _while_elected(work: asyncio.Future[T], election: Election | None) -> T:
    """Await `work`, but cancel it and raise if the election fails first."""
    if election is None:
        return await work
    ended = asyncio.wrap_future(election.ended)
    try:
        either: list[asyncio.Future[Any]] = [work, ended]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if ended.done():
            ended.result()
        return work.result()
    finally:
        ended.cancel()
        work.cancel()
        await asyncio.wait([work])


def _exit_if_lost(ended: Future[None]) -> None:
    """Runs on the election's thread, because the scheduler's may be stuck for good."""
    if isinstance(ended.exception(), LeaseLostError):
        log.error("Exiting: %s", ended.exception())
        timer = threading.Timer(_FORCED_EXIT_SECONDS, os._exit, [1])
        timer.daemon = True
        timer.start()


def _cancel_on_signals() -> None:
    """The first signal cancels the current task, and a second ends the process at once."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    # Under nohup it stays ignored.
    hang_ups = [each for each in _HANG_UPS if signal.getsignal(each) != signal.SIG_IGN]

    def stop(number: int, _: object) -> None:
        for each in _STOP_SIGNALS:
            signal.signal(each, lambda again, _: os._exit(128 + again))
        for each in hang_ups:  # A terminal that closes sends more than one.
            signal.signal(each, signal.SIG_IGN)
        loop.call_soon_threadsafe(log.info, "Stopping on %s", signal.Signals(number).name)
        if task:
            loop.call_soon_threadsafe(task.cancel)

    # Not the loop's own handlers: they would never run while a plugin is stuck.
    for number in (*_STOP_SIGNALS, *hang_ups):
        signal.signal(number, stop)
