"""The loop of a dry run: it decides and tells, and commits to nothing."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from moorage.backend.extenders import Extenders
from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo
from moorage.model.objects import Obj
from moorage.model.pod import Pod
from moorage.queue.entry import ANY_PLUGIN, ASLEEP, ERROR, Entry, Retry
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.nominator import Nominator
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.decider import Decider
from moorage.runtime.decide.explain import Explainer
from moorage.runtime.decide.group_diagnosis import obstacle
from moorage.runtime.decide.verdict import Verdict, second_opinion, without_room
from moorage.runtime.ingest.watches import Apply
from moorage.runtime.prefetch.prefetches import Prefetches
from moorage.runtime.profile.faults import describe, log_fault
from moorage.runtime.profile.profile import Profiles

_AT_ANY_CHANGE = Retry({ANY_PLUGIN}, full_backoff=True)
_MOST_HELD_BACK = 10_000


@dataclass(frozen=True)
class DryRun:
    """`tell` hears each verdict, and None for a Binding of `shadow`'s that was not judged."""

    tell: Callable[[Verdict | None], None]
    shadow: str = ""


class DryLoop:
    """Stands between the pod watch and `take_in`. A Binding by the shadowed scheduler is held
    back, with all that follows it, until it has been judged against the cluster as it was."""

    def __init__(
        self,
        options: DryRun,
        cache: Cache,
        profiles: Profiles,
        queue: SchedulingQueue,
        nominator: Nominator,
        decider: Decider,
        prefetches: Prefetches,
        extenders: Extenders | None,
        background: Background,
        take_in: Apply,
        work: asyncio.Event,
    ) -> None:
        self._options = options
        self._cache = cache
        self._profiles = profiles
        self._queue = queue
        self._nominator = nominator
        self._decider = decider
        self._prefetches = prefetches
        self._extenders = extenders
        self._background = background
        self._take_in = take_in
        self._work = work
        self._held_back: deque[tuple[str, Obj | None]] = deque()
        self._told: dict[str, Verdict] = {}
        cache.pods.subscribe(self._on_pod)

    def watched(self, key: str, obj: Obj | None) -> None:
        if self._held_back or (self._background.leading and self._shadowed_pod(obj)):
            self._held_back.append((key, obj))
            self._work.set()
        else:
            self._take_in(key, obj)

    async def run(self, synced: Callable[[], Awaitable[None]]) -> None:
        while True:
            await synced()
            self._work.clear()
            await self._let_in()
            if entry := self._queue.pop():
                await self._judge(entry)
            if entry or self._held_back:
                await asyncio.sleep(0)
            else:
                await self._work.wait()

    # Another scheduler's Bindings

    def _shadowed_pod(self, obj: Obj | None) -> Pod | None:
        """The pod as it was while pending, if this is the news of its Binding."""
        if not (obj and obj["spec"].get("nodeName")):
            return None
        pod = self._cache.pods.get(obj["metadata"]["uid"])
        return pod if pod and self._is_shadowed(pod) and not pod.node_name else None

    def _is_shadowed(self, pod: Pod) -> bool:
        return pod.scheduler_name == self._options.shadow and not pod.placeholder

    async def _let_in(self) -> None:
        """Take in what was held back, up to and including one Binding."""
        pod = None
        while self._held_back and pod is None:
            key, obj = self._held_back[0]
            if obj and (pod := self._shadowed_pod(obj)):
                is_behind = len(self._held_back) > _MOST_HELD_BACK
                node_name = obj["spec"]["nodeName"]
                self._options.tell(None if is_behind else await self._compare(pod, node_name))
            self._held_back.popleft()
            try:
                self._take_in(key, obj)
            except Exception as error:
                log_fault(f"Could not take in Pod {key}", describe(error), error)

    async def _compare(self, pod: Pod, node_name: str) -> Verdict:
        group = self._cache.groups.waiting_with(pod)
        await self._prefetches.fetch([pod, *(group.pending if group else ())])
        explainer = Explainer(self._cache, self._profiles)
        try:
            verdict = await second_opinion(self._cache, explainer, self._extenders, pod, node_name)
        except Exception as error:
            verdict = _faulted(pod, error)
        return replace(verdict, bound_to=node_name)

    # Our own pending pods

    async def _judge(self, entry: Entry) -> None:
        if self._is_shadowed(entry.pod):
            self._queue.put_back(entry)
            return
        try:
            group = self._cache.groups.waiting_with(entry.pod)
            retry = await (self._judge_group(entry, group) if group else self._judge_alone(entry))
        except Exception as error:
            self._tell(entry, _faulted(entry.pod, error))
            retry = ERROR
        self._queue.requeue(entry, retry)

    async def _judge_alone(self, entry: Entry) -> Retry:
        cache, pod = self._cache, entry.pod
        cycle = Cycle(cache, cache.real, self._profiles[entry.profile], pod)
        outcome = await self._decider.decide(cycle)
        if isinstance(outcome, str):
            self._tell(entry, Verdict(pod.key, outcome))
            return ASLEEP
        self._tell(entry, without_room(pod, outcome.status.message, outcome.preemption))
        return outcome.retry

    async def _judge_group(self, entry: Entry, group: GroupInfo) -> Retry:
        """One search serves all the members. The one that was popped stands watch for them."""
        whole = Explainer(self._cache, self._profiles).group(group)
        plan = whole.plan
        seats = {pod.uid: node_name for pod, node_name in plan.nominations} if plan else {}
        for member in [entry] if obstacle(group) else self._queue.entries_of(group.pending):
            pod, seat = member.pod, seats.get(member.pod.uid)
            if not whole.fits:
                own = replace(plan, node_name=seat) if plan and seat else None
                self._tell(member, without_room(pod, whole.message, own))
            elif seat:
                self._tell(member, Verdict(pod.key, seat))
            else:  # The quorum is made without it.
                await self._judge_alone(member)
            if member is not entry:
                self._queue.sleep(member)
        return ASLEEP if whole.fits else _AT_ANY_CHANGE

    def _tell(self, entry: Entry, verdict: Verdict) -> None:
        """Unless a retry has come to the same end, or the pod went while an extender was asked."""
        uid, entry.message = entry.pod.uid, verdict.message or f"would go to {verdict.node}"
        if uid in self._queue.entries and self._told.get(uid) != verdict:
            self._told[uid] = verdict
            self._options.tell(verdict)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if new and not new.node_name:
            # We nominate nobody, so the status that others write is the truth.
            self._nominator.note(new, new.nominated_node_name)
        elif old:
            self._told.pop(old.uid, None)
            if new is None and (group := self._cache.groups.waiting_with(old)):
                # It may have been the member that stood watch.
                others = self._queue.entries_of(pod for pod in group.pending if pod.uid != old.uid)
                for entry in others[:1]:
                    self._queue.activate(entry)


def _faulted(pod: Pod, error: Exception) -> Verdict:
    log_fault(pod.key, describe(error), error, pod=pod.key)
    return Verdict(pod.key, None, describe(error))
