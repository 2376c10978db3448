"""An event loop on which the harness's plain methods await a plugin's hooks."""

import asyncio
import weakref
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from moorage.runtime import Scheduler


class SideLoop:
    """It lasts as long as its owner, since a session that `start` opens belongs to its loop."""

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        loop = asyncio.new_event_loop()
        weakref.finalize(self, loop.close)
        return loop

    def run(self, hooks: Awaitable[None], scheduler: Scheduler) -> None:
        async def leaving_no_task() -> None:
            try:
                await hooks
            finally:
                await scheduler.background.leave_loop()

        # On a thread, because an async test's own loop is running on this one.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self._loop.run_until_complete, leaving_no_task()).result()
