"""The settings outside the profiles: the client, the Lease and the back-off."""

import re
from typing import Any

from moorage.config.defaults import OWN_PROFILE, UPSTREAM_PROFILE
from moorage.config.report import Report
from moorage.config.resolved import ClientConfig, LeaseConfig
from moorage.config.schema import ClientConnection, Configuration, LeaderElection
from moorage.model.names import is_dns_subdomain
from moorage.model.quantity import parse_duration

_DEFAULT_BURST = 100
# client-go spreads its retries by up to this factor, and refuses a deadline that allows none.
_RETRY_JITTER = 1.2


def check_percentage(percentage: int | None, path: str, report: Report) -> None:
    if percentage is not None and not 0 <= percentage <= 100:
        report.problem(path, f"{percentage} is not in valid range [0-100].")


def check_numbers(written: Configuration, report: Report) -> None:
    check_percentage(written.percentage_of_nodes_to_score, "percentageOfNodesToScore", report)
    if written.parallelism <= 0:
        report.problem("parallelism", "should be an integer value greater than zero.")
    initial, longest = written.pod_initial_backoff_seconds, written.pod_max_backoff_seconds
    if initial <= 0:
        report.problem("podInitialBackoffSeconds", "must be greater than 0.")
    if longest < initial:
        report.problem(
            "podMaxBackoffSeconds",
            f"must be greater than or equal to podInitialBackoffSeconds ({initial}), "
            f"but is {longest}.",
        )


def read_duration(written: Any, default: float, path: str, report: Report) -> float:
    """Seconds. As in kube-scheduler, zero means the default."""
    if written is None:
        return default
    try:
        return parse_duration(str(written)) or default
    except ValueError as error:
        report.unreadable(path, f"{error}.")
        return default


def resolve_client(written: ClientConnection, report: Report) -> ClientConfig:
    if written.burst < 0:
        report.problem("clientConnection.burst", "must be non-negative.")
    return client_config(written)


def client_config(written: ClientConnection) -> ClientConfig:
    if written.qps <= 0:
        return ClientConfig(written.kubeconfig)
    return ClientConfig(written.kubeconfig, written.qps, written.burst or _DEFAULT_BURST)


def resolve_lease(written: LeaderElection, first_profile: str, report: Report) -> LeaseConfig:
    def seconds(value: Any, default: float, field: str) -> float:
        return read_duration(value, default, f"leaderElection.{field}", report)

    usual = LeaseConfig()
    lease = LeaseConfig(
        written.leader_elect,
        written.resource_namespace or usual.resource_namespace,
        written.resource_name or _lease_name(first_profile),
        seconds(written.lease_duration, usual.lease_duration, "leaseDuration"),
        seconds(written.renew_deadline, usual.renew_deadline, "renewDeadline"),
        seconds(written.retry_period, usual.retry_period, "retryPeriod"),
    )
    if lease.leader_elect:
        for field, text in lease_problems(lease, written.resource_lock).items():
            report.problem(f"leaderElection.{field}", text)
    return lease


def _lease_name(profile: str) -> str:
    if profile == UPSTREAM_PROFILE:
        return "kube-scheduler"
    if is_dns_subdomain(profile):
        return profile
    return "-".join(re.findall("[a-z0-9]+", profile.lower())) or OWN_PROFILE


def lease_problems(lease: LeaseConfig, lock: str = "") -> dict[str, str]:
    durations = {
        "leaseDuration": lease.lease_duration,
        "renewDeadline": lease.renew_deadline,
        "retryPeriod": lease.retry_period,
    }
    problems = {field: "must be greater than zero." for field, n in durations.items() if n <= 0}
    if not problems:
        deadline = lease.renew_deadline
        if lease.lease_duration <= deadline:
            problems["leaseDuration"] = f"must be greater than renewDeadline ({deadline:g}s)."
        if deadline <= _RETRY_JITTER * lease.retry_period:
            problems["renewDeadline"] = (
                f"must be greater than {_RETRY_JITTER} times retryPeriod ({lease.retry_period:g}s)."
            )
    if lock not in ("", "leases"):
        problems["resourceLock"] = f'must be "leases", not {lock!r}.'
    for field, name in (
        ("resourceName", lease.resource_name),
        ("resourceNamespace", lease.resource_namespace),
    ):
        if not is_dns_subdomain(name):
            problems[field] = f"{name!r} must be lower-case letters, digits, dashes and dots."
    return problems
