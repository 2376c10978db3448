"""Finding nodes for a Reservation's replicas. Their queued placeholders are a group."""

from collections.abc import Callable, Collection

from moorage import Group, Handle, Pod, Quorum, Timer
from moorage_reservation.hold import Hold
from moorage_reservation.names import GROUP_KIND
from moorage_reservation.stored import Stored

_TIMEOUT_SECONDS = 30


class Placing:
    """The scheduler places the group, all or nothing. This follows how that goes.

    `holds` is a live view of the Reservation's. `on_decided` hears when owners may stop waiting.
    """

    def __init__(
        self,
        handle: Handle,
        stored: Stored,
        holds: Collection[Hold],
        on_decided: Callable[[], None],
    ) -> None:
        self._handle, self._stored = handle, stored
        self._holds, self._on_decided = holds, on_decided
        self._placed: set[Hold] = set()
        self._awaited: set[Hold] = set()
        """Those whose first try has yet to fail or be recorded."""
        self._retrying: set[Hold] = set()
        """Those that failed at PreBind. Their group has let them through, and counts them."""
        self._timer: Timer | None = None
        self.failure = ""
        """Why a replica last failed to find a node."""

    @property
    def placed(self) -> int:
        return len(self._placed)

    @property
    def is_undecided(self) -> bool:
        """An owner that ran ahead now would leave its hold idle, or take that room."""
        return bool(self._awaited)

    @property
    def in_sight(self) -> int:
        """How many replicas have a node, or are past Permit and about to land."""
        group = self._group()
        return self.placed + (len(group.placed) - len(self._retrying) if group else 0)

    def quorum(self, min_available: int) -> Quorum:
        return Quorum(
            min_available + len(self._retrying),
            done={"": self.placed},
            timeout=_TIMEOUT_SECONDS,
            disruption="single",
            title=str(self._stored),
            landed=[pod for hold in self._placed if (pod := hold.stand_in())],
        )

    def start(self) -> None:
        """The spec is new, or new to this leader, so earlier failures say nothing."""
        self.stop()
        if group := self._group():
            admitted = {pod.uid for pod in group.placed}
            self._retrying = {hold for hold in self._retrying if hold.uid in admitted}
            self._awaited = {hold for hold in self._holds if hold.uid in group.members}
            self._timer = self._handle.call_later(_TIMEOUT_SECONDS, self.give_up)
            self._handle.regroup(group)
            self._handle.activate(group.members.values())

    def stop(self) -> None:
        self.failure, self._awaited = "", set()
        if self._timer:
            self._timer.cancel()

    def moved(self, hold: Hold) -> None:
        (self._placed.add if hold.node else self._placed.discard)(hold)
        self._retrying.discard(hold)
        if self.placed == len(self._holds):
            self.failure = ""
        if group := self._group():
            self._handle.regroup(group)

    def failed(self, hold: Hold, placeholder: Pod, message: str) -> None:
        group = self._group()
        if group and placeholder in group.placed:
            self._retrying.add(hold)
            self._handle.regroup(group)
        if hold in self._retrying or not (group and group.message):
            self.failure = f'task "{hold.task}": {message}'
        elif not self._retrying:
            self.failure = self._in_terms_of_tasks(group)
        self.decided([hold])

    def decided(self, holds: Collection[Hold]) -> None:
        if self._awaited:
            self._awaited.difference_update(holds)
            if not self._awaited:
                self._on_decided()

    def give_up(self) -> None:
        """Keep owners waiting no longer. The group is still tried again."""
        self.decided(self._holds)

    def _group(self) -> Group | None:
        return self._handle.groups.get(f"{GROUP_KIND}/{self._stored.key}")

    def _in_terms_of_tasks(self, group: Group) -> str:
        """A group's message blames a placeholder, which no user can see."""
        if group.misfit is None:
            return group.message
        placeholder, why = group.misfit
        task = next((hold.task for hold in self._holds if hold.uid == placeholder.uid), "")
        if isinstance(quorum := group.quorum, Quorum) and quorum.topology:  # It names the domain.
            return group.message.replace(f"; pod {placeholder.name}:", f'; task "{task}":')
        return f'task "{task}": {why}'
