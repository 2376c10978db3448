"""Keeps a gang's room while its victims leave.

They may take longer than Permit allows, so the members are nominated and hold nothing.
"""

from collections.abc import Callable
from functools import partial

from moorage import Handle, Placement, Pod, Preemption
from moorage_gang.gang import Gang

_EVICTION_SECONDS = 30


class Homes:
    """Calls `retry(gang)` when the gang's victims have left, or will not."""

    def __init__(self, handle: Handle, retry: Callable[[Gang], None]) -> None:
        self._handle, self._retry = handle, retry
        self._evicting: dict[Gang, None] = {}
        handle.ledger.subscribe(self._on_placement)

    def adopt(self, gang: Gang, plan: Preemption, homes: dict[str, str]) -> None:
        """Note a plan that is being carried out."""
        gang.homes = dict(homes)
        gang.victims = {victim.uid for victim in plan.victims if victim.uid in self._handle.ledger}
        self._handle.call_later(_EVICTION_SECONDS, partial(self._check, gang, gang.victims))

    def keep_or_clear(self, gang: Gang) -> bool:
        """Nominate the members if victims are leaving, and else none. True if any lost a home."""
        handle, unplaced = self._handle, gang.unplaced()
        if not gang.victims:
            # After a restart, the nominations in the pods' status are all that is left of a plan.
            nominated = {pod: node for pod in unplaced if (node := handle.nominated_node(pod))}
            gang.victims = self._leaving_for(nominated)
            gang.homes = {pod.uid: node for pod, node in nominated.items()}
            if not gang.victims:
                self.clear(gang)
                return bool(nominated)
        self._evicting[gang] = None
        for uid in gang.waiters:
            # A hold that the member drew on keeps its room already.
            if (placement := handle.ledger.get(uid)) and not placement.holds:
                gang.homes[uid] = placement.pod.node_name
        for pod in unplaced:
            self.renew(gang, pod)
        return False

    def renew(self, gang: Gang, pod: Pod) -> None:
        """A rollback costs a pod its nomination."""
        if gang.obstacle():
            self._handle.nominate(pod, None)
        elif home := gang.homes.get(pod.uid):
            self._handle.nominate(pod, home)

    def clear(self, gang: Gang) -> None:
        if gang.homes:
            gang.homes = {}
            for pod in gang.unplaced():
                self._handle.nominate(pod, None)

    def forget(self, gang: Gang) -> None:
        self._evicting.pop(gang, None)
        gang.homes, gang.victims = {}, set()

    def _leaving_for(self, nominated: dict[Pod, str]) -> set[str]:
        return {
            other.uid
            for pod, node_name in nominated.items()
            if (node := self._handle.node(node_name))
            for other in node.pods
            if other.terminating and other.priority < pod.priority
        }

    def _check(self, gang: Gang, victims: set[str]) -> None:
        """Have the gang plan afresh if an eviction has failed."""
        pods = [self._handle.pods.get(uid) for uid in victims]
        if gang.victims is victims and any(pod and not pod.terminating for pod in pods):
            self.clear(gang)
            self.forget(gang)
            self._retry(gang)

    def _on_placement(self, old: Placement | None, new: Placement | None) -> None:
        if not self._evicting or old is None or new is not None:
            return
        for gang in list(self._evicting):
            gang.victims.discard(old.pod.uid)
            if not gang.victims:
                del self._evicting[gang]
                self._handle.call_later(0, partial(self._retry, gang))
