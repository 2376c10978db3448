"""`moorage simulate`."""

from pathlib import Path

import click

from moorage.config import load_config
from moorage.plugin.discovery import Registry
from moorage_cli import offline
from moorage_cli.interruption import Interruption
from moorage_cli.options import config_option, output_option, plugin_option, verbosity_option
from moorage_cli.progress import simulate_in_view


@click.command()
@offline.files_option()
@offline.more_files_argument
@config_option
@plugin_option
@offline.seed_option
@offline.replay_option
@offline.until_option
@offline.reschedule_option
@offline.report_option
@offline.group_by_option
@click.option("--fail-on-pending", is_flag=True, help="Exit with 1 if any pod stays pending.")
@offline.fail_on_error_option
@click.option("--timings", is_flag=True, help="Say where the real time went, by plugin and hook.")
@verbosity_option
@output_option
def command(
    files: tuple[str, ...],
    more_files: tuple[str, ...],
    config_path: Path | None,
    plugin_files: tuple[Path, ...],
    seed: int,
    replay: bool,
    until: float | None,
    reschedule: bool,
    report: Path | None,
    group_nodes_by: str | None,
    fail_on_pending: bool,
    fail_on_error: bool,
    timings: bool,
    verbosity: int,
    output: str,
) -> None:
    """Schedule the pending pods in some manifests, with no cluster."""
    with offline.tidy_streams(verbosity):
        config = load_config(config_path, Registry(plugin_files))
        manifests = offline.read_manifests(files + more_files, reschedule=reschedule)
        with Interruption() as interruption:
            outcome = simulate_in_view(
                "Simulating",
                manifests,
                config,
                seed,
                replay,
                interruption,
                until=until,
                timed=timings,
            )
    offline.print_notes(outcome.notes)
    if output == "json":
        click.echo(offline.as_json(outcome.as_json()))
    else:
        from moorage_cli.outcome_tables import print_outcome

        print_outcome(outcome)
    if report:
        from moorage_cli.report import write_report

        name = config_path.name if config_path else "default"
        write_report(report, {name: outcome}, group_nodes_by)
    interruption.exit_if_it_came()
    if (fail_on_pending and outcome.pending) or (fail_on_error and outcome.failures):
        raise SystemExit(1)
