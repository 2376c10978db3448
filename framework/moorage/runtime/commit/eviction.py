"""Carrying out a preemption plan, off the scheduling path."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from moorage.backend.cluster import Cluster, Event
from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo
from moorage.model.errors import ApiError
from moorage.model.objects import POD, format_time
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.queue.entry import ANY_PLUGIN
from moorage.runtime.background import Background
from moorage.runtime.commit.attempts import Attempts
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.commit.reporting import Reporter, reference
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.profile.faults import log_fault
from moorage.runtime.profile.profile import Profiles
from moorage.telemetry.observer import Observer

_WATCH_LAG_SECONDS = 10


class Evictor:
    """`on_placeholder` withdraws a placeholder that is a victim, by its UID."""

    def __init__(
        self,
        cluster: Cluster,
        cache: Cache,
        profiles: Profiles,
        attempts: Attempts,
        nominator: Nominator,
        reporter: Reporter,
        observer: Observer,
        background: Background,
        on_placeholder: Callable[[str], None],
    ) -> None:
        self._cluster = cluster
        self._cache = cache
        self._profiles = profiles
        self._attempts = attempts
        self._nominator = nominator
        self._reporter = reporter
        self._observer = observer
        self._background = background
        self._on_placeholder = on_placeholder
        self._leaving: dict[str, asyncio.Event] = {}
        cache.pods.subscribe(self._notice)

    def carry_out(self, cycle: Cycle, plan: Preemption, on_done: Callable[[bool], None]) -> None:
        """Nominate, and evict. `on_done(failed)` is called once the victims are seen leaving."""
        nominees = {pod.uid for pod, _ in plan.nominations}
        for pod, node_name in plan.nominations:
            if pod.uid not in self._cache.ledger.placements:
                self._nominator.nominate(pod, node_name)
            for rival in list(self._cache.nominations.on_node(node_name)):
                if rival.uid not in nominees and not cycle.must_yield_to(rival):
                    self._nominator.withdraw(rival)
        # Waiters go now: a moment later they may be past Permit, and have to be deleted.
        running = [victim for victim in plan.victims if not self._reject_waiter(victim)]
        if running:
            self._cache.evicting.update((victim.uid, victim) for victim in running)
            self._background.spawn(partial(self._evict_all, cycle, plan, running, on_done))
        else:
            _finish(cycle, plan, None, on_done)

    async def evict(self, victim: Pod, preemptor: Pod, *, with_its_group: bool = False) -> None:
        if victim.static:
            raise ValueError(f"{victim.key} is a static pod, which cannot be evicted")
        if self._reject_waiter(victim):
            return
        if victim.placeholder:
            self._on_placeholder(victim.uid)
            return
        profile = self._profiles.name_for(preemptor) or preemptor.scheduler_name
        # Read now: by the time that the victim is deleted, it is in no group.
        made_way_for = self._name_of(preemptor)
        own_group = self._cache.groups.by_member.get(victim.uid)
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{profile}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": format_time(self._background.now()),
        }
        patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
        where = POD, victim.name, victim.namespace
        try:
            await self._cluster.patch(*where, patch=patch, subresource="status", strategic=True)
            await self._cluster.delete(*where, uid=victim.uid)
        except ApiError as error:
            if error.status in (404, 409, 422):  # It is gone, and its name may have been reused.
                return
            raise
        # It begins as kube-scheduler's does, for tools that read it.
        note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}, for {made_way_for}"
        if with_its_group and own_group:
            note += f". It went with the rest of {own_group.title}, which cannot run in part"
        pods = reference(victim), reference(preemptor)
        self._reporter.event(Event(profile, "Normal", "Preempted", "Preempting", note, *pods))
        self._observer.pod_preempted(victim, preemptor)

    def _reject_waiter(self, victim: Pod) -> bool:
        is_waiting = victim.uid in self._cache.waiting
        self._attempts.reject(victim.uid, ANY_PLUGIN, "preempted")
        return is_waiting

    async def _evict_all(
        self,
        cycle: Cycle,
        plan: Preemption,
        victims: Sequence[Pod],
        on_done: Callable[[bool], None],
    ) -> None:
        whole, wanted = self._groups_evicted_whole(victims), {name for _, name in plan.nominations}
        for group, members in whole.items():
            note = f"{group.title} was preempted for {self._name_of(cycle.pod)}"
            self._reporter.tell_owners(cycle.profile.name, members, "Preempted", note)
        along = {
            pod for members in whole.values() for pod in members if pod.node_name not in wanted
        }
        evictions = (self._evict_and_see(pod, cycle.pod, pod in along) for pod in victims)
        errors = [e for e in await asyncio.gather(*evictions, return_exceptions=True) if e]
        for victim in victims:
            self._cache.evicting.pop(victim.uid, None)
        status = None
        if errors:
            key = cycle.pod.key
            log_fault(f"Could not preempt for {key}", errors[0], errors[0], pod=key)
            status = Status.error(f"preemption: {errors[0]}")
            self._reporter.not_scheduled(cycle.profile.name, cycle.pod, status.message)
        _finish(cycle, plan, status, on_done)

    async def _evict_and_see(self, victim: Pod, preemptor: Pod, with_its_group: bool) -> None:
        await self.evict(victim, preemptor, with_its_group=with_its_group)
        seen = self._cache.pods.get(victim.uid)
        if seen and not seen.terminating:
            leaving = self._leaving.setdefault(victim.uid, asyncio.Event())
            with suppress(TimeoutError):
                await self._background.wait_for(leaving.wait(), _WATCH_LAG_SECONDS)
            self._leaving.pop(victim.uid, None)

    def _groups_evicted_whole(self, victims: Sequence[Pod]) -> dict[GroupInfo, list[Pod]]:
        lost: dict[GroupInfo, list[Pod]] = {}
        for victim in victims:
            if (group := self._cache.groups.by_member.get(victim.uid)) and group.is_placed(
                victim.uid
            ):
                lost.setdefault(group, []).append(victim)
        return {group: pods for group, pods in lost.items() if len(pods) == len(group.placed)}

    def _name_of(self, preemptor: Pod) -> str:
        group = self._cache.groups.by_member.get(preemptor.uid)
        return f"{preemptor.key} of {group.title}" if group else preemptor.key

    def _notice(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.uid in self._leaving and (new is None or new.terminating):
            self._leaving[old.uid].set()


def _finish(
    cycle: Cycle, plan: Preemption, error: Status | None, on_done: Callable[[bool], None]
) -> None:
    on_done(error is not None)
    for _, call in cycle.hooks.post_preemption:
        call(cycle.pod, plan, error)
