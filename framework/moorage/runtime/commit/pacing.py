"""How far cycles may run ahead of the API server, and for how long without a turn of the loop."""

from collections.abc import Callable

# Cycles pause at this many unanswered Bindings, so that an urgent pod never queues behind
# thousands, and a decision is still fresh when it is written.
_PAUSE_AT = 96
# They resume only at this many, because cycles that run back to back find the CPU's caches warm.
_RESUME_AT = 48
# With this many to work on, the server's replies can wait a little longer.
_BUSY_AT = 24
_SLICE_SECONDS = 0.004
_BUSY_SLICE_SECONDS = 0.02


class Pacing:
    def __init__(self, on_resume: Callable[[], None]) -> None:
        self._on_resume = on_resume
        self._unanswered = 0
        self.paused = False

    @property
    def slice_seconds(self) -> float:
        return _BUSY_SLICE_SECONDS if self._unanswered >= _BUSY_AT else _SLICE_SECONDS

    def sent(self) -> None:
        self._unanswered += 1
        self.paused |= self._unanswered >= _PAUSE_AT

    def answered(self) -> None:
        self._unanswered -= 1
        if self._unanswered == _RESUME_AT:
            self.paused = False
            self._on_resume()
