"""What `/configz` shows: the config in force, under the file's own keys and without secrets."""

from dataclasses import fields
from typing import Any
from urllib.parse import urlsplit

import msgspec

from moorage.config import Config, schema
from moorage.config.defaults import DEFAULT_NAMES
from moorage.config.resolved import ExtenderConfig, ProfileConfig
from moorage.model.objects import Obj


def configuration(config: Config) -> Obj:
    return {
        "profiles": [_profile(profile) for profile in config.profiles],
        "podInitialBackoffSeconds": config.initial_backoff_seconds,
        "podMaxBackoffSeconds": config.max_backoff_seconds,
        "clientConnection": _as_written(config.client, schema.ClientConnection),
        "leaderElection": _as_written(config.lease, schema.LeaderElection),
        "extenders": [_extender(extender) for extender in config.extenders],
    }


def _as_written(resolved: Any, section: type[schema.Section]) -> Obj:
    """The fields that a resolved section shares with the written one."""
    values = {field.name: getattr(resolved, field.name) for field in fields(resolved) if field.repr}
    return {
        field.encode_name: f"{value:g}s" if field.type is schema.Duration else value
        for field in msgspec.structs.fields(section)
        if (value := values.get(field.name)) is not None
    }


def _profile(profile: ProfileConfig) -> Obj:
    return _as_written(profile, schema.Profile) | {
        "schedulerName": profile.name,
        "plugins": {
            **profile.points,
            "score": {n: profile.weights[n] for n in profile.points["score"]},
        },
        "pluginConfig": {name: _args(name, args) for name, args in profile.args.items() if args},
    }


def _args(plugin: str, args: object) -> Any:
    """Nobody but its author knows which of another plugin's args are secret, so all text is."""
    written = msgspec.to_builtins(args, enc_hook=str, str_keys=True)
    return written if plugin in DEFAULT_NAMES else _without_text(written)


def _without_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_text(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_text(each) for each in value]
    return "(hidden)" if isinstance(value, str) else value


def _extender(extender: ExtenderConfig) -> Obj:
    url = urlsplit(extender.url_prefix)
    return _as_written(extender, schema.Extender) | {
        "server": f"{url.scheme}://{url.netloc.rpartition('@')[2]}",
        "managedResources": sorted(extender.managed_resources),
    }
