"""What the stand-ins have yet to do, now or at a moment of the virtual clock."""

from collections import OrderedDict
from collections.abc import Callable

from moorage.backend.clock import Clock

Action = Callable[[], object]


class Agenda:
    """True while anything is left. The scheduler's own timers are not on it."""

    def __init__(self, clock: Clock) -> None:
        self.now = clock.now
        self._clock = clock
        self._left: set[Action] = set()
        self._soon: OrderedDict[Action, None] = OrderedDict()
        self._armed = False

    def __bool__(self) -> bool:
        return bool(self._left)

    def at(self, moment: float, action: Action) -> Action:
        """Returns the function that calls it off."""

        def run() -> None:
            self._left.discard(run)
            action()

        def cancel() -> None:
            self._left.discard(run)
            timer.cancel()

        timer = self._clock.call_later(moment - self.now(), run)
        self._left.add(run)
        return cancel

    def soon(self, action: Action) -> None:
        """Before the next scheduling cycle, and once however often it is asked for."""
        self._soon[action] = None
        if not self._armed:
            self._armed = True
            self.at(self.now(), self._ring)

    def catch_up(self) -> None:
        while self._soon:
            self._soon.popitem(last=False)[0]()

    def _ring(self) -> None:
        self.catch_up()
        self._armed = False
