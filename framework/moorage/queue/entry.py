"""A pending pod's record in the queue, and the verdict that sends it back there."""

import itertools
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from enum import Enum

from moorage.model.pod import Pod

ANY_PLUGIN = ""
"""Stands for a rejection that no plugin made, such as an extender's. Any change may lift it."""


class Place(Enum):
    NEW = "new"
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    IN_FLIGHT = "in flight"
    GONE = "gone"


@dataclass(frozen=True, slots=True)
class Setback:
    """Why an attempt failed, as far as the queue cares. With no plugin named, it was an error."""

    rejected_by: Set[str] = frozenset()
    pending_on: Set[str] = frozenset()
    ignore_rollbacks: bool = False
    """Set after a rollback of its own, or two such pods would wake each other for ever."""
    full_backoff: bool = False
    """The pod serves its whole back-off, even if nothing else is waiting."""

    @property
    def plugins(self) -> Set[str]:
        return self.rejected_by | self.pending_on


ERROR = Setback()


@dataclass(eq=False, slots=True)
class Entry:
    pod: Pod
    profile: str
    queued_at: float
    first_queued_at: float
    sequence: int = field(default_factory=itertools.count().__next__)
    place: Place = Place.NEW
    parked_under: Sequence[tuple[str, str]] = ()
    setback: Setback = ERROR
    message: str = ""
    attempts: int = 0
    rejections: int = 0
    errors_in_a_row: int = 0
    backoff_until: float = 0
    held: bool = False
    activated: bool = False
    burst_start: float = 0
    burst_attempts: int = 0
