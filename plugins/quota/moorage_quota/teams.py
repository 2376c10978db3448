"""What Backfill asks about queues. Without CapacityScheduling, all pods are of one team."""

from moorage import Handle, Pod
from moorage_quota.book import Book
from moorage_quota.order import first_of
from moorage_quota.usage import Usage


class Teams:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.book: Book | None = None

    def of(self, pod: Pod) -> str:
        """Its queue's title, or nothing."""
        leaf = self.book.leaf_of(pod) if self.book else None
        return leaf.queue.title if leaf and leaf.parent else ""

    def refuses(self, pod: Pod) -> bool:
        if self.book is None or not self.book.may_refuse(self.book.leaf_of(pod)):
            return False
        excess = Usage(self._handle, pod).excess()
        return bool(excess and excess.branch)

    def is_guaranteed(self, pod: Pod, rival: Pod) -> bool:
        """Whether the pod's unit is within a guarantee that the rival has no part in."""
        if not (self.book and self.book.may_be_guaranteed(pod)):
            return False
        usage, shared = Usage(self._handle, pod, largest=True), self.book.leaf_of(rival).path
        return any(usage.is_within_guarantee(b) for b in usage.leaf.path if b not in shared)

    def goes_before(self, pod: Pod, rival: Pod) -> bool:
        assert self.book
        leaf = self.book.leaf_of(pod)
        return first_of(self._handle, {self.book.leaf_of(rival): rival, leaf: pod}) is leaf
