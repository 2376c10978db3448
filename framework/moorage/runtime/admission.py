"""PreEnqueue and QueueSort."""

import logging
from collections.abc import Mapping
from typing import Any

from moorage.config.resolved import Config
from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.pod import Pod
from moorage.model.status import Code, Status
from moorage.plugin.records import QueuedPod
from moorage.queue.entry import Entry
from moorage.queue.queue import AdmissionError
from moorage.runtime.failures import BadResultError, PluginError, is_expected
from moorage.runtime.profile import Profile
from moorage.runtime.reporting import Reporter

log = logging.getLogger("moorage")


def gate_of(profile: Profile, pod: Pod) -> tuple[str, Status] | None:
    """The first plugin that keeps the pod out of the queue, and its status."""
    for plugin, call in profile.pre_enqueue:
        try:
            if (result := call(pod)) is not None:
                if not isinstance(result, Status) or result.code is Code.ERROR:
                    raise BadResultError(result)
                return plugin, result
        except PLUGIN_FAULTS as error:
            raise PluginError("PreEnqueue", plugin, error) from error
    return None


class PluginAdmission:
    """The queue's view of the profiles. One sorter serves them all."""

    def __init__(self, config: Config, profiles: Mapping[str, Profile], reporter: Reporter) -> None:
        sorting = next(profile for profile in config.profiles if profile.points["queueSort"])
        self._sorting_profile, self.sorter = sorting.name, sorting.points["queueSort"][0]
        self._profiles = profiles
        self._reporter = reporter

    def gate(self, entry: Entry) -> tuple[str, str] | None:
        try:
            gate = gate_of(self._profiles[entry.profile], entry.pod)
        except PluginError as error:
            raise self._reported(entry, error) from error
        return gate and (gate[0], gate[1].message)

    def sort_key(self, entry: Entry) -> Any:
        queued = object.__new__(QueuedPod)
        queued.__dict__.update(entry.pod.__dict__)
        queued.queued_at, queued.first_queued_at = entry.queued_at, entry.first_queued_at
        queued.attempts = entry.attempts
        try:
            return self._profiles[self._sorting_profile].queue_sort[0][1](queued)
        except PLUGIN_FAULTS as error:
            raise self._reported(entry, PluginError("QueueSort", self.sorter, error)) from error

    def _reported(self, entry: Entry, error: PluginError) -> AdmissionError:
        pod = entry.pod
        log.error("%s: %s", pod.key, error, exc_info=not is_expected(error.cause) and error.cause)
        entry.message = str(error)
        self._reporter.failed(entry.profile, pod, "SchedulerError", entry.message, "")
        return AdmissionError()
