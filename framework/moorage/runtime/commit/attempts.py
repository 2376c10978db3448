"""The owner of every attempt: it takes each from Assume to a Binding or a rollback."""

import asyncio
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from moorage.cache.cache import Cache
from moorage.model.pod import Pod, placed_on
from moorage.model.quantity import format_duration
from moorage.model.status import Code, Status
from moorage.plugin.records import Origin, Placement
from moorage.plugin.triggers import Change, Source
from moorage.queue.entry import ANY_PLUGIN, QueueName, Retry
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.attempt import Attempt, Phase
from moorage.runtime.commit.binding import Binder
from moorage.runtime.commit.long_waits import LongWaits
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.commit.outcomes import Outcomes
from moorage.runtime.commit.reporting import Reporter
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.recheck import recheck
from moorage.runtime.profile.faults import PluginError

MAX_WAIT_SECONDS = 15 * 60
REMOVED = Failure(Status.unschedulable("removed"))
_SIBLINGS = "/siblings"  # Stands for a plugin in `Attempt.waits`.
_SKIP_BIND_SECONDS = 30
_BOUND_ELSEWHERE = Failure(Status.unschedulable("the pod was bound by someone else"))
_STOPPING = Failure(Status.unschedulable("the scheduler is shutting down"), Retry({ANY_PLUGIN}))


class Attempts:
    def __init__(
        self,
        cache: Cache,
        queue: SchedulingQueue,
        nominator: Nominator,
        binder: Binder,
        outcomes: Outcomes,
        reporter: Reporter,
        background: Background,
    ) -> None:
        self._cache = cache
        self._queue = queue
        self._nominator = nominator
        self._binder = binder
        self._outcomes = outcomes
        self._reporter = reporter
        self._background = background
        self._assumed: dict[str, Attempt] = {}
        self._long_waits = LongWaits(self._assumed, reporter, background)
        self._rejected: deque[Attempt] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self.assumed: Mapping[str, Attempt] = self._assumed
        """By UID, the attempts that hold room."""

    def fail(self, attempt: Attempt, failure: Failure) -> None:
        """End an attempt that holds no room."""
        attempt.phase = Phase.DONE
        if attempt.siblings:
            failure = attempt.siblings.failed(attempt, failure)
        self._outcomes.failed(attempt, failure)

    # Assume, Reserve and Permit

    def assume(self, attempt: Attempt, node_name: str) -> None:
        cache, pod = self._cache, attempt.pod
        if attempt.entry.queue is not QueueName.IN_FLIGHT:
            self.fail(attempt, REMOVED)
            return
        attempt.phase, attempt.node_name = Phase.RESERVING, node_name
        if cache.nominations.node_of(pod.uid) != node_name:
            self._nominator.note(pod, None)  # Frees the room that was kept on another node.
        was_nominated = cache.nominations.set(pod, None) is not None
        if former := self._assumed.get(pod.uid):
            _unreserve(former)  # A placeholder was put back before its rollback had run.
        self._assumed[pod.uid] = attempt
        origin: Origin = "placeholder" if pod.placeholder else "own"
        holds = attempt.cycle.holds.get(node_name, ())
        with self._queue.attempting(pod.uid):
            cache.ledger.put(Placement(placed_on(pod, node_name), origin, True, holds))
            outcome = _reserve_and_permit(attempt)
        if isinstance(outcome, Failure):
            # No other cycle saw this room taken, so nobody waits for it.
            self._roll_back(attempt, outcome, announce=was_nominated)
        elif attempt.abort:
            self._roll_back(attempt, attempt.abort)
        elif outcome or attempt.siblings:
            self._wait(attempt, outcome)
        else:
            self._start_binding(attempt)

    def allow(self, uid: str, plugin: str) -> None:
        """End one plugin's wait."""
        attempt = self._assumed.get(uid)
        if attempt and attempt.phase is Phase.WAITING and plugin in attempt.waits:
            if timer := attempt.waits.pop(plugin):
                timer.cancel()
            if not attempt.waits:
                del self._cache.waiting[uid]
                self._start_binding(attempt)

    def admit(self, uid: str) -> None:
        """End the wait for siblings."""
        self.allow(uid, _SIBLINGS)

    def reject(self, uid: str, plugin: str, reason: str) -> None:
        if uid in self._cache.waiting:
            self.abort(uid, Failure.after_assume(plugin, Status.unschedulable(reason)))

    def waits_for(self, uid: str) -> list[str]:
        """The plugins for which an assumed pod waits at Permit."""
        attempt = self._assumed[uid]
        siblings = attempt.siblings
        return [siblings.plugin if siblings and p == _SIBLINGS else p for p in attempt.waits]

    def _wait(self, attempt: Attempt, timeouts: Mapping[str, float]) -> None:
        uid = attempt.pod.uid
        attempt.phase = Phase.WAITING
        self._cache.waiting[uid] = attempt.pod
        self._long_waits.look_soon()
        for plugin, seconds in timeouts.items():
            waited = format_duration(seconds)
            reason = f"rejected due to timeout after waiting {waited} at plugin {plugin}"
            time_out = partial(self.reject, uid, plugin, reason)
            attempt.waits[plugin] = self._background.call_later(seconds, time_out)
        if attempt.siblings:
            attempt.waits[_SIBLINGS] = None
            attempt.siblings.arrived(attempt)

    # The binding cycle

    def _start_binding(self, attempt: Attempt) -> None:
        attempt.phase = Phase.PERMITTED
        attempt.task = task = self._background.start(partial(self._finish, attempt))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _finish(self, attempt: Attempt) -> None:
        try:
            failure = attempt.abort or await self._bind(attempt)
        except asyncio.CancelledError as error:
            failure = attempt.abort or Failure.from_error(error)
        except Exception as error:
            failure = Failure.from_error(error)
        attempt.task = None
        # The watch is the truth: a Binding that reported failure may have taken effect.
        if failure and not self._binder.is_seen_bound(attempt):
            self._roll_back(attempt, failure)
        else:
            self._release(attempt)
            attempt.phase = Phase.DONE
            self._outcomes.succeeded(attempt)

    async def _bind(self, attempt: Attempt) -> Failure | None:
        binder = self._binder
        attempt.phase = Phase.PRE_BIND
        if_it_waits = asyncio.get_running_loop().call_soon(self._long_waits.look_soon)
        outcome = await binder.pre_bind(attempt)
        if_it_waits.cancel()
        if isinstance(outcome, Failure):
            return outcome
        attempt.phase = Phase.BINDING
        await self._reporter.finish(attempt.pod.uid)
        if not binder.is_seen_bound(attempt):
            if failure := attempt.abort or recheck(attempt.cycle, attempt.node_name):
                return failure
            if outcome is Code.SKIP_BIND:
                return await self._keep_room(attempt)
            if failure := await binder.bind(attempt):
                return failure
        with suppress(asyncio.CancelledError):  # It is bound: there is nothing to roll back.
            await binder.post_bind(attempt)
        return None

    async def _keep_room(self, attempt: Attempt) -> Failure | None:
        """A placeholder lands. A real pod is left for a while, for someone else to bind."""
        if attempt.pod.placeholder:
            self._binder.land(attempt)
        await self._binder.post_bind(attempt)
        if attempt.entry.queue is not QueueName.IN_FLIGHT or attempt.abort:
            return None if attempt.pod.placeholder else attempt.abort
        attempt.phase = Phase.SKIPPED_BIND
        await self._background.sleep(_SKIP_BIND_SECONDS)  # Cut short once it is bound.
        message = f"Bind was skipped, and the pod was not bound in {_SKIP_BIND_SECONDS}s"
        return Failure(Status.error(message))

    # Ending early

    def abort(self, uid: str, failure: Failure) -> None:
        """End an attempt as soon as that is safe. A Binding that is on its way is left alone."""
        attempt = self._assumed.get(uid)
        if attempt is None or attempt.abort:
            return
        attempt.abort = failure
        if attempt.phase is Phase.WAITING:
            attempt.phase = Phase.REJECTED
            del self._cache.waiting[uid]
            for timer in filter(None, attempt.waits.values()):
                timer.cancel()
            # Not rolled back here: the caller may be a plugin in the middle of another pod's hook.
            if not self._rejected:
                self._background.call_later(0, self.roll_back_rejected)
            self._rejected.append(attempt)
        elif attempt.task and attempt.phase in (Phase.PRE_BIND, Phase.SKIPPED_BIND):
            attempt.task.cancel()

    def seen_bound(self, pod: Pod) -> None:
        """A PreBind that binds the pod itself runs to its end, and so do the hooks after it."""
        attempt = self._assumed.get(pod.uid)
        if attempt and (attempt.phase, attempt.node_name) != (Phase.PRE_BIND, pod.node_name):
            self.abort(pod.uid, _BOUND_ELSEWHERE)

    def roll_back_rejected(self) -> None:
        """Runs before every cycle too, so that none counts a rejected pod's room as taken."""
        while self._rejected:
            attempt = self._rejected[0]
            try:
                self._roll_back(attempt, attempt.abort or REMOVED)
            finally:
                self._rejected.popleft()

    async def stop(self, grace_seconds: float) -> None:
        """Let the attempts that have passed Permit finish, then roll back all that are left."""
        for uid in list(self._cache.waiting):
            self.abort(uid, _STOPPING)
        self.roll_back_rejected()
        if self._tasks and grace_seconds > 0:
            await asyncio.wait(self._tasks, timeout=grace_seconds)
        for uid in list(self._assumed):
            self.abort(uid, _STOPPING)
        await asyncio.sleep(0)  # A task that is cancelled before it starts would not roll back.
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _roll_back(self, attempt: Attempt, failure: Failure, *, announce: bool = True) -> None:
        ledger, uid = self._cache.ledger, attempt.pod.uid
        with self._queue.attempting(uid):
            if self._assumed.get(uid) is attempt:
                _unreserve(attempt)
            placement = ledger.placements.get(uid)
            if self._release(attempt) and placement and placement.assumed:
                ledger.remove(uid)
                if announce:
                    self._queue.announce(Source.PLACED_POD, Change.DELETE, placement.pod, None)
        self.fail(attempt, failure)

    def _release(self, attempt: Attempt) -> bool:
        """Stop tracking the attempt. False if a later one has taken its pod's UID."""
        is_current = self._assumed.get(attempt.pod.uid) is attempt
        if is_current:
            del self._assumed[attempt.pod.uid]
        return is_current


def _reserve_and_permit(attempt: Attempt) -> Failure | dict[str, float]:
    """A rejection, or the timeout of each plugin that makes the pod wait."""
    cycle, timeouts = attempt.cycle, {}
    try:
        for plugin, call in (*cycle.hooks.reserve, *cycle.hooks.permit):
            if (status := call(cycle, cycle.pod, attempt.node_name)) is None:
                continue
            if status.code is not Code.WAIT:
                return Failure.after_assume(plugin, status)
            timeouts[plugin] = min(max(float(status.timeout), 0), MAX_WAIT_SECONDS)
    except PluginError as error:
        return Failure.from_error(error)
    return timeouts


def _unreserve(attempt: Attempt) -> None:
    for _, call in attempt.cycle.hooks.unreserve:
        call(attempt.cycle, attempt.pod, attempt.node_name)
