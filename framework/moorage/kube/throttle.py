"""The optional client-side rate limit."""

import asyncio
import time


class Throttle:
    """A token bucket that serves callers in order of arrival. A `qps` of 0 or less is no limit."""

    def __init__(self, qps: float, burst: int) -> None:
        self._qps = qps
        self._burst = self._tokens = float(max(burst, 1))
        self._counted_at = time.monotonic()

    def reserve(self) -> float:
        """Take a token, and return the seconds until it may be used."""
        if self._qps <= 0:
            return 0
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._qps) - 1
        self._counted_at = now
        return max(0, -self._tokens / self._qps)

    async def wait(self) -> None:
        if seconds := self.reserve():
            await asyncio.sleep(seconds)
