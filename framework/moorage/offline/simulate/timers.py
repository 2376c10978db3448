"""Which of the plugins' timers a replay runs on to, once nothing else is left to happen."""

from collections.abc import Iterator
from math import inf

from moorage.runtime import Scheduler

# A plugin that polls always has a timer set. These allow a weekly window, or a day of minutes.
_LONGEST_SECONDS = 8 * 24 * 3600
_MOST_TIMERS = 1500


class PluginTimers:
    """Any timer that was set when the scheduler came to rest may free a pod. Of those set later,
    only the timers of a plugin that keeps a pod pending are worth waiting for."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._fewest_pending: float = inf
        self._limit = self._latest_set = 0.0
        self._left = 0

    def next_moment(self) -> float | None:
        """The limits start afresh only when fewer pods are pending than ever, so a replay ends."""
        background, pending = self._scheduler.background, len(self._scheduler.queue.entries)
        timers = background.plugin_timers()
        if not pending:
            return None
        if pending < self._fewest_pending:
            self._fewest_pending, self._left = pending, _MOST_TIMERS
            self._limit = background.now() + _LONGEST_SECONDS
            self._latest_set = max((due for due, _ in timers if due <= self._limit), default=0)
        if not self._left:
            return None
        self._left -= 1
        holders = self._holders()
        worthwhile = [due for due, plugin in timers if plugin in holders and due <= self._limit]
        if self._latest_set > background.now():
            worthwhile.append(self._latest_set)
        return min(worthwhile, default=None)

    def notes(self, *, replay: bool) -> Iterator[str]:
        owners = {plugin for _, plugin in self._scheduler.background.plugin_timers()}
        advice = "--until DURATION goes on for longer" if replay else "--replay runs on to it"
        for plugin in sorted(owners & self._holders()):
            yield f'plugin "{plugin}" keeps pods pending and still has a timer set; {advice}'

    def _holders(self) -> set[str]:
        entries = self._scheduler.queue.entries.values()
        return {plugin for entry in entries for plugin in entry.retry.plugins}
