"""A planned group's members, gathering at Permit until all may bind or all give their room back."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace

from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo, missing
from moorage.model.errors import NodeNotFoundError
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.groups import Quorum
from moorage.queue.entry import ANY_PLUGIN, ASLEEP, Retry
from moorage.runtime.background import Background
from moorage.runtime.commit.attempt import Attempt, Phase
from moorage.runtime.commit.attempts import MAX_WAIT_SECONDS, Attempts
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.group_diagnosis import group_failure, obstacle

_LEFT = Failure(Status.unschedulable("the pod left its group"), Retry({ANY_PLUGIN}, at_once=True))

OnFailed = Callable[[Failure, str, bool], None]
"""Takes the group's failure, the UID of the member at fault if any, and whether it timed out."""


class Assembly:
    """The `Siblings` of its members' attempts. It ends in one call of `on_started` or `on_failed`.

    The members that are `planned`, by UID, are expected. Others may join, and may fail.
    """

    def __init__(
        self,
        group: GroupInfo,
        planned: Sequence[str],
        timeout: float,
        cache: Cache,
        attempts: Attempts,
        background: Background,
        on_started: Callable[[], None],
        on_failed: OnFailed,
    ) -> None:
        self.plugin = group.plugin
        self._group = group
        self._expected = dict.fromkeys(planned)
        self._cache = cache
        self._attempts = attempts
        self._on_started, self._on_failed = on_started, on_failed
        self._waiting: dict[str, Attempt] = {}
        self._seconds = min(timeout, MAX_WAIT_SECONDS)
        self._timer = background.call_later(self._seconds, self._time_out)
        self._is_over = False

    def arrived(self, attempt: Attempt) -> None:
        uid = attempt.pod.uid
        if self._is_over or not self._group.is_pending(uid):  # It was waiting for an extender.
            self._attempts.abort(uid, _LEFT)
        else:
            self._expected.pop(uid, None)
            self._waiting[uid] = attempt
            self._admit_a_quorum()

    def failed(self, attempt: Attempt, failure: Failure) -> Failure:
        uid = attempt.pod.uid
        was_waiting = self._waiting.get(uid) is attempt
        if self._is_over or not (was_waiting or uid in self._expected):
            return failure
        if was_waiting:
            del self._waiting[uid]
        given_up = replace(
            self._failure(f"pod {attempt.pod.name}: {failure.cause}"),
            error=failure.error,
            misfit=(attempt.pod, failure.status.message),
            refused_by_extenders=failure.refused_by_extenders,
        )
        self._give_up(given_up, at_fault=uid)
        status = replace(given_up.status, code=failure.status.code)
        return replace(given_up, status=status, retry=_standing_watch(failure.retry.plugins))

    def review(self) -> None:
        """The group has changed."""
        group = self._group
        for uid in [uid for uid in self._waiting if not group.is_pending(uid)]:
            del self._waiting[uid]
            self._attempts.abort(uid, _LEFT)
        if status := obstacle(group):
            self._give_up(group_failure(self._cache, status.message))
            return
        self._admit_a_quorum()
        if not (self._is_over or any(map(group.is_pending, self._expected)) or self._may_wait()):
            self._give_up(self._failure("its members changed"))

    def _may_wait(self) -> bool:
        quorum = self._group.quorum
        return isinstance(quorum, Quorum) and (
            missing(quorum, self._group.counts(quorum, self._pods())) <= quorum.may_lack
        )

    def _admit_a_quorum(self) -> None:
        group, quorum = self._group, self._group.quorum
        if not isinstance(quorum, Quorum):
            return
        if quorum.topology and any(map(group.is_pending, self._expected)):
            return  # A layout may be more than a quorum, and is no good in part.
        if len(self._waiting) < missing(quorum, group.counts(quorum)):
            return  # Spares each arrival a look at all the others.
        for uid, attempt in self._waiting.items():
            if attempt.node_name not in self._cache.table.row_of:
                self._attempts.abort(uid, Failure.from_error(NodeNotFoundError(attempt.node_name)))
        # One that was rejected a moment ago is not rolled back yet.
        all_wait = all(attempt.phase is Phase.WAITING for attempt in self._waiting.values())
        if all_wait and not group.shortfall(self._pods()):
            self._end()
            for uid in self._waiting:
                group.admit(uid)
                self._attempts.admit(uid)
            self._on_started()

    def _time_out(self) -> None:
        absent = [pod.name for pod in self._group.pending if pod.uid not in self._waiting]
        cause = f"timed out after {self._seconds:g}s"
        failure = self._failure(f"{cause} waiting for pod {absent[0]}" if absent else cause)
        if self._waiting:
            first = next(iter(self._waiting))
            self._attempts.abort(first, replace(failure, retry=_standing_watch()))
        self._give_up(failure, timed_out=True)

    def _pods(self) -> list[Pod]:
        return [attempt.pod for attempt in self._waiting.values()]

    def _failure(self, cause: str) -> Failure:
        found = self._group.shortfall(self._pods())
        why = f"found room for {found}" if found else "could not start"
        return group_failure(self._cache, f"{self._group.title} {why}; {cause.rstrip('.')}")

    def _give_up(self, failure: Failure, *, at_fault: str = "", timed_out: bool = False) -> None:
        self._end()
        for uid in self._waiting:
            self._attempts.abort(uid, replace(failure, retry=ASLEEP, error=None))
        self._on_failed(failure, at_fault, timed_out)

    def _end(self) -> None:
        self._is_over = True
        self._timer.cancel()


def _standing_watch(plugins: Set[str] = frozenset()) -> Retry:
    """For the one member that does not sleep. Its siblings' room coming free is no news."""
    return Retry(pending_plugins=plugins or {ANY_PLUGIN}, ignore_rollbacks=True)
