"""`moorage explain`."""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click

from moorage.config import load_config
from moorage.offline.explain import as_json, explain, group_as_json
from moorage.offline.probes import Probes
from moorage.offline.snapshot.listing import read_cluster
from moorage.plugin.discovery import Registry
from moorage.runtime import Explanation, GroupExplanation
from moorage_cli import offline
from moorage_cli.options import config_option, output_option, plugin_option, verbosity_option


@click.command()
@offline.files_option(required=False)
@offline.more_files_argument
@offline.kubeconfig_option
@click.option(
    "--pod",
    "pods",
    multiple=True,
    metavar="NS/NAME",
    help="Only this pod, or those of this Job or group. May be repeated.",
)
@config_option
@plugin_option
@offline.seed_option
@offline.fail_on_error_option
@verbosity_option
@output_option
def command(
    files: tuple[str, ...],
    more_files: tuple[str, ...],
    kubeconfig: Path | None,
    pods: tuple[str, ...],
    config_path: Path | None,
    plugin_files: tuple[Path, ...],
    seed: int,
    fail_on_error: bool,
    verbosity: int,
    output: str,
) -> None:
    """Show how every node does for each pending pod, and why.

    Each group is judged whole, then each pod alone, and nothing is placed. With both -f and
    --kubeconfig, the files' objects are laid over the cluster's.
    """
    if not files and not kubeconfig:
        raise click.UsageError("Give manifests with -f PATH, or a cluster with --kubeconfig FILE.")
    results, probes = sys.stdout, Probes()

    async def run() -> None:
        config = load_config(config_path, Registry(plugin_files))
        live, notes = await read_cluster(kubeconfig, config) if kubeconfig else ([], [])
        offline.print_notes(notes)
        manifests = offline.read_manifests(files + more_files, live)
        async with explain(
            manifests, config, seed=seed, only=pods, observer=probes, kubeconfig=kubeconfig
        ) as explained:
            groups, explanations, notes = explained
            offline.print_notes(notes)
            if output == "json":
                _write_json(groups, explanations, results.buffer)
            else:
                from moorage_cli.explanation_tables import print_explanations

                print_explanations(groups, explanations, results)

    with offline.tidy_streams(verbosity):
        asyncio.run(run())
    offline.print_notes(map(str, probes.failures.values()))
    if fail_on_error and probes.failures:
        raise SystemExit(1)


def _write_json(
    groups: list[GroupExplanation], explanations: Iterator[Explanation], stream: BinaryIO
) -> None:
    """A pod at a time, since all pods on all nodes may not fit in memory."""
    stream.write(b'{"pods": [')
    for index, explanation in enumerate(explanations):
        stream.write(b", " * bool(index) + offline.as_json(as_json(explanation)))
    stream.write(b'], "groups": ' + offline.as_json(list(map(group_as_json, groups))) + b"}\n")
    stream.flush()
