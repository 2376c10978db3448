"""Pods as they are watched, or as plugins make them, put into the ledger and the queue."""

from moorage.cache.cache import Cache
from moorage.cache.changes import pending_pod_change, placed_pod_change
from moorage.model.objects import Obj
from moorage.model.pod import Pod, compact, placed_on
from moorage.plugin.records import Placement
from moorage.plugin.store import publish
from moorage.plugin.triggers import Change, Source
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.attempts import REMOVED, Attempts
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.commit.reporting import Reporter
from moorage.runtime.ingest.memberships import Memberships
from moorage.runtime.profile.profile import Profiles


class PodIntake:
    """`compacts` keeps placed pods as JSON, which saves nothing if the cluster has the objects."""

    def __init__(
        self,
        cache: Cache,
        profiles: Profiles,
        queue: SchedulingQueue,
        attempts: Attempts,
        nominator: Nominator,
        reporter: Reporter,
        background: Background,
        *,
        compacts: bool,
    ) -> None:
        self._compacts = compacts
        self._cache = cache
        self._profiles = profiles
        self._queue = queue
        self._attempts = attempts
        self._nominator = nominator
        self._reporter = reporter
        self._background = background
        self._memberships = Memberships(cache, profiles, background)
        self._uids: dict[str, str] = {}

    def watched(self, key: str, obj: Obj | None) -> None:
        """A name that comes back with another UID is another pod."""
        pod = Pod(obj) if obj else None
        former = self._uids.get(key)
        if former and (pod is None or pod.uid != former):
            del self._uids[key]
            self.gone(former)
        if pod:
            self._uids[pod.key] = pod.uid
            self.seen(pod)

    def seen(self, pod: Pod) -> None:
        pods, entries = self._cache.pods, self._queue.entries
        old = pods.get(pod.uid)
        publish(pods, pod.uid, pod)
        if self._memberships.may_have(pod) and pods.get(pod.uid) is pod:
            self._regroup(pod)
        if pods.get(pod.uid) is not pod:
            return  # A subscriber has replaced or withdrawn this placeholder.
        if pod.finished:
            self._let_go(pod)
        elif pod.node_name:
            self._placed(pod)
        elif pod.terminating:
            if entry := entries.get(pod.uid):
                note = f"skip schedule deleting pod: {pod.key}"
                self._reporter.not_scheduled(entry.profile, pod, note)
            self._let_go(pod)
        else:
            self._pending(old, pod)
        if self._compacts and pod.uid not in entries:
            compact(pod)

    def gone(self, uid: str) -> None:
        pods = self._cache.pods
        if pod := pods.get(uid):
            publish(pods, uid, None)
            # At each step, a subscriber may put a placeholder back under this UID.
            if uid not in pods:
                self._cache.groups.drop(uid)
            if uid not in pods:
                self._let_go(pod)

    def _regroup(self, pod: Pod) -> None:
        groups = self._cache.groups.by_member
        before = groups.get(pod.uid)
        self._memberships.read(pod)
        if groups.get(pod.uid) is not before and (entry := self._queue.entries.get(pod.uid)):
            self._queue.activate(entry)  # It may be asleep, and its former group would not wake it.

    def _placed(self, pod: Pod) -> None:
        ledger, announce = self._cache.ledger, self._queue.announce
        old = ledger.placements.get(pod.uid)
        if old is None or old.assumed:
            self._attempts.seen_bound(pod)
            self._dequeue(pod, announce=False)
        expected = old is not None and old.pod.node_name == pod.node_name
        ledger.put(Placement(pod, self._profiles.origin_of(pod)))
        if old and not expected:
            announce(Source.PLACED_POD, Change.DELETE, old.pod, None)
        if old is None or old.assumed or not expected:
            announce(Source.PLACED_POD, Change.ADD, None, pod)
        elif change := placed_pod_change(old.pod, pod):
            announce(Source.PLACED_POD, change, old.pod, pod)

    def _pending(self, old: Pod | None, pod: Pod) -> None:
        cache, queue, profile = self._cache, self._queue, self._profiles.name_for(pod)
        placement = cache.ledger.placements.get(pod.uid)
        if placement and not placement.assumed:  # A placeholder that has to find a new node.
            self._let_go(pod)
            placement = None
        if placement:
            cache.ledger.put(placement._replace(pod=placed_on(pod, placement.pod.node_name)))
        elif old and profile and self._background.leading:
            # The leader's memory is ahead of the status that it writes.
            self._nominator.note(pod, cache.nominations.node_of(pod.uid))
        else:
            self._nominator.note(pod, pod.nominated_node_name)
        if entry := queue.entries.get(pod.uid):
            before, change = entry.pod, pending_pod_change(entry.pod, pod)
            queue.update(entry, pod, change)
            if change:
                queue.announce(Source.PENDING_POD, change, before, pod)
        elif profile and not placement:
            queue.add(pod, profile)
            queue.announce(Source.PENDING_POD, Change.ADD, None, pod)

    def _let_go(self, pod: Pod) -> None:
        self._attempts.abort(pod.uid, REMOVED)
        self._dequeue(pod, announce=True)
        if placement := self._cache.ledger.remove(pod.uid):
            self._queue.announce(Source.PLACED_POD, Change.DELETE, placement.pod, None)

    def _dequeue(self, pod: Pod, *, announce: bool) -> None:
        self._reporter.forget(pod.uid)
        if entry := self._queue.entries.get(pod.uid):
            self._queue.remove(entry)
            if announce:
                self._queue.announce(Source.PENDING_POD, Change.DELETE, entry.pod, None)
        self._nominator.note(pod, None)
