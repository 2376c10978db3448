"""`moorage config check`."""

import json
from pathlib import Path

import click

from moorage.config import Config, load_config
from moorage.plugin.discovery import Registry
from moorage_cli.options import output_option, plugin_option
from moorage_cli.tables import Printer

Points = dict[str, list[str] | dict[str, int]]


@click.group("config")
def command() -> None:
    """Work with a KubeSchedulerConfiguration."""


@command.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@plugin_option
@output_option
def check(file: Path | None, plugin_files: tuple[Path, ...], output: str) -> None:
    """Report all of FILE's problems, or show which plugins it runs at each point.

    FILE may be - for standard input; without it, the default profile is shown.
    No kubeconfig or certificate is opened, and nothing is contacted.
    """
    config = load_config(file, Registry(plugin_files))
    for warning in config.warnings:
        click.echo(f"Warning: {warning}", err=True)
    profiles = _describe(config)
    if output == "json":
        click.echo(json.dumps({"profiles": profiles}, indent=2))
        return
    printer = Printer()
    for name, points in profiles.items():
        printer.line(f"Profile {name}", "bold")
        rows = [[point, _listed(plugins)] for point, plugins in points.items()]
        printer.table(["Point", "Plugins (weight)"], rows)


def _describe(config: Config) -> dict[str, Points]:
    sorter = max(profile.points["queueSort"] for profile in config.profiles)
    return {
        profile.name: {
            **{point: list(names) for point, names in profile.points.items()},
            "queueSort": list(sorter),
            "score": dict(profile.weights),
        }
        for profile in config.profiles
    }


def _listed(plugins: list[str] | dict[str, int]) -> str:
    if isinstance(plugins, dict):
        plugins = [f"{name}({weight})" for name, weight in plugins.items()]
    return ", ".join(plugins) or "-"
