"""The real engine on the embedded backend and a virtual clock."""

import warnings
from collections.abc import Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, Self, cast

from moorage.backend.clock import VirtualClock
from moorage.backend.cluster import Cluster
from moorage.config import Config, find_config, load_config, resolve_config
from moorage.memory import MemoryCluster
from moorage.model.objects import Obj
from moorage.model.pod import Pod
from moorage.model.pod_defaults import default_pod, section
from moorage.model.status import Status
from moorage.offline.probes import Probes
from moorage.plugin.base import Plugin
from moorage.plugin.discovery import Registry
from moorage.plugin.handle import Handle
from moorage.runtime import Driver, Explanation, Scheduler
from moorage.testing.side_loop import SideLoop

_PATIENCE_SECONDS = 2


class Harness:
    """A scheduler with `plugins`, given as classes or by name, enabled in each profile.

    `args` has their `pluginConfig` by name. `config` is a KubeSchedulerConfiguration, as a dict
    or a file; without it the profile is the default one, or with `defaults=False` only
    PrioritySort and DefaultBinder. `nodes` and `objects` are in the cluster from the start.

    Every answer that is kept under a signature is worked out again, and a difference fails the
    test, unless `check_signatures` is False.

    A hook that raises, returns what it may not, or changes a pod gives a RuntimeWarning. With
    `strict` it fails the test, so that a crash cannot pass for a rejection.
    """

    def __init__(
        self,
        *plugins: type[Plugin] | str,
        nodes: Iterable[Obj] = (),
        objects: Iterable[Obj] = (),
        args: Mapping[str, Obj] | None = None,
        defaults: bool = True,
        config: Obj | Path | None = None,
        seed: int = 0,
        check_signatures: bool = True,
        strict: bool = False,
    ) -> None:
        self.clock = VirtualClock()
        self.cluster = MemoryCluster(self.clock)
        self._config = _configure(plugins, args or {}, config, defaults=defaults)
        self._seed = seed
        self._strict = strict
        self._probes = Probes()
        self._side_loop = SideLoop()
        self._stale: list[str] | None = [] if check_signatures else None
        for obj in (*nodes, *objects):
            self.cluster.apply(obj)
        self._start()

    @property
    def handle(self) -> Handle:
        """The scheduler as a plugin of the first profile sees it."""
        return self._scheduler.handle_for(self._config.profiles[0].name, "Harness")

    @property
    def bindings(self) -> dict[str, str]:
        """By pod name, the node of each pod that the scheduler bound and that still exists."""
        bound = {}
        for key, node_name in self.cluster.bindings:
            namespace, name = key.split("/")
            pod = self.cluster.find("Pod", name, namespace)
            if pod and pod["spec"].get("nodeName") == node_name:
                bound[name] = node_name
        return bound

    def plugin(self, name: str, profile: str | None = None) -> Any:
        """A plugin's instance, in the first profile unless another is named."""
        return self._scheduler.plugin(name, profile or self._config.profiles[0].name)

    def message(self, name: str, namespace: str = "default") -> str | None:
        """Why a pod is not bound: what its PodScheduled condition, or else its gate, says."""
        pod = self.cluster.find("Pod", name, namespace) or {}
        for condition in pod.get("status", {}).get("conditions") or ():
            failed = condition.get("reason") in ("Unschedulable", "SchedulerError")
            if condition["type"] == "PodScheduled" and failed:
                return str(condition["message"])
        key = f"{namespace}/{name}"
        return next((m for p, m, _ in self._scheduler.pending() if p.key == key and m), None)

    def explain(self, pod: Obj) -> Explanation:
        """Judge a pod against every node. It is not created, and nothing changes."""
        judged, scheduler = self._admitted(pod), self._scheduler
        lacking = [each for each in scheduler.prefetches.of(judged) if each.lacks(judged)]
        if lacking or scheduler.lifecycle.is_due:
            self._side_loop.run(self._prefetch([judged]), scheduler)
        explanation = scheduler.explain(judged)
        for prefetcher in lacking:
            prefetcher.forget(judged)
        self._check()
        return explanation

    def verdicts(self, pod: Obj) -> dict[str, Status | None]:
        """By node, the status that rejects the pod, or None where it fits."""
        explanation = self.explain(pod)
        rejected = {name: status for name, (_, status) in explanation.rejected.items()}
        return dict(sorted((dict.fromkeys(explanation.feasible) | rejected).items()))

    def scores(self, pod: Obj, plugin: str) -> dict[str, int]:
        """By feasible node, one plugin's weighted score; 0 if it skipped."""
        explanation = self.explain(pod)
        assert explanation.feasible, explanation.message
        return {name: scores.get(plugin, 0) for name, scores in explanation.feasible.items()}

    async def prefetch(self, *pods: Obj) -> None:
        """Await `prefetch` for these pods now, and keep the answers for `explain` and its kin.

        Those otherwise await it themselves, but on an event loop of their own, where a session
        or a server that belongs to this one cannot work.
        """
        await self._prefetch(list(map(self._admitted, pods)))
        self._check()

    async def submit(self, *objects: Obj) -> None:
        """Create or replace the objects, then settle."""
        for obj in objects:
            self.cluster.apply(obj)
        await self.settle()

    async def delete(self, *objects: Obj) -> None:
        """Remove the objects at once, then settle."""
        for obj in objects:
            self.cluster.remove(obj)
        await self.settle()

    async def settle(self) -> None:
        """Let the scheduler do all that it can without time passing."""
        await self._driver.settle()
        self._check()

    async def advance(self, seconds: float) -> None:
        """Move the clock, settling at each timer on the way."""
        await self._driver.advance(seconds)
        self._check()

    async def stop(self) -> None:
        """Stop the scheduler: cancel the plugins' tasks, and run their `stop` hooks."""
        await self._driver.stop()
        self._check_hooks()

    async def __aenter__(self) -> Self:
        """`async with Harness(...) as harness` settles first, and stops at the end."""
        try:
            await self.settle()
        except BaseException:
            await self.stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def restart(self) -> None:
        """Kill the scheduler, which gets to write nothing more, and start a new one."""
        self.cluster.disconnect()
        self._connection.cut()
        await self._driver.stop()
        self._start()
        await self.settle()

    def _start(self) -> None:
        self._connection = _Connection(self.cluster)
        self._scheduler = Scheduler(
            self._config,
            cast(Cluster, self._connection),
            self.clock,
            seed=self._seed,
            observer=self._probes,
            on_stale=None if self._stale is None else self._stale.append,
        )
        self._scheduler.start()
        self._driver = Driver(self._scheduler, self.clock, _PATIENCE_SECONDS)

    async def _prefetch(self, pods: list[Pod]) -> None:
        groups = filter(None, map(self._scheduler.cache.groups.waiting_with, pods))
        siblings = [member for group in groups for member in group.pending]
        await self._driver.prefetch([*siblings, *pods])

    def _admitted(self, pod: Obj) -> Pod:
        def by_name(kind: str) -> dict[str, Obj]:
            return {obj["metadata"]["name"]: obj for obj in self.cluster.objects(kind)}

        admitted = default_pod(pod, by_name("PriorityClass"), by_name("RuntimeClass"))
        metadata = pod["metadata"]
        existing = self.cluster.find("Pod", metadata["name"], metadata.get("namespace", "default"))
        if existing:
            admitted["metadata"] = {**admitted["metadata"], "uid": existing["metadata"]["uid"]}
        return Pod(admitted)

    def _check_hooks(self) -> None:
        mistakes = [each for each in self._probes.failures.values() if each.first.is_mistake]
        self._probes.failures.clear()
        for mistake in mistakes:
            if self._strict:
                raise AssertionError(str(mistake)) from mistake.first.error
            warnings.warn(str(mistake), RuntimeWarning, stacklevel=4)

    def _check(self) -> None:
        self._check_hooks()
        if self._stale:
            first = self._stale[0]
            self._stale.clear()
            raise AssertionError(first)


class _Connection:
    """One scheduler process's access to the cluster."""

    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster

    def cut(self) -> None:
        self._cluster = MemoryCluster(VirtualClock())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cluster, name)


def _configure(
    plugins: Iterable[type[Plugin] | str],
    args: Mapping[str, Obj],
    config: Obj | Path | None,
    *,
    defaults: bool,
) -> Config:
    registry = Registry(classes=[plugin for plugin in plugins if not isinstance(plugin, str)])
    names = [plugin if isinstance(plugin, str) else plugin.__name__ for plugin in plugins]
    source = "the harness's config"
    if isinstance(config, Path):
        if not (names or args):
            return load_config(config, registry)
        config, source = find_config(config)
    document: Obj = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{}],
        **deepcopy(config or {}),
    }
    for profile in document["profiles"]:
        profile.setdefault("schedulerName", "moorage")
        multi_point = section(section(profile, "plugins"), "multiPoint")
        enabled = multi_point["enabled"] = multi_point.get("enabled") or []
        wanted = names
        if not defaults:
            multi_point["disabled"] = [{"name": "*"}]
            wanted = ["PrioritySort", *names, "DefaultBinder"]
        listed = {plugin["name"] for plugin in enabled}
        enabled += [{"name": name} for name in dict.fromkeys(wanted) if name not in listed]
        configs = profile["pluginConfig"] = profile.get("pluginConfig") or []
        configs += [{"name": name, "args": values} for name, values in args.items()]
    return resolve_config(document, registry, source)
