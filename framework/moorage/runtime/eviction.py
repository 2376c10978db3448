"""Carrying out a preemption plan, off the scheduling path."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from moorage.backend.cluster import Event
from moorage.model.errors import ApiError
from moorage.model.objects import POD, format_time
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.queue.entry import ANY_PLUGIN, Entry
from moorage.runtime.claims import Claims
from moorage.runtime.intake import PodIntake
from moorage.runtime.reporting import reference
from moorage.runtime.world import World

log = logging.getLogger("moorage")

_WATCH_LAG_SECONDS = 10


class Evictor:
    def __init__(self, world: World, claims: Claims, intake: PodIntake) -> None:
        self._world = world
        self._claims = claims
        self._intake = intake
        self._leaving: dict[str, asyncio.Event] = {}
        self.on_evicted: Callable[[Pod, Pod], object] | None = None
        world.pods.subscribe(self._notice)

    def carry_out(self, entry: Entry, plan: Preemption) -> None:
        world, preemptor = self._world, entry.pod
        world.nominate(preemptor, plan.node_name)
        for nominee in list(world.nominations.on_node(plan.node_name)):
            outranked = world.queue.entries.get(nominee.uid)
            if outranked and nominee.priority < preemptor.priority:
                world.nominate(nominee, None)
                world.reporter.nominated(outranked.pod, "")
                world.queue.activate(outranked)
        # Waiters go now: a moment later they may be past Permit, and have to be deleted.
        running = [victim for victim in plan.victims if not self._reject_waiter(victim)]
        if running:
            # Until its victims are seen leaving, a retry would pick more.
            entry.held = True
            world.background.spawn(lambda: self._evict_all(entry, running), "preemption")

    async def evict(self, victim: Pod, preemptor: Pod) -> None:
        world = self._world
        if victim.static:
            raise ValueError(f"{victim.key} is a static pod, which cannot be evicted")
        if self._reject_waiter(victim):
            return
        if victim.placeholder:
            self._intake.gone(victim.uid)
            return
        profile = world.profile_of(preemptor) or preemptor.scheduler_name
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{profile}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": format_time(world.clock.now()),
        }
        patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
        where = POD, victim.name, victim.namespace
        try:
            await world.cluster.patch(*where, patch=patch, subresource="status", strategic=True)
            await world.cluster.delete(*where, uid=victim.uid)
        except ApiError as error:
            if error.status in (404, 409, 422):  # It is gone, and its name may have been reused.
                return
            raise
        note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
        pods = reference(victim), reference(preemptor)
        world.reporter.event(Event(profile, "Normal", "Preempted", "Preempting", note, *pods))
        if self.on_evicted:
            self.on_evicted(victim, preemptor)

    def _reject_waiter(self, victim: Pod) -> bool:
        waiting = victim.uid in self._claims.waiting
        self._claims.reject(victim.uid, ANY_PLUGIN, "preempted")
        return waiting

    async def _evict_all(self, entry: Entry, victims: Sequence[Pod]) -> None:
        world, preemptor = self._world, entry.pod
        evictions = (self._evict_and_see(victim, preemptor) for victim in victims)
        errors = [e for e in await asyncio.gather(*evictions, return_exceptions=True) if e]
        if errors:
            log.error("Could not preempt for %s: %s", preemptor.key, errors[0])
            world.reporter.not_scheduled(entry.profile, preemptor, f"preemption: {errors[0]}")
        world.queue.release(entry, failed=bool(errors))

    async def _evict_and_see(self, victim: Pod, preemptor: Pod) -> None:
        await self.evict(victim, preemptor)
        seen = self._world.pods.get(victim.uid)
        if seen and not seen.terminating:
            leaving = self._leaving.setdefault(victim.uid, asyncio.Event())
            with suppress(TimeoutError):
                await self._world.background.wait_for(leaving.wait(), _WATCH_LAG_SECONDS)
            self._leaving.pop(victim.uid, None)

    def _notice(self, old: Pod | None, new: Pod | None) -> None:
        if old and old.uid in self._leaving and (new is None or new.terminating):
            self._leaving[old.uid].set()
