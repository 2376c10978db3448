"""`moorage rbac`."""

import asyncio
from pathlib import Path

import click

from moorage.config import load_config
from moorage.model.names import is_dns_label, is_dns_subdomain
from moorage.offline.rbac import rights_needed, roles_for
from moorage.plugin.discovery import Registry
from moorage_cli import offline
from moorage_cli.options import config_option, plugin_option
from moorage_cli.yaml_output import print_yaml


@click.command()
@config_option
@plugin_option
@click.option("--dry-run", is_flag=True, help="Only reads, for the account of a dry run.")
@click.option(
    "--service-account",
    metavar="NAMESPACE:NAME",
    help="Whom to bind.  [default: moorage-system:moorage, or moorage-dry-run:moorage-dry-run]",
)
def command(
    config_path: Path | None,
    plugin_files: tuple[Path, ...],
    dry_run: bool,
    service_account: str | None,
) -> None:
    """Print the roles and bindings that the enabled plugins need, beyond moorage's own.

    They cover what each plugin watches, and what it declares with `handle.needs`.

    \b
        moorage rbac --config profile.yaml | kubectl apply -f -
    """
    shipped = "moorage-dry-run:moorage-dry-run" if dry_run else "moorage-system:moorage"
    namespace, _, name = (service_account or shipped).partition(":")
    if not (is_dns_label(namespace) and is_dns_subdomain(name)):
        raise click.UsageError(
            f"--service-account: {service_account!r} is not NAMESPACE:NAME, as in {shipped}."
        )
    with offline.tidy_streams():
        config = load_config(config_path, Registry(plugin_files))
        needed, notes = asyncio.run(rights_needed(config))
    roles = list(roles_for(needed, (namespace, name), only_reads=dry_run))
    print_yaml(roles)
    offline.print_notes(notes if roles else [*notes, "the shipped roles are enough"])
