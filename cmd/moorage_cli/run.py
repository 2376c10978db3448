"""`moorage run`."""

import logging
from dataclasses import replace
from pathlib import Path

import click

from moorage.config import load_config
from moorage.hooks.discovery import Registry
from moorage_cli.options import config_option, plugin_option

_SECONDS = click.FloatRange(min=1, max=86_400)


@click.command("run", context_settings={"show_default": True})
@config_option
@plugin_option
@click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    help="Without it: the config's clientConnection.kubeconfig, $KUBECONFIG, the pod's service "
    "account, then ~/.kube/config.",
)
@click.option(
    "--secure-port",
    type=click.IntRange(0, 65535),
    default=10259,
    help="The HTTPS port for health, metrics and debugging; 0 serves nothing.",
)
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
@click.option(
    "-v",
    "--v",
    "verbosity",
    type=lambda text: int(str(text).removeprefix("=")),  # Manifests say -v=4.
    default=0,
    metavar="N",
    help="4 and up logs every attempt.",
)
def command(
    config_path: Path | None,
    plugin_files: tuple[Path, ...],
    kubeconfig: Path | None,
    secure_port: int,
    leader_elect: bool | None,
    no_leader_elect: bool,
    lease_name: str | None,
    lease_namespace: str | None,
    watch_timeout: float,
    stall_timeout: float,
    verbosity: int,
) -> None:
    """Schedule a cluster's pods."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("moorage").setLevel(logging.DEBUG if verbosity >= 4 else logging.INFO)
    config = load_config(config_path, Registry(files=plugin_files))
    elect = config.lease.enabled if leader_elect is None else leader_elect
    lease = replace(
        config.lease,
        enabled=elect and not no_leader_elect,
        name=lease_name or config.lease.name,
        namespace=lease_namespace or config.lease.namespace,
    )

    # Imported late, so that `moorage --help` does not load the Kubernetes client.
    from moorage.service.process import Options, run

    options = Options(kubeconfig, secure_port, watch_timeout, stall_timeout)
    raise SystemExit(run(replace(config, lease=lease), options))
