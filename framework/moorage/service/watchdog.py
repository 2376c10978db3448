"""Notices when the scheduler's thread stops turning, and says which plugin and pod hold it."""

import asyncio
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Self

from cachetools import TTLCache

from moorage.model.pod import Pod
from moorage.plugin.base import Plugin
from moorage.runtime import pod_at_work

log = logging.getLogger("moorage")

_PING_SECONDS = 0.25
_SLOW_SECONDS = 1
_REPEAT_SECONDS = 30
# A process that was paused wakes up in some pod's cycle, so one look proves nothing.
_LOOKS_TO_BLAME = 4


class Watchdog:
    """A context manager that watches the running event loop from another thread."""

    def __init__(self, stall_seconds: float) -> None:
        self.record: Callable[[Pod, str], bool] | None = None
        """Hears which pod the loop is stuck on, and where, until it returns True."""
        self._stall_seconds = stall_seconds
        self._suspect, self._looks, self._recorded = "", 0, False
        self._pinged_at: float | None = None  # None once the loop has answered
        self._stopped = threading.Event()
        self._named: TTLCache[str, bool] = TTLCache(100, _REPEAT_SECONDS)

    def __enter__(self) -> Self:
        watched = (asyncio.get_running_loop(), threading.get_ident())
        threading.Thread(target=self._watch, args=watched, name="watchdog", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def alive(self) -> bool:
        """False while the loop has been blocked for `stall_seconds`. Any thread may ask."""
        return self._blocked_seconds() < self._stall_seconds

    def _blocked_seconds(self) -> float:
        pinged_at = self._pinged_at
        return 0 if pinged_at is None else time.monotonic() - pinged_at

    def _answer(self) -> None:
        self._pinged_at = None

    def _watch(self, loop: asyncio.AbstractEventLoop, thread: int) -> None:
        reported_stuck = False
        while not self._stopped.wait(_PING_SECONDS):
            if self._pinged_at is None:
                self._pinged_at, reported_stuck = time.monotonic(), False
                self._suspect = ""
                loop.call_soon_threadsafe(self._answer)
                continue
            frame = sys._current_frames()[thread]  # noqa: SLF001
            if (seconds := self._blocked_seconds()) >= _SLOW_SECONDS and not reported_stuck:
                reported_stuck = not self.alive()
                self._report(frame, seconds, stuck=reported_stuck)
            if self.record and (pod := pod_at_work(frame)) and self._is_to_blame(pod):
                self._recorded = self.record(pod, _running_hook(frame) or "the scheduler")

    def _is_to_blame(self, pod: Pod) -> bool:
        if pod.uid != self._suspect:
            self._suspect, self._looks, self._recorded = pod.uid, 0, False
        self._looks += 1
        return self._looks >= _LOOKS_TO_BLAME and not (self._recorded or self.alive())

    def _report(self, frame: FrameType, seconds: float, *, stuck: bool) -> None:
        culprit = _running_hook(frame)
        if stuck:
            stack = "".join(traceback.format_stack(frame, limit=12)).rstrip()
            where = culprit or "the scheduler"
            log.error("Stuck for %.0f s in %s; no longer live:\n%s", seconds, where, stack)
        elif culprit and culprit not in self._named:
            self._named[culprit] = True
            log.warning("Slow %s: it has held up all scheduling for %.1f s", culprit, seconds)


def _running_hook(innermost: FrameType) -> str | None:
    """The innermost plugin on the stack, and the method through which it was entered."""
    plugin, method = None, ""
    for frame, _ in traceback.walk_stack(innermost):
        owner = frame.f_locals.get("self")
        if isinstance(owner, Plugin) and (plugin is None or owner is plugin):
            plugin, method = owner, frame.f_code.co_name
    return None if plugin is None else f"plugin {plugin.name} ({method})"
