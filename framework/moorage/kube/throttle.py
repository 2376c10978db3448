"""The optional client-side rate limit."""

from moorage.backend.clock import Clock, sleep


class Throttle:
    """A token bucket that serves callers in order of arrival. A `qps` of 0 or less is no limit."""

    def __init__(self, qps: float, burst: int, clock: Clock) -> None:
        self._clock = clock
        self._qps = qps
        self._burst = self._tokens = float(max(burst, 1))
        self._counted_at = clock.now()

    async def wait(self) -> None:
        if self._qps <= 0:
            return
        now = self._clock.now()
        earned = max(now - self._counted_at, 0) * self._qps  # The clock may have been set back.
        self._tokens = min(self._burst, self._tokens + earned) - 1
        self._counted_at = now
        if self._tokens < 0:
            await sleep(self._clock, -self._tokens / self._qps)
