"""A pending pod's record in the queue, and the terms on which it goes back there."""

import itertools
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from typing import Protocol

from moorage.model.pod import Pod

ANY_PLUGIN = ""
"""Stands for a rejection that no plugin made, such as an extender's. Any change may lift it."""


class QueueName(Enum):
    NEW = "new"
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    IN_FLIGHT = "in flight"
    GONE = "gone"


class Need(Protocol):
    """Something that must hold for a try to succeed. Equal needs are checked once for all."""

    def __hash__(self) -> int: ...

    @property
    def asks_plugins(self) -> bool:
        """If so, the end of any pod may meet it, whatever the hints say."""

    def is_met(self, pod: Pod) -> bool: ...


@dataclass(frozen=True, slots=True)
class Retry:
    """When to try a pod again: once one of these plugins' triggers fires.

    With no plugin named, the attempt ended in an error, and only a back-off is served.
    """

    unschedulable_plugins: Set[str] = frozenset()
    pending_plugins: Set[str] = frozenset()
    ignore_rollbacks: bool = False
    """Set after a rollback of its own, or two such pods would wake each other for ever."""
    full_backoff: bool = False
    """The pod serves its whole back-off, even if nothing else is waiting."""
    at_once: bool = False
    """Another node may fit already, and no event would say so."""
    asleep: bool = False
    """Only `activate` wakes the pod: its group is tried as a whole."""
    about: Sequence[Pod] = ()
    """The pods that hints are asked about, if this one stands watch for others."""
    lacks: Mapping[str, Set[str]] = field(default_factory=dict)
    """For each plugin that only found resources short, those resources."""
    room: Need | None = None
    """Until it is met, neither the end of other pods nor the passing of time is worth a try."""

    @property
    def plugins(self) -> Set[str]:
        return self.unschedulable_plugins | self.pending_plugins


ERROR = Retry()
ASLEEP = Retry(asleep=True)


@dataclass(eq=False, slots=True)
class Entry:
    pod: Pod
    profile: str
    queued_at: float
    first_queued_at: float
    sequence: int = field(default_factory=itertools.count().__next__)
    queue: QueueName = QueueName.NEW
    retry: Retry = ERROR
    message: str = ""
    reasons: Sequence[str] = ()
    """The message's causes, without the number of nodes for each."""
    remark: str = ""
    """What a plugin adds to the message."""
    admitted_at: float | None = None
    """When it first became active, which leaves out its time behind gates."""
    attempts: int = 0
    rejections: int = 0
    errors_in_a_row: int = 0
    backoff_until: float = 0
    preempting: bool = False
    """While its victims are being evicted, a retry would pick more."""
    activated: bool = False
    woken_for_room: bool = False
    """It was let out because there was room, which others may take first."""
    burst_start: float = 0
    burst_attempts: int = 0

    @property
    def full_message(self) -> str:
        return f"{self.message} {self.remark}" if self.message and self.remark else self.message


def seniority(entry: Entry) -> tuple[float, int]:
    """Puts first the entry that has waited longest."""
    return entry.queued_at, entry.sequence
