"""One self-contained HTML page about simulations. It has no script and fetches nothing."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from moorage.model.errors import InputError
from moorage.offline.simulate.outcome import Outcome
from moorage.wording import counted
from moorage_cli.figures import duration, headline, side_by_side
from moorage_cli.offline import print_notes
from moorage_cli.pictures import fill_picture, legend, text, utilisation_chart

_MOST_ROWS = 200


def write_report(path: Path, outcomes: Mapping[str, Outcome]) -> None:
    try:
        path.write_text(_page(outcomes), encoding="utf-8")
    except OSError as error:
        raise InputError(f"--report: cannot write {path}: {error.strerror}.") from None
    print_notes([f"wrote {path}"])


def _page(outcomes: Mapping[str, Outcome]) -> str:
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
{_table(["", *outcomes], side_by_side(outcomes), "figures")}
{"".join(_section(name, outcome) for name, outcome in outcomes.items())}
</body>
</html>
"""


def _section(name: str, outcome: Outcome) -> str:
    usage = outcome.usage
    when = (
        f"at the busiest moment, {duration(usage.busiest.seconds)} in"
        if outcome.replay
        else "at the end"
    )
    held = [(p.name, p.node or f"pending: {p.message}") for p in outcome.placeholders]
    others = {
        "Preempted pods": (["Pod", "Node", "For"], outcome.preempted),
        "Placeholders": (["Name", "Holds room on"], held),
        "Warnings": (["About", "Reason", "Message"], outcome.warnings),
        "Notes": ([], [[note] for note in outcome.notes]),
    }
    tables = (f"<h3>{title}</h3>{_table(*table)}" for title, table in others.items() if table[1])  # type: ignore[arg-type]
    return f"""<section>
<h2>{text(name)}</h2>
<p>{headline(outcome)}</p>
<h3>Nodes' fill</h3>
<p class="aside">What pods request of each node {when}. Point at a node for its figures.</p>
{legend(usage)}
{fill_picture(usage)}
<h3>Utilisation over time</h3>
{legend(usage)}
{utilisation_chart(usage, replay=outcome.replay)}
<h3>Pending pods by cause</h3>
{"".join(_causes(outcome)) or "<p>None.</p>"}
{"".join(tables)}
</section>
"""


def _causes(outcome: Outcome) -> Iterable[str]:
    for reasons, pods in outcome.causes():
        yield (
            f"<details{' open' * (len(outcome.pending) <= 10)}><summary>"
            f"<b>{counted(len(pods), 'pod')}</b> {text('; '.join(reasons))}</summary>"
            f"{_table([], [(each.pod, each.message) for each in pods])}</details>\n"
        )


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]], style: str = "list") -> str:
    def cells(tag: str, row: Sequence[str]) -> str:
        return (
            f"<tr>{''.join(f'<{tag}>{text(cell)}</{tag}>' for cell in row)}</tr>\n" if row else ""
        )

    body = "".join(cells("td", row) for row in rows[:_MOST_ROWS])
    left = len(rows) - _MOST_ROWS
    more = f'<p class="aside">And {left:,} more; -o json has them all.</p>' if left > 0 else ""
    return f'<table class="{style}">{cells("th", headers)}{body}</table>{more}'
