"""A progress bar for simulations, on a terminal only."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from moorage.offline.simulate.simulation import Progress
from moorage_cli.escaping import printable


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda bound, total: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("pods bound"),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
    with bar:
        task = bar.add_task(printable(label), total=None)
        yield lambda bound, total: bar.update(task, completed=bound, total=max(bound, total))
