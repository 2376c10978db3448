"""What is remembered of a group from its first try until it starts."""

from collections.abc import Callable
from enum import Enum, auto

from moorage.backend.clock import Timer
from moorage.cache.groups import GroupInfo
from moorage.plugin.groups import Quorum
from moorage.plugin.retry import backoff
from moorage.runtime.background import Background
from moorage.runtime.commit.assembly import Assembly
from moorage.runtime.decide.failure import Failure

_FIRST_BACKOFF_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 10


class GroupPhase(Enum):
    ASLEEP = auto()  # Holds nothing but nominations, and those only while its victims leave.
    PLANNING = auto()
    EVICTING = auto()  # Until its victims are seen leaving, a new plan would pick more.
    ASSEMBLING = auto()


class WaitingGroup:
    """Only `GroupStarter` changes one. Pods are named by their UIDs."""

    def __init__(self, group: GroupInfo, background: Background) -> None:
        self.group = group
        self.phase = GroupPhase.ASLEEP
        self.assembly: Assembly | None = None
        self.seen_revision = group.revision
        self.failure: Failure | None = None
        self.failures = 0
        self.owners_were_told = ""
        self.planned: list[str] = []
        """The members of the last plan, in order."""
        self.victims: set[str] = set()
        """Those that have yet to leave."""
        self.failed_late: set[str] = set()
        self.refused_nodes: set[str] = set()
        self._background = background
        self._not_before = 0.0
        self._alarm: Timer | None = None

    @property
    def backoff_left(self) -> float:
        return max(self._not_before - self._background.now(), 0)

    def back_off(self, *, doubling: bool = True) -> None:
        """The first two retries may come at once: one is often spent on our own status write."""
        doublings = max(self.failures - 1, 0) if doubling else 0
        seconds = backoff(doublings, _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
        quorum = self.group.quorum
        least = quorum.backoff if isinstance(quorum, Quorum) else 0
        self._not_before = self._background.now() + max(seconds, least)
        self.failures += 1

    def back_off_fully(self) -> None:
        self._not_before = self._background.now() + _LONGEST_BACKOFF_SECONDS

    def end_backoff(self) -> None:
        self._not_before = 0

    def set_alarm(self, seconds: float, ring: Callable[[], None]) -> None:
        """In place of any earlier one."""
        self.cancel_alarm()
        self._alarm = self._background.call_later(seconds, ring)

    def cancel_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
