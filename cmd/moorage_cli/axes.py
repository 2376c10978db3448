"""Axes with round ticks, and step lines on them. Labels are HTML, so that they never shrink."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from moorage.offline.simulate.job_figures import Series
from moorage_cli.figures import duration
from moorage_cli.markup import text

_WIDTH, _HEIGHT = 600, 400
_MOST_STEPS = 6
_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_ROUND_TIMES = (
    *(count * unit for unit in (1, _MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * _HOUR for count in (1, 2, 3, 6, 12)),
    *(count * _DAY for count in (1, 2, 7, 14)),
)


class Axis(NamedTuple):
    """From 0 to `end`."""

    end: float
    ticks: dict[float, str]

    def share(self, value: float) -> float:
        return min(value / self.end, 1)

    def labels(self, side: str) -> str:
        spans = (
            f'<span style="--at:{self.share(value):.2%}">{label}</span>'
            for value, label in self.ticks.items()
        )
        return f'<div class="{side}">{"".join(spans)}</div>'


PERCENT = Axis(1, {n / 4: f"{n * 25}%" for n in range(5)})


def time_axis(end: float) -> Axis:
    steps = itertools.chain(_ROUND_TIMES, (n * 10 * _DAY for n in _round_numbers() if n > 2))
    return _axis(end, steps, duration)


def count_axis(end: float) -> Axis:
    return _axis(end, _round_numbers(), "{:,}".format)


def line(series: Series, x: Axis, y: Axis, style: str) -> str:
    """A step line that visits each column's extremes, so that no peak is lost."""
    columns = defaultdict(list)
    for moment, value in series:
        columns[round(x.share(moment) * _WIDTH)].append(_up(y, value))
    moves = "".join(f"H{at}V{min(ys)}V{ys[-1]}" for at, ys in columns.items())
    return f'<path class="line {style}" d="M0 {_up(y, series[0][1])}{moves}"/>'


def stack(layers: Iterable[tuple[Series, str]], x: Axis, y: Axis) -> str:
    """Areas on top of one another. A column has the mean of its time, so areas are true."""
    tops, paths = [0.0] * _WIDTH, []
    for series, style in layers:
        tops = [top + mean for top, mean in zip(tops, _means(series, x), strict=True)]
        moves = "".join(f"V{_up(y, top)}h1" for top in tops)
        paths.append(f'<path class="area {style}" d="M0 {_HEIGHT}{moves}V{_HEIGHT}z"/>')
    return "".join(reversed(paths))


def chart(paths: str, x: Axis, y: Axis, caption: str, label: str) -> str:
    grid = "".join(f"M0 {_up(y, value)}H{_WIDTH}" for value in y.ticks)
    grid += "".join(f"M{x.share(value) * _WIDTH:.1f} 0V{_HEIGHT}" for value in x.ticks)
    return (
        f'<div class="chart">{y.labels("y")}'
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none" role="img" '
        f'aria-label="{text(label)}, by {caption}"><path class="line grid" d="{grid}"/>{paths}'
        f"</svg>{x.labels('x')}<p>{caption}</p></div>\n"
    )


def _round_numbers() -> Iterable[int]:
    return (digit * 10**power for power in itertools.count() for digit in (1, 2, 5))


def _axis(end: float, steps: Iterable[int], label: Callable[[int], str]) -> Axis:
    end = end or 1
    step = next(step for step in steps if end <= step * _MOST_STEPS)
    return Axis(end, {n * step: label(n * step) for n in range(math.floor(end / step) + 1)})


def _up(y: Axis, value: float) -> int:
    return round((1 - y.share(value)) * _HEIGHT)


def _means(series: Series, x: Axis) -> list[float]:
    means = [0.0] * (_WIDTH + 1)
    for (since, value), (until, _) in itertools.pairwise(series):
        left, right = x.share(since) * _WIDTH, x.share(until) * _WIDTH
        for column in range(int(left), int(right) + 1):
            means[column] += value * (min(right, column + 1) - max(left, column))
    return means[:_WIDTH]
