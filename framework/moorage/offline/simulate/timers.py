"""Which of the plugins' timers a replay runs on to, once nothing else is left to happen."""

from collections.abc import Callable, Iterator
from math import inf

from moorage.runtime import Driver, Scheduler

# A plugin that polls always has a timer set. These allow a weekly window, or a day of minutes.
_LONGEST_SECONDS = 8 * 24 * 3600
_MOST_TIMERS = 1500
_MOST_TRIES = 10_000
# By then the queue has tried every pod again, even if the timer woke none.
_RETRY_SECONDS = 330


class PluginTimers:
    """Any timer that was set when the scheduler came to rest may free a pod. Of those set later,
    only the timers of a plugin that keeps a pod pending are worth waiting for."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._fewest_pending: float = inf
        self._limit = self._at_least = 0.0
        self._timers_left = self._most_tries = 0

    async def run_to_next(self, driver: Driver, goes_on: Callable[[], bool]) -> bool:
        """False if none is left that is worth it."""
        if (moment := self._next_moment()) is None:
            return False
        # Trying every pod every five minutes of a long wait would take longer than the replay.
        gap = moment - self._scheduler.background.now()
        if gap > _RETRY_SECONDS:
            self._scheduler.queue.sweep.postpone(gap - _RETRY_SECONDS)
        await driver.run_until(moment, goes_on)
        if gap > _RETRY_SECONDS:
            self._scheduler.queue.sweep.postpone(0)
        return True

    def _next_moment(self) -> float | None:
        """The limits start afresh only when fewer pods are pending than ever, so a replay ends."""
        background, entries = self._scheduler.background, self._scheduler.queue.entries.values()
        if not entries:
            return None
        now, timers = background.now(), background.plugin_timers()
        tries = sum(entry.attempts for entry in entries)
        if len(entries) < self._fewest_pending:
            self._fewest_pending, self._limit = len(entries), now + _LONGEST_SECONDS
            self._timers_left, self._most_tries = _MOST_TIMERS, tries + _MOST_TRIES
            last = max((due for due, _ in timers if due <= self._limit), default=-inf)
            self._at_least = last + _RETRY_SECONDS
        self._timers_left -= 1
        holders = self._holders() if self._timers_left > 0 and tries < self._most_tries else ()
        worthwhile = [due for due, plugin in timers if plugin in holders and due <= self._limit]
        if self._at_least > now:
            worthwhile.append(self._at_least)
        return min(worthwhile, default=None)

    def notes(self, *, replay: bool) -> Iterator[str]:
        owners = {plugin for _, plugin in self._scheduler.background.plugin_timers()}
        advice = "--until DURATION goes on for longer" if replay else "--replay runs on to it"
        for plugin in sorted(owners & self._holders()):
            yield f'plugin "{plugin}" keeps pods pending and still has a timer set; {advice}'

    def _holders(self) -> set[str]:
        entries = self._scheduler.queue.entries.values()
        return {plugin for entry in entries for plugin in entry.retry.plugins}
