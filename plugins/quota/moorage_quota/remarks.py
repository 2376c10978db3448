"""What a waiting job's message says of its place in line, and of when it will start.

Each telling is a write for each of the job's pods, so small changes go untold.
"""

from math import inf

from moorage import Handle, format_time
from moorage_quota.forecast import UNDECLARED
from moorage_quota.line import Waiter

_EXACT_PLACES = 3


def tell_place(handle: Handle, waiter: Waiter, place: int) -> None:
    told = waiter.told_place
    if place != told and (place <= _EXACT_PLACES or not told / 2 < place < told * 2):
        waiter.told_place, waiter.told_start = place, None
        _remark(handle, waiter, f"number {place}", "")


def tell_start(handle: Handle, waiter: Waiter, moment: float) -> None:
    """A promise is made again if it is broken, or if the wait has halved."""
    start, told, now = moment if moment < UNDECLARED else inf, waiter.told_start, handle.now()
    if start and (told is None or start > told or start - now < (told - now) / 2):
        waiter.told_place, waiter.told_start = 0, start
        when = "once pods that declare no end have ended"
        if start < inf:
            when = f"by {format_time(start)} at the latest"
        _remark(handle, waiter, "first", f", has claimed room, and will start {when}")


def _remark(handle: Handle, waiter: Waiter, place: str, rest: str) -> None:
    line = f"line in {waiter.team}" if waiter.team else "line"
    for pod in waiter.pods:
        handle.set_remark(pod, f"It is {place} in {line}{rest}.")
