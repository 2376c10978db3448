"""A planned group's members, gathering at Permit until all may bind or all give their room back."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo, missing
from moorage.model.errors import NodeNotFoundError
from moorage.model.status import Status
from moorage.plugin.groups import Quorum
from moorage.queue.entry import ANY_PLUGIN, ASLEEP, Retry
from moorage.runtime.background import Background
from moorage.runtime.commit.attempt import Attempt, Phase
from moorage.runtime.commit.attempts import MAX_WAIT_SECONDS, Attempts
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.group_plan import group_failure, obstacle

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
        cause = ", ".join(failure.reasons) or failure.status.message
        given_up = replace(
            self._failure(f"pod {attempt.pod.name}: {cause}"),
            error=failure.error,
            refused_by_extenders=failure.refused_by_extenders,
        )
        self._give_up(given_up, at_fault=uid)
        # This member stands watch. Its siblings' room coming free is no news.
        plugins = failure.retry.plugins or {ANY_PLUGIN}
        retry = Retry(pending_plugins=plugins, ignore_rollbacks=True)
        return replace(
            given_up, status=replace(given_up.status, code=failure.status.code), retry=retry
        )

    def review(self) -> None:
        """The group has changed."""
        for uid in [uid for uid in self._waiting if not self._group.is_pending(uid)]:
            del self._waiting[uid]
            self._attempts.abort(uid, _LEFT)
        if status := obstacle(self._group):
            self._give_up(group_failure(self._cache, status.message))
            return
        self._admit_a_quorum()
        still_coming = [
            self._group.members[uid] for uid in self._expected if self._group.is_pending(uid)
        ]
        if not (self._is_over or still_coming or self._may_wait_for_more()):
            self._give_up(self._failure("its members changed"))

    def _may_wait_for_more(self) -> bool:
        quorum = self._group.quorum
        if not isinstance(quorum, Quorum):
            return False
        counts = self._group.counts(quorum, (attempt.pod for attempt in self._waiting.values()))
        return missing(quorum, counts) <= quorum.may_lack

    def _admit_a_quorum(self) -> None:
        group, quorum = self._group, self._group.quorum
        if not isinstance(quorum, Quorum) or len(self._waiting) < missing(
            quorum, group.counts(quorum)
        ):
            return
        waiting = self._waiting.values()
        for attempt in waiting:
            if attempt.node_name not in self._cache.table.row_of:
                lost = Failure.from_error(NodeNotFoundError(attempt.node_name))
                self._attempts.abort(attempt.pod.uid, lost)
        # One that was rejected a moment ago is not rolled back yet.
        if any(a.phase is not Phase.WAITING for a in waiting) or group.shortfall(
            a.pod for a in waiting
        ):
            return
        self._end()
        for uid in self._waiting:
            group.admit(uid)
            self._attempts.admit(uid)
        self._on_started()

    def _time_out(self) -> None:
        absent = (pod.name for pod in self._group.pending if pod.uid not in self._waiting)
        cause = f"timed out after {self._seconds:g}s"
        failure = self._failure(
            f"{cause} waiting for pod {name}" if (name := next(absent, "")) else cause
        )
        if self._waiting:
            # One member stands watch, as in `failed`.
            retry = Retry(pending_plugins={ANY_PLUGIN}, ignore_rollbacks=True)
            self._attempts.abort(next(iter(self._waiting)), replace(failure, retry=retry))
        self._give_up(failure, timed_out=True)

    def _failure(self, cause: str) -> Failure:
        found = self._group.shortfall(attempt.pod for attempt in self._waiting.values())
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
