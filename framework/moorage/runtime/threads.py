"""The threads behind `asyncio.to_thread`, once a hook with a time limit may use it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Thread
from typing import Any, TypeVar
from weakref import WeakSet

T = TypeVar("T")

_loops: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


class _DaemonThreads(ThreadPoolExecutor):
    """A thread cannot be cancelled. In asyncio's small pool, calls that were given up would keep
    others from starting, and the process from ending."""

    def submit(self, call: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = Future[T]()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        Thread(target=run, daemon=True).start()
        return future


def use_daemon_threads() -> None:
    loop = asyncio.get_running_loop()
    if loop not in _loops:
        _loops.add(loop)
        loop.set_default_executor(_DaemonThreads())
