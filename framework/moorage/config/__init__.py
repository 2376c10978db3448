"""Reads a KubeSchedulerConfiguration, checks it and finds its plugins."""

from moorage.config.document import resolve_config
from moorage.config.loading import find_config, load_config
from moorage.config.resolved import Config, ProfileConfig

__all__ = ["Config", "ProfileConfig", "find_config", "load_config", "resolve_config"]
