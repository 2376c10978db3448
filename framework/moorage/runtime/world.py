"""The state that every part of the engine shares, and the few changes that all of them make."""

from collections.abc import Callable
from random import Random

from moorage.backend.clock import Clock
from moorage.backend.cluster import Cluster
from moorage.cache.ledger import Ledger
from moorage.cache.nominations import Nominations
from moorage.config.resolved import Config
from moorage.model.errors import ApiError
from moorage.model.objects import NODE
from moorage.model.pod import Pod
from moorage.plugin.records import Origin
from moorage.plugin.store import Store
from moorage.plugin.triggers import Change, Source
from moorage.queue.hints import ClusterEvent
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.admission import PluginAdmission
from moorage.runtime.background import Background
from moorage.runtime.profile import Profile
from moorage.runtime.reporting import Reporter
from moorage.telemetry.observer import Observer


class World:
    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        clock: Clock,
        random: Random,
        observer: Observer,
        on_ready: Callable[[], None],
        *,
        take_all_pods: bool,
    ) -> None:
        self.cluster = cluster
        self.clock = clock
        self.random = random
        self.observer = observer
        self.profiles: dict[str, Profile] = {}
        self.pods: Store[Pod] = Store()
        self.ledger = Ledger()
        self.table = self.ledger.table
        self.nominations = Nominations()
        self.background = Background(clock)
        self.reporter = Reporter(cluster, clock, self.background, self.pods)
        self.queue = SchedulingQueue(
            PluginAdmission(config, self.profiles, self.reporter),
            clock,
            observer,
            (config.initial_backoff_seconds, config.max_backoff_seconds),
            on_ready,
        )
        self.acting_for = ""
        """While an attempt is being assumed or rolled back, its pod's UID."""
        self._names = {profile.name for profile in config.profiles}
        lone = take_all_pods and len(config.profiles) == 1
        self._catch_all = config.profiles[0].name if lone else None

    def profile_of(self, pod: Pod) -> str | None:
        return pod.scheduler_name if pod.scheduler_name in self._names else self._catch_all

    def origin_of(self, pod: Pod) -> Origin:
        if pod.placeholder:
            return "placeholder"
        if pod.static:
            return "static"
        return "own" if self.profile_of(pod) else "foreign"

    def announce(self, source: Source, change: Change, old: object, new: object) -> None:
        self.queue.notify(ClusterEvent(source, change, old, new, rollback_of=self.acting_for))

    def nominate(self, pod: Pod, node_name: str | None) -> None:
        """In memory only. The room that a lost nomination frees may help pods no higher than it."""
        if former := self.nominations.set(pod, node_name):
            self.queue.notify(
                ClusterEvent(
                    Source.PLACED_POD,
                    Change.DELETE,
                    former,
                    None,
                    rollback_of=pod.uid,
                    max_priority=pod.priority,
                )
            )

    def drop_node(self, name: str) -> None:
        if node := self.table.get(name):
            self.ledger.drop_node(name)
            self.announce(Source.NODE, Change.DELETE, node, None)

    async def drop_node_if_gone(self, name: str) -> None:
        """Whoever reported it missing may lag behind, and no event would bring a live node back."""
        node = self.table.get(name)
        try:
            await self.cluster.get(NODE, name)
        except ApiError as error:
            if error.status == 404 and self.table.get(name) is node:
                self.drop_node(name)
