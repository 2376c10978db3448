"""One try at placing one pod, and its two possible endings."""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import Literal

from moorage.backend.clock import Timer
from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.status import Code
from moorage.plugin.state import CycleState
from moorage.queue.entry import Entry, Place
from moorage.runtime.failures import Failure, PluginError, is_expected
from moorage.runtime.world import World
from moorage.telemetry.observer import AttemptReport

log = logging.getLogger("moorage")


class Attempt:
    """Exactly one of `succeed` and `fail` is called, once."""

    __slots__ = (
        "_start",
        "_world",
        "aborted",
        "entry",
        "in_pre_bind",
        "intrusions",
        "node_name",
        "pod",
        "profile",
        "state",
        "steps",
        "task",
        "timers",
        "was_nominated",
    )

    def __init__(self, world: World, entry: Entry) -> None:
        self._world = world
        self._start = time.time_ns()
        self.entry = entry
        self.pod = entry.pod
        self.profile = profile = world.profiles[entry.profile]
        self.steps = profile.timed_steps if world.observer.should_time() else profile.steps
        self.state = CycleState()
        self.node_name = ""
        self.intrusions = 0
        self.was_nominated = False
        self.in_pre_bind = False
        self.timers: dict[str, Timer] = {}
        """By plugin, the Permit waits that are not over."""
        self.task: asyncio.Task[object] | None = None
        """Set while the attempt awaits something that may be cut short."""
        self.aborted: Failure | None = None

    def succeed(self) -> None:
        self._world.queue.remove(self.entry)
        log.debug("Bound %s to %s", self.pod.key, self.node_name)
        self._report("scheduled", "", ())

    def fail(self, failure: Failure) -> None:
        world, entry, status = self._world, self.entry, failure.status
        is_error = status.code is Code.ERROR
        still_pending = entry.place is Place.IN_FLIGHT
        if (node_name := failure.missing_node) in world.table.row_of:
            world.background.spawn(partial(world.drop_node_if_gone, node_name), "the scheduler")
        if is_error and still_pending:
            cause = failure.root_error
            traceback = cause if cause and not is_expected(cause) else None
            log.error("%s: %s", self.pod.key, status.message, exc_info=traceback)
        else:
            log.debug("%s: %s", self.pod.key, status.message)
        if still_pending and not failure.keeps_nomination:
            world.nominate(self.pod, None)
        for plugin, call in self.profile.attempt_failed:
            try:
                call(self.state, self.pod, status)
            except PLUGIN_FAULTS:
                log.exception('attempt_failed of plugin "%s" failed for %s', plugin, self.pod.key)
        if entry.place is Place.IN_FLIGHT:
            entry.message = status.message
            reason = "SchedulerError" if is_error else "Unschedulable"
            nominated = world.nominations.node_of(self.pod.uid) or ""
            world.reporter.failed(entry.profile, entry.pod, reason, status.message, nominated)
            world.queue.requeue(entry, failure.setback)
        error = failure.error
        blamed = [error.plugin] if isinstance(error, PluginError) else failure.setback.plugins
        plugins = sorted(filter(None, blamed))
        self._report("error" if is_error else "unschedulable", status.message, plugins)

    def _report(
        self,
        result: Literal["scheduled", "unschedulable", "error"],
        message: str,
        plugins: Sequence[str],
    ) -> None:
        self._world.observer.attempt_finished(
            AttemptReport(
                self.pod,
                self.profile.name,
                result,
                self.node_name,
                message,
                plugins,
                self.entry.attempts,
                self._start,
                time.time_ns(),
                self.state._timings,
            )
        )
