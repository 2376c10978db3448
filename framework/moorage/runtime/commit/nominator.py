"""Keeping room for pending pods, and giving it up."""

from moorage.cache.nominations import Nominations
from moorage.model.pod import Pod
from moorage.plugin.triggers import Change, Source
from moorage.queue.entry import QueueName
from moorage.queue.hints import ClusterEvent
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.commit.reporting import Reporter


class Nominator:
    def __init__(
        self, nominations: Nominations, queue: SchedulingQueue, reporter: Reporter
    ) -> None:
        self._nominations = nominations
        self._queue = queue
        self._reporter = reporter

    def note(self, pod: Pod, node_name: str | None) -> None:
        """In memory only. The room that a lost nomination frees may help pods no higher than it."""
        if former := self._nominations.set(pod, node_name):
            self._queue.notify(
                ClusterEvent(
                    Source.PLACED_POD,
                    Change.DELETE,
                    former,
                    None,
                    rollback_of=pod.uid,
                    max_priority=pod.priority,
                )
            )

    def nominate(self, pod: Pod, node_name: str | None) -> None:
        """For one of our pending pods: in memory and in its status."""
        if entry := self._queue.entries.get(pod.uid):
            self.note(entry.pod, node_name)
            if entry.queue is not QueueName.IN_FLIGHT:  # Else its failure is about to be written.
                self._reporter.nominated(entry.pod, node_name or "")

    def withdraw(self, nominee: Pod) -> None:
        """Drop a nomination that can no longer come true, and let its pod look again."""
        self.nominate(nominee, None)
        self.reconsider(nominee)

    def reconsider(self, nominee: Pod) -> None:
        if entry := self._queue.entries.get(nominee.uid):
            self._queue.activate(entry)
