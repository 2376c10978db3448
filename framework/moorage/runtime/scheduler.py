"""The engine, assembled: the same one runs in a cluster, offline and in tests."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from random import Random

from moorage.backend.clock import Clock, Timer
from moorage.backend.cluster import Cluster
from moorage.backend.extenders import Extenders
from moorage.config.resolved import Config
from moorage.model.objects import Kind
from moorage.model.pod import Pod
from moorage.runtime.binding import Binder
from moorage.runtime.cycle import Cycle
from moorage.runtime.eviction import Evictor
from moorage.runtime.explanation import Explanation
from moorage.runtime.handle import Engine, PluginHandle
from moorage.runtime.profile import Profile
from moorage.runtime.watches import Watches
from moorage.runtime.world import World
from moorage.table.nodes import Nodes
from moorage.telemetry.observer import Observer

_SLICE_SECONDS = 0.004
_LONG_SLICE_SECONDS = 0.02
_IDLE_COUNT_SECONDS = 300


class Scheduler:
    """With `take_all_pods`, a lone profile takes every pending pod whatever its schedulerName.

    With `on_stale`, each answer kept under a signature is checked, and a wrong one reported to it.
    """

    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        clock: Clock,
        *,
        seed: int | None = None,
        extenders: Extenders | None = None,
        observer: Observer | None = None,
        take_all_pods: bool = False,
        on_stale: Callable[[str], None] | None = None,
    ) -> None:
        self._work = asyncio.Event()
        self._count_sweep: Timer | None = None
        self.config = config
        self.world = world = World(
            config,
            cluster,
            clock,
            Random(seed),
            observer or Observer(),
            self._work.set,
            take_all_pods=take_all_pods,
        )
        self.binder = Binder(world, extenders, self._work.set)
        self._claims = self.binder.claims
        self._evictor = Evictor(world, self._claims, self.binder.intake)
        self._cycle = Cycle(world, self._claims, self._evictor, extenders)
        self._watches = Watches(world, self.binder.intake, config.profiles[0].name)
        engine = Engine(world, self._watches, self._cycle.search, self.binder, self._evictor)
        self.handle_for = partial(PluginHandle, engine)
        self.pods = world.pods
        self.ledger = world.ledger.placements
        self.nodes = Nodes(world.table)
        self.preempted: Callable[[Pod, Pod], None] | None = None
        self._evictor.on_evicted = lambda *pods: self.preempted and self.preempted(*pods)
        for profile_config in config.profiles:
            profile = Profile(profile_config, self.handle_for, on_stale)
            world.profiles[profile.name] = profile
            for plugin, triggers in profile.triggers.items():
                world.queue.hints.declare(profile.name, plugin, triggers)

    @property
    def watched_kinds(self) -> list[Kind]:
        return self._watches.kinds

    @property
    def is_synced(self) -> bool:
        return self._watches.is_synced

    def start(self) -> None:
        """Start watching. A standby goes no further, and stays warm."""
        self._watches.start()

    async def synced(self) -> None:
        await self._watches.synced()

    async def run(self) -> None:
        """Lead until cancelled."""
        await self.synced()
        self.lead()
        while True:
            # Halfway through a relist, a later page may hold the pod that filled a node.
            await self.synced()
            self._work.clear()
            seconds = _LONG_SLICE_SECONDS if self.binder.server_is_busy else _SLICE_SECONDS
            slice_end = time.perf_counter() + seconds
            while not self.binder.saturated and await self.schedule_one():
                if time.perf_counter() >= slice_end:
                    await asyncio.sleep(0)
                    break
            else:
                await self._work.wait()

    def lead(self) -> None:
        self.world.background.lead()
        self.world.queue.open()

    async def schedule_one(self) -> bool:
        """Run one cycle. False if no pod is ready for one."""
        self._claims.roll_back_rejected()
        entry = self.world.queue.pop()
        if entry is None:
            return False
        await self._cycle.run(entry)
        self._claims.roll_back_rejected()
        self._arm_count_sweep()
        return True

    async def shutdown(self, grace_seconds: float) -> None:
        """Once `run` is cancelled: give Bindings time to finish, and roll back the rest."""
        self.world.queue.close()
        await self.binder.stop(grace_seconds)
        await self.world.background.stop()

    def profile_of(self, pod: Pod) -> str | None:
        return self.world.profile_of(pod)

    def explain(self, pod: Pod) -> Explanation:
        """Judge the pod against every node, changing nothing and calling no extender."""
        profile = self.profile_of(pod)
        if profile is None:
            message = f"no profile has the schedulerName {pod.scheduler_name!r}"
            return Explanation(pod, message=message)
        return self._cycle.explain(self.world.profiles[profile], pod)

    def pending(self) -> list[tuple[Pod, str]]:
        """The pods that this scheduler has yet to bind, each with its last message."""
        waiting = self._claims.attempts
        return [
            (entry.pod, self._waiting_message(uid) if uid in waiting else entry.message)
            for uid, entry in self.world.queue.entries.items()
        ]

    def _waiting_message(self, uid: str) -> str:
        attempt = self._claims.attempts[uid]
        step = f"Permit ({', '.join(attempt.timers)})" if attempt.timers else "PreBind or Bind"
        return f"holds room on {attempt.node_name} and waits at {step}"

    def _drop_unused_counts(self) -> None:
        self._count_sweep = None
        self.world.table.drop_unused_counts()
        self._arm_count_sweep()

    def _arm_count_sweep(self) -> None:
        """Only while there are counts to drop, so that an idle scheduler has no timers."""
        if self._count_sweep is None and self.world.table.census.counts_for_selectors:
            self._count_sweep = self.world.background.call_later(
                _IDLE_COUNT_SECONDS, self._drop_unused_counts, "the scheduler"
            )
