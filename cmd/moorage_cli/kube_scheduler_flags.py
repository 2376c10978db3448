"""kube-scheduler's further flags, which `moorage run` takes so that its manifests start.

None is in `--help`. Each is honoured, ignored with a warning, or refused.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import click

from moorage.config.resolved import ClientConfig, LeaseConfig
from moorage.config.schema import ClientConnection
from moorage.config.settings import client_config, lease_problems
from moorage.model.errors import InputError
from moorage.model.quantity import parse_duration

log = logging.getLogger("moorage")

_HONOURED: dict[str, Any] = {
    "kube-api-burst": click.IntRange(min=0),
    "kube-api-qps": float,
    "leader-elect-lease-duration": parse_duration,
    "leader-elect-renew-deadline": parse_duration,
    "leader-elect-resource-lock": click.Choice(["leases"]),
    "leader-elect-retry-period": parse_duration,
    "tls-cipher-suites": str,
    "tls-min-version": click.Choice([f"VersionTLS1{minor}" for minor in range(4)]),
}
# By reason. A name that ends in "?" is a switch, which needs no value.
_IGNORED = {
    "tokens are checked over moorage's own connection, and verdicts are kept for 10 s": """
        authentication-kubeconfig authentication-skip-lookup? authentication-token-webhook-cache-ttl
        authentication-tolerate-lookup-failure? authorization-kubeconfig
        authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl""",
    "the health routes are open, and every other needs a bearer token": """
        authorization-always-allow-paths client-ca-file requestheader-allowed-names
        requestheader-client-ca-file requestheader-extra-headers-prefix requestheader-group-headers
        requestheader-uid-headers requestheader-username-headers""",
    "without --tls-cert-file, a self-signed certificate is made at each start": "cert-dir",
    "HTTP/1.1 is served, on a port that is not shared": """
        disable-http2-serving? http2-max-streams-per-connection permit-address-sharing?
        permit-port-sharing?""",
    "moorage has no gates, and goes by what the API server serves": """
        emulated-version feature-gates""",
    "there is no /debug/pprof": "contention-profiling? profiling?",
    "requests are JSON": "kube-api-content-type",
    "an unschedulable pod is tried again after five minutes": """
        pod-max-in-unschedulable-pods-duration""",
    "/metrics always has the same metrics and labels": """
        allow-metric-labels allow-metric-labels-manifest disabled-metrics
        show-hidden-metrics-for-version""",
    "each line is written to stderr at once, and -v sets the level": """
        log-flush-frequency log-json-info-buffer-size log-json-split-stream?
        log-text-info-buffer-size log-text-split-stream? vmodule""",
}
_REFUSED = {
    "master": "moorage might schedule another cluster. Put the server in a --kubeconfig",
    "tls-sni-cert-key": "clients would get another certificate. Give one for all the names, "
    "with --tls-cert-file",
    "write-config-to": "moorage would start scheduling. Use `moorage config check`",
}
_WHY_IGNORED = {
    name.removesuffix("?"): why for why, names in _IGNORED.items() for name in names.split()
}

Flags = Mapping[str, Any]
"""By click's names, such as `kube_api_qps`. One that was not given is None."""


def kube_scheduler_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, kind in _HONOURED.items():
        click.option(f"--{name}", type=kind, hidden=True)(command)
    for name in [*" ".join(_IGNORED.values()).split(), *_REFUSED]:
        switch: dict[str, Any] = {"is_flag": False, "flag_value": "true"} if "?" in name else {}
        click.option(f"--{name.removesuffix('?')}", hidden=True, **switch)(command)
    return click.option("--version", is_flag=False, flag_value="true", hidden=True)(command)


def check(flags: Flags) -> None:
    """Refuse and warn. An empty value, as a template may leave, asks for nothing."""
    if flags["version"] in ("true", "raw"):
        click.echo(f"moorage, version {version('moorage')}")
        raise SystemExit(0)
    for key, value in flags.items():
        name = key.replace("_", "-")
        if value and name in _REFUSED:
            raise InputError(f"--{name} is not supported, and if it were ignored {_REFUSED[name]}.")
        if value and name in _WHY_IGNORED:
            log.warning("--%s is ignored: %s", name, _WHY_IGNORED[name])
    if flags["version"] not in (None, "false"):
        log.warning("--version is ignored: moorage reports its own")


def client_with(flags: Flags, client: ClientConfig, *, has_config: bool) -> ClientConfig:
    qps, burst = flags["kube_api_qps"], flags["kube_api_burst"]
    if qps is None and burst is None:
        return client
    if has_config:  # As in kube-scheduler.
        log.warning("--kube-api-qps and --kube-api-burst are ignored: set the config's instead")
        return client
    if qps is None:
        log.warning("--kube-api-burst is ignored: there is no rate limit without --kube-api-qps")
    return client_config(ClientConnection(qps=qps or 0, burst=burst or 0))


def lease_with(flags: Flags, lease: LeaseConfig) -> LeaseConfig:
    """Checked again, since flags and config that are each right may not fit together."""
    for field in ("lease_duration", "renew_deadline", "retry_period"):
        if (seconds := flags[f"leader_elect_{field}"]) is not None:
            lease = replace(lease, **{field: seconds})
    if lease.leader_elect and (problems := lease_problems(lease)):
        told = " ".join(f"{field} {text}" for field, text in problems.items())
        raise InputError(f"with the --leader-elect flags, leaderElection's {told}")
    return lease
