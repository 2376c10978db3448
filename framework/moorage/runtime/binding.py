"""The binding cycle: PreBind, Bind and PostBind, for many pods at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from inspect import isawaitable
from typing import Any

from moorage.backend.extenders import Extenders
from moorage.model.errors import ApiError, NodeNotFoundError
from moorage.model.objects import POD
from moorage.model.pod import Pod, placed_on
from moorage.model.status import Code, Status
from moorage.plugin.state import CycleState
from moorage.queue.entry import ANY_PLUGIN, Place, Setback
from moorage.runtime.attempt import Attempt
from moorage.runtime.claims import Claims
from moorage.runtime.failures import BadResultError, Failure, PluginError
from moorage.runtime.intake import PodIntake
from moorage.runtime.world import World
from moorage.table.nodes import rows_of
from moorage.table.rejections import by_status

log = logging.getLogger("moorage")

# Cycles pause at this many unanswered Bindings, so that an urgent pod never queues behind
# thousands, and a decision is still fresh when it is written.
_MAX_UNANSWERED = 96
# They resume only at this many, because cycles that run back to back find the CPU's caches warm.
_RESUME_AT = 48
_SKIP_BIND_SECONDS = 30
_FIT = "NodeResourcesFit"
_STOPPING = Failure(Status.unschedulable("the scheduler is shutting down"), Setback({ANY_PLUGIN}))


class Binder:
    def __init__(
        self, world: World, extenders: Extenders | None, on_room: Callable[[], None]
    ) -> None:
        self._world = world
        self._extenders = extenders
        self._on_room = on_room
        self._unanswered = 0
        self.saturated = False
        self._tasks: set[asyncio.Task[None]] = set()
        self.claims = Claims(world, self._start)
        self.intake = PodIntake(world, self.claims)

    @property
    def server_is_busy(self) -> bool:
        """Whether it has enough Bindings to work on that their replies can wait a little."""
        return self._unanswered >= _RESUME_AT // 2

    async def bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """Create the Binding. If the reply leaves the outcome open, ask until it is known."""
        world = self._world
        try:
            await world.cluster.bind(
                pod.namespace, pod.name, pod.uid, node_name, state.binding_annotations
            )
        except ApiError as error:
            may_be_bound = error.status in (0, 409) or error.status >= 500
            bound_to = await self._bound_node(pod) if may_be_bound else ""
            if bound_to == node_name:
                return
            if bound_to and (entry := world.queue.entries.get(pod.uid)):
                world.queue.remove(entry)  # Or it would be reported as not scheduled.
            raise

    async def stop(self, grace_seconds: float) -> None:
        """Let the attempts that have passed Permit finish, then roll back all that are left."""
        for uid in list(self.claims.waiting):
            self.claims.abort(uid, _STOPPING)
        self.claims.roll_back_rejected()
        if self._tasks and grace_seconds > 0:
            await asyncio.wait(self._tasks, timeout=grace_seconds)
        for uid in list(self.claims.attempts):
            self.claims.abort(uid, _STOPPING)
        await asyncio.sleep(0)  # A task that is cancelled before it starts would not roll back.
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, attempt: Attempt) -> None:
        task = self._world.background.start(partial(self._run, attempt), "the scheduler")
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self, attempt: Attempt) -> None:
        try:
            failure = attempt.aborted or await self._see_through(attempt)
        except asyncio.CancelledError as error:
            failure = attempt.aborted or Failure.from_error(error)
        except Exception as error:
            failure = Failure.from_error(error)
        attempt.task = None
        # The watch is the truth: a Binding that reported failure may have taken effect.
        if failure and not self._is_seen_bound(attempt):
            self.claims.roll_back(attempt, failure)
        else:
            self.claims.release(attempt)
            attempt.succeed()

    async def _see_through(self, attempt: Attempt) -> Failure | None:
        pod, reporter = attempt.pod, self._world.reporter
        attempt.task = asyncio.current_task()
        attempt.in_pre_bind = True
        outcome = await self._pre_bind(attempt)
        attempt.in_pre_bind = False
        if isinstance(outcome, Failure):
            return outcome
        if unfinished_write := reporter.fall_silent(pod.uid):
            await unfinished_write.wait()
        attempt.task = None
        if self._is_seen_bound(attempt):
            await self._post_bind(attempt)
            return None
        if failure := attempt.aborted or self._recheck(attempt):
            return failure
        if outcome is Code.SKIP_BIND:
            return await self._keep_room(attempt)
        if pod.placeholder:
            return Failure(Status.error("no PreBind plugin returned skip_bind for a placeholder"))
        self._unanswered += 1
        self.saturated |= self._unanswered >= _MAX_UNANSWERED
        try:
            failure = await self._bind(attempt)
        except PluginError as error:
            failure = Failure.from_error(error)
        finally:
            self._unanswered -= 1
            if self._unanswered == _RESUME_AT:
                self.saturated = False
                self._on_room()
        if failure and not self._is_seen_bound(attempt):
            return failure
        reporter.scheduled(attempt.profile.name, pod, attempt.node_name)
        with suppress(asyncio.CancelledError):  # It is bound: there is nothing to roll back.
            await self._post_bind(attempt)
        return None

    async def _pre_bind(self, attempt: Attempt) -> Failure | Code | None:
        outcome = None
        for plugin, call in attempt.steps.pre_bind:
            status = await _status_of("PreBind", plugin, call, attempt)
            if status is None or status.code is Code.SKIP:
                continue
            if status.code is not Code.SKIP_BIND:
                return Failure.after_assume(plugin, status, binding=True)
            outcome = Code.SKIP_BIND
        return outcome

    def _recheck(self, attempt: Attempt) -> Failure | None:
        """The API server accepts a Binding to a node that is gone, or that others have filled."""
        world, profile = self._world, attempt.profile
        node = world.table.get(attempt.node_name)
        if node is None:
            return Failure.from_error(NodeNotFoundError(attempt.node_name))
        if world.ledger.intrusions(node.name) == attempt.intrusions:
            return None
        if _FIT not in profile.config.points["filter"]:
            return None
        view = node.view(remove=[attempt.pod, *attempt.state._holds.get(node.name, ())])
        fit = profile.rules[_FIT].filter(attempt.state, attempt.pod, rows_of(world.table, [view]))
        if fit is None:
            return None
        attempt.entry.activated = True  # Another node may have room, and no event would say so.
        return Failure.after_assume(_FIT, next(by_status(fit))[0])

    async def _bind(self, attempt: Attempt) -> Failure | None:
        if self._extenders and await self._extenders.bind(attempt.pod, attempt.node_name):
            return None
        for plugin, call in attempt.steps.bind:
            status = await _status_of("Bind", plugin, call, attempt)
            if status is None:
                return None
            if status.code is not Code.SKIP:
                return Failure.after_assume(plugin, status, binding=True)
        return Failure(Status.error("every Bind plugin skipped the pod"))

    async def _keep_room(self, attempt: Attempt) -> Failure | None:
        pod = attempt.entry.pod
        if pod.placeholder:
            landed = placed_on(pod, attempt.node_name).raw
            annotations = {**pod.annotations, **attempt.state.binding_annotations}
            landed["metadata"] = {**pod.metadata, "annotations": annotations}
            self.intake.seen(Pod(landed, placeholder=True))
        await self._post_bind(attempt)
        if attempt.entry.place is Place.IN_FLIGHT and not attempt.aborted:
            attempt.task = asyncio.current_task()
            await self._world.background.sleep(_SKIP_BIND_SECONDS)  # Cut short once it is bound.
            message = f"Bind was skipped, and the pod was not bound in {_SKIP_BIND_SECONDS}s"
            return Failure(Status.error(message))
        return None if pod.placeholder else attempt.aborted

    async def _post_bind(self, attempt: Attempt) -> None:
        for plugin, call in attempt.steps.post_bind:
            try:
                if isawaitable(result := call(attempt.state, attempt.pod, attempt.node_name)):
                    await result
            except Exception:
                log.exception('PostBind of plugin "%s" failed for %s', plugin, attempt.pod.key)

    def _is_seen_bound(self, attempt: Attempt) -> bool:
        seen = self._world.pods.get(attempt.pod.uid)
        return seen is not None and seen.node_name == attempt.node_name

    async def _bound_node(self, pod: Pod) -> str:
        world, pause = self._world, 0.1
        while (seen := world.pods.get(pod.uid)) and not seen.node_name:
            try:
                current = await world.cluster.get(POD, pod.name, pod.namespace)
            except ApiError as error:
                if 400 <= error.status < 500 and error.status not in (401, 408, 429):
                    return ""
                await world.background.sleep(pause)
                pause = min(pause * 2, 2)
            else:
                same_pod = current["metadata"].get("uid") == pod.uid
                return str(current["spec"].get("nodeName") or "") if same_pod else ""
        return seen.node_name if seen else ""


async def _status_of(
    point: str, plugin: str, call: Callable[..., Awaitable[Any] | Any], attempt: Attempt
) -> Status | None:
    try:
        result: Any = call(attempt.state, attempt.pod, attempt.node_name)
        if result is not None and type(result) is not Status and isawaitable(result):
            result = await result
        if result is None:
            return None
        if not isinstance(result, Status) or result.code in (Code.ERROR, Code.WAIT):
            raise BadResultError(result)
        if result.code is Code.SKIP_BIND and point != "PreBind":
            raise BadResultError(result)
    except (Exception, SystemExit) as error:
        raise PluginError(point, plugin, error) from error
    return result
