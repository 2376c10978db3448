"""Options that several commands share."""

from pathlib import Path

import click


def _verbosity(context: click.Context, option: click.Parameter, text: str) -> int:
    """Manifests say -v=4, which click reads as "=4"."""
    level = text.removeprefix("=")
    if not level.isdecimal():
        raise click.BadParameter(f"{level!r} is not a whole number.")
    return int(level)


config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    help="A KubeSchedulerConfiguration. Without it: kube-scheduler's defaults, as 'moorage'.",
)
plugin_option = click.option(
    "--plugin",
    "plugin_files",
    type=click.Path(path_type=Path),
    multiple=True,
    metavar="FILE.py|NAME",
    help="The plugins in a file, or an installed one. Without --config, they are also enabled.",
)
verbosity_option = click.option(
    "-v",
    "--v",
    "verbosity",
    callback=_verbosity,
    default="0",
    metavar="N",
    help="4 logs every attempt and plugins' debug lines, and 5 every hook.",
)
output_option = click.option(
    "-o", "--output", type=click.Choice(["table", "json"]), default="table", show_default=True
)
