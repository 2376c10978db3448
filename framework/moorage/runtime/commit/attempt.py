"""One try at placing one pod."""

from __future__ import annotations

import asyncio
import time
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from moorage.backend.clock import Timer
from moorage.model.pod import Pod
from moorage.queue.entry import Entry
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.failure import Failure


class Phase(Enum):
    DECIDING = auto()
    RESERVING = auto()  # Assumed, and in its Reserve and Permit hooks.
    WAITING = auto()  # At Permit: holds room, and can be rolled back at once.
    REJECTED = auto()  # Was waiting, and is rolled back before the next cycle.
    PERMITTED = auto()  # Its binding cycle is about to start.
    PRE_BIND = auto()  # May be cut short.
    BINDING = auto()  # The request may have taken effect: only its reply or the watch ends this.
    SKIPPED_BIND = auto()  # Holds room for someone else to bind it.
    DONE = auto()


class Siblings(Protocol):
    """The group with which an attempt's pod has to start."""

    @property
    def plugin(self) -> str: ...

    def arrived(self, attempt: Attempt) -> None:
        """The attempt waits at Permit until `Attempts.admit`."""

    def failed(self, attempt: Attempt, failure: Failure) -> Failure:
        """The attempt has been rolled back. Returns the failure to report."""


@dataclass(eq=False, slots=True)
class Attempt:
    """Only `Attempts` changes one."""

    entry: Entry
    cycle: Cycle
    siblings: Siblings | None = None
    start: int = field(default_factory=time.time_ns)
    phase: Phase = Phase.DECIDING
    node_name: str = ""
    waits: dict[str, Timer | None] = field(default_factory=dict)
    """By plugin, the Permit waits that are not over. A wait for siblings has no timer."""
    task: asyncio.Task[None] | None = None
    abort: Failure | None = None
    """Why it must end as soon as that is safe."""

    @property
    def pod(self) -> Pod:
        return self.cycle.pod
