"""Time per extension point, from the time per plugin."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from moorage.telemetry.observer import Timing


class PointTiming(NamedTuple):
    point: str
    status: str
    start: int
    end: int
    plugins: Sequence[Timing]


def by_point(timings: Sequence[Timing]) -> list[PointTiming]:
    """A point ends as its last plugin did, and a plugin that skipped has succeeded."""
    points = []
    for point, group in groupby(timings, attrgetter("point")):
        plugins = list(group)
        status = "Success" if plugins[-1].status == "Skip" else plugins[-1].status
        points.append(PointTiming(point, status, plugins[0].start, plugins[-1].end, plugins))
    return points
