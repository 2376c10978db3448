"""`explain`: each pending pod judged alone, and each group whole, on the cluster as it is given."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from moorage.config import Config
from moorage.model.errors import InputError
from moorage.model.objects import Obj
from moorage.model.pod import Pod
from moorage.offline.cluster import OfflineCluster
from moorage.offline.controllers.volumes import unsettled_volumes
from moorage.offline.manifests import Manifests
from moorage.offline.scheduler import awaits_a_node, config_notes, synced_scheduler, why_not_taken
from moorage.offline.snapshot.read_through import ReadThrough
from moorage.runtime import Driver, Explanation, GroupExplanation, Scheduler
from moorage.telemetry.observer import Observer
from moorage.wording import did_you_mean, some_of

Explained = tuple[list[GroupExplanation], Iterator[Explanation], list[str]]
"""The groups; the pods, one at a time since each names every node; and notes on the input."""


@asynccontextmanager
async def explain(
    manifests: Manifests,
    config: Config,
    *,
    seed: int = 0,
    only: Sequence[str] = (),
    observer: Observer | None = None,
    kubeconfig: Path | None = None,
) -> AsyncIterator[Explained]:
    """The plugins are stopped when the block ends. They may read the cluster of `kubeconfig`."""
    async with AsyncExitStack() as stack:
        cluster = (
            ReadThrough(manifests, kubeconfig, config, stack)
            if kubeconfig
            else OfflineCluster(manifests)
        )
        scheduler = await synced_scheduler(config, cluster, seed, observer)
        driver = Driver(scheduler, cluster.clock)
        try:
            await driver.start()
            yield await _explained(scheduler, driver, cluster, only)
        finally:
            await driver.stop()


async def _explained(
    scheduler: Scheduler, driver: Driver, cluster: OfflineCluster, only: Sequence[str]
) -> Explained:
    pods = {pod.key: pod for pod in scheduler.pods.values() if not pod.placeholder}
    waiting = list(filter(awaits_a_node, pods.values()))
    group_of, explainer = scheduler.cache.groups.by_member.get, scheduler.explainer()

    def wholes_of(pod: Pod) -> list[str]:
        """What else `--pod` may call it by: its owners and its group."""
        owners = [
            f"{pod.namespace}/{owner['name']}"
            for owner in pod.metadata.get("ownerReferences") or ()
        ]
        return owners + ([group.key] if (group := group_of(pod.uid)) else [])

    chosen = [pod for name in only for pod in _pick(name, pods, wholes_of)] or waiting
    groups = dict.fromkeys(
        group for pod in chosen if (group := group_of(pod.uid)) and group.pending
    )
    as_queued = sorted(waiting, key=lambda pod: pod.created_at or 0)
    await driver.prefetch([*chosen, *(pod for group in groups for pod in group.pending)], as_queued)
    notes = (
        config_notes(scheduler.config) + cluster.notes() + cluster.controller_notes() + driver.notes
    )
    if unsettled := unsettled_volumes(cluster):
        notes.append(
            "explain takes volumes as they are, and simulate makes these Available or binds them "
            f"first: {some_of(unsettled)}"
        )

    def judge(pod: Pod) -> Explanation:
        why = why_not_taken(scheduler, pod)
        return Explanation(pod, message=why) if why else explainer.pod(pod)

    return list(map(explainer.group, groups)), map(judge, chosen), notes


def as_json(explanation: Explanation) -> Obj:
    answer: Obj = {
        "pod": explanation.pod.key,
        "feasible": {
            node: {"total": sum(scores.values()), "scores": scores}
            for node, scores in explanation.feasible.items()
        },
        "rejected": {
            node: {"plugin": plugin, "reasons": status.reasons}
            for node, (plugin, status) in explanation.rejected.items()
        },
    }
    if not explanation.feasible:
        answer["message"] = explanation.message
    if plan := explanation.preemption:
        answer["preemption"] = {"node": plan.node_name, "victims": [v.key for v in plan.victims]}
    if explanation.notes:
        answer["notes"] = [
            {"plugin": plugin, "node": node, "text": text}
            for plugin, node, text in explanation.notes
        ]
    return answer


def group_as_json(explanation: GroupExplanation) -> Obj:
    answer: Obj = {
        "group": explanation.group,
        "fits": explanation.fits,
        "message": explanation.message,
    }
    if plan := explanation.plan:
        answer["nodes"] = {pod.key: node_name for pod, node_name in plan.nominations}
        answer["victims"] = [victim.key for victim in plan.victims]
    return answer


def _pick(name: str, pods: dict[str, Pod], wholes_of: Callable[[Pod], list[str]]) -> list[Pod]:
    key = name if "/" in name else f"default/{name}"
    pod = pods.get(key)
    if pod is None:
        if parts := [part for part in pods.values() if key in wholes_of(part)]:
            if pending := list(filter(awaits_a_node, parts)):
                return pending
            raise InputError(f"--pod: no pod of {key} is pending, so there is nothing to explain.")
        known = {*pods, *(whole for part in pods.values() for whole in wholes_of(part))}
        namesakes = sorted(other for other in known if other.partition("/")[2] == name)
        advice = f" Did you mean {namesakes[0]!r}?" if namesakes else did_you_mean(key, known)
        raise InputError(
            f"--pod: there is no pod {key}, nor a job or group.{advice or ' Write NAMESPACE/NAME.'}"
        )
    if not awaits_a_node(pod):
        state = f"is bound to {pod.node_name}" if pod.node_name else "has ended or is being deleted"
        raise InputError(f"--pod: {key} {state}, and only a pending pod can be explained.")
    return [pod]
