"""Telling autoscalers and the next leader of the room that a waiting pod holds."""

from collections.abc import Mapping

from moorage.queue.entry import QueueName
from moorage.runtime.background import Background
from moorage.runtime.commit.attempt import Attempt, Phase
from moorage.runtime.commit.reporting import Reporter

_LOOK_SECONDS = 0.5
_BEFORE_BINDING = (Phase.WAITING, Phase.PERMITTED, Phase.PRE_BIND)


class LongWaits:
    """Writes `nominatedNodeName` on a pod that two looks in a row find at Permit or in PreBind.

    A failed attempt's status clears it.
    """

    def __init__(
        self, assumed: Mapping[str, Attempt], reporter: Reporter, background: Background
    ) -> None:
        self._assumed = assumed
        self._reporter = reporter
        self._background = background
        self._seen: set[Attempt] = set()
        self._will_look = False

    def look_soon(self) -> None:
        if not self._will_look:
            self._will_look = True
            self._background.call_later(_LOOK_SECONDS, self._look)

    def _look(self) -> None:
        self._will_look = False
        waiting = [
            attempt
            for attempt in self._assumed.values()
            if attempt.phase in _BEFORE_BINDING and attempt.entry.queue is QueueName.IN_FLIGHT
        ]
        new = set(waiting) - self._seen
        self._seen = set(waiting)
        # A group whose members are still arriving is not waiting, however large it is.
        growing = {attempt.siblings for attempt in new if attempt.siblings}
        for attempt in waiting:
            if attempt not in new and attempt.siblings not in growing:
                self._reporter.nominated(attempt.entry.pod, attempt.node_name)
        if new:
            self.look_soon()
