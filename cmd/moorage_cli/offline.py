"""What the offline commands share: their options, their input, and their two streams."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import click
import msgspec

from moorage.collector import kept_to_the_end
from moorage.model.objects import Obj
from moorage.model.quantity import parse_duration
from moorage.offline.manifests import Manifests
from moorage.offline.reschedule import unbind_pods
from moorage.runtime import running_hook
from moorage.telemetry.logs import logging_offline
from moorage_cli.escaping import printable


def files_option(*, required: bool = True) -> Callable[[Any], Any]:
    return click.option(
        "-f",
        "--filename",
        "files",
        multiple=True,
        required=required,
        metavar="PATH",
        help="A YAML or JSON file, a folder of them, a CSV of jobs, or - for standard input. "
        "May be repeated.",
    )


# So that `-f *.yaml` works, which the shell turns into one option and many arguments.
more_files_argument = click.argument("more_files", nargs=-1, metavar="[PATH]...")
seed_option = click.option(
    "--seed", type=int, default=0, show_default=True, help="Breaks ties between equal nodes."
)
replay_option = click.option(
    "--replay",
    is_flag=True,
    help="Follow pods' arrival and run times, instead of taking them as one backlog.",
)


def _seconds(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    try:
        seconds = None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds is not None and not 0 <= seconds <= 366 * 24 * 3600:
        raise click.BadParameter(f"{text} is not between 0s and 8784h, which is a year")
    return seconds


until_option = click.option(
    "--until",
    metavar="DURATION",
    callback=_seconds,
    help="Replay this much time from the start, such as 36h: no more, and no less while a pod "
    "is pending.",
)
reschedule_option = click.option(
    "--reschedule",
    is_flag=True,
    help="Place the bound pods afresh too, except static and DaemonSet pods.",
)
report_option = click.option(
    "--report",
    type=click.Path(path_type=Path, dir_okay=False, writable=True),
    metavar="FILE.html",
    help="Also write a self-contained page with pictures of the result.",
)
group_by_option = click.option(
    "--group-nodes-by",
    metavar="LABEL",
    help="The node label by which the report groups nodes.  [default: a rack, pool or zone label]",
)
fail_on_error_option = click.option(
    "--fail-on-error", is_flag=True, help="Exit with 1 if any plugin's hook fails."
)
kubeconfig_option = click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    help="Read this live cluster. Nothing is written to it.",
)


def read_manifests(
    files: Sequence[str], live: Iterable[Obj] = (), *, reschedule: bool = False
) -> Manifests:
    manifests = Manifests()
    with kept_to_the_end():
        manifests.add_live(live)
        manifests.read(files)
    if reschedule:
        unbind_pods(manifests)
    return manifests


@contextmanager
def tidy_streams(verbosity: int = 0) -> Iterator[None]:
    """While plugins run, so that a `print` in one cannot spoil the JSON."""
    with logging_offline(verbosity, running_hook), redirect_stdout(sys.stderr):
        yield


def print_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        click.echo(f"Note: {printable(note)}", err=True)


def as_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=_plain), indent=2)


def _plain(value: Any) -> object:
    """A plugin may answer with a NumPy number, or give any object as a reason."""
    return value.item() if hasattr(value, "item") else str(value)
