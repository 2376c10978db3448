"""kube-scheduler's rules for which plugins run at a point, in what order and with what weight."""

from collections.abc import Iterable, Sequence

from moorage.config.defaults import DEFAULT_PLUGINS
from moorage.config.schema import PluginEntry, PluginSet

ALL = "*"


def names(entries: Iterable[PluginEntry]) -> list[str]:
    return [entry.name for entry in entries]


def with_defaults(multi_point: PluginSet) -> list[PluginEntry]:
    """An entry that names a surviving default takes its place; the others follow the defaults."""
    disabled = names(multi_point.disabled)
    merged = {
        entry.name: entry
        for entry in DEFAULT_PLUGINS
        if ALL not in disabled and entry.name not in disabled
    }
    merged.update((entry.name, entry) for entry in multi_point.enabled)
    return list(merged.values())


def running_order(point: PluginSet, from_multi_point: Sequence[str]) -> tuple[str, ...]:
    """`from_multi_point` are the multiPoint plugins that extend this point."""
    own, disabled = names(point.enabled), names(point.disabled)
    inherited = [name for name in from_multi_point if ALL not in disabled and name not in disabled]
    overriding = [name for name in own if name in inherited]
    return tuple(dict.fromkeys([*overriding, *inherited, *own]))


def weights(score: PluginSet, multi_point: Sequence[PluginEntry]) -> dict[str, int]:
    """An entry with no weight has 1, even where the default that it replaces has more."""
    return {entry.name: entry.weight or 1 for entry in (*multi_point, *score.enabled)}
