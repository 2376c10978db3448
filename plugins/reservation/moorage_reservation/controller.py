"""Every Reservation of this process, kept in step with the cluster and the ledger."""

from moorage import Handle, Kind, NodeInfo, Obj, Placement, Pod, WorkQueue
from moorage_reservation.drain import drain_queue
from moorage_reservation.hold import Hold
from moorage_reservation.holds import Holds, key_of_hold_taken
from moorage_reservation.lending import Lending
from moorage_reservation.names import POD, RESERVATION
from moorage_reservation.options import BestHolds
from moorage_reservation.pause import PausePods
from moorage_reservation.replicas import Profile, Replicas, Shared
from moorage_reservation.stored import FINAL, Stored, parse_reservation
from moorage_reservation.writer import StatusWriter

_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", namespaced=False)
_RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", namespaced=False)
_STATUS_WORKERS = 8
_HAND_OVER_SECONDS = 30


class Controller:
    """Shared by all profiles. Pods and Reservations may be listed in either order."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._profiles: dict[str, Profile] = {}
        self._replicas: dict[str, Replicas] = {}
        self._writers: dict[str, StatusWriter] = {}
        self._statuses = WorkQueue(
            handle, self._write_status, workers=_STATUS_WORKERS, longest_backoff=30
        )
        self.holds = Holds(handle)
        self.best_holds = BestHolds(self.holds)
        self.pause_pods = PausePods(
            handle, self._pause_pod_changed, self._pause_pod_failed, self._is_stray
        )
        classes = handle.watch(_PRIORITY_CLASS), handle.watch(_RUNTIME_CLASS)
        pending = handle.pods.index(_namespace_if_pending)
        self.lending = Lending(handle, self.holds, self.pause_pods)
        queues = self._statuses, drain_queue(handle)
        self._shared = Shared(self.holds, self.pause_pods, self.lending, *queues, classes, pending)
        self.reservations = handle.watch(RESERVATION, parse_reservation)
        handle.needs(RESERVATION, "get")
        handle.needs(RESERVATION, "update", subresource="status")
        handle.needs(POD, "get", "create", "delete")  # Pause pods.
        self._by_namespace = self.reservations.index(_namespace_unless_finished)

        for store in classes:
            store.subscribe(self._class_changed)
        self.reservations.subscribe(self._reservation_changed)
        handle.node_store.subscribe(self._node_changed)
        handle.ledger.subscribe(self._ledger_changed)
        handle.call_later(0, self._take_over)

    def add_profile(self, profile: Profile) -> None:
        self._profiles[profile.handle.profile] = profile

    def named(self, key: str) -> Replicas | None:
        return self._replicas.get(key)

    def replicas_of(self, hold: Hold) -> Replicas:
        return self._replicas[hold.stored.key]

    def owned_by(self, pod: Pod) -> list[Replicas]:
        """The started, unfinished Reservations that list the pod among their owners."""
        keys = (stored.key for stored in self._by_namespace[pod.namespace] if stored.is_for(pod))
        ours = filter(None, map(self._replicas.get, keys))
        return sorted((r for r in ours if r.phase not in FINAL and not r.is_early), key=str)

    async def hand_over(self, hold: Hold, pod: Pod) -> str:
        """Record a consumer's claim, then see the pause pod off. Returns what went wrong."""
        key, wait_for = hold.stored.key, self._handle.wait_for
        hold.begin_hand_over(pod)
        self._statuses.add(key)
        try:
            problem = await wait_for(self._writers[key].next_write(), _HAND_OVER_SECONDS)
            if problem or pod.uid not in hold.consumers:
                return problem
        except TimeoutError:
            return f"the claim on {hold.stored} was not recorded in {_HAND_OVER_SECONDS} seconds"
        return await self.see_off(hold)

    async def see_off(self, hold: Hold) -> str:
        """Wait for a claimed hold's pause pod to go. Returns what went wrong."""
        try:
            return await self._handle.wait_for(self.pause_pods.clear(hold.key), _HAND_OVER_SECONDS)
        except TimeoutError:
            return f'pause pod "{hold.name}" did not go in {_HAND_OVER_SECONDS} seconds'

    def _take_over(self) -> None:
        """Before the first cycle, do what a standby leaves to the leader."""
        for pod in self._handle.pods.values() if self.holds else ():
            # A pod may have used its hold and finished before any leader wrote that down.
            hold = self.holds.named(key_of_hold_taken(pod) or "") if pod.finished else None
            if hold and hold.node and hold.node == pod.node_name and hold.was_taken_by(pod):
                hold.note_bound_consumer()
        for key, stored in list(self.reservations.items()):
            if replicas := self._replicas.get(key):
                replicas.apply_spec()
            else:
                self._reservation_changed(stored, stored)

    # Reservations, classes and nodes

    def _reservation_changed(self, old: Stored | None, new: Stored | None) -> None:
        stored = new or old
        assert stored
        key, name = stored.key, new and self._profile_name(new)
        profile, replicas = self._profiles.get(name or ""), self._replicas.get(key)
        if replicas and not (profile and stored.uid == replicas.stored.uid):
            replicas.close(f"{replicas} was deleted")
            self._writers.pop(key).stop()
            self._statuses.discard(key)
            del self._replicas[key]
        if profile:
            if is_new := key not in self._replicas:
                self._replicas[key] = Replicas(stored, profile, self._shared)
                self._writers[key] = StatusWriter(self._replicas[key])
            self._writers[key].saw(stored.raw)
            if not self._writers[key].is_echo(stored.raw):
                self._statuses.add(key)
            self._replicas[key].update(stored, profile, is_new=is_new)
        elif name:
            note = (
                f'profile "{name}" does not enable Reservation; enable it or name another profile'
            )
            self._handle.record_event(stored.raw, "Invalid", note, warning=True)

    def _profile_name(self, stored: Stored) -> str | None:
        """None if it is another scheduler's, or is being deleted."""
        spec = {"schedulerName": stored.spec.scheduler_name}
        pod = Pod({"metadata": {"name": stored.name}, "spec": spec})
        return None if stored.terminating else self._handle.profile_of(pod)

    async def _write_status(self, key: str) -> None:
        if writer := self._writers.get(key):
            await writer.write()

    def _class_changed(self, old: Obj | None, new: Obj | None) -> None:
        for replicas in list(self._replicas.values()):
            if replicas.phase not in FINAL:
                replicas.apply_spec()

    def _node_changed(self, old: NodeInfo | None, new: NodeInfo | None) -> None:
        node = new or old
        assert node
        self.lending.node_changed(node.name)
        if not (old and new and (old.taints, old.unschedulable) == (new.taints, new.unschedulable)):
            for hold in self.holds.on_node(node.name):
                self._refresh(hold)

    # The ledger

    def _ledger_changed(self, old: Placement | None, new: Placement | None) -> None:
        node_names = dict.fromkeys(each.pod.node_name for each in (old, new) if each)
        for node_name in node_names:
            self.lending.node_changed(node_name)
        if not self.holds:
            self.pause_pods.ledger_changed(old, new)
            return
        if old and not (new and new.pod.node_name == old.pod.node_name):
            self._left(old.pod)
        if new:
            (self._placeholder_placed if new.pod.placeholder else self._pod_placed)(new)
        # Only now: a claim is known by the pause pod that stood for the hold when it was offered.
        self.pause_pods.ledger_changed(old, new)
        if not (new and new.assumed and new.pod.placeholder):
            # A hold that moved for its own landing might land there again, without end.
            may_move = bool(new and not new.pod.is_hold)
            for node_name in node_names:
                for hold in self.holds.on_node(node_name):
                    self.replicas_of(hold).check_room(hold, may_move=may_move)

    def _placeholder_placed(self, placement: Placement) -> None:
        hold = None if placement.assumed else self.holds.of_placeholder(placement.pod)
        # Changes are announced in order, so this one may have been overtaken already.
        if hold and not hold.node and self._handle.ledger.get(hold.uid) is placement:
            self.replicas_of(hold).landed(hold, placement.pod)

    def _pod_placed(self, placement: Placement) -> None:
        nearby = self.holds.on_node(placement.pod.node_name)
        owing = (hold for hold in nearby if hold.owes_room_to(placement))
        if hold := self.holds.used_by(placement.pod) or next(owing, None):
            hold.add_consumer(placement)
            self._refresh(hold)

    def _left(self, pod: Pod) -> None:
        if hold := self.holds.used_by(pod):
            hold.remove_consumer(pod.uid)
            self._refresh(hold)

    def _pause_pod_changed(self, key: str) -> None:
        if hold := self.holds.named(key):
            self._refresh(hold)

    def _pause_pod_failed(self, key: str) -> None:
        if hold := self.holds.named(key):
            self.replicas_of(hold).move_if_possible(hold)

    def _refresh(self, hold: Hold) -> None:
        self.replicas_of(hold).refresh(hold)

    def _is_stray(self, pause_pod: Pod) -> bool:
        names = [owner.get("name") for owner in pause_pod.metadata["ownerReferences"]]
        malformed = self.reservations.malformed
        is_unreadable = any(f"{pause_pod.namespace}/{name}" in malformed for name in names)
        return self._handle.profile_of(pause_pod) in self._profiles and not is_unreadable


def _namespace_if_pending(pod: Pod) -> list[str]:
    return [] if pod.node_name or pod.placeholder else [pod.namespace]


def _namespace_unless_finished(stored: Stored) -> list[str]:
    return [] if stored.phase in FINAL else [stored.namespace]
