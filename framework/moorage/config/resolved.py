"""A configuration with its defaults applied and its plugins found: what the engine runs.

`/configz` shows each field that has the name of one in `schema`, unless it has `repr=False`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.plugin.base import Plugin


@dataclass(frozen=True)
class ProfileConfig:
    """`points` has every extension point, each with its plugins' names in running order.

    `plugins` and `args` have every plugin that is enabled at some point or under multiPoint.
    One sorter serves all profiles: `queueSort` is empty in those that do not enable it.
    """

    name: str
    points: Mapping[str, tuple[str, ...]]
    weights: Mapping[str, int]
    plugins: Mapping[str, type[Plugin]]
    args: Mapping[str, Any]
    percentage_of_nodes_to_score: int = 0


@dataclass(frozen=True)
class ClientConfig:
    """A `qps` of 0 means no client-side rate limit."""

    kubeconfig: str = field(default="", repr=False)
    qps: float = 0
    burst: int = 0


@dataclass(frozen=True)
class LeaseConfig:
    """Durations are in seconds."""

    leader_elect: bool = True
    resource_namespace: str = "kube-system"
    resource_name: str = "moorage"
    lease_duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2


Pem = str | bytes
"""The path of a PEM file, or its content."""


@dataclass(frozen=True)
class TlsConfig:
    """With no `ca`, the system's authorities verify the server."""

    verify: bool = True
    server_name: str = ""
    ca: Pem | None = None
    certificate: Pem | None = None
    key: Pem | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ExtenderConfig:
    """An empty verb is never called. With no `managed_resources`, it hears about every pod."""

    url_prefix: str = field(repr=False)
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: int = 0
    timeout_seconds: float = 5
    node_cache_capable: bool = False
    ignorable: bool = False
    managed_resources: frozenset[str] = frozenset()
    tls: TlsConfig = field(default_factory=TlsConfig)


@dataclass(frozen=True)
class Config:
    profiles: tuple[ProfileConfig, ...]
    initial_backoff_seconds: float = 1
    max_backoff_seconds: float = 10
    client: ClientConfig = field(default_factory=ClientConfig)
    lease: LeaseConfig = field(default_factory=LeaseConfig)
    extenders: tuple[ExtenderConfig, ...] = ()
    warnings: tuple[str, ...] = ()
