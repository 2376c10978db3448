"""`moorage snapshot`."""

import asyncio
from collections import Counter
from pathlib import Path

import click

from moorage.config import load_config
from moorage.offline.snapshot.listing import read_cluster
from moorage.offline.snapshot.scrubbing import scrubbed
from moorage.plugin.discovery import Registry
from moorage_cli import offline
from moorage_cli.options import config_option, plugin_option
from moorage_cli.yaml_output import print_yaml


@click.command()
@offline.kubeconfig_option
@config_option
@plugin_option
@click.option(
    "-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml", show_default=True
)
def command(
    kubeconfig: Path | None, config_path: Path | None, plugin_files: tuple[Path, ...], output: str
) -> None:
    """Print what scheduling needs from a live cluster, for simulate, explain and compare.

    Containers' environments, commands and arguments are left out, and so are secrets. With
    --config or --plugin, the kinds that those plugins watch are included.

    \b
        moorage snapshot > cluster.yaml
    """
    with offline.tidy_streams():
        config = load_config(config_path, Registry(plugin_files))
        listed, notes = asyncio.run(read_cluster(kubeconfig, config))
    objects = [scrubbed(obj) for obj in listed if obj["kind"] != "Secret"]
    if len(objects) < len(listed):
        notes.append("a plugin watches Secrets, which a snapshot never holds")
    if output == "json":
        click.echo(offline.as_json({"apiVersion": "v1", "kind": "List", "items": objects}))
    else:
        print_yaml(objects)
    counts = Counter(obj["kind"] for obj in objects)
    offline.print_notes(
        [*notes, f"saved {', '.join(f'{n:,} {kind}' for kind, n in counts.items())}"]
    )
