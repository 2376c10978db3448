"""A simulation's figures in words, for the terminal and the report alike."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import inf
from typing import Any

from moorage.model.quantity import format_quantity
from moorage.offline.simulate.job_figures import JobFigures, Spread, Tally
from moorage.offline.simulate.jobs import STATES, in_units
from moorage.offline.simulate.outcome import Outcome
from moorage.offline.simulate.usage import share
from moorage.wording import counted, some_of

Table = tuple[list[str], list[list[str]]]
"""Headers, and rows."""
_Rows = Iterator[tuple[str, tuple[str, bool]]]
"""A label, its figure, and whether that is worth a row."""

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def duration(seconds: float) -> str:
    """In the two largest units, such as `2h5m`."""
    if seconds < 60:
        return f"{seconds:.3g}s"
    left = round(seconds)
    parts: list[str] = []
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])


def amount(resource: str, value: int) -> str:
    """A quantity that is short to read: large numbers of bytes are rounded to whole Mi or Gi."""
    unit = next((size for size in (2**30, 2**20) if value >= 100 * size), 1)
    return format_quantity(resource, value if resource == "cpu" else round(value / unit) * unit)


def unit_of(outcome: Outcome) -> str:
    return "cpu" if outcome.usage.main == "cpu" else "GPU"


def size_class(outcome: Outcome, most: int) -> str:
    unit = unit_of(outcome)
    if unit == "cpu":
        return f"up to {most:,} cpu" if most else "no cpu"
    if most <= 2:
        return counted(most, unit) if most else "no GPU"
    return f"{most // 2 + 1:,}-{most:,} GPUs"


def never(outcome: Outcome) -> str:
    return "not yet" if outcome.interrupted else "never"


def time_taken(outcome: Outcome, seconds: float) -> str:
    return duration(seconds) if seconds < inf else never(outcome)


def headline(outcome: Outcome) -> str:
    pods, nodes = counted(len(outcome.bound), "pod"), counted(outcome.usage.node_count, "node")
    evicted = f", {len(outcome.preempted):,} preempted" if outcome.preempted else ""
    line = f"{pods} bound, {len(outcome.pending):,} pending{evicted}, in a cluster of {nodes}."
    for state in ("failed", "dropped"):
        if count := outcome.jobs.total.states[state]:
            line += f" {counted(count, 'job')} {state}."
    if lost := sum(outcome.jobs.total.lost.values()):
        line += f" {_hours(lost)} {unit_of(outcome)}-hours of work lost."
    if outcome.failures:
        line += f" {_failed(outcome)}."
    if outcome.interrupted:
        return f"Interrupted at {duration(outcome.usage.seconds)} of simulated time. So far: {line}"
    return line


def _failed(outcome: Outcome) -> str:
    plugins = {each.first.plugin for each in outcome.failures}
    times = counted(sum(each.count for each in outcome.failures), "time")
    return f"Plugin{'s' * (len(plugins) > 1)} {some_of(plugins)} failed {times}"


def caveats(outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    """Why a column's good figures are not to be taken at face value."""
    whole = [outcome.jobs.total for outcome in outcomes.values() if not outcome.interrupted]
    fewest = min((total.wait.never for total in whole), default=0)
    least_lost = min((sum(total.lost.values()) for total in whole), default=0)
    for name, outcome in outcomes.items():
        if outcome.failures:
            yield f"{_failed(outcome)} in {name}, so its figures may not be what was meant."
        if outcome.interrupted:
            yield f"{name} was interrupted, so its figures cover only a part of the run."
            continue
        if outcome.replay and (more := outcome.jobs.total.wait.never - fewest):
            yield (
                f"{name} leaves {counted(more, 'more job')} undone than the best here, "
                "so its queue, utilisation and simulated time are those of less work."
            )
        if outcome.replay and (extra := sum(outcome.jobs.total.lost.values()) - least_lost) >= 1:
            yield (
                f"{name} throws away {_hours(extra)} more {unit_of(outcome)}-hours of work than "
                "the best here, and its utilisation counts them."
            )


def side_by_side(outcomes: Mapping[str, Outcome]) -> dict[str, list[list[str]]]:
    """By subject, rows of a label and then a figure for each outcome."""
    runs = list(outcomes.values())
    placed = {(life.pod.key, life.pod.node_name) for life in runs[0].bound}
    rows = [
        ["Pods bound", *(f"{len(run.bound):,}" for run in runs)],
        ["Pods pending", *(f"{len(run.pending):,}" for run in runs)],
        ["Pods preempted", *(f"{len(run.preempted):,}" for run in runs)],
    ]
    if len(runs) > 1:
        moved = (sum((x.pod.key, x.pod.node_name) not in placed for x in r.bound) for r in runs[1:])
        rows.append(["Placed differently", "-", *(f"{count:,}" for count in moved)])
    return {"Work": rows + _rows(runs, _job_rows), "Cluster": _rows(runs, _cluster_rows)}


def figures(run: Outcome) -> list[list[str]]:
    return _rows([run], _job_rows) + _rows([run], _cluster_rows)


def _rows(runs: list[Outcome], rows_of: Callable[[Outcome], _Rows]) -> list[list[str]]:
    """A row that only says that something did not happen is left out, if no run has it."""
    columns = [dict(rows_of(run)) for run in runs]
    labels = dict.fromkeys(label for column in columns for label in column)
    cells = {label: [column.get(label, ("-", False)) for column in columns] for label in labels}
    return [
        [label, *(text for text, _ in row)]
        for label, row in cells.items()
        if any(matters for _, matters in row)
    ]


def breakdowns(outcomes: Mapping[str, Outcome]) -> Iterator[Table]:
    """A replay's jobs by namespace and by size, with a row for each run in each."""
    first = next(iter(outcomes.values()))
    if first.replay:
        yield _breakdown(outcomes, "Namespace", lambda jobs: jobs.by_namespace, str)
        yield _breakdown(outcomes, "Size", lambda jobs: jobs.by_size, partial(size_class, first))


def harmed_jobs(outcome: Outcome) -> list[tuple[str, str, str]]:
    return [(job.id.key, job.state, job.message or "") for job in outcome.jobs.harmed]


def _job_rows(run: Outcome) -> _Rows:
    total, unit = run.jobs.total, unit_of(run)
    for state in STATES:
        count = total.states[state]
        matters = bool(count) and (run.replay or state in ("failed", "dropped"))
        yield f"Jobs {state}", (f"{count:,} of {total.count:,}", matters)
    causes = {"preempted": "to preemption", "nodeLost": "with nodes", "stopped": "in stopped pods"}
    for cause, work in total.lost.items():
        matters = bool(work) or (cause == "preempted" and run.replay and bool(run.preempted))
        yield f"{unit}-hours lost {causes[cause]}", (_hours(work), matters)
    if not run.replay:
        return
    for name, spread in (("wait", total.wait), ("delay", total.delay)):
        yield f"Job {name}, mean", (_mean(run, spread), True)
        for rank in ("median", "p95", "max"):
            yield f"Job {name}, {rank}", (time_taken(run, getattr(spread, rank)), True)
    for of in run.jobs.queue:
        depth = run.jobs.depth(of)
        yield f"{of.title()} in the queue, mean", (f"{depth['mean']:,.1f}", bool(depth["peak"]))
        yield f"{of.title()} in the queue, peak", (f"{depth['peak']:,}", bool(depth["peak"]))


def _cluster_rows(run: Outcome) -> _Rows:
    usage, when = run.usage, " when busiest" if run.replay else ""
    in_use = sum(node.requested["pods"] > 0 for node in usage.nodes)
    yield f"Nodes in use{when}", (f"{in_use:,} of {len(usage.nodes):,}", True)
    moment, suffix = ("mean", ", mean") if run.replay else ("final", "")
    for name, shares in usage.utilisation.items():
        held = usage.held[name][moment]
        yield f"{name} utilisation{suffix}", (f"{shares[moment]:.1%}", True)
        yield f"{name} used{suffix}", (f"{usage.used[name][moment]:.1%}", bool(held))
        yield f"{name} only held{suffix}", (f"{held:.1%}", bool(held))
        if run.replay and name == usage.main:
            total = run.jobs.total
            useful = share(total.useful, in_units(name, usage.offered[name]))
            yield f"{name} in useful work, mean", (f"{useful:.1%}", any(total.lost.values()))
        yield f"{name} utilisation, peak", (f"{shares['peak']:.1%}", run.replay)
    for name, gpus in usage.gpus.items():
        yield f"{name} free{when}", (f"{gpus.free:,} of {gpus.total:,}", True)
        yield f"{name} stranded{when}", (f"{gpus.stranded:,}", True)
    yield "Simulated time", (duration(usage.seconds), run.replay or bool(usage.seconds))


def _breakdown(
    outcomes: Mapping[str, Outcome],
    title: str,
    tallies: Callable[[JobFigures], Mapping[Any, Tally]],
    label: Callable[[Any], str],
) -> Table:
    """Without rows if there is only one class, whose figures are the totals."""
    several, unit = len(outcomes) > 1, unit_of(next(iter(outcomes.values())))
    headers = [title, *["Config"] * several, "Jobs", "Undone", "Wait, mean", "p95", "max"]
    headers += ["Delay, mean", f"{unit}-hours", "lost"]
    found = {name: tallies(outcome.jobs) for name, outcome in outcomes.items()}
    keys = sorted({key for each in found.values() for key, tally in each.items() if tally.count})
    rows = [
        [label(key), *[name] * several, *_tally_cells(run, tally)]
        for key in keys
        for name, run in outcomes.items()
        if (tally := found[name].get(key))
    ]
    return headers, rows if len(keys) > 1 else []


def _tally_cells(run: Outcome, tally: Tally) -> list[str]:
    wait = tally.wait
    return [
        f"{tally.count:,}",
        f"{wait.never:,}",
        _mean(run, wait),
        time_taken(run, wait.p95),
        time_taken(run, wait.max),
        _mean(run, tally.delay),
        _hours(tally.useful),
        _hours(sum(tally.lost.values())),
    ]


def _mean(run: Outcome, spread: Spread) -> str:
    if spread.mean_of_rest is None:
        return never(run)
    rest = duration(spread.mean_of_rest)
    return f"{spread.never:,} {never(run)}, others {rest}" if spread.never else rest


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"
