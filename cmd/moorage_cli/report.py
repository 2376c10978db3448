"""One self-contained HTML page about simulations. It has no script and fetches nothing."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from importlib.resources import files
from pathlib import Path

from moorage.model.errors import InputError
from moorage.offline.simulate.outcome import Outcome
from moorage.wording import counted, did_you_mean
from moorage_cli.charts import Charts
from moorage_cli.figures import breakdowns, caveats, duration, harmed_jobs, headline, side_by_side
from moorage_cli.markup import table, text
from moorage_cli.node_pictures import fill_picture, usual_label
from moorage_cli.offline import print_notes

_TERMS = (
    "A job <b>waits</b> while one of its pods has no node. Its <b>delay</b> is how much later it "
    "ended than it would have on an empty cluster, so work done twice counts. A job that is left "
    "waiting, fails or is dropped is <b>undone</b>, and counts as waiting for ever."
)


def write_report(path: Path, outcomes: Mapping[str, Outcome], label: str | None) -> None:
    nodes = next(iter(outcomes.values())).usage.nodes
    if label and label not in (keys := {key for node in nodes for key in node.labels}):
        hint = did_you_mean(label, keys)
        print_notes([f"--group-nodes-by: no node has the label {label!r}.{hint}"])
        label = None
    try:
        path.write_text(_page(outcomes, label or usual_label(nodes)), encoding="utf-8")
    except OSError as error:
        raise InputError(f"--report: cannot write {path}: {error.strerror}.") from None
    print_notes([f"wrote {path}"])


def _page(outcomes: Mapping[str, Outcome], label: str | None) -> str:
    charts = Charts(outcomes)
    title = "moorage comparison" if len(outcomes) > 1 else "moorage simulation"
    style = files("moorage_cli").joinpath("report.css").read_text(encoding="utf-8")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
{"".join(f'<p class="warning">{text(caveat)}</p>' for caveat in caveats(outcomes))}
<div class="side-by-side">{"".join(_figures(outcomes))}</div>
{"".join(_jobs(outcomes, charts))}
{"".join(_section(name, outcome, charts, label) for name, outcome in outcomes.items())}
</body>
</html>
"""


def _part(title: str, body: str, aside: str = "") -> str:
    """`aside` is HTML."""
    return f'<h3>{title}</h3><p class="aside">{aside}</p>\n{body}\n'


def _figures(outcomes: Mapping[str, Outcome]) -> Iterable[str]:
    for title, rows in side_by_side(outcomes).items():
        yield table([title, *outcomes], rows, "figures")


def _jobs(outcomes: Mapping[str, Outcome], charts: Charts) -> Iterable[str]:
    if any(outcome.replay and outcome.jobs.total.count for outcome in outcomes.values()):
        yield f'<p class="aside">{_TERMS}</p>'
        aside = "The solid bar is the median wait, and the pale one reaches the 95th percentile."
        yield _part("Waits by size of job", charts.waits_by_size(), aside)
    for headers, rows in breakdowns(outcomes):
        if rows:
            yield _part(f"Jobs by {headers[0].lower()}", table(headers, rows, "figures small"))


def _section(name: str, outcome: Outcome, charts: Charts, label: str | None) -> str:
    usage, parts = outcome.usage, []
    if harmed := harmed_jobs(outcome):
        parts.append(_part("Failed and dropped jobs", table(["Job", "Ended", "Why"], harmed)))
    if outcome.replay and usage.seconds:
        aside = f"The {text(usage.main)} that each namespace's pods request."
        parts.append(_part("Each team's use over time", charts.teams(outcome), aside))
        parts.append(_part("The queue", charts.queue(outcome), "Those that wait for a node."))
    parts.append(_part("Utilisation over time", charts.utilisation(outcome)))
    when = f"busiest moment, {duration(usage.busiest.seconds)} in" if outcome.replay else "end"
    aside = f"What pods request of each node at the {when}. Point at a node for its figures."
    if label:
        aside += f" Nodes are grouped by <b>{text(label)}</b>, with their {text(usage.main)}."
    parts.append(_part("Nodes' fill", fill_picture(usage, label), aside))
    parts.append(_part("Pending pods by cause", "".join(_causes(outcome)) or "<p>None.</p>"))
    held = [(p.name, p.node or f"pending: {p.message}") for p in outcome.placeholders]
    others: dict[str, tuple[list[str], Sequence[Sequence[str]]]] = {
        "Preempted pods": (["Pod", "Node", "For"], outcome.preempted),
        "Placeholders": (["Name", "Holds room on"], held),
        "Warnings": (["About", "Reason", "Message"], outcome.warnings),
        "Notes": ([], [[note] for note in outcome.notes]),
    }
    for title, (headers, rows) in others.items():
        if rows:
            parts.append(_part(title, _folded(f"{len(rows):,} in all", table(headers, rows), rows)))
    heading = f"<h2>{text(name)}</h2>\n<p>{text(headline(outcome))}</p>"
    return f"<section>{heading}\n{''.join(parts)}</section>"


def _causes(outcome: Outcome) -> Iterable[str]:
    for reasons, pods in outcome.causes():
        summary = f"<b>{counted(len(pods), 'pod')}</b> {text('; '.join(reasons))}"
        yield _folded(summary, table([], [(p.pod, p.message) for p in pods]), outcome.pending)


def _folded(summary: str, body: str, among: Sized) -> str:
    return f"<details{' open' * (len(among) <= 10)}><summary>{summary}</summary>{body}</details>\n"
