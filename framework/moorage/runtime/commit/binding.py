"""The steps of the binding cycle: PreBind, Bind and PostBind."""

from collections.abc import Callable
from itertools import count

from moorage.backend.cluster import Cluster
from moorage.backend.extenders import Extenders
from moorage.model.errors import ApiError
from moorage.model.objects import POD
from moorage.model.pod import Pod, placed_on
from moorage.model.status import Code, Status
from moorage.plugin.retry import backoff
from moorage.plugin.state import CycleState
from moorage.plugin.store import Store
from moorage.queue.queue import SchedulingQueue
from moorage.runtime.background import Background
from moorage.runtime.commit.attempt import Attempt
from moorage.runtime.commit.pacing import Pacing
from moorage.runtime.commit.reporting import Reporter
from moorage.runtime.decide.failure import Failure
from moorage.runtime.profile.faults import PluginError


class Binder:
    """`on_landed` takes in a placeholder as if it had been seen bound."""

    def __init__(
        self,
        cluster: Cluster,
        extenders: Extenders | None,
        pods: Store[Pod],
        queue: SchedulingQueue,
        reporter: Reporter,
        pacing: Pacing,
        background: Background,
        on_landed: Callable[[Pod], None],
    ) -> None:
        self._cluster = cluster
        self._extenders = extenders
        self._pods = pods
        self._queue = queue
        self._reporter = reporter
        self._pacing = pacing
        self._background = background
        self._on_landed = on_landed

    async def pre_bind(self, attempt: Attempt) -> Failure | Code | None:
        """A failure, SKIP_BIND, or None to go on."""
        cycle, outcome = attempt.cycle, None
        for plugin, call in cycle.hooks.pre_bind:
            status = await call(cycle, cycle.pod, attempt.node_name)
            if status is None or status.code is Code.SKIP:
                continue
            if status.code is not Code.SKIP_BIND:
                return Failure.after_assume(plugin, status, binding=True)
            outcome = Code.SKIP_BIND
        return outcome

    async def bind(self, attempt: Attempt) -> Failure | None:
        if attempt.pod.placeholder:
            return Failure(Status.error("no PreBind plugin returned skip_bind for a placeholder"))
        self._pacing.sent()
        try:
            failure = await self._ask_binders(attempt)
        except PluginError as error:
            failure = Failure.from_error(error)
        finally:
            self._pacing.answered()
        if failure and not self.is_seen_bound(attempt):
            return failure
        self._reporter.scheduled(attempt.cycle.profile.name, attempt.pod, attempt.node_name)
        return None

    async def post_bind(self, attempt: Attempt) -> None:
        for _, call in attempt.cycle.hooks.post_bind:
            await call(attempt.cycle, attempt.pod, attempt.node_name)

    def land(self, attempt: Attempt) -> None:
        """Do for a placeholder what a Binding does for a pod."""
        pod = attempt.entry.pod
        landed = placed_on(pod, attempt.node_name).raw
        annotations = {**pod.annotations, **attempt.cycle.binding_annotations}
        landed["metadata"] = {**pod.metadata, "annotations": annotations}
        self._on_landed(Pod(landed, placeholder=True))

    def is_seen_bound(self, attempt: Attempt) -> bool:
        seen = self._pods.get(attempt.pod.uid)
        return seen is not None and seen.node_name == attempt.node_name

    async def create_binding(self, state: CycleState, pod: Pod, node_name: str) -> None:
        """If the reply leaves the outcome open, ask until it is known."""
        try:
            await self._cluster.bind(
                pod.namespace, pod.name, pod.uid, node_name, state.binding_annotations
            )
        except ApiError as error:
            may_be_bound = error.status in (0, 409) or error.status >= 500
            bound_to = await self._bound_node(pod) if may_be_bound else ""
            if bound_to == node_name:
                return
            if bound_to and (entry := self._queue.entries.get(pod.uid)):
                self._queue.remove(entry)  # Or it would be reported as not scheduled.
            raise

    async def _ask_binders(self, attempt: Attempt) -> Failure | None:
        cycle = attempt.cycle
        if self._extenders and await self._extenders.bind(cycle.pod, attempt.node_name):
            return None
        for plugin, call in cycle.hooks.bind:
            status = await call(cycle, cycle.pod, attempt.node_name)
            if status is None:
                return None
            if status.code is not Code.SKIP:
                return Failure.after_assume(plugin, status, binding=True)
        return Failure(Status.error("every Bind plugin skipped the pod"))

    async def _bound_node(self, pod: Pod) -> str:
        failures = count(1)
        while (seen := self._pods.get(pod.uid)) and not seen.node_name:
            try:
                current = await self._cluster.get(POD, pod.name, pod.namespace)
            except ApiError as error:
                if not error.is_transient:
                    return ""
                await self._background.sleep(backoff(next(failures), 0.1, 2))
            else:
                same_pod = current["metadata"].get("uid") == pod.uid
                return str(current["spec"].get("nodeName") or "") if same_pod else ""
        return seen.node_name if seen else ""
