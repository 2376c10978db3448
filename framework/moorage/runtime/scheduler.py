"""The engine, built and wired: the same one runs in a cluster, offline and in tests."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from math import inf
from random import Random
from typing import NamedTuple

from moorage.backend.clock import Clock
from moorage.backend.cluster import Cluster
from moorage.backend.extenders import Extenders
from moorage.cache.budgets import BUDGET, Budgets, parse_budget
from moorage.cache.cache import Cache
from moorage.config import Config
from moorage.model.objects import NAMESPACE, NODE, POD
from moorage.model.pod import Pod
from moorage.model.rights import Right
from moorage.model.status import Status
from moorage.plugin.base import Plugin
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.attempts import Attempts
from moorage.runtime.commit.binding import Binder
from moorage.runtime.commit.eviction import Evictor
from moorage.runtime.commit.groups import GroupStarter
from moorage.runtime.commit.members import Members
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.commit.outcomes import Outcomes
from moorage.runtime.commit.pacing import Pacing
from moorage.runtime.commit.reporting import Reporter
from moorage.runtime.commit.stalls import STALLED, Stalls
from moorage.runtime.decide.decider import Decider
from moorage.runtime.decide.explain import Explainer, Explanation
from moorage.runtime.decide.failure import Failure
from moorage.runtime.dry_run import DryLoop, DryRun
from moorage.runtime.handle import PluginHandle
from moorage.runtime.ingest.nodes import NodeIntake
from moorage.runtime.ingest.pods import PodIntake
from moorage.runtime.ingest.watches import Watches
from moorage.runtime.lifecycle import Lifecycle
from moorage.runtime.loop import Loop
from moorage.runtime.prefetch.prefetcher import Prefetcher
from moorage.runtime.prefetch.prefetches import Prefetches
from moorage.runtime.profile.enqueue import EnqueueHooks
from moorage.runtime.profile.profile import Profiles
from moorage.table.nodes import Nodes
from moorage.telemetry.observer import Observer

# A back-off takes no real time offline, so a silent service would be waited for without end.
_OFFLINE_PATIENCE_SECONDS = 5


class PendingPod(NamedTuple):
    """A pod that this scheduler has yet to bind. `reasons` are the message's causes, uncounted."""

    pod: Pod
    message: str
    reasons: Sequence[str]


class Scheduler:
    """With `take_all_pods`, a lone profile takes every pending pod whatever its schedulerName.

    With `on_stale`, each answer kept under a signature is checked, and a wrong one reported to it.
    Outside the engine, `cache`, `queue` and `background` are only read.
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
        dry_run: DryRun | None = None,
    ) -> None:
        observer, random, work = observer or Observer(), Random(seed), asyncio.Event()
        self.config = config
        self.cache = cache = Cache()
        self.dry_run, shadow = dry_run, dry_run.shadow if dry_run else ""
        self.profiles = profiles = Profiles(config, take_all_pods=take_all_pods, shadow=shadow)
        self.background = background = Background(clock)
        self.lifecycle = lifecycle = Lifecycle(profiles, background)
        self.prefetches = prefetches = Prefetches(profiles)
        self.pods, self.ledger, self.nodes = cache.pods, cache.ledger.placements, Nodes(cache.table)
        self._work, self._pacing = work, Pacing(work.set)

        # Each part is given those before it. The lambdas are the only ways back.
        reporter = Reporter(cluster, background, cache.pods)
        hooks = EnqueueHooks(
            config,
            profiles,
            lambda entry: stalls.gate(entry),
            prefetches.gate,
            lambda entry, why: outcomes.tell(entry, Failure(Status.error(why))),
        )
        backoff = config.initial_backoff_seconds, config.max_backoff_seconds
        self.queue = queue = SchedulingQueue(hooks, clock, observer, backoff, work.set)
        nominator = Nominator(cache.nominations, queue, reporter)
        nodes = NodeIntake(cluster, cache, queue, nominator, background)
        outcomes: Outcomes = Outcomes(
            queue, cache.nominations, nominator, reporter, observer, nodes.reported_missing
        )
        stalls: Stalls = Stalls(cache, queue, nominator, outcomes, background)
        binder = Binder(
            cluster,
            extenders,
            cache.pods,
            queue,
            reporter,
            self._pacing,
            background,
            lambda pod: pods.seen(pod),
        )
        self._attempts = attempts = Attempts(
            cache, queue, nominator, binder, outcomes, reporter, background
        )
        pods: PodIntake = PodIntake(
            cache, profiles, queue, attempts, nominator, reporter, background, compacts=cluster.live
        )
        evictor = Evictor(
            cluster, cache, profiles, attempts, nominator, reporter, observer, background, pods.gone
        )
        members = Members(cache, queue, nominator, outcomes, reporter)
        groups = GroupStarter(
            cache,
            profiles,
            queue,
            attempts,
            members,
            evictor,
            extenders,
            observer,
            background,
            work.set,
        )
        decider = Decider(profiles, extenders, random)
        self._loop = Loop(
            cache, profiles, queue, decider, attempts, groups, evictor, observer, background, clock
        )
        self._watches = watches = Watches(
            cluster, queue, reporter, background, config.profiles[0].name
        )
        watches.follow(NAMESPACE, nodes.watched_namespace)
        watches.follow(NODE, nodes.watched)
        self._dry_loop = dry_run and DryLoop(
            dry_run,
            cache,
            profiles,
            queue,
            nominator,
            decider,
            prefetches,
            extenders,
            background,
            pods.watched,
            work,
        )
        watches.follow(POD, (self._dry_loop or pods).watched)
        self.intake = pods
        self.rights: dict[str, set[Right]] = {}
        """By plugin, what its watches need, and what else it has declared."""
        self.handle_for = PluginHandle(
            cluster,
            cache,
            profiles,
            queue,
            attempts,
            binder,
            evictor,
            nominator,
            reporter,
            pods,
            watches,
            background,
            lifecycle,
            self.rights,
            random,
            dry_run=bool(dry_run),
        ).for_plugin

        profiles.start(self.handle_for, observer, on_stale)
        for profile in profiles.values():
            queue.hints.declare(profile.name, STALLED, ())
            for plugin, triggers in profile.triggers.items():
                queue.hints.declare(profile.name, plugin, triggers)
        patience = inf if cluster.live else _OFFLINE_PATIENCE_SECONDS
        prefetches.fill(
            lambda profile, plugin: Prefetcher(
                profile, plugin, cache, queue, background, outcomes.tell, patience
            )
        )
        if profiles.once_each("post_filter"):
            cache.budgets = Budgets(watches.store(BUDGET, parse_budget))

    @property
    def is_synced(self) -> bool:
        return self._watches.is_synced

    def start(self) -> None:
        """Start watching. A standby starts its plugins too, and so stays warm."""
        self._watches.start()

    async def synced(self) -> None:
        await self._watches.synced()

    async def run(self) -> None:
        """Lead until cancelled."""
        await self.synced()
        await self.lifecycle.start()
        self.lead()
        if self._dry_loop:
            await self._dry_loop.run(self.synced)
        else:
            await self._loop.run(self._work, self._pacing, self.synced)

    def lead(self) -> None:
        self.background.lead()
        self.queue.open()

    async def schedule_one(self) -> bool:
        return await self._loop.schedule_one()

    async def shutdown(self, grace_seconds: float) -> None:
        """Once `run` is cancelled: give Bindings time to finish, and roll back the rest."""
        self.queue.close()
        await self._attempts.stop(grace_seconds)
        await self.background.stop()
        await self.lifecycle.stop()

    def profile_of(self, pod: Pod) -> str | None:
        return self.profiles.name_for(pod)

    def plugin(self, name: str, profile: str) -> Plugin:
        return self.profiles[profile].plugins[name]

    def explain(self, pod: Pod) -> Explanation:
        return self.explainer().pod(pod)

    def explainer(self) -> Explainer:
        return Explainer(self.cache, self.profiles)

    @property
    def assumed(self) -> Collection[str]:
        """The UIDs of the pods whose attempts hold room."""
        return self._attempts.assumed.keys()

    def pending(self) -> list[PendingPod]:
        return [
            PendingPod(entry.pod, self._waiting_message(uid), ())
            if uid in self.assumed
            else PendingPod(entry.pod, entry.full_message, entry.reasons)
            for uid, entry in self.queue.entries.items()
        ]

    def _waiting_message(self, uid: str) -> str:
        plugins = ", ".join(self._attempts.waits_for(uid))
        step = f"Permit ({plugins})" if plugins else "PreBind or Bind"
        return f"holds room on {self._attempts.assumed[uid].node_name} and waits at {step}"
