"""Pods as they are watched, or as plugins make them, put into the ledger and the queue."""

from moorage.cache.changes import pending_pod_change, placed_pod_change
from moorage.model.pod import Pod, compact, placed_on
from moorage.model.status import Status
from moorage.plugin.records import Placement
from moorage.plugin.store import publish
from moorage.plugin.triggers import Change, Source
from moorage.queue.entry import Place
from moorage.runtime.claims import Claims
from moorage.runtime.failures import Failure
from moorage.runtime.world import World

_REMOVED = Failure(Status.unschedulable("removed"))
_BOUND_ELSEWHERE = Failure(Status.unschedulable("the pod was bound by someone else"))


class PodIntake:
    def __init__(self, world: World, claims: Claims) -> None:
        self._world = world
        self._claims = claims

    def seen(self, pod: Pod) -> None:
        world = self._world
        old = world.pods.get(pod.uid)
        publish(world.pods, pod.uid, pod)
        if world.pods.get(pod.uid) is not pod:
            return  # A subscriber has replaced or withdrawn this placeholder.
        if pod.finished:
            self._let_go(pod)
        elif pod.node_name:
            self._placed(pod)
        elif pod.terminating:
            profile = world.profile_of(pod)
            if profile and pod.uid in world.queue.entries:
                world.reporter.not_scheduled(profile, pod, f"skip schedule deleting pod: {pod.key}")
            self._let_go(pod)
        else:
            self._pending(old, pod)
        if pod.uid not in world.queue.entries:
            compact(pod)

    def gone(self, uid: str) -> None:
        if pod := self._world.pods.get(uid):
            publish(self._world.pods, uid, None)
            if uid not in self._world.pods:
                self._let_go(pod)

    def _placed(self, pod: Pod) -> None:
        world = self._world
        old = world.ledger.placements.get(pod.uid)
        if old is None or old.assumed:
            self._claims.seen_bound(pod, _BOUND_ELSEWHERE)
            self._dequeue(pod, announce=False)
        expected = old is not None and old.pod.node_name == pod.node_name
        world.ledger.put(Placement(pod, world.origin_of(pod)))
        if old and not expected:
            world.announce(Source.PLACED_POD, Change.DELETE, old.pod, None)
        if old is None or old.assumed or not expected:
            world.announce(Source.PLACED_POD, Change.ADD, None, pod)
        elif change := placed_pod_change(old.pod, pod):
            world.announce(Source.PLACED_POD, change, old.pod, pod)

    def _pending(self, old: Pod | None, pod: Pod) -> None:
        world = self._world
        profile = world.profile_of(pod)
        placement = world.ledger.placements.get(pod.uid)
        if placement and not placement.assumed:  # A placeholder that has to find a new node.
            self._let_go(pod)
            placement = None
        if placement:
            world.ledger.put(placement._replace(pod=placed_on(pod, placement.pod.node_name)))
        elif old and profile and world.background.leading:
            # The leader's memory is ahead of the status that it writes.
            world.nominate(pod, world.nominations.node_of(pod.uid))
        else:
            world.nominate(pod, pod.nominated_node_name)
        if entry := world.queue.entries.get(pod.uid):
            before, change = entry.pod, pending_pod_change(entry.pod, pod)
            world.queue.update(entry, pod, change)
            if change:
                world.announce(Source.PENDING_POD, change, before, pod)
        elif profile and not placement:
            world.queue.add(pod, profile)
            world.announce(Source.PENDING_POD, Change.ADD, None, pod)

    def _let_go(self, pod: Pod) -> None:
        world = self._world
        self._claims.abort(pod.uid, _REMOVED)
        self._dequeue(pod, announce=True)
        if placement := world.ledger.remove(pod.uid):
            world.announce(Source.PLACED_POD, Change.DELETE, placement.pod, None)

    def _dequeue(self, pod: Pod, *, announce: bool) -> None:
        world = self._world
        world.reporter.forget(pod.uid)
        entry = world.queue.entries.get(pod.uid)
        if entry and entry.place is not Place.GONE:
            world.queue.remove(entry)
            if announce:
                world.announce(Source.PENDING_POD, Change.DELETE, entry.pod, None)
        world.nominate(pod, None)
