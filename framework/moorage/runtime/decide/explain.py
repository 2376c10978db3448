"""One pod judged against every node, with nothing placed and no extender asked."""

from dataclasses import dataclass, field

import numpy as np

from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.plugin.groups import Quorum
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.decider import NO_NODES, failure_of
from moorage.runtime.decide.diagnosis import none_available
from moorage.runtime.decide.feasible import find_all
from moorage.runtime.decide.group_diagnosis import obstacle
from moorage.runtime.decide.group_plan import Candidates, GroupPlanner
from moorage.runtime.decide.post_filter import Proposal, as_for, propose
from moorage.runtime.decide.score import chosen, weighted_scores
from moorage.runtime.decide.what_if import ForkedCluster
from moorage.runtime.profile.enqueue import gate_of
from moorage.runtime.profile.faults import PluginError
from moorage.runtime.profile.profile import Profiles


@dataclass
class Explanation:
    """`feasible` has each plugin's weighted score per node; `rejected` the plugin and its status.

    `message` is empty if the pod fits somewhere.
    """

    pod: Pod
    feasible: dict[str, dict[str, int]] = field(default_factory=dict)
    rejected: dict[str, tuple[str, Status]] = field(default_factory=dict)
    message: str = ""
    preemption: Preemption | None = None


def explain(cache: Cache, profiles: Profiles, pod: Pod) -> Explanation:
    profile = profiles.get(profiles.name_for(pod) or "")
    if profile is None:
        return Explanation(pod, message=f"no profile has the schedulerName {pod.scheduler_name!r}")
    try:
        if gate := gate_of(profile, pod):
            return _refused(cache, pod, *gate)
        if not cache.table.row_of:
            return Explanation(pod, message=NO_NODES.status.message)
        group = cache.groups.waiting_with(pod)
        if group and (status := obstacle(group)):
            refused = _refused(cache, pod, group.plugin, status)
            refused.message = none_available(len(refused.rejected), status.message)
            return refused
        return _judged(Cycle(cache, cache.real, profile, pod), profiles)
    except PluginError as error:
        return _refused(cache, pod, error.plugin, Status.error(str(error)))


def _refused(cache: Cache, pod: Pod, plugin: str, status: Status) -> Explanation:
    rejected = dict.fromkeys(cache.table.names(), (plugin, status))
    return Explanation(pod, rejected=rejected, message=status.message)


def _judged(cycle: Cycle, profiles: Profiles) -> Explanation:
    feasible, group = find_all(cycle), cycle.group
    diagnosis = feasible.diagnosis(cycle)
    explanation = Explanation(cycle.pod, rejected=diagnosis.by_node)
    if not len(feasible.nodes):
        proposal = Proposal() if group else propose(cycle, diagnosis)
        failure = failure_of(cycle, diagnosis, proposal, profiles)
        explanation.message = failure.status.message
        explanation.preemption = _plan_for(cycle, profiles, group) if group else failure.preemption
        return explanation
    explanation.feasible = {name: {} for name in feasible.nodes.names}
    nodes = chosen(cycle, feasible.nodes)
    for plugin, scores in weighted_scores(cycle, nodes).items():
        listed = np.broadcast_to(scores, len(nodes)).tolist()
        for name, score in zip(nodes.names, listed, strict=True):
            explanation.feasible[name][plugin] = score
    return explanation


def _plan_for(cycle: Cycle, profiles: Profiles, group: GroupInfo) -> Preemption | None:
    quorum = group.quorum
    assert isinstance(quorum, Quorum)
    cluster = ForkedCluster(cycle.cache, profiles, cycle.profile)
    members = [pod for pod in group.pending if pod.uid not in cycle.cache.ledger.placements]
    plan = GroupPlanner(cycle.cache, cluster, group, quorum, Candidates(members)).run().plan
    return as_for(cycle.pod, plan) if plan and plan.victims else None
