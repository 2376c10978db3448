"""Keeps a large gang's members out of the queue while the rest are still being created.

Turning each away would cost a status write and an event, which is as much as binding it.
"""

from functools import partial

from moorage import Handle, Pod
from moorage_gang.gang import Gang

_LARGE = 16
_QUIET_SECONDS = 2


class Arrivals:
    """One for the process: get it with `handle.shared(Arrivals)`."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._held: dict[Gang, dict[str, Pod]] = {}
        self._releasing = False

    def hold(self, gang: Gang, pod: Pod) -> str | None:
        """Why the pod should not be queued yet, if it should not."""
        if self._releasing or len(gang.members) <= _LARGE or pod.uid in gang.admitted:
            return None
        if not (obstacle := gang.obstacle()):
            return None
        if gang not in self._held:
            self._held[gang] = {}
            self._release_when_quiet(gang, 0)
        self._held[gang][pod.uid] = pod
        gang.parked = True
        return obstacle

    def _release_when_quiet(self, gang: Gang, size: int) -> None:
        """Once no more come, give each its cycle, so that its status says what is wrong."""
        if len(gang.members) > size:
            again = partial(self._release_when_quiet, gang, len(gang.members))
            self._handle.call_later(_QUIET_SECONDS, again)
            return
        held = self._held.pop(gang)
        if gang.obstacle():
            self._releasing = True
            try:
                self._handle.activate(held.values())
            finally:
                self._releasing = False
