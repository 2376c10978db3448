"""`moorage run`."""

import os
import signal
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from moorage.config import load_config
from moorage.model.names import is_dns_subdomain
from moorage.plugin.discovery import Registry
from moorage.runtime import running_hook
from moorage.telemetry.logs import configure_logging
from moorage_cli.kube_scheduler_flags import check, client_with, kube_scheduler_options, lease_with
from moorage_cli.options import config_option, plugin_option, verbosity_option

_SECONDS = click.FloatRange(min=1, max=86_400)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(
    "run",
    # kube-scheduler reads --leader_elect as --leader-elect.
    context_settings={"show_default": True, "token_normalize_func": lambda n: n.replace("_", "-")},
    epilog="kube-scheduler's other flags are honoured, ignored with a warning, or refused.",
)
@config_option
@plugin_option
@click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    help="Without it: the config's clientConnection.kubeconfig, $KUBECONFIG, the pod's service "
    "account, then ~/.kube/config.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Write nothing to the cluster, and print each decision as a line of JSON.",
)
@click.option(
    "--shadow",
    metavar="SCHEDULER",
    help="With --dry-run: also judge each pod that this scheduler binds, such as "
    "default-scheduler, and say where we would have differed.",
)
@click.option(
    "--secure-port",
    type=click.IntRange(0, 65535),
    default=10259,
    help="The HTTPS port for health, metrics and debugging; 0 serves nothing.",
)
@click.option("--bind-address", help="Without it: every address in a pod, and loopback elsewhere.")
@click.option("--tls-cert-file", type=_FILE, help="Without it, a self-signed certificate is made.")
@click.option("--tls-private-key-file", type=_FILE, help="The key of --tls-cert-file.")
@click.option(
    "--leader-elect",
    type=bool,
    is_flag=False,
    flag_value=True,
    default=None,
    help="Overrides leaderElection.leaderElect, as in --leader-elect=false.",
)
@click.option("--no-leader-elect", is_flag=True, help="The same as --leader-elect=false.")
@click.option("--leader-elect-resource-name", "lease_name", help="Overrides the Lease's name.")
@click.option(
    "--leader-elect-resource-namespace", "lease_namespace", help="Overrides the Lease's namespace."
)
@click.option(
    "--watch-timeout",
    type=_SECONDS,
    default=20,
    metavar="SECONDS",
    help="Renew each watch this often. A dead connection is noticed soon after.",
)
@click.option(
    "--stall-timeout",
    type=_SECONDS,
    default=30,
    metavar="SECONDS",
    help="Once scheduling has been blocked for this long, fail /livez and let the Lease go.",
)
@click.option("--logging-format", type=click.Choice(["text", "json"]), default="text")
@verbosity_option
@kube_scheduler_options
def command(
    config_path: Path | None,
    plugin_files: tuple[Path, ...],
    kubeconfig: Path | None,
    dry_run: bool,
    shadow: str | None,
    secure_port: int,
    bind_address: str | None,
    tls_cert_file: Path | None,
    tls_private_key_file: Path | None,
    leader_elect: bool | None,
    no_leader_elect: bool,
    lease_name: str | None,
    lease_namespace: str | None,
    watch_timeout: float,
    stall_timeout: float,
    logging_format: str,
    verbosity: int,
    **flags: Any,
) -> None:
    """Schedule a cluster's pods."""
    # As a container's PID 1, we would never see a signal that has no handler yet.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    configure_logging(as_json=logging_format == "json", verbosity=verbosity, context=running_hook)
    check(flags)
    if shadow is not None and not is_dns_subdomain(shadow):
        raise click.UsageError(
            f"--shadow: {shadow!r} is not a schedulerName. Give one such as default-scheduler."
        )
    if shadow and not dry_run:
        raise click.UsageError("--shadow only judges another scheduler's pods. Add --dry-run.")
    config = load_config(config_path, Registry(files=plugin_files))
    elect = config.lease.leader_elect if leader_elect is None else leader_elect
    lease = replace(
        config.lease,
        leader_elect=elect and not no_leader_elect,
        resource_name=lease_name or config.lease.resource_name,
        resource_namespace=lease_namespace or config.lease.resource_namespace,
    )
    client = client_with(flags, config.client, has_config=config_path is not None)
    config = replace(config, lease=lease_with(flags, lease), client=client)

    # Imported late, so that `moorage --help` does not load the Kubernetes client.
    from moorage.service.https.options import HttpsOptions, TlsLimits
    from moorage.service.process import Options, run

    limits = TlsLimits(flags["tls_min_version"] or "", flags["tls_cipher_suites"] or "")
    https = HttpsOptions(secure_port, bind_address, tls_cert_file, tls_private_key_file, limits)
    options = Options(kubeconfig, https, watch_timeout, stall_timeout, dry_run, shadow or "")
    raise SystemExit(run(config, options))
