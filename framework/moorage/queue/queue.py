"""The scheduling queue: active, back-off, unschedulable and gated pods, for all profiles."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from functools import partial
from math import inf
from typing import Any, Protocol

from moorage.backend.clock import Clock
from moorage.model.pod import Pod
from moorage.plugin.retry import backoff
from moorage.plugin.triggers import Change, Source
from moorage.queue.backing_off import BackingOff
from moorage.queue.entry import ASLEEP, ERROR, Entry, Need, QueueName, Retry, seniority
from moorage.queue.heap import SubQueues
from moorage.queue.hints import ClusterEvent, Hints, InFlightLog, Wake
from moorage.queue.parked import Parked
from moorage.queue.room import WaitingForRoom
from moorage.queue.sweep import Sweep
from moorage.telemetry.observer import Observer

_PARKED = (QueueName.UNSCHEDULABLE, QueueName.GATED)
# Whatever wakes a pod, it backs off after this many attempts in a second: no plugin can spin.
_BURST_LIMIT = 32


class EnqueueError(Exception):
    """A PreEnqueue or QueueSort plugin failed, and that has been reported."""


class QueueHooks(Protocol):
    """The plugins' say in the queue. `gate` and `order` may raise EnqueueError."""

    @property
    def sorter(self) -> str: ...

    def gate(self, entry: Entry) -> tuple[str, str] | None:
        """The plugin that keeps the pod out, and its message."""

    def order(self, entry: Entry) -> tuple[Hashable, Any]:
        """The pod's sub-queue, and its sort key there."""

    def choose(self, heads: Mapping[Hashable, Pod]) -> Hashable:
        """The sub-queue whose turn it is."""


class SchedulingQueue:
    def __init__(
        self,
        hooks: QueueHooks,
        clock: Clock,
        observer: Observer,
        backoff_seconds: tuple[float, float],
        on_ready: Callable[[], None],
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.hints = Hints()
        self.in_flight_log = InFlightLog()
        self._hooks = hooks
        self._clock = clock
        self._observer = observer
        self._backoff_seconds = backoff_seconds
        self._on_ready = on_ready
        self._open = False
        self._to_activate: dict[Entry, None] = {}
        self._rollback_of = ""
        self._front: OrderedDict[Entry, None] = OrderedDict()
        self._active = SubQueues(hooks.sorter, hooks.choose)
        self._backing_off = BackingOff(hooks.sorter, clock, self._back_off_served)
        self._may_go_early = SubQueues(hooks.sorter, hooks.choose)
        self._parked = Parked(self.hints)
        self._for_room = WaitingForRoom(hooks.sorter)
        self.sweep = Sweep(self._parked, clock, self._parked_too_long)

    def open(self) -> None:
        """Admit placeholders, then pods by age. Until now plugins knew only part of the truth."""
        self._open = True
        waiting = self.entries.values()
        for entry in sorted(waiting, key=lambda e: (not e.pod.placeholder, e.pod.created_at or 0)):
            if entry.queue is QueueName.NEW:
                entry.queued_at = entry.first_queued_at = self._clock.now()
                self._enqueue(entry, Wake.NOW, "UnschedulablePodAdd")

    def close(self) -> None:
        self._open = False
        self._backing_off.close()
        self.sweep.close()

    def entries_of(self, pods: Iterable[Pod]) -> list[Entry]:
        return [self.entries[pod.uid] for pod in pods if pod.uid in self.entries]

    def add(self, pod: Pod, profile: str) -> None:
        now = self._clock.now()
        entry = self.entries[pod.uid] = Entry(pod, profile, now, now)
        if self._open:
            self._enqueue(entry, Wake.NOW, "UnschedulablePodAdd")

    def update(self, entry: Entry, pod: Pod, change: Change) -> None:
        event = ClusterEvent(Source.OWN_POD, change, entry.pod, pod)
        entry.pod = pod
        if not change:
            return
        if entry.queue is QueueName.IN_FLIGHT:
            self.in_flight_log.append(event)
        elif entry.queue is QueueName.GATED:
            self._enqueue(entry, Wake.NOW, event.label)
        elif entry in self._for_room:
            self._enqueue(entry, _wake_of(entry), event.label)
        elif entry.queue is QueueName.UNSCHEDULABLE:
            if wake := self.hints.judge(entry, event):
                self._enqueue(entry, wake, event.label)
            elif entry in self._parked:
                self._parked.add(entry)  # It may now be like other pods.
        else:
            entry.woken_for_room = False
            self.resort(entry)

    def remove(self, entry: Entry) -> None:
        """The pod is bound or gone. An attempt that is under way will find it so."""
        if entry.queue is not QueueName.GONE:
            del self.entries[entry.pod.uid]
            self._move(entry, QueueName.GONE)

    def pop(self) -> Entry | None:
        """The next pod to try. With none active, one that is backing off may go early."""
        entry = self._first()
        for front in self._front:
            if entry is None or entry.pod.priority <= front.pod.priority:
                entry = front
            break
        return self._take(entry) if entry else None

    def active(self) -> list[Entry]:
        return [*self._front, *self._active]

    def pop_each(self, entries: Set[Entry]) -> Iterator[Entry]:
        """Pop these ahead of the rest but in their own order, each if it is still active."""
        line = self._active.only(entries)
        for front in [entry for entry in self._front if entry in entries]:
            if front in self._front:
                yield self._take(front)
        while entry := line.first():
            line.discard(entry)
            if entry in self._active:
                yield self._take(entry)

    def _take(self, entry: Entry) -> Entry:
        self._move(entry, QueueName.IN_FLIGHT)
        self.in_flight_log.begin(entry)
        entry.attempts += 1
        entry.activated = False
        now = self._clock.now()
        if not 0 <= now - entry.burst_start < 1:
            entry.burst_start, entry.burst_attempts = now, 0
        entry.burst_attempts += 1
        return entry

    def _first(self) -> Entry | None:
        """The best of the active pods, and of those that waited for room and now have it."""
        ahead = next(iter(self._front)).pod.priority if self._front else -inf
        while True:
            heads = self._for_room.heads_with_room(ahead) if self._for_room else ()
            for head in heads:
                self._enqueue(head, _wake_of(head), "AssignedPodDelete")
                head.woken_for_room = True
            entry = self._active.first() or self._may_go_early.first()
            room = entry.retry.room if entry and entry.woken_for_room else None
            if entry and room and not room.is_met(entry.pod):
                self._wait_for_room(entry, room)
            elif entry or not heads:
                return entry

    def requeue(self, entry: Entry, retry: Retry) -> None:
        """Take back a pod whose attempt failed, minding what happened while it was in flight."""
        if entry.queue is not QueueName.IN_FLIGHT:
            return
        self._note_failure(entry, retry)
        if retry.asleep:
            self.sleep(entry)
            return
        wake = self._wake_missed(entry) if retry.plugins else Wake.AFTER_BACKOFF
        if wake:
            self._enqueue(entry, wake, "ScheduleAttemptFailure")
        elif retry.room and retry.room.asks_plugins and not retry.room.is_met(entry.pod):
            self._observer.pod_queued("unschedulable", "ScheduleAttemptFailure")
            self._wait_for_room(entry, retry.room)
        else:
            self._park(entry, QueueName.UNSCHEDULABLE, "ScheduleAttemptFailure")

    def put_back(self, entry: Entry) -> None:
        """Undo `pop` for a pod that had no attempt, and leave it asleep."""
        if entry.queue is QueueName.IN_FLIGHT:
            entry.attempts -= 1
            entry.burst_attempts -= 1
            self.sleep(entry)

    def sleep(self, entry: Entry) -> None:
        """Park a pod until it is activated. One that a plugin gates stays as it is."""
        if entry.queue is not QueueName.GATED:
            was_parked, entry.retry = entry.queue is QueueName.UNSCHEDULABLE, ASLEEP
            cause = "" if was_parked else "ScheduleAttemptFailure"
            self._park(entry, QueueName.UNSCHEDULABLE, cause)

    def bring_forward(self, entries: Iterable[Entry]) -> None:
        """Try these pods next, in this order. Only a pod of higher priority comes between."""
        for entry in entries:
            self.activate(entry)
            if entry.queue is QueueName.ACTIVE:
                self._active.discard(entry)
                self._front[entry] = None

    @contextmanager
    def attempting(self, uid: str) -> Iterator[None]:
        """Put events down to this pod's attempt, which may well be undone, not to the cluster."""
        before, self._rollback_of = self._rollback_of, uid
        try:
            yield
        finally:
            self._rollback_of = before

    def announce(self, source: Source, change: Change, old: object, new: object) -> None:
        self.notify(ClusterEvent(source, change, old, new, rollback_of=self._rollback_of))

    def notify(self, event: ClusterEvent) -> None:
        self.in_flight_log.append(event)
        if self._for_room:
            self._notify_those_short_of_room(event)
        if not self._parked:
            return
        woken = self._parked.woken_by(event)
        for entry in sorted(woken, key=seniority):
            if entry.queue not in _PARKED:
                continue
            if entry.retry.room and event.source is Source.PLACED_POD:
                self._wait_for_room(entry, entry.retry.room)
            else:
                self._enqueue(entry, woken[entry], event.label)

    def _notify_those_short_of_room(self, event: ClusterEvent) -> None:
        if event.source is Source.NODE and event.change & (Change.ADD | Change.ALLOCATABLE):
            self.retry_those_short_of_room(event.label)
        elif (event.source is Source.PLACED_POD and event.change is not Change.ADD) or (
            event.source is Source.NODE and event.change & Change.LABELS  # It may join a domain.
        ):
            self._for_room.room_was_freed()
            self._on_ready()

    def retry_those_short_of_room(self, cause: str = "ForceActivate") -> None:
        """Even if it is in vain, this brings their messages up to date."""
        for entry in sorted(self._for_room, key=seniority):
            if entry in self._for_room:
                self._enqueue(entry, _wake_of(entry), cause)

    def retry_rejected_by(self, plugins: Set[str]) -> None:
        for entry in sorted(self._parked.rejected_by(plugins), key=seniority):
            if entry.queue in _PARKED and entry.retry.room:
                self._wait_for_room(entry, entry.retry.room)
            elif entry.queue in _PARKED:
                self._enqueue(entry, _wake_of(entry), "ForceActivate")
        self._for_room.room_was_freed()
        self._on_ready()

    def activate(self, entry: Entry) -> None:
        entry.woken_for_room = False
        if entry.queue is QueueName.IN_FLIGHT:
            entry.activated = True
        elif entry.queue in (QueueName.BACKOFF, QueueName.UNSCHEDULABLE, QueueName.GATED):
            # PreEnqueue may activate in turn: take each pod once, and never recursively.
            nested = bool(self._to_activate)
            self._to_activate.setdefault(entry)
            if not nested:
                self._activate_all()

    def ask_gates_again(self, entry: Entry) -> None:
        """Unlike `activate`, this can also take a pod out of the active queue."""
        if entry.queue not in (QueueName.NEW, QueueName.IN_FLIGHT):
            self._enqueue(entry, Wake.NOW, "ForceActivate")

    def _activate_all(self) -> None:
        done = 0
        try:
            while batch := list(self._to_activate)[done:]:
                done += len(batch)
                for entry in batch:
                    if entry.queue in (QueueName.BACKOFF, *_PARKED):
                        self._enqueue(entry, Wake.NOW, "ForceActivate")
        finally:
            self._to_activate.clear()

    def resort(self, entry: Entry) -> None:
        try:
            if entry in self._active:
                self._active.push(entry, *self._hooks.order(entry))
            elif entry in self._may_go_early:
                self._let_go_early(entry)
            elif entry in self._for_room and entry.retry.room:
                self._wait_for_room(entry, entry.retry.room)
        except EnqueueError:
            self._back_off_after_error(entry)

    def begin_preemption(self, entry: Entry) -> None:
        """Until `end_preemption`, the pod is gated if it wakes."""
        entry.preempting = True

    def end_preemption(self, entry: Entry, *, failed: bool) -> None:
        entry.preempting = False
        if failed and entry.queue in _PARKED:
            self._back_off_after_error(entry)
        elif entry.queue is QueueName.GATED:
            self._enqueue(entry, Wake.NOW, "ForceActivate")

    def _note_failure(self, entry: Entry, retry: Retry) -> None:
        entry.retry = retry
        entry.queued_at = self._clock.now()
        if retry.plugins or retry.asleep:
            entry.rejections += 1
            entry.errors_in_a_row = 0
        else:
            entry.errors_in_a_row += 1
        failures = entry.errors_in_a_row or entry.rejections
        entry.backoff_until = entry.queued_at + backoff(failures, *self._backoff_seconds)

    def _wake_missed(self, entry: Entry) -> Wake:
        if entry.activated or entry.retry.at_once:
            return Wake.NOW
        missed = self.in_flight_log.missed_by(entry, partial(self.hints.concern, entry))
        strongest = _wake_of(entry)
        if missed is None:
            return strongest
        wake = Wake.NO
        for event in missed:
            if (wake := max(wake, self.hints.judge(entry, event))) is strongest:
                break
        return wake

    def _enqueue(self, entry: Entry, wake: Wake, cause: str) -> None:
        was_gated = entry.queue is QueueName.GATED
        # Out of every list first: a plugin that is asked below may act on the queue.
        self._move(entry, QueueName.NEW)
        if not self._open:
            return
        if entry.preempting:
            entry.queue = QueueName.GATED
            return
        try:
            if gate := self._hooks.gate(entry):
                entry.retry = Retry(pending_plugins={gate[0]})
                entry.message, entry.reasons = gate[1], ()
                self._park(entry, QueueName.GATED, "" if was_gated else cause)
                return
            unserved = entry.backoff_until > self._clock.now()
            spinning = entry.burst_attempts >= _BURST_LIMIT
            if unserved and (spinning or wake is not Wake.NOW):
                self._back_off(entry, cause)
                if not (spinning or entry.errors_in_a_row or entry.retry.full_backoff):
                    self._let_go_early(entry)
            elif entry.queue is QueueName.NEW:
                self._active.push(entry, *self._hooks.order(entry))
                entry.queue = QueueName.ACTIVE
                if entry.admitted_at is None:
                    entry.admitted_at = self._clock.now()
                self._observer.pod_queued("active", cause)
                self._on_ready()
        except EnqueueError:
            self._back_off_after_error(entry)

    def _back_off_after_error(self, entry: Entry) -> None:
        self._note_failure(entry, ERROR)
        self._back_off(entry, "ScheduleAttemptFailure")

    def _back_off(self, entry: Entry, cause: str) -> None:
        if self._move(entry, QueueName.BACKOFF):
            self._backing_off.add(entry)
            self._observer.pod_queued("backoff", cause)

    def _let_go_early(self, entry: Entry) -> None:
        sub_queue, key = self._hooks.order(entry)
        if entry.queue is QueueName.BACKOFF:
            self._may_go_early.push(entry, sub_queue, (int(entry.backoff_until), key))
            self._on_ready()

    def _park(self, entry: Entry, queue: QueueName, cause: str) -> None:
        if self._move(entry, queue):
            self._parked.add(entry)
            if cause:
                self._observer.pod_queued(queue.value, cause)
            self.sweep.arm()

    def _wait_for_room(self, entry: Entry, room: Need) -> None:
        try:
            order = self._hooks.order(entry)
        except EnqueueError:
            self._back_off_after_error(entry)
            return
        if self._move(entry, QueueName.UNSCHEDULABLE):
            self._for_room.push(entry, room, *order)
            self._on_ready()

    def _move(self, entry: Entry, queue: QueueName) -> bool:
        """Take the entry out of wherever it is. False if it has left the queue for good."""
        if entry.queue is QueueName.GONE:
            return False
        if entry.queue is QueueName.ACTIVE:
            self._active.discard(entry)
            self._front.pop(entry, None)
        elif entry.queue is QueueName.IN_FLIGHT:
            self.in_flight_log.end(entry)
        elif entry.queue is QueueName.BACKOFF:
            self._backing_off.discard(entry)
            self._may_go_early.discard(entry)
        elif entry.queue is QueueName.UNSCHEDULABLE:
            self._for_room.discard(entry)
        self._parked.discard(entry)
        entry.queue, entry.woken_for_room = queue, False
        return True

    def _back_off_served(self, entry: Entry) -> None:
        self._enqueue(entry, Wake.NOW, "BackoffComplete")

    def _parked_too_long(self, entry: Entry) -> None:
        if (room := entry.retry.room) and not room.is_met(entry.pod):
            self._wait_for_room(entry, room)
        else:
            self._enqueue(entry, Wake.AFTER_BACKOFF, "UnschedulableTimeout")


def _wake_of(entry: Entry) -> Wake:
    return Wake.NOW if entry.retry.pending_plugins else Wake.AFTER_BACKOFF
