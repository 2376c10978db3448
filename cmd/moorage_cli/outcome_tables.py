"""Simulations, for a terminal."""

from collections.abc import Mapping

from moorage.offline.simulate.outcome import Outcome
from moorage.wording import some_of
from moorage_cli.figures import duration, figures, headline, side_by_side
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
    out.table(["Cluster", ""], list(figures(outcome).items()), numbers=[1], most=200)
    out.line(headline(outcome), "bold")


def _print_bound(out: Printer, outcome: Outcome) -> None:
    bound = outcome.bound
    columns = {"Bound": [b.pod.key for b in bound], "Node": [b.pod.node_name for b in bound]}
    if outcome.replay:
        columns["Arrived"] = [duration(b.arrived) for b in bound]
        columns["Waited"] = [duration(b.seconds - b.arrived) for b in bound]
    if any(b.annotations for b in bound):
        columns["Annotations"] = [
            ", ".join(f"{key.rpartition('/')[2]}={value}" for key, value in b.annotations.items())
            for b in bound
        ]
    rows = list(zip(*columns.values(), strict=True))
    out.table(list(columns), rows, numbers=(2, 3) if outcome.replay else ())


def print_comparison(outcomes: Mapping[str, Outcome]) -> None:
    rows = side_by_side(outcomes)
    Printer().table(["", *outcomes], rows, numbers=range(1, len(outcomes) + 1), most=len(rows))
