"""The scheduling queue: active, back-off, unschedulable and gated pods, for all profiles."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from moorage.backend.clock import Clock, Timer
from moorage.model.pod import Pod
from moorage.plugin.triggers import Change, Source
from moorage.queue.entry import ERROR, Entry, Place, Setback
from moorage.queue.heap import Heap
from moorage.queue.hints import ClusterEvent, Hints, InFlightLog, Wake, fires
from moorage.telemetry.observer import Observer

_PARKED = (Place.UNSCHEDULABLE, Place.GATED)
_MAX_PARKED_SECONDS = 300
_SWEEP_SECONDS = 30
# Whatever wakes a pod, it backs off after this many attempts in a second: no plugin can spin.
_BURST_LIMIT = 32


class AdmissionError(Exception):
    """A PreEnqueue or QueueSort plugin failed, and that has been reported."""


class Admission(Protocol):
    """The queue's two extension points. Either may raise AdmissionError."""

    @property
    def sorter(self) -> str: ...

    def gate(self, entry: Entry) -> tuple[str, str] | None:
        """The plugin that keeps the pod out, and its message."""

    def sort_key(self, entry: Entry) -> Any: ...


class SchedulingQueue:
    def __init__(
        self,
        admission: Admission,
        clock: Clock,
        observer: Observer,
        backoff_seconds: tuple[float, float],
        on_ready: Callable[[], None],
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.hints = Hints()
        self.in_flight_log = InFlightLog()
        self._admission = admission
        self._clock = clock
        self._observer = observer
        self._initial_backoff, self._max_backoff = backoff_seconds
        self._on_ready = on_ready
        self._open = False
        self._to_activate: dict[Entry, None] = {}
        self._active = Heap(admission.sorter)
        self._backing_off = Heap(admission.sorter)
        self._may_go_early = Heap(admission.sorter)
        self._parked: dict[tuple[str, str], dict[Entry, None]] = {}
        self._release: tuple[float, Timer] | None = None
        self._sweep: Timer | None = None

    def open(self) -> None:
        """Start admitting pods, the oldest first. Until now plugins knew only part of the truth."""
        self._open = True
        waiting = self.entries.values()
        for entry in sorted(waiting, key=lambda e: e.pod.metadata.get("creationTimestamp") or ""):
            if entry.place is Place.NEW:
                entry.queued_at = entry.first_queued_at = self._clock.now()
                self._admit(entry, Wake.NOW, "UnscheduledPodAdd")

    def close(self) -> None:
        self._open = False
        if self._release:
            self._release[1].cancel()
        if self._sweep:
            self._sweep.cancel()
        self._release = self._sweep = None

    def add(self, pod: Pod, profile: str) -> None:
        now = self._clock.now()
        entry = self.entries[pod.uid] = Entry(pod, profile, now, now)
        if self._open:
            self._admit(entry, Wake.NOW, "UnscheduledPodAdd")

    def update(self, entry: Entry, pod: Pod, change: Change) -> None:
        event = ClusterEvent(Source.OWN_POD, change, entry.pod, pod)
        entry.pod = pod
        if not change:
            return
        if entry.place is Place.IN_FLIGHT:
            self.in_flight_log.append(event)
        elif entry.place is Place.GATED:
            self._admit(entry, Wake.NOW, event.label)
        elif entry.place is Place.UNSCHEDULABLE:
            if wake := self.hints.judge(entry, event):
                self._admit(entry, wake, event.label)
        else:
            self.resort(entry)

    def remove(self, entry: Entry) -> None:
        """The pod is bound or gone. An attempt that is under way will find it so."""
        if entry.place is not Place.GONE:
            del self.entries[entry.pod.uid]
            self._move(entry, Place.GONE)

    def pop(self) -> Entry | None:
        """The next pod to try. With none active, one that is backing off may go early."""
        entry = self._active.first() or self._may_go_early.first()
        if entry is None:
            return None
        self._move(entry, Place.IN_FLIGHT)
        self.in_flight_log.begin(entry)
        entry.attempts += 1
        entry.activated = False
        now = self._clock.now()
        if not 0 <= now - entry.burst_start < 1:
            entry.burst_start, entry.burst_attempts = now, 0
        entry.burst_attempts += 1
        return entry

    def requeue(self, entry: Entry, setback: Setback) -> None:
        """Take back a pod whose attempt failed, minding what happened while it was in flight."""
        if entry.place is not Place.IN_FLIGHT:
            return
        self._note_failure(entry, setback)
        wake = self._wake_missed(entry) if setback.plugins else Wake.AFTER_BACKOFF
        if wake:
            self._admit(entry, wake, "ScheduleAttemptFailure")
        else:
            self._park(entry, Place.UNSCHEDULABLE, "ScheduleAttemptFailure")

    def notify(self, event: ClusterEvent) -> None:
        self.in_flight_log.append(event)
        if not self._parked:
            return
        woken: dict[Entry, Wake] = {}
        for (profile, plugin), entries in list(self._parked.items()):
            if triggers := self.hints.triggers(profile, plugin, event):
                for entry in list(entries):
                    wake = Wake.NOW if plugin in entry.setback.pending_on else Wake.AFTER_BACKOFF
                    if wake > woken.get(entry, Wake.NO) and fires(plugin, triggers, entry, event):
                        woken[entry] = wake
        for entry in sorted(woken, key=_seniority):
            if entry.place in _PARKED:
                self._admit(entry, woken[entry], event.label)

    def activate(self, entry: Entry) -> None:
        if entry.place is Place.IN_FLIGHT:
            entry.activated = True
        elif entry.place in (Place.BACKOFF, Place.UNSCHEDULABLE, Place.GATED):
            # PreEnqueue may activate in turn: take each pod once, and never recursively.
            nested = bool(self._to_activate)
            self._to_activate.setdefault(entry)
            if not nested:
                self._activate_all()

    def _activate_all(self) -> None:
        done = 0
        try:
            while batch := list(self._to_activate)[done:]:
                done += len(batch)
                for entry in batch:
                    if entry.place in (Place.BACKOFF, *_PARKED):
                        self._admit(entry, Wake.NOW, "ForceActivate")
        finally:
            self._to_activate.clear()

    def resort(self, entry: Entry) -> None:
        try:
            if entry.place is Place.ACTIVE:
                self._active.push(entry, self._admission.sort_key(entry))
            elif entry in self._may_go_early:
                self._let_go_early(entry)
        except AdmissionError:
            self._back_off_after_error(entry)

    def release(self, entry: Entry, *, failed: bool) -> None:
        """End a hold (`entry.held`), under which a pod that woke was gated instead."""
        entry.held = False
        if failed and entry.place in _PARKED:
            self._back_off_after_error(entry)
        elif entry.place is Place.GATED:
            self._admit(entry, Wake.NOW, "ForceActivate")

    def _note_failure(self, entry: Entry, setback: Setback) -> None:
        entry.setback = setback
        entry.queued_at = self._clock.now()
        if setback.plugins:
            entry.rejections += 1
            entry.errors_in_a_row = 0
        else:
            entry.errors_in_a_row += 1
        doublings = min((entry.errors_in_a_row or entry.rejections) - 1, 32)
        backoff = min(self._initial_backoff * 2**doublings, self._max_backoff)
        entry.backoff_until = entry.queued_at + backoff

    def _wake_missed(self, entry: Entry) -> Wake:
        if entry.activated:
            return Wake.NOW
        missed = self.in_flight_log.missed_by(entry, partial(self.hints.concern, entry))
        strongest = Wake.NOW if entry.setback.pending_on else Wake.AFTER_BACKOFF
        if missed is None:
            return strongest
        wake = Wake.NO
        for event in missed:
            if (wake := max(wake, self.hints.judge(entry, event))) is strongest:
                break
        return wake

    def _admit(self, entry: Entry, wake: Wake, cause: str) -> None:
        was_gated = entry.place is Place.GATED
        # Out of every list first: a plugin that is asked below may act on the queue.
        self._move(entry, Place.NEW)
        if not self._open:
            return
        if entry.held:
            entry.place = Place.GATED
            return
        try:
            if gate := self._admission.gate(entry):
                entry.setback, entry.message = Setback(pending_on={gate[0]}), gate[1]
                self._park(entry, Place.GATED, "" if was_gated else cause)
                return
            unserved = entry.backoff_until > self._clock.now()
            spinning = entry.burst_attempts >= _BURST_LIMIT
            if unserved and (spinning or wake is not Wake.NOW):
                self._back_off(entry, cause)
                if not (spinning or entry.errors_in_a_row or entry.setback.full_backoff):
                    self._let_go_early(entry)
            elif entry.place is Place.NEW:
                self._active.push(entry, self._admission.sort_key(entry))
                entry.place = Place.ACTIVE
                self._observer.pod_queued("active", cause)
                self._on_ready()
        except AdmissionError:
            self._back_off_after_error(entry)

    def _back_off_after_error(self, entry: Entry) -> None:
        self._note_failure(entry, ERROR)
        self._back_off(entry, "ScheduleAttemptFailure")

    def _back_off(self, entry: Entry, cause: str) -> None:
        if self._move(entry, Place.BACKOFF):
            self._backing_off.push(entry, entry.backoff_until)
            self._observer.pod_queued("backoff", cause)
            self._arm_release()

    def _let_go_early(self, entry: Entry) -> None:
        key = int(entry.backoff_until), self._admission.sort_key(entry)
        if entry.place is Place.BACKOFF:
            self._may_go_early.push(entry, key)
            self._on_ready()

    def _park(self, entry: Entry, place: Place, cause: str) -> None:
        if self._move(entry, place):
            entry.parked_under = [(entry.profile, plugin) for plugin in entry.setback.plugins]
            for key in entry.parked_under:
                self._parked.setdefault(key, {})[entry] = None
            if cause:
                self._observer.pod_queued(place.value, cause)
            self._arm_sweep()

    def _move(self, entry: Entry, place: Place) -> bool:
        """Take the entry out of wherever it is. False if it has left the queue for good."""
        if entry.place is Place.GONE:
            return False
        if entry.place is Place.ACTIVE:
            self._active.discard(entry)
        elif entry.place is Place.IN_FLIGHT:
            self.in_flight_log.end(entry)
        elif entry.place is Place.BACKOFF:
            self._backing_off.discard(entry)
            self._may_go_early.discard(entry)
        for key in entry.parked_under:
            del self._parked[key][entry]
            if not self._parked[key]:
                del self._parked[key]
        entry.place, entry.parked_under = place, ()
        return True

    def _arm_release(self) -> None:
        first = self._backing_off.first()
        if first is None or not self._open:
            return
        due = first.backoff_until
        if self._release:
            if self._release[0] <= due:
                return
            self._release[1].cancel()
        self._release = due, self._clock.call_later(due - self._clock.now(), self._release_due)

    def _release_due(self) -> None:
        # Go by the time that the timer was set for: the wall clock may have been set back.
        due = max(self._release[0] if self._release else 0, self._clock.now())
        self._release = None
        while (entry := self._backing_off.first()) and entry.backoff_until <= due:
            entry.backoff_until = 0
            self._admit(entry, Wake.NOW, "BackoffComplete")
        self._arm_release()

    def _retry_long_parked(self) -> None:
        """The safety net for a change that no hint caught."""
        parked = [entry for entries in self._parked.values() for entry in entries]
        deadline = self._clock.now() - _MAX_PARKED_SECONDS
        for entry in sorted(parked, key=_seniority):
            if entry.place in _PARKED and entry.queued_at <= deadline:
                self._admit(entry, Wake.AFTER_BACKOFF, "UnschedulableTimeout")
        self._sweep = None
        self._arm_sweep()

    def _arm_sweep(self) -> None:
        if self._sweep is None and self._parked and self._open:
            self._sweep = self._clock.call_later(_SWEEP_SECONDS, self._retry_long_parked)


def _seniority(entry: Entry) -> tuple[float, int]:
    return entry.queued_at, entry.sequence
