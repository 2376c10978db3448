"""`explain`: pending pods, each judged alone against the cluster as it is given."""

from collections.abc import Iterator, Sequence

from moorage.config import Config
from moorage.model.errors import InputError
from moorage.model.objects import Obj
from moorage.model.pod import Pod
from moorage.offline.cluster import OfflineCluster
from moorage.offline.controllers.volumes import unsettled_volumes
from moorage.offline.manifests import Manifests
from moorage.offline.scheduler import awaits_a_node, config_notes, synced_scheduler, why_not_taken
from moorage.runtime import Explanation
from moorage.wording import did_you_mean, some_of


async def explain(
    manifests: Manifests, config: Config, *, seed: int = 0, only: Sequence[str] = ()
) -> tuple[Iterator[Explanation], list[str]]:
    """The explanations, made one at a time since each names every node, and notes on the input."""
    cluster = OfflineCluster(manifests)
    scheduler = await synced_scheduler(config, cluster, seed)
    pods = {pod.key: pod for pod in scheduler.pods.values() if not pod.placeholder}
    chosen = [_pick(name, pods) for name in only] or list(filter(awaits_a_node, pods.values()))
    notes = config_notes(config) + cluster.notes()
    if unsettled := unsettled_volumes(cluster):
        notes.append(
            "explain takes volumes as they are, and simulate makes these Available or binds them "
            f"first: {some_of(unsettled)}"
        )

    def judge(pod: Pod) -> Explanation:
        why = why_not_taken(scheduler, pod)
        return Explanation(pod, message=why) if why else scheduler.explain(pod)

    return map(judge, chosen), notes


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
    return answer


def _pick(name: str, pods: dict[str, Pod]) -> Pod:
    key = name if "/" in name else f"default/{name}"
    pod = pods.get(key)
    if pod is None:
        namesakes = [other for other, found in pods.items() if found.name == name]
        advice = f" Did you mean {namesakes[0]!r}?" if namesakes else did_you_mean(key, pods)
        raise InputError(f"--pod: there is no pod {key}.{advice or ' Write NAMESPACE/NAME.'}")
    if not awaits_a_node(pod):
        state = f"is bound to {pod.node_name}" if pod.node_name else "has ended or is being deleted"
        raise InputError(f"--pod: {key} {state}, and only a pending pod can be explained.")
    return pod
