"""`moorage plugins`."""

import json
from pathlib import Path
from typing import Any

import click

from moorage.model.errors import InputError
from moorage.plugin.discovery import Registry
from moorage.plugin.validation import points_of
from moorage_cli.options import output_option, plugin_option
from moorage_cli.tables import Printer


@click.command("plugins")
@plugin_option
@output_option
def command(plugin_files: tuple[Path, ...], output: str) -> None:
    """List the installed plugins, and say which are broken and why."""
    registry = Registry(plugin_files)
    plugins = [_describe(name, registry) for name in registry.names()]
    if output == "json":
        click.echo(json.dumps({"plugins": plugins}, indent=2))
        return
    rows = [
        [p["name"], p["package"], "BROKEN" if "error" in p else ", ".join(p["points"]) or "-"]
        for p in plugins
    ]
    printer = Printer()
    printer.table(["Name", "Package", "Points"], rows, most=len(rows))
    for plugin in plugins:
        for line in plugin.get("error", "").splitlines():
            printer.line(line)


def _describe(name: str, registry: Registry) -> dict[str, Any]:
    described = {"name": name, "package": registry.origin(name)}
    try:
        return {**described, "points": points_of(registry.load(name))}
    except InputError as error:
        return {**described, "points": (), "error": str(error)}
