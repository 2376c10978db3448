"""Profiles: their plugin instances, and their hooks in running order."""

from collections.abc import Callable, Iterator, Mapping, Set, ValuesView

from moorage.config import Config
from moorage.config.resolved import ProfileConfig
from moorage.model.pod import Pod
from moorage.plugin.base import Plugin, instantiate
from moorage.plugin.handle import Handle
from moorage.plugin.records import Origin
from moorage.plugin.specs import POINTS
from moorage.plugin.triggers import Trigger
from moorage.plugin.validation import hooks_of
from moorage.runtime.profile.calls import Call, Calls
from moorage.runtime.profile.faults import describe_with_line, failed_to_start
from moorage.runtime.profile.hooks import Hook, Hooks, Site, guarded
from moorage.runtime.profile.rules import Rule
from moorage.runtime.profile.timing import timed
from moorage.telemetry.observer import Observer

_CONFIG_POINT = {hook: point for point, hooks in POINTS.items() for hook in hooks}
_TIMED = _CONFIG_POINT.keys() - {"pre_enqueue", "queue_sort"}

HandleFor = Callable[[str, str], Handle]
OnStale = Callable[[str], None] | None


class Profile:
    def __init__(
        self, config: ProfileConfig, handle_for: HandleFor, observer: Observer, on_stale: OnStale
    ) -> None:
        self.name = config.name
        self.observer = observer
        self.config = config
        self.plugins: dict[str, Plugin] = {}
        self.triggers: dict[str, list[Trigger]] = {}
        self._calls: dict[str, Calls] = {}
        for name in config.plugins:
            self._start(name, handle_for(config.name, name))
        self.rules = {name: Rule(calls, on_stale, observer) for name, calls in self._calls.items()}
        found = [self._running_order(hook) for hook in Hooks._fields]
        self.hooks = Hooks(*map(_guarded, found))
        self.timed_hooks = Hooks(*(_guarded(calls, _TIMED) for calls in found))
        filters = [name for name, _ in self.hooks.filter]
        self.slow_filters = {name for name in filters if self.rules[name].filters_slowly}
        self.scores_slowly = any(self.rules[name].scores_slowly for name, _ in self.hooks.score)
        self.counting = {name for name, rule in self.rules.items() if rule.hears_changes}
        """The plugins that keep a count of their own, by `add_pod` and `remove_pod`."""

    def _start(self, name: str, handle: Handle) -> None:
        try:
            plugin = instantiate(self.config.plugins[name], name, self.config.args[name], handle)
            self.plugins[name] = plugin
            self._calls[name] = calls = Calls(plugin)
            if (ask := calls.get("triggers")) and (declared := ask()) is not None:
                self.triggers[name] = list(declared)
                for trigger in self.triggers[name]:
                    _check_trigger(trigger, handle)
        except (Exception, SystemExit) as error:
            raise failed_to_start(self.name, name, describe_with_line(error)) from error

    def _running_order(self, hook: str) -> list[tuple[Site, Call]]:
        point = _CONFIG_POINT.get(hook)
        names = list(self.config.points[point] if point else self.plugins)
        return [
            (Site(hook, name, self.observer), self.observer.around(name, hook, call))
            for name in (reversed(names) if hook == "unreserve" else names)
            if (call := self._call(hook, name))
        ]

    def _call(self, hook: str, plugin: str) -> Call | None:
        rule = self.rules[plugin]
        if hook == "filter":
            return rule.filter if rule.filters else None
        if hook == "score":
            return rule.score if rule.scores else None
        return self._calls[plugin].get(hook)


def _guarded(calls: list[tuple[Site, Call]], timed_hooks: Set[str] = frozenset()) -> list[Hook]:
    return [
        (site.plugin, guarded(site, timed(site, call) if site.hook in timed_hooks else call))
        for site, call in calls
    ]


def _check_trigger(trigger: object, handle: Handle) -> None:
    if not isinstance(trigger, Trigger):
        raise TypeError("triggers must return a list of Trigger")
    if trigger.source in (handle.pods, handle.ledger, handle.groups):
        raise TypeError("for pods, give a Trigger a Source such as PLACED_POD")
    if trigger.source is handle.node_store:
        raise TypeError("for nodes, give a Trigger Source.NODE")


class Profiles(Mapping[str, Profile]):
    """By name. With `take_all_pods`, a lone profile takes a pod whatever its schedulerName.
    The first takes the pods of the scheduler `shadow` too, unless another has that name.

    Plugins use their handles as they start, so the profiles are filled in last, by `start`.
    """

    def __init__(self, config: Config, *, take_all_pods: bool, shadow: str = "") -> None:
        self._configs = {profile.name: profile for profile in config.profiles}
        self._started: dict[str, Profile] = {}
        lone = take_all_pods and len(config.profiles) == 1
        self._catch_all = config.profiles[0].name if lone else None
        self._takers = {shadow: config.profiles[0].name} | {name: name for name in self._configs}

    def start(self, handle_for: HandleFor, observer: Observer, on_stale: OnStale) -> None:
        for name, config in self._configs.items():
            self._started[name] = Profile(config, handle_for, observer, on_stale)

    def name_for(self, pod: Pod) -> str | None:
        """The profile that takes the pod, or None if it is another scheduler's."""
        return self._takers.get(pod.scheduler_name, self._catch_all)

    def origin_of(self, pod: Pod) -> Origin:
        if pod.placeholder:
            return "placeholder"
        if pod.static:
            return "static"
        return "own" if self.name_for(pod) else "foreign"

    def have(self, hook: str) -> bool:
        """Whether any plugin has the hook, be it started yet or not."""
        configs = self._configs.values()
        return any(hook in hooks_of(cls) for config in configs for cls in config.plugins.values())

    def once_each(self, hook: str) -> dict[str, Call]:
        """By plugin, the hook of its first instance, for a question that is the process's."""
        found: dict[str, Call] = {}
        for profile in self._started.values():
            for plugin, call in getattr(profile.hooks, hook):
                found.setdefault(plugin, call)
        return found

    def __getitem__(self, name: str) -> Profile:
        return self._started[name]

    def values(self) -> ValuesView[Profile]:
        return self._started.values()

    def __iter__(self) -> Iterator[str]:
        return iter(self._started)

    def __len__(self) -> int:
        return len(self._started)
