"""What the stand-ins have yet to do, now or at a moment of the virtual clock."""

from collections import OrderedDict
from collections.abc import Callable

from moorage.backend.clock import Clock

Action = Callable[[], object]


class _Item:
    __slots__ = ("_action", "_left", "_timer")

    def __init__(self, action: Action, left: set["_Item"], clock: Clock, seconds: float) -> None:
        self._action, self._left = action, left
        self._timer = clock.call_later(seconds, self._run)
        left.add(self)

    def cancel(self) -> None:
        self._left.discard(self)
        self._timer.cancel()

    def _run(self) -> None:
        self.cancel()  # The timer lets go of it, so that no collector has to.
        self._action()


class Agenda:
    """True while anything is left. The scheduler's own timers are not on it."""

    def __init__(self, clock: Clock) -> None:
        self.now = clock.now
        self._clock = clock
        self._left: set[_Item] = set()
        self._soon: OrderedDict[Action, None] = OrderedDict()
        self._armed = False

    def __bool__(self) -> bool:
        return self._armed or bool(self._left)

    def at(self, moment: float, action: Action) -> Action:
        """Returns the function that calls it off."""
        return _Item(action, self._left, self._clock, moment - self.now()).cancel

    def soon(self, action: Action) -> None:
        """Before the next scheduling cycle, and once however often it is asked for."""
        self._soon[action] = None
        if not self._armed:
            self._armed = True
            self._clock.call_later(0, self._ring)

    def catch_up(self) -> None:
        while self._soon:
            self._soon.popitem(last=False)[0]()

    def _ring(self) -> None:
        self.catch_up()
        self._armed = False
