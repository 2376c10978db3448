"""The plugins' `start` and `stop` hooks, and the tasks that they spawn."""

import logging
from collections import Counter
from collections.abc import Iterator, Set
from functools import partial

from moorage.model.errors import PLUGIN_FAULTS, is_being_cancelled
from moorage.plugin.retry import backoff
from moorage.plugin.validation import idle_namesakes
from moorage.runtime.background import Background, Job, Work
from moorage.runtime.profile.calls import Call
from moorage.runtime.profile.faults import (
    PluginError,
    describe_with_line,
    failed_to_start,
    log_fault,
)
from moorage.runtime.profile.profile import Profile, Profiles

log = logging.getLogger("moorage")

_STOP_SECONDS = 5
_FIRST_BACKOFF_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 60


class Lifecycle:
    def __init__(self, profiles: Profiles, background: Background) -> None:
        self.starting = ""
        """The plugin whose `start` is being awaited."""
        self.restarts: Counter[tuple[str, ...]] = Counter()
        """By `(plugin,)`, how often its tasks have failed."""
        self._profiles = profiles
        self._background = background
        self._started = False
        self._stops: list[tuple[str, Call]] = []

    @property
    def is_due(self) -> bool:
        """Whether there are hooks to run before the first decision."""
        return not self._started and any(
            profile.hooks.start or profile.hooks.stop for profile in self._profiles.values()
        )

    @property
    def has_stops(self) -> bool:
        return bool(self._stops)

    def notes(self) -> Iterator[str]:
        """Before leading: the plugins that seem to count on something that is not awaited."""
        for profile in self._profiles.values():
            for name, plugin in profile.plugins.items():
                for hook in idle_namesakes(type(plugin)):
                    yield f'{hook} of plugin "{name}" lacks @hookimpl, so it never runs'
            deciding = (*profile.hooks.pre_filter, *profile.hooks.filter, *profile.hooks.score)
            for name in sorted(dict(deciding).keys() - dict(profile.hooks.start).keys()):
                if self._background.has_deferred(name):
                    yield (
                        f'no decision waits for the background task of plugin "{name}"; if it '
                        "fetches what the hooks read, fetch that first in a start hook"
                    )

    async def start(self) -> None:
        """Start each plugin in turn, once. Raises InputError."""
        if not self.is_due:
            return
        for profile in self._profiles.values():
            starts, stops = dict(profile.hooks.start), dict(profile.hooks.stop)
            for name in profile.plugins:
                if name in starts:
                    await self._start(profile, name, starts[name])
                if name in stops:
                    self._stops.append((name, stops[name]))
        self._started = True

    async def stop(self) -> None:
        """Stop those that have started, the last first."""
        while self._stops:
            name, call = self._stops.pop()
            try:
                await self._background.run_hook(call, _STOP_SECONDS)
            except TimeoutError:
                log.error('Plugin "%s" did not stop within %d seconds', name, _STOP_SECONDS)
            except PluginError as error:
                log_fault("Stopping", error, error)

    def spawn(self, work: Work, plugin: str, acts_for: Set[str]) -> None:
        if not callable(work):
            raise TypeError("spawn takes the async function itself: spawn(self.poll), with no ()")
        kept_alive = partial(self._keep_alive, work, plugin)
        # On a standby too, or it would take over with what `start` fetched long ago.
        self._background.spawn(kept_alive, Job(plugin), on_standby=self.starting in acts_for)

    async def _start(self, profile: Profile, name: str, call: Call) -> None:
        limit = profile.plugins[name].start_timeout
        self.starting = name
        try:
            await self._background.run_hook(call, limit)
        except TimeoutError:
            why = f"start timed out after {limit:g}s. If it needs longer, set its start_timeout."
            if self._background.has_deferred(name):
                why += " If it waits for a task, spawn that in start, not in __init__."
            raise failed_to_start(profile.name, name, why) from None
        except PluginError as error:
            raise failed_to_start(profile.name, name, describe_with_line(error.cause)) from error
        finally:
            self.starting = ""

    async def _keep_alive(self, work: Work, plugin: str) -> None:
        background, failures = self._background, 0
        while True:
            began = background.now()
            try:
                await work()
                return
            except PLUGIN_FAULTS:
                if is_being_cancelled():
                    raise
                ran_well = background.now() - began > _LONGEST_BACKOFF_SECONDS
                failures = 1 if ran_well else failures + 1
                pause = backoff(failures, _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
                self.restarts[plugin,] += 1
                log.exception('A background task of plugin "%s" failed, and will restart', plugin)
            await background.sleep(pause)
