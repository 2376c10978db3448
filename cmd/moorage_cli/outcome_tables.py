"""Simulations, for a terminal."""

from collections.abc import Mapping

from moorage.offline.probes import TimeSpent
from moorage.offline.simulate.outcome import Outcome
from moorage.wording import some_of
from moorage_cli.figures import (
    breakdowns,
    caveats,
    duration,
    figures,
    harmed_jobs,
    headline,
    side_by_side,
)
from moorage_cli.tables import Printer

_FEW = 20


def print_outcome(outcome: Outcome) -> None:
    out = Printer()
    _print_bound(out, outcome)
    out.table(["Preempted", "Node", "For"], outcome.preempted)
    held = [(p.name, p.node or f"pending: {p.message}") for p in outcome.placeholders]
    out.table(["Placeholder", "Holds room on"], held)
    if len(outcome.pending) <= _FEW:
        out.table(["Pending", "Why"], [(each.pod, each.message) for each in outcome.pending])
    else:
        causes = [
            (f"{len(pods):,}", "; ".join(reasons), some_of([pending.pod for pending in pods], 2))
            for reasons, pods in outcome.causes()
        ]
        out.table(["Pending", "Why", "Pods"], causes, numbers=[0], most=_FEW)
    out.table(["Warning about", "Reason", "Message"], outcome.warnings)
    out.table(["Job", "Ended", "Why"], harmed_jobs(outcome))
    _print_breakdowns(out, {"": outcome})
    out.table(["Cluster", ""], figures(outcome), numbers=[1], most=200)
    if outcome.time_spent:
        _print_time(out, outcome.time_spent)
    out.line(headline(outcome), "bold")


def _print_time(out: Printer, spent: TimeSpent) -> None:
    def cells(seconds: float) -> list[str]:
        return [f"{seconds:.3f}", f"{seconds / spent.seconds:.1%}"]

    slowest, others = spent.hooks[:_FEW], spent.hooks[_FEW:]
    rows = [
        [h.plugin, h.hook, f"{h.calls:,}", f"{h.seconds / h.calls * 1e6:,.0f}", *cells(h.seconds)]
        for h in slowest
    ]
    if others:
        rows.append(["Other hooks", "", "", "", *cells(sum(h.seconds for h in others))])
    outside = spent.seconds - sum(h.seconds for h in spent.hooks)
    rows.append(["Outside hooks", "", "", "", *cells(outside)])
    headers = ["Time in", "Hook", "Calls", "µs a call", "Seconds", "Share"]
    out.table(headers, rows, numbers=range(2, len(headers)))


def _print_bound(out: Printer, outcome: Outcome) -> None:
    bound = outcome.bound
    columns = {"Bound": [b.pod.key for b in bound], "Node": [b.pod.node_name for b in bound]}
    if outcome.replay:
        columns["Arrived"] = [duration(b.arrived) for b in bound]
        columns["Waited"] = [duration(b.waited) for b in bound]
    if any(b.annotations for b in bound):
        columns["Annotations"] = [
            ", ".join(f"{k.rpartition('/')[2]}={v}" for k, v in (b.annotations or {}).items())
            for b in bound
        ]
    rows = list(zip(*columns.values(), strict=True))
    out.table(list(columns), rows, numbers=(2, 3) if outcome.replay else ())


def print_comparison(outcomes: Mapping[str, Outcome]) -> None:
    out, rows = Printer(), [row for rows in side_by_side(outcomes).values() for row in rows]
    out.table(["", *outcomes], rows, numbers=range(1, len(outcomes) + 1), most=len(rows))
    _print_breakdowns(out, outcomes)
    harmed = [(name, *row) for name, outcome in outcomes.items() for row in harmed_jobs(outcome)]
    out.table(["Config", "Job", "Ended", "Why"], harmed, most=_FEW)
    for caveat in caveats(outcomes):
        out.line(caveat, "bold")


def _print_breakdowns(out: Printer, outcomes: Mapping[str, Outcome]) -> None:
    for headers, rows in breakdowns(outcomes):
        numbers = range(headers.index("Jobs"), len(headers))
        out.table(headers, rows, numbers=numbers, most=_FEW * len(outcomes))
