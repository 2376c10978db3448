"""PreEnqueue and the queue's order."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from moorage.config import Config
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.records import queued
from moorage.queue.entry import Entry
from moorage.queue.queue import EnqueueError
from moorage.runtime.profile.calls import Call
from moorage.runtime.profile.faults import PluginError, log_fault
from moorage.runtime.profile.profile import Profile, Profiles


def gate_of(profile: Profile, pod: Pod) -> tuple[str, Status] | None:
    """The first plugin that keeps the pod out of the queue, and its status."""
    for plugin, call in profile.hooks.pre_enqueue:
        if (status := call(pod)) is not None:
            unexplained = (f'plugin "{plugin}" keeps the pod out of the queue',)
            return plugin, status if status.message else replace(status, reasons=unexplained)
    return None


class EnqueueHooks:
    """The queue's view of the profiles, which share one order. `on_error` tells the pod's owner."""

    def __init__(
        self,
        config: Config,
        profiles: Profiles,
        first_gate: Callable[[Entry], tuple[str, str] | None],
        last_gate: Callable[[Entry], tuple[str, str] | None],
        on_error: Callable[[Entry, str], None],
    ) -> None:
        sorters = (name for profile in config.profiles for name in profile.points["queueSort"])
        self.sorter = ", ".join(dict.fromkeys(sorters))
        self._profiles = profiles
        self._first_gate = first_gate
        self._last_gate = last_gate
        self._on_error = on_error

    def gate(self, entry: Entry) -> tuple[str, str] | None:
        if kept_out := self._first_gate(entry):
            return kept_out
        try:
            gate = gate_of(self._profiles[entry.profile], entry.pod)
            return (gate[0], gate[1].message) if gate else self._last_gate(entry)
        except PluginError as error:
            raise self._reported(entry, error) from error

    def order(self, entry: Entry) -> tuple[Hashable, Any]:
        pod = queued(entry.pod, entry.queued_at, entry.first_queued_at, entry.attempts)
        try:
            sub_queue = self._sub_queue[0](pod) if self._sub_queue else None
            keys = [sort(pod) for sort in self._queue_sort]
        except PluginError as error:
            raise self._reported(entry, error) from error
        return sub_queue, keys[0] if len(keys) == 1 else keys

    def choose(self, heads: Mapping[Hashable, Pod]) -> Hashable:
        """Without a usable answer, the highest priority goes first: no fault may stop the queue."""
        for choose in self._choose_sub_queue:
            try:
                if (name := choose(heads)) in heads:
                    return name  # type: ignore[no-any-return]
            except PluginError as error:
                log_fault("The queue", error, error)
        return max(heads, key=lambda name: heads[name].priority)

    @cached_property
    def _queue_sort(self) -> list[Call]:
        return list(self._profiles.once_each("queue_sort").values())

    @cached_property
    def _sub_queue(self) -> list[Call]:
        return list(self._profiles.once_each("sub_queue").values())

    @cached_property
    def _choose_sub_queue(self) -> list[Call]:
        return list(self._profiles.once_each("choose_sub_queue").values())

    def _reported(self, entry: Entry, error: PluginError) -> EnqueueError:
        log_fault(entry.pod.key, error, error, pod=entry.pod.key)
        self._on_error(entry, str(error))
        return EnqueueError()
