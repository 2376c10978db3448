"""Awaiting `prefetch` for pending pods. They wait as gated pods do, so no other is held up."""

import asyncio
import heapq
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from moorage.cache.cache import Cache
from moorage.cache.changes import pending_pod_change
from moorage.cache.groups import GroupInfo
from moorage.model.pod import Pod
from moorage.model.status import Code, Status
from moorage.plugin.retry import backoff
from moorage.plugin.state import CycleState
from moorage.queue.entry import Entry, QueueName
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background, Job
from moorage.runtime.decide.failure import Failure
from moorage.runtime.profile.enqueue import gate_of
from moorage.runtime.profile.faults import PluginError, log_fault
from moorage.runtime.profile.hooks import Site
from moorage.runtime.profile.profile import Profile

_MAX_CALLS = 64
_FIRST_BACKOFF_SECONDS = 1
_LONGEST_BACKOFF_SECONDS = 60
_NO_ANSWER: Any = object()


@dataclass(eq=False, slots=True)
class _Request:
    """For one version of a pod. While it is asked again, it keeps its last answer or problem."""

    pod: Pod
    key: Hashable
    group: GroupInfo | None
    awaited: bool = False
    answer: Any = _NO_ANSWER
    problem: Status | None = None
    rejections: int = 0
    """How many the pod had had when the answer came."""
    failures: int = 0
    wasted_seconds: float = 0


class Prefetcher:
    """For one plugin instance. A pod whose failures took `patience` real seconds is given up."""

    def __init__(
        self,
        profile: Profile,
        plugin: str,
        cache: Cache,
        queue: SchedulingQueue,
        background: Background,
        tell: Callable[[Entry, Failure], None],
        patience: float,
    ) -> None:
        self.name = f"{plugin}/prefetch"
        """Not the plugin's own, whose triggers would rouse every waiting pod at each change."""
        self._profile = profile
        self._plugin = profile.plugins[plugin]
        self._key_of = dict(profile.hooks.prefetch_key)[plugin]
        self._hook = dict(profile.hooks.prefetch)[plugin]
        self._cache = cache
        self._queue = queue
        self._background = background
        self._tell = tell
        self._patience = patience
        self._waiting = Status.pending(f'waiting for the prefetch of plugin "{plugin}"')
        self._requests: dict[str, _Request] = {}
        self._unqueued: dict[str, _Request] = {}
        self._batches: dict[Hashable, list[_Request]] = {}
        self._line: list[tuple[int, int, Hashable]] = []
        self._turns = itertools.count()
        self._running: set[Hashable] = set()
        self._settled: list[_Request] = []
        queue.hints.declare(profile.name, self.name, [])
        for hooks in (profile.hooks, profile.timed_hooks):
            hooks.pre_filter.insert(0, (self.name, self.hand_over))
        cache.pods.subscribe(self._on_pod)

    def gate(self, entry: Entry) -> Status | None:
        """Why the pod must wait, having asked for what it lacks. Raises PluginError."""
        request = _current(self._requests, entry.pod) or self._ask_for(entry.pod)
        if request is None:
            return None
        if self._was_refused(entry, request):
            self._send(*self._with_siblings(request))
        return request.problem or (self._waiting if request.awaited else None)

    def hand_over(self, state: CycleState, pod: Pod) -> Status | None:
        """The first PreFilter, so that not even a what-if judges a pod without its answer."""
        request = _current(self._unqueued, pod) or _current(self._requests, pod)
        if request is None:
            return None if self._key_of(pod) is None else self._waiting
        if request.answer is _NO_ANSWER:
            return replace(request.problem or self._waiting, code=Code.PENDING)
        state[self._plugin] = request.answer
        return None

    # Pods that are judged without passing through the queue

    def lacks(self, pod: Pod) -> bool:
        request = _current(self._requests, pod)
        return not (_current(self._unqueued, pod) or (request and not request.awaited))

    async def fetch(self, pods: Iterable[Pod], others: Iterable[Pod]) -> None:
        """Await the answers for `pods`. Those of `others` that have the same keys go along."""
        batches: dict[Hashable, dict[str, _Request]] = defaultdict(dict)
        for pod, is_wanted in [*((p, True) for p in pods), *((p, False) for p in others)]:
            with suppress(PluginError):  # It is raised again when the pod is judged.
                key = self._key_of(pod) if self.lacks(pod) else None
                is_asked = key is not None and (is_wanted or key in batches)
                if is_asked and not gate_of(self._profile, pod):
                    batches[key].pop(pod.uid, None)  # So that the order is that of `others`.
                    batches[key][pod.uid] = _Request(pod, key, None)
        left = iter(batches.values())

        async def work() -> None:
            for batch in left:
                await self._call(list(batch.values()))
                self._unqueued |= batch

        await asyncio.gather(*(work() for _ in range(min(len(batches), _MAX_CALLS))))

    def forget(self, pod: Pod) -> None:
        self._unqueued.pop(pod.uid, None)

    # Asking

    def _ask_for(self, pod: Pod) -> _Request | None:
        self._requests.pop(pod.uid, None)
        if (key := self._key_of(pod)) is None:
            return None
        request = self._requests[pod.uid] = _Request(pod, key, self._cache.groups.waiting_with(pod))
        self._send(request)
        return request

    def _was_refused(self, entry: Entry, request: _Request) -> bool:
        """By this plugin, and so perhaps for its answer. A nominee keeps the one of its plan."""
        return (
            entry.rejections > request.rejections
            and self._plugin.name in entry.retry.plugins
            and not (request.problem or self._cache.nominations.node_of(entry.pod.uid))
        )

    def _with_siblings(self, request: _Request) -> list[_Request]:
        pods = request.group.pending if request.group else [request.pod]
        return [found for pod in pods if (found := self._requests.get(pod.uid))]

    def _send(self, *requests: _Request) -> None:
        for request in requests:
            if not request.awaited:
                request.awaited = True
                batch = self._batches.setdefault(request.key, [])
                batch.append(request)
                if len(batch) == 1 and request.key not in self._running:
                    self._line_up(request.key)
        self._start_calls()

    def _line_up(self, key: Hashable) -> None:
        heapq.heappush(self._line, (-self._batches[key][0].pod.priority, next(self._turns), key))

    def _start_calls(self) -> None:
        while self._line and len(self._running) < _MAX_CALLS:
            *_, key = heapq.heappop(self._line)
            self._running.add(key)
            self._background.spawn(partial(self._run, key), Job(is_hook=True))

    async def _run(self, key: Hashable) -> None:
        """It starts on a later turn of the loop, so pods that come together are one batch."""
        asked = self._batches.pop(key)
        batch = list(filter(self._is_wanted, asked))
        if batch:
            await self._call(batch)
        if not self._settled:
            self._background.call_later(0, self._release)
        self._settled += asked
        for request in asked:
            request.awaited = False
        self._retry_later([request for request in batch if request.problem])
        self._running.remove(key)
        if key in self._batches:
            self._line_up(key)
        self._start_calls()

    async def _call(self, batch: Sequence[_Request]) -> None:
        pods, limit, began = [r.pod for r in batch], self._plugin.prefetch_timeout, time.monotonic()
        try:
            try:
                answers = await self._background.run_hook(partial(self._hook, pods), limit)
            except TimeoutError:
                late = TimeoutError(f"no answer within its prefetch_timeout of {limit:g}s")
                Site("prefetch", self._plugin.name, self._profile.observer).fail(late, (pods[0],))
        except PluginError as error:
            log_fault(pods[0].key, error, error, pod=pods[0].key)
            answers = [Status.error(str(error))] * len(pods)
        if answers is None:
            answers = [None] * len(pods)
        for request, answer in zip(batch, answers, strict=True):
            if isinstance(answer, Status):
                request.answer, request.problem = _NO_ANSWER, answer
                request.failures += 1
                request.wasted_seconds += time.monotonic() - began
            else:
                request.answer, request.problem, request.failures = answer, None, 0
            if entry := self._queue.entries.get(request.pod.uid):
                request.rejections = entry.rejections

    def _retry_later(self, failed: list[_Request]) -> None:
        if failed := [request for request in failed if request.wasted_seconds < self._patience]:
            failures = min(request.failures for request in failed)
            pause = backoff(failures, _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
            self._background.call_later(pause, partial(self._send, *failed))

    def _release(self) -> None:
        """A group's members go together, and all in their order, however the answers came."""
        settled, self._settled = self._settled, []
        for request in filter(self._is_wanted, settled):
            if request.problem and (entry := self._queue.entries.get(request.pod.uid)):
                self._tell(entry, Failure(request.problem))
        ready: list[Pod] = []
        for one in {request.group or request: request for request in settled}.values():
            members = self._with_siblings(one)
            if not any(member.awaited and not member.problem for member in members):
                ready += [member.pod for member in members if not member.problem]
        for entry in sorted(self._queue.entries_of(ready), key=lambda entry: entry.sequence):
            self._queue.activate(entry)

    def _is_wanted(self, request: _Request) -> bool:
        return self._requests.get(request.pod.uid) is request

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if old is None:
            return
        entry = self._queue.entries.get(old.uid)
        if new is None or new.node_name or new.finished or new.terminating:
            self._requests.pop(old.uid, None)
            self.forget(old)
        elif entry and entry.profile == self._profile.name and pending_pod_change(old, new):
            # The queue would not ask `gate` about an edit to a pod that has passed it.
            has_passed = entry.queue not in (QueueName.NEW, QueueName.GATED)
            if has_passed and old.uid not in self._cache.ledger.placements:
                self._ask_for(new)


def _current(requests: dict[str, _Request], pod: Pod) -> _Request | None:
    request = requests.get(pod.uid)
    is_stale = request and request.pod is not pod and pending_pod_change(request.pod, pod)
    return None if is_stale else request
