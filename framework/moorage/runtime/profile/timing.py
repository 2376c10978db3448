"""Timing each hook, for the attempts that telemetry samples."""

import inspect
import time
from collections.abc import Awaitable
from typing import Any, Protocol

from moorage.model.status import Code, Status
from moorage.runtime.profile.calls import Call
from moorage.table.rejections import Rejections
from moorage.telemetry.observer import Timing


class _Timed(Protocol):
    timings: list[Timing] | None


def timed(point: str, plugin: str, call: Call) -> Call:
    """`call`, noted in the `timings` of its first argument."""

    def note(timings: list[Timing], start: int, result: object) -> None:
        status = result.code.value if isinstance(result, Status) else "Success"
        if isinstance(result, Rejections) and result.mask is not None and result.mask.all():
            status = Code.UNSCHEDULABLE.value
        timings.append(Timing(point, plugin, status, start, time.time_ns()))

    async def finish(timings: list[Timing], start: int, pending: Awaitable[Any]) -> Any:
        result: Any = Status.error()
        try:
            result = await pending
            return result
        finally:
            note(timings, start, result)

    def run(cycle: _Timed, *args: Any) -> Any:
        timings, start = cycle.timings, time.time_ns()
        if timings is None:
            return call(cycle, *args)
        cycle.timings = None  # The hooks that this one runs are part of its time.
        try:
            result = call(cycle, *args)
        except Exception:
            note(timings, start, Status.error())
            raise
        finally:
            cycle.timings = timings
        if inspect.iscoroutine(result):
            return finish(timings, start, result)
        note(timings, start, result)
        return result

    return run
