"""Timing each hook, for the attempts that telemetry samples."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import isawaitable
from typing import Any, Protocol

from moorage.model.status import Code, Status
from moorage.plugin.specs import ASYNC_HOOKS, point_of
from moorage.runtime.profile.calls import Call
from moorage.runtime.profile.hooks import Site
from moorage.table.rejections import Rejections
from moorage.telemetry.observer import Timing, Timings

_RAISED = Status.error()


class _Timed(Protocol):
    timings: Timings | None


def timed(site: Site, call: Call) -> Call:
    """`call`, noted in the `timings` of its first argument."""
    point = point_of(site.hook)

    @contextmanager
    def noted(cycle: _Timed) -> Iterator[Callable[[Any], None]]:
        """Gives a function that takes the hook's result."""
        timings, results = cycle.timings, [_RAISED]
        if timings is None or timings.in_hook:  # A hook that another runs is part of its time.
            yield results.append
            return
        with site.observer.running(timings, point, site.plugin):
            start, timings.in_hook = time.time_ns(), True
            try:
                yield results.append
            finally:
                end, timings.in_hook = time.time_ns(), False
                timings.append(Timing(point, site.plugin, _status_of(results[-1]), start, end))

    def plain(cycle: _Timed, *args: Any) -> Any:
        with noted(cycle) as note:
            note(result := call(cycle, *args))
        return result

    async def awaited(cycle: _Timed, *args: Any) -> Any:
        with noted(cycle) as note:
            result = call(cycle, *args)
            note(result := await result if isawaitable(result) else result)
        return result

    return awaited if site.hook in ASYNC_HOOKS else plain


def _status_of(result: object) -> str:
    if isinstance(result, Rejections) and result.mask is not None and result.mask.all():
        return Code.UNSCHEDULABLE.value
    return result.code.value if isinstance(result, Status) else "Success"
