"""`moorage compare`."""

from collections.abc import Sequence
from pathlib import Path

import click

from moorage.config import Config, load_config
from moorage.offline.simulate.outcome import Outcome
from moorage.plugin.discovery import Registry
from moorage_cli import offline
from moorage_cli.interruption import Interruption
from moorage_cli.options import output_option, plugin_option, verbosity_option
from moorage_cli.progress import simulate_in_view

_DEFAULT = "default"


@click.command()
@offline.files_option()
@click.option(
    "--config",
    "config_names",
    multiple=True,
    metavar="FILE",
    help="A KubeSchedulerConfiguration, or 'default'. Give one for each column.",
)
@plugin_option
@offline.seed_option
@offline.replay_option
@offline.until_option
@offline.reschedule_option
@offline.report_option
@offline.group_by_option
@offline.fail_on_error_option
@verbosity_option
@output_option
def command(
    files: tuple[str, ...],
    config_names: tuple[str, ...],
    plugin_files: tuple[Path, ...],
    seed: int,
    replay: bool,
    until: float | None,
    reschedule: bool,
    report: Path | None,
    group_nodes_by: str | None,
    fail_on_error: bool,
    verbosity: int,
    output: str,
) -> None:
    """Simulate one input under several configs, side by side.

    A lone --config is compared with the default profile, and so is --plugin with no --config.
    """
    outcomes: dict[str, Outcome] = {}
    with offline.tidy_streams(verbosity):
        configs = _configs(config_names, plugin_files)
        manifests = offline.read_manifests(files, reschedule=reschedule)
        with Interruption() as interruption:
            for name, config in configs.items():
                outcomes[name] = simulate_in_view(
                    name, manifests, config, seed, replay, interruption, until=until
                )
                if interruption.came():
                    break
    if skipped := [name for name in configs if name not in outcomes]:
        offline.print_notes([f"interrupted before these were run: {', '.join(skipped)}"])
    everywhere = set.intersection(*(set(outcome.notes) for outcome in outcomes.values()))
    offline.print_notes(
        note if note in everywhere else f"{name}: {note}"
        for name, outcome in outcomes.items()
        for note in outcome.notes
    )
    if output == "json":
        runs = [{"config": name} | outcome.as_json() for name, outcome in outcomes.items()]
        click.echo(offline.as_json({"runs": runs}))
    else:
        from moorage_cli.outcome_tables import print_comparison

        print_comparison(outcomes)
    if report:
        from moorage_cli.report import write_report

        write_report(report, outcomes, group_nodes_by)
    interruption.exit_if_it_came()
    if fail_on_error and any(outcome.failures for outcome in outcomes.values()):
        raise SystemExit(1)


def _configs(names: Sequence[str], plugin_files: Sequence[Path]) -> dict[str, Config]:
    """By the shortest label that tells them apart. All are read before the first one runs."""
    registry = Registry(plugin_files)
    if not names and plugin_files:
        extended = " + ".join([_DEFAULT, *registry.from_files])
        return {_DEFAULT: load_config(None, Registry()), extended: load_config(None, registry)}
    if not names or names == (_DEFAULT,):
        raise click.UsageError(
            "There is nothing to compare. Give --config FILE or --plugin FILE.py."
        )
    names = [_DEFAULT, *names] if len(names) == 1 else names
    short = [Path(name).name for name in names]
    configs = {}
    for number, name in enumerate(names, start=1):
        label = short[number - 1] if len(set(short)) == len(short) else name
        configs[f"{label} ({number})" if label in configs else label] = (
            load_config(None, Registry()) if name == _DEFAULT else load_config(Path(name), registry)
        )
    return configs
