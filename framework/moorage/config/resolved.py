"""A configuration with its defaults applied and its plugins found: what the engine runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.hooks.plugin import Plugin


@dataclass(frozen=True)
class ProfileConfig:
    """`points` has every extension point, each with its plugins' names in running order.

    `plugins` and `args` have every plugin that is enabled at some point or under multiPoint.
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

    kubeconfig: str = ""
    qps: float = 0
    burst: int = 0


@dataclass(frozen=True)
class LeaseConfig:
    enabled: bool = True
    namespace: str = "kube-system"
    name: str = "moorage"
    lease_seconds: float = 15
    renew_deadline_seconds: float = 10
    retry_seconds: float = 2


@dataclass(frozen=True)
class Config:
    profiles: tuple[ProfileConfig, ...]
    initial_backoff_seconds: float = 1
    max_backoff_seconds: float = 10
    client: ClientConfig = field(default_factory=ClientConfig)
    lease: LeaseConfig = field(default_factory=LeaseConfig)
    extenders: tuple[Any, ...] = ()
    warnings: tuple[str, ...] = ()
