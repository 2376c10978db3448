"""Simulations, for a terminal."""

from collections.abc import Mapping

from moorage.offline.outcome import Outcome
from moorage.offline.wording import some_of
from moorage_cli.figures import duration, figures, headline, side_by_side
from moorage_cli.tables import Printer

_FEW = 20


def print_outcome(outcome: Outcome) -> None:
    out = Printer()
    columns = 4 if outcome.replay else 2
    bound = [
        [b.pod.key, b.pod.node_name, duration(b.arrived), duration(b.seconds - b.arrived)][:columns]
        for b in outcome.bound
    ]
    out.table(["Bound", "Node", "Arrived", "Waited"][:columns], bound, numbers=(2, 3))
    out.table(["Preempted", "Node", "For"], outcome.preempted)
    held = [(p.name, p.node or f"pending: {p.message}") for p in outcome.placeholders]
    out.table(["Placeholder", "Holds room on"], held)
    if len(outcome.pending) <= _FEW:
        out.table(["Pending", "Why"], outcome.pending)
    else:
        causes = [
            (f"{len(pods):,}", "; ".join(reasons), some_of([pending.pod for pending in pods], 2))
            for reasons, pods in outcome.causes()
        ]
        out.table(["Pending", "Why", "Pods"], causes, numbers=[0], most=_FEW)
    out.table(["Warning about", "Reason", "Message"], outcome.warnings)
    out.table(["Cluster", ""], list(figures(outcome).items()), numbers=[1], most=200)
    out.line(headline(outcome), "bold")


def print_comparison(outcomes: Mapping[str, Outcome]) -> None:
    rows = side_by_side(outcomes)
    Printer().table(["", *outcomes], rows, numbers=range(1, len(outcomes) + 1), most=len(rows))
