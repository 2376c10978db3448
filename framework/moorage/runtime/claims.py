"""Assume, Reserve and Permit: an attempt's claim on its node, and the rollback of that claim."""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial

from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.pod import Pod, placed_on
from moorage.model.status import Code, Status
from moorage.plugin.records import Placement
from moorage.plugin.triggers import Change, Source
from moorage.runtime.attempt import Attempt
from moorage.runtime.failures import BadResultError, Failure, PluginError
from moorage.runtime.world import World

log = logging.getLogger("moorage")

_MAX_WAIT_SECONDS = 15 * 60


class Claims:
    """`on_permitted` takes over an attempt once nothing makes it wait."""

    def __init__(self, world: World, on_permitted: Callable[[Attempt], None]) -> None:
        self._world = world
        self._on_permitted = on_permitted
        self._rejected: deque[tuple[Attempt, Failure]] = deque()
        self.attempts: dict[str, Attempt] = {}
        """By UID, the attempts that are past Score and not over."""
        self.waiting: dict[str, Pod] = {}

    def claim(self, attempt: Attempt, node_name: str) -> None:
        world, pod = self._world, attempt.pod
        attempt.node_name = node_name
        attempt.intrusions = world.ledger.intrusions(node_name)
        if world.nominations.node_of(pod.uid) != node_name:
            world.nominate(pod, None)  # Frees the room that was kept on another node.
        attempt.was_nominated = world.nominations.set(pod, None) is not None
        if former := self.attempts.get(pod.uid):
            self._unreserve(former)  # A placeholder was put back before its rollback had run.
        self.attempts[pod.uid] = attempt
        holds = attempt.state._holds.get(node_name, ())
        world.acting_for = pod.uid
        try:
            world.ledger.put(
                Placement(placed_on(pod, node_name), world.origin_of(pod), True, holds)
            )
            outcome = self._reserve(attempt) or self._permit(attempt)
        except PluginError as error:
            outcome = Failure.from_error(error)
        world.acting_for = ""
        if isinstance(outcome, Failure):
            # No other cycle saw this claim, so nobody waits for its end.
            self.roll_back(attempt, outcome, announce=attempt.was_nominated)
        elif attempt.aborted:
            self.roll_back(attempt, attempt.aborted)
        elif outcome:
            self._wait(attempt, outcome)
        else:
            self._on_permitted(attempt)

    def allow(self, uid: str, plugin: str) -> None:
        if uid in self.waiting and (timer := self.attempts[uid].timers.pop(plugin, None)):
            timer.cancel()
            if not self.attempts[uid].timers:
                del self.waiting[uid]
                self._on_permitted(self.attempts[uid])

    def reject(self, uid: str, plugin: str, reason: str) -> None:
        if uid in self.waiting:
            self.abort(uid, Failure.after_assume(plugin, Status.unschedulable(reason)))

    def abort(self, uid: str, failure: Failure) -> None:
        """End an attempt as soon as that is safe. A Binding that is on its way is left alone."""
        attempt = self.attempts.get(uid)
        if attempt is None or attempt.aborted:
            return
        attempt.aborted = failure
        if self.waiting.pop(uid, None):
            for timer in attempt.timers.values():
                timer.cancel()
            # Not rolled back here: the caller may be a plugin in the middle of another pod's hook.
            if not self._rejected:
                self._world.background.call_later(0, self.roll_back_rejected, "the scheduler")
            self._rejected.append((attempt, failure))
        elif attempt.task:
            attempt.task.cancel()

    def seen_bound(self, pod: Pod, failure: Failure) -> None:
        """A PreBind that binds the pod itself runs to its end, and so do the hooks after it."""
        attempt = self.attempts.get(pod.uid)
        if not (attempt and attempt.in_pre_bind and attempt.node_name == pod.node_name):
            self.abort(pod.uid, failure)

    def roll_back_rejected(self) -> None:
        """Runs before every cycle too, so none counts a rejected pod's room as taken."""
        while self._rejected:
            try:
                self.roll_back(*self._rejected[0])
            finally:
                self._rejected.popleft()

    def roll_back(self, attempt: Attempt, failure: Failure, *, announce: bool = True) -> None:
        world, pod = self._world, attempt.pod
        world.acting_for = pod.uid
        if self.attempts.get(pod.uid) is attempt:
            self._unreserve(attempt)
        placement = world.ledger.placements.get(pod.uid)
        if self.release(attempt) and placement and placement.assumed:
            world.ledger.remove(pod.uid)
            if announce:
                world.announce(Source.PLACED_POD, Change.DELETE, placement.pod, None)
        world.acting_for = ""
        attempt.fail(failure)

    def release(self, attempt: Attempt) -> bool:
        """Stop tracking the attempt. False if a later one has taken its pod's UID."""
        is_current = self.attempts.get(attempt.pod.uid) is attempt
        if is_current:
            del self.attempts[attempt.pod.uid]
        return is_current

    def _reserve(self, attempt: Attempt) -> Failure | None:
        for plugin, call in attempt.steps.reserve:
            try:
                if (result := call(attempt.state, attempt.pod, attempt.node_name)) is not None:
                    if isinstance(result, Status) and result.is_rejection:
                        return Failure.after_assume(plugin, result)
                    raise BadResultError(result)
            except PLUGIN_FAULTS as error:
                raise PluginError("Reserve", plugin, error) from error
        return None

    def _unreserve(self, attempt: Attempt) -> None:
        for plugin, call in attempt.steps.unreserve:
            try:
                call(attempt.state, attempt.pod, attempt.node_name)
            except PLUGIN_FAULTS:
                log.exception('Unreserve of plugin "%s" failed for %s', plugin, attempt.pod.key)

    def _permit(self, attempt: Attempt) -> Failure | dict[str, float]:
        waits = {}
        for plugin, call in attempt.steps.permit:
            try:
                if (result := call(attempt.state, attempt.pod, attempt.node_name)) is None:
                    continue
                if isinstance(result, Status) and result.is_rejection:
                    return Failure.after_assume(plugin, result)
                if not (isinstance(result, Status) and result.code is Code.WAIT):
                    raise BadResultError(result)
                waits[plugin] = min(max(float(result.timeout), 0), _MAX_WAIT_SECONDS)
            except PLUGIN_FAULTS as error:
                raise PluginError("Permit", plugin, error) from error
        return waits

    def _wait(self, attempt: Attempt, waits: dict[str, float]) -> None:
        uid = attempt.pod.uid
        self.waiting[uid] = attempt.pod
        for plugin, seconds in waits.items():
            reason = f"rejected due to timeout after waiting {_go(seconds)} at plugin {plugin}"
            time_out = partial(self.reject, uid, plugin, reason)
            attempt.timers[plugin] = self._world.background.call_later(seconds, time_out, plugin)


def _go(seconds: float) -> str:
    """A duration of under an hour as Go prints it."""
    if 0 < seconds < 1:
        return f"{seconds * 1000:g}ms"
    minutes, rest = divmod(seconds, 60)
    return f"{minutes:g}m{rest:g}s" if minutes else f"{rest:g}s"
