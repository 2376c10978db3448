"""The report's charts. The runs of a comparison share their axes and colours."""

from collections import defaultdict
from collections.abc import Mapping
from math import inf

from moorage.offline.simulate.job_figures import Series, Tally, series_of
from moorage.offline.simulate.jobs import in_units
from moorage.offline.simulate.outcome import Outcome
from moorage.offline.simulate.usage import share
from moorage_cli.axes import PERCENT, Axis, chart, count_axis, line, stack, time_axis
from moorage_cli.figures import size_class, time_taken
from moorage_cli.markup import colour, legend, text

_MOST_TEAMS = 7
_TIME = "simulated time"


class Charts:
    def __init__(self, outcomes: Mapping[str, Outcome]) -> None:
        self._outcomes, runs = outcomes, outcomes.values()
        self._time = time_axis(max(run.usage.seconds for run in runs))
        self._room = count_axis(max(n for run in runs for _, n in _main(run, "allocatable")))
        self._queue = count_axis(max(run.jobs.depth("pods")["peak"] for run in runs))
        work: dict[str, float] = defaultdict(float)
        for run in runs:
            for name, tally in run.jobs.by_namespace.items():
                work[name] += tally.useful + sum(tally.lost.values())
        busy = sorted((name for name in work if work[name]), key=lambda name: -work[name])
        self._teams = {name: colour(n) for n, name in enumerate(busy[:_MOST_TEAMS])}

    def utilisation(self, run: Outcome) -> str:
        """A backlog takes no time, so there the order of placement stands for it."""
        usage = run.usage
        if run.replay and usage.seconds:
            x, caption, samples = self._time, _TIME, [(s.seconds, s) for s in usage.moments]
        else:
            samples = [(sample.placed, sample) for sample in usage.samples]
            x, caption = count_axis(samples[-1][0]), "pods placed"
            samples.append((x.end, usage.samples[-1]))
        paths = "".join(
            line(
                [(at, share(s.requested[index], s.allocatable[index])) for at, s in samples],
                x,
                PERCENT,
                colour(index),
            )
            for index in range(len(usage.resources))
        )
        keys = legend((name, colour(index)) for index, name in enumerate(usage.resources))
        return keys + chart(paths, x, PERCENT, caption, "Requested share of each resource")

    def teams(self, run: Outcome) -> str:
        main, now = run.usage.main, run.usage.seconds
        stays = defaultdict(list)
        for life in run.placements:
            if not life.holds and (amount := in_units(main, life.pod.requests.get(main, 0))):
                since = life.bound or 0
                style = self._teams.get(life.pod.namespace, "others")
                stays[style].append(((since, since + life.seconds_on_node(now)), amount))
        named = [*self._teams.items(), ("other namespaces", "others")]
        layers = [(name, style, series_of(stays[style])) for name, style in named if stays[style]]
        if any(amount for _, amount in _main(run, "held")):
            layers.append(("only held", "held", _main(run, "held")))
        x, y = self._time, self._room
        paths = stack(((series, style) for _, style, series in layers), x, y)
        paths += line(_main(run, "allocatable"), x, y, "limit")
        keys = legend([*((name, style) for name, style, _ in layers), ("allocatable", "limit")])
        return keys + chart(paths, x, y, _TIME, f"{main} requested by each namespace")

    def queue(self, run: Outcome) -> str:
        styles, x, y = {"pods": colour(2), "jobs": colour(0)}, self._time, self._queue
        paths = ""
        for of, style in styles.items():
            series = run.jobs.queue[of]
            paths += line([*series, (run.usage.seconds, series[-1][1])], x, y, style)
        return legend(styles.items()) + chart(paths, x, y, _TIME, "Jobs and pods that wait")

    def waits_by_size(self) -> str:
        runs = list(self._outcomes.values())
        tallies = [(size, t) for run in runs for size, t in run.jobs.by_size.items() if t.count]
        ends = (end for _, t in tallies for end in (t.wait.median, t.wait.p95) if end < inf)
        x = time_axis(max(ends, default=0))
        rows = (
            f"<b>{size_class(runs[0], size)}</b><div>"
            + "".join(
                _wait_bar(run, tally, x, colour(index))
                for index, run in enumerate(runs)
                if (tally := run.jobs.by_size.get(size)) and tally.count
            )
            + "</div>\n"
            for size in sorted({size for size, _ in tallies})
        )
        keys = legend((name, colour(index)) for index, name in enumerate(self._outcomes))
        return f'{keys * (len(runs) > 1)}<div class="bars">{"".join(rows)}{x.labels("x")}</div>'


def _main(run: Outcome, field: str) -> Series:
    usage = run.usage
    if usage.main not in usage.resources:
        return [(0, 0)]
    index = usage.resources.index(usage.main)
    return [(m.seconds, in_units(usage.main, getattr(m, field)[index])) for m in usage.moments]


def _wait_bar(run: Outcome, tally: Tally, x: Axis, style: str) -> str:
    wait = tally.wait
    words = f"median {time_taken(run, wait.median)}, p95 {time_taken(run, wait.p95)}"
    words += f"; {wait.never:,} of {tally.count:,} undone" if wait.never else ""
    widths = f"--median:{x.share(wait.median):.1%};--p95:{x.share(wait.p95):.1%}"
    endless = " endless" * (wait.p95 == inf)
    return f'<span>{text(words)}</span><i class="{style}{endless}" style="{widths}"></i>'
