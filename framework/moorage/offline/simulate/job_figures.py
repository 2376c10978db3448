"""Jobs taken together: waits and delays, work done and lost, and the depth of the queue."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from math import inf
from typing import NamedTuple

from moorage.model.objects import Obj
from moorage.offline.simulate.jobs import STATES, Job, Span, finite, in_units, waited_until
from moorage.offline.simulate.usage import Usage, share

Series = list[tuple[float, float]]
"""Moments in order, each with the value from then on."""

_CAUSES = {"preempted": "preempted", "lost": "nodeLost", "finished": "stopped"}


class Spread(NamedTuple):
    """Those that `never` got there rank last, so a figure that includes one is infinite."""

    mean: float
    median: float
    p95: float
    max: float
    never: int
    mean_of_rest: float | None

    @classmethod
    def of(cls, seconds: Iterable[float]) -> "Spread":
        ordered = sorted(seconds) or [0]
        rest = [each for each in ordered if each < inf]
        median, p95, most = (ordered[math.ceil(r * len(ordered)) - 1] for r in (0.5, 0.95, 1))
        mean_of_rest = round(sum(rest) / len(rest), 3) if rest else None
        never = len(ordered) - len(rest)
        return cls(sum(ordered) / len(ordered), median, p95, most, never, mean_of_rest)

    def figures(self) -> dict[str, float | None]:
        return {name: finite(getattr(self, name)) for name in ("mean", "median", "p95", "max")}

    def as_json(self) -> Obj:
        return self.figures() | {"never": self.never, "meanOfRest": self.mean_of_rest}


class Tally:
    """Some jobs' figures. Work is in units of the main resource, times seconds."""

    def __init__(self, jobs: Sequence[Job], usage: Usage) -> None:
        # Those that ran from the start would only dilute the waits, unless they came to harm.
        counted = [job for job in jobs if job.is_new or job.wait == inf]
        self.count = len(counted)
        self.states = Counter(job.state for job in counted)
        self.wait = Spread.of(job.wait for job in counted)
        self.delay = Spread.of(job.delay for job in counted)
        self.useful = 0.0
        self.lost = dict.fromkeys(_CAUSES.values(), 0.0)
        main, now = usage.main, usage.seconds
        for life in (life for job in jobs for life in job.lives):
            amount, ran = in_units(main, life.pod.requests.get(main, 0)), life.seconds_on_node(now)
            if life.end and life.cut_short and life.batch:
                self.lost[_CAUSES[life.end]] += amount * (ran + life.head_start)
            else:
                self.useful += amount * ran

    def as_json(self) -> Obj:
        return {
            "count": self.count,
            **{state: self.states[state] for state in STATES},
            "waitSeconds": self.wait.as_json(),
            "delaySeconds": self.delay.as_json(),
            "usefulWork": round(self.useful, 3),
            "lostWork": {cause: round(work, 3) for cause, work in self.lost.items()},
        }


class JobFigures:
    """`by_size` is keyed by the upper bound of each class of size: 0, 1, 2, 4 and so on."""

    def __init__(self, jobs: list[Job], usage: Usage) -> None:
        self.all, self._usage = jobs, usage
        self.total = Tally(jobs, usage)
        namespaces, sizes = defaultdict(list), defaultdict(list)
        for job in jobs:
            namespaces[job.namespace].append(job)
            sizes[1 << (math.ceil(job.size) - 1).bit_length() if job.size else 0].append(job)
        self.by_namespace = {key: Tally(namespaces[key], usage) for key in sorted(namespaces)}
        self.by_size = {key: Tally(sizes[key], usage) for key in sorted(sizes)}
        lives = (life for job in jobs for life in job.lives)
        self.queue = {
            "jobs": _depth(span for job in jobs for span in job.waits),
            "pods": _depth((life.arrived, waited_until(life)) for life in lives),
        }

    @property
    def harmed(self) -> list[Job]:
        return [job for job in self.all if job.state in ("failed", "dropped")]

    def depth(self, of: str) -> dict[str, float]:
        series, seconds = self.queue[of], self._usage.seconds
        steps = pairwise([*series, (seconds, 0)])
        area = sum(depth * (until - since) for (since, depth), (until, _) in steps)
        final = series[-1][1]
        mean = round(share(area, seconds), 3) if seconds else final
        return {"final": final, "peak": max(depth for _, depth in series), "mean": mean}

    def summary(self) -> Obj:
        return {
            "mainResource": self._usage.main,
            "jobs": self.total.as_json(),
            "byNamespace": {name: tally.as_json() for name, tally in self.by_namespace.items()},
            "bySize": [{"upTo": size} | tally.as_json() for size, tally in self.by_size.items()],
            "queue": {of: self.depth(of) for of in self.queue},
        }


def series_of(spans: Iterable[tuple[Span, float]]) -> Series:
    """Over time, the sum of amounts that each last for a span."""
    steps: dict[float, float] = defaultdict(int, {0: 0})
    for (since, until), amount in spans:
        steps[since] += amount
        steps[until] -= amount
    moments = sorted(steps.keys() - {inf})
    return list(zip(moments, accumulate(steps[moment] for moment in moments), strict=True))


def _depth(spans: Iterable[Span]) -> Series:
    return series_of((span, 1) for span in spans)
