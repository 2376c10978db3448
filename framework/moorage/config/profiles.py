"""From written profiles to plugin classes, running orders and args."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from moorage.config import merging
from moorage.config.decoding import UNREADABLE
from moorage.config.defaults import (
    DEFAULT_NAMES,
    FALLBACK_SORTER,
    NEWER_PLUGINS,
    NEWER_POINTS,
    REFUSED_IN_PLUGIN_CONFIG,
    REPLACED_PLUGINS,
    RESOURCE_FIT,
    UPSTREAM_PROFILE,
)
from moorage.config.plugin_args import read_args
from moorage.config.report import Report
from moorage.config.resolved import ProfileConfig
from moorage.config.schema import Configuration, PluginEntry, PluginSet, Profile
from moorage.config.settings import check_percentage
from moorage.model.errors import InputError
from moorage.model.objects import Obj
from moorage.plugin.base import Plugin
from moorage.plugin.discovery import Registry
from moorage.plugin.specs import POINTS
from moorage.plugin.validation import hooks_of, points_of
from moorage.wording import did_you_mean

_MULTI_POINT = "multiPoint"
_NOT_HERE = REPLACED_PLUGINS.keys() | NEWER_PLUGINS.keys()


def resolve_profiles(
    written: Configuration, registry: Registry, report: Report
) -> tuple[ProfileConfig, ...]:
    catalogue = _Catalogue(registry, report)
    profiles = written.profiles or (Profile(),)
    resolved: list[ProfileConfig] = []
    for index, profile in enumerate(profiles):
        path = f"profiles[{index}]"
        name = profile.scheduler_name
        if name is None and len(profiles) == 1:
            name = UPSTREAM_PROFILE
        _check_name(name, resolved, f"{path}.schedulerName", report)
        resolver = _ProfileResolver(profile, path, catalogue, report)
        resolved.append(resolver.resolve(name or "", written))
    return _with_shared_order(resolved, report)


def _check_name(
    name: str | None, earlier: Sequence[ProfileConfig], path: str, report: Report
) -> None:
    if not name:
        report.problem(path, "is required. Pods choose their profile by this name.")
    elif any(profile.name == name for profile in earlier):
        report.problem(path, f"duplicate name {name!r}. Give each profile its own.")
    elif name != name.strip():
        report.problem(path, f"{name!r} has a stray space, so no pod would match it.")
    elif name == UPSTREAM_PROFILE:
        report.warn(
            path,
            f"the profile {name!r} takes every pod that names no scheduler. "
            "If kube-scheduler runs too, give the profile another schedulerName.",
        )


class _Catalogue:
    """The registry, with each missing or broken plugin reported once."""

    def __init__(self, registry: Registry, report: Report) -> None:
        self.registry = registry
        self._report = report
        self._classes: dict[str, type[Plugin] | None] = {}

    def find(self, name: str, path: str) -> type[Plugin] | None:
        if name not in self._classes:
            try:
                self._classes[name] = self.registry.load(name)
            except InputError as error:
                self._classes[name] = None
                is_upstreams = name in _NOT_HERE and name not in self.registry
                self._report.problem(path, _not_here(name) if is_upstreams else str(error))
        return self._classes[name]


def _not_here(name: str) -> str:
    if name in NEWER_PLUGINS:
        return f"moorage has no plugin {name!r}: {NEWER_PLUGINS[name]}."
    return f"plugin {name!r} was removed from Kubernetes. Use {REPLACED_PLUGINS[name]}."


class _ProfileResolver:
    def __init__(self, profile: Profile, path: str, catalogue: _Catalogue, report: Report) -> None:
        self._profile, self._path = profile, path
        self._catalogue, self._report = catalogue, report
        self._sets = profile.plugins.by_point()
        self._classes: dict[str, type[Plugin]] = {}
        self._missing: set[str] = set()

    def resolve(self, name: str, whole: Configuration) -> ProfileConfig:
        for point, plugin_set in self._sets.items():
            if point not in NEWER_POINTS:
                self._check_enabled(point, plugin_set)
                self._check_disabled(point, plugin_set)
            elif plugin_set.enabled or plugin_set.disabled:
                path = f"{self._path}.plugins.{point}"
                self._report.warn(path, f"has no effect: {NEWER_POINTS[point]}.")
        multi_point = merging.with_defaults(self._sets[_MULTI_POINT])
        extends = {
            entry.name: points_of(cls)
            for entry in multi_point
            if entry.name and (cls := self._enable(entry.name, f"{self._path}.plugins"))
        }
        points = {
            point: self._order(point, [plugin for plugin in extends if point in extends[plugin]])
            for point in POINTS
        }
        # The engine hands out hooks that belong to no point in this order.
        classes = {plugin: self._classes[plugin] for plugin in (*extends, *self._classes)}
        percentage = self._profile.percentage_of_nodes_to_score
        check_percentage(percentage, f"{self._path}.percentageOfNodesToScore", self._report)
        resolved = ProfileConfig(
            name,
            points,
            self._weights(points["score"], multi_point),
            classes,
            self._args(whole),
            whole.percentage_of_nodes_to_score if percentage is None else percentage,
        )
        self._require(resolved, "queueSort", FALLBACK_SORTER)
        self._require(resolved, "bind", "DefaultBinder")
        return resolved

    def _enable(self, name: str, path: str) -> type[Plugin] | None:
        if (cls := self._catalogue.find(name, path)) is None:
            self._missing.add(name)
        else:
            self._classes[name] = cls
        return cls

    def _order(self, point: str, from_multi_point: Sequence[str]) -> tuple[str, ...]:
        order = merging.running_order(self._sets[point], from_multi_point)
        return tuple(name for name in order if name in self._classes)

    def _weights(
        self, scorers: Sequence[str], multi_point: Sequence[PluginEntry]
    ) -> dict[str, int]:
        weights = merging.weights(self._sets["score"], multi_point)
        for name in scorers:
            if weights[name] < 0:
                self._report.problem(
                    f"{self._path}.plugins",
                    f"the weight of plugin {name!r} is {weights[name]}; it must not be negative.",
                )
        return {name: weights[name] for name in scorers}

    def _entries(
        self, point: str, field: str, entries: Sequence[PluginEntry]
    ) -> Iterator[tuple[str, str]]:
        for index, entry in enumerate(entries):
            path = f"{self._path}.plugins.{point}.{field}[{index}]"
            if entry.name:
                yield entry.name, path
            else:
                self._report.problem(f"{path}.name", "is required.")

    def _check_enabled(self, point: str, plugin_set: PluginSet) -> None:
        seen = set()
        for name, path in self._entries(point, "enabled", plugin_set.enabled):
            if name in seen:
                self._report.problem(
                    path, f"plugin {name!r} is already registered at {point}. List it once."
                )
                continue
            seen.add(name)
            cls = self._enable(name, path)
            if cls and point != _MULTI_POINT and point not in (points := points_of(cls)):
                self._report.problem(
                    path,
                    f"plugin {name!r} does not extend {point}: it has no {POINTS[point][0]} hook. "
                    f"List it under one of: {', '.join([_MULTI_POINT, *points])}.",
                )

    def _check_disabled(self, point: str, plugin_set: PluginSet) -> None:
        for name, path in self._entries(point, "disabled", plugin_set.disabled):
            if name != merging.ALL and name not in _NOT_HERE:
                self._warn_if_unknown(name, path, "so this disables nothing")

    def _warn_if_unknown(self, name: str, path: str, consequence: str) -> bool:
        """kube-scheduler accepts such a name, so it cannot be an error, but it is often a slip."""
        registry = self._catalogue.registry
        if unknown := name not in registry:
            hint = did_you_mean(name, registry.names())
            self._report.warn(path, f"plugin {name!r} does not exist, {consequence}.{hint}")
        return unknown

    def _require(self, profile: ProfileConfig, point: str, usual: str) -> None:
        # A plugin that did not load may be the very one.
        if not self._missing and not _with_hook(profile, point):
            self._report.problem(
                f"{self._path}.plugins.{point}",
                f"a profile needs a {point} plugin. Enable {usual} or one of your own.",
            )

    def _args(self, whole: Configuration) -> dict[str, Any]:
        written = self._written_args()
        ignored = [
            resource.name
            for extender in whole.extenders
            for resource in extender.managed_resources
            if resource.ignored_by_scheduler
        ]
        args = {}
        for name in dict.fromkeys([*self._classes, *written]):
            given, path = written.get(name, ({}, f"{self._path}.pluginConfig[{name}].args"))
            if name == RESOURCE_FIT and ignored:
                given = {**given, "ignoredResources": ignored}
            if cls := self._catalogue.find(name, path):
                args[name] = read_args(name, cls, given, path, self._report)
        return {name: args[name] for name in self._classes}

    def _written_args(self) -> dict[str, tuple[Obj, str]]:
        """The args to check, with their paths. A default plugin's count even if it is disabled."""
        written, seen = {}, set()
        for index, entry in enumerate(self._profile.plugin_config):
            name, path = entry.name, f"{self._path}.pluginConfig[{index}]"
            if not name:
                self._report.problem(f"{path}.name", "is required.")
            elif name in seen:
                self._report.problem(path, f"duplicate config for plugin {name!r}. Merge the two.")
            elif name in self._classes or name in DEFAULT_NAMES:
                written[name] = entry.args, f"{path}.args"
            elif name in REFUSED_IN_PLUGIN_CONFIG:
                self._report.problem(path, _not_here(name))
            elif name not in self._missing and not self._warn_if_unknown(
                name, path, "so these args are not used"
            ):
                self._report.warn(path, f"plugin {name!r} has args but is not enabled.")
            seen.add(name)
        return written


def _with_hook(profile: ProfileConfig, point: str) -> list[str]:
    hooks = POINTS[point]
    return [n for n in profile.points[point] if hooks_of(profile.plugins[n]).intersection(hooks)]


def _with_shared_order(
    profiles: Sequence[ProfileConfig], report: Report
) -> tuple[ProfileConfig, ...]:
    """All profiles share one queue, so the sorters of all serve it. The fallback gives way."""
    enabled = dict.fromkeys(name for p in profiles for name in _with_hook(p, "queueSort"))
    sorters = [name for name in enabled if name != FALLBACK_SORTER] or [FALLBACK_SORTER]
    choosers = {
        n: None for p in profiles for n, c in p.plugins.items() if "sub_queue" in hooks_of(c)
    }
    if len(choosers) > 1:
        report.problem(
            "profiles",
            f"only one plugin can divide the queue that all profiles share, but "
            f"{' and '.join(choosers)} are enabled. Disable all but one.",
        )
    for name in dict.fromkeys([*sorters, *choosers]):
        owners = [
            p
            for p in profiles
            if name in (p.plugins if name in choosers else p.points["queueSort"])
        ]
        args = [p.args[name] for p in owners if p.args[name] is not UNREADABLE]
        if any(other != args[0] for other in args):
            report.problem(
                "profiles",
                f"the queueSort plugin {name!r} must have the same args in every profile, "
                "because they share one queue.",
            )
    return tuple(
        replace(
            p,
            points={
                **p.points,
                "queueSort": tuple(n for n in p.points["queueSort"] if n in sorters),
            },
        )
        for p in profiles
    )
