"""A simulation that can be interrupted, with a progress bar on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from moorage.config import Config
from moorage.event_loop import run_loop
from moorage.offline.manifests import Manifests
from moorage.offline.simulate.outcome import Outcome
from moorage.offline.simulate.simulation import Progress, simulate
from moorage_cli.escaping import printable
from moorage_cli.interruption import Interruption


def simulate_in_view(
    label: str,
    manifests: Manifests,
    config: Config,
    seed: int,
    replay: bool,
    stop: Interruption,
    *,
    until: float | None = None,
    timed: bool = False,
) -> Outcome:
    with _progress_bar(label) as progress:
        run = simulate(
            manifests,
            config,
            seed=seed,
            replay=replay or until is not None,
            until=until,
            timed=timed,
            progress=progress,
            should_stop=stop.came,
        )
        return run_loop(run)


@contextmanager
def _progress_bar(label: str) -> Iterator[Progress]:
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
