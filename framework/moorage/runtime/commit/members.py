"""Doing the same to all of a group's pending members: in the queue, and in their status."""

from collections.abc import Collection, Iterable, Sequence

from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.queue.entry import Entry, QueueName
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.commit.outcomes import Outcomes
from moorage.runtime.commit.reporting import Reporter
from moorage.runtime.commit.stalls import is_kept_out
from moorage.runtime.decide.failure import Failure

# These have a message and a way back of their own.
_NOT_OURS_TO_MOVE = (QueueName.IN_FLIGHT, QueueName.GATED)


class Members:
    def __init__(
        self,
        cache: Cache,
        queue: SchedulingQueue,
        nominator: Nominator,
        outcomes: Outcomes,
        reporter: Reporter,
    ) -> None:
        self._cache = cache
        self._queue = queue
        self._nominator = nominator
        self._outcomes = outcomes
        self._reporter = reporter

    def unplaced(self, group: GroupInfo, first: Sequence[str]) -> tuple[list[Pod], set[str]]:
        """The members that hold no room, those of some UIDs first; and the UIDs of the gated."""
        ledger, turn = self._cache.ledger.placements, {uid: at for at, uid in enumerate(first)}
        entries = [
            entry
            for entry in self._queue.entries_of(group.pending)
            if entry.pod.uid not in ledger and not is_kept_out(entry)
        ]
        entries.sort(key=lambda entry: (turn.get(entry.pod.uid, len(turn)), entry.sequence))
        gated = {entry.pod.uid for entry in entries if entry.queue is QueueName.GATED}
        return [entry.pod for entry in entries], gated

    def call(self, group: GroupInfo, plan: Preemption) -> None:
        """Give the planned members their cycles next. The rest stay out, unless they are needed."""
        planned = [pod for pod, _ in plan.nominations]
        is_needed = bool(group.shortfall(planned))
        uids = {pod.uid for pod in planned}
        for entry in self._movable(pod for pod in group.pending if pod.uid not in uids):
            (self._queue.activate if is_needed else self._queue.sleep)(entry)
        for pod, node_name in plan.nominations:
            self._nominator.note(pod, node_name)
        self._queue.bring_forward(self._queue.entries_of(planned))

    def put_to_sleep(self, group: GroupInfo, but: Entry | None = None) -> None:
        for entry in self._movable(group.pending):
            if entry is not but:
                self._queue.sleep(entry)

    def tell(self, members: Iterable[Pod], failure: Failure) -> None:
        """Write the group's reason on the members that do not have it yet."""
        for entry in self._movable(members):
            if entry.message != failure.status.message:
                self._outcomes.tell(entry, failure)

    def tell_owners(self, group: GroupInfo, failure: Failure) -> None:
        entries = [
            entry for entry in self._queue.entries_of(group.pending) if not entry.pod.placeholder
        ]
        if entries:
            pods, note = (entry.pod for entry in entries), failure.status.message
            self._reporter.tell_owners(entries[0].profile, pods, "FailedScheduling", note)

    def withdraw(self, group: GroupInfo, uids: Collection[str]) -> None:
        """Drop these members' nominations."""
        for uid in uids:
            if group.is_pending(uid) and self._cache.nominations.node_of(uid):
                self._nominator.nominate(group.members[uid], None)

    def activate(self, group: GroupInfo) -> None:
        for entry in self._movable(group.pending):
            self._queue.activate(entry)

    def activate_one(self, group: GroupInfo) -> None:
        """The one that was tried last, so that the group keeps that one's place in the order."""
        entries = self._movable(group.pending)
        if entry := max(
            entries, key=lambda entry: (entry.attempts > 0, entry.queued_at), default=None
        ):
            self._queue.activate(entry)

    def _movable(self, pods: Iterable[Pod]) -> list[Entry]:
        return [
            entry for entry in self._queue.entries_of(pods) if entry.queue not in _NOT_OURS_TO_MOVE
        ]
