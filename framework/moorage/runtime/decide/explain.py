"""A pod judged against every node, or a group judged whole, with nothing placed."""

from dataclasses import dataclass, field
from typing import NamedTuple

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
from moorage.runtime.decide.group_diagnosis import in_words, obstacle
from moorage.runtime.decide.group_plan import GroupPlanner, what_if
from moorage.runtime.decide.packing import Candidates
from moorage.runtime.decide.post_filter import Proposal, as_for, propose
from moorage.runtime.decide.score import chosen, weighted_scores
from moorage.runtime.profile.enqueue import gate_of
from moorage.runtime.profile.faults import PluginError, log_fault
from moorage.runtime.profile.profile import Profiles
from moorage.runtime.profile.running import running_hook
from moorage.wording import some_of


class Note(NamedTuple):
    """What a plugin passed to `state.note`."""

    plugin: str
    node_name: str | None
    text: str


class _NotingCycle(Cycle):
    __slots__ = ("notes",)
    notes: dict[Note, None]

    def note(self, text: str, node_name: str | None = None) -> None:
        where = None if node_name is None else str(node_name)
        self.notes[Note(running_hook().get("plugin", ""), where, str(text))] = None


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
    notes: list[Note] = field(default_factory=list)


class GroupExplanation(NamedTuple):
    """A group judged whole. If it `fits`, it starts now. A `plan` with victims would let it."""

    group: str
    fits: bool
    message: str
    plan: Preemption | None = None


class Explainer:
    """It asks no extender, and plans each group once, so the cluster must stand still."""

    def __init__(self, cache: Cache, profiles: Profiles) -> None:
        self._cache, self._profiles = cache, profiles
        self._groups: dict[GroupInfo, GroupExplanation] = {}

    def pod(self, pod: Pod) -> Explanation:
        notes: dict[Note, None] = {}
        explanation = self._alone(pod, notes)
        explanation.notes = list(notes)
        return explanation

    def _alone(self, pod: Pod, notes: dict[Note, None]) -> Explanation:
        cache, profile = self._cache, self._profiles.get(self._profiles.name_for(pod) or "")
        if profile is None:
            message = f"no profile has the schedulerName {pod.scheduler_name!r}"
            return Explanation(pod, message=message)
        try:
            if gate := gate_of(profile, pod):
                return self._refused(pod, *gate)
            if not cache.table.row_of:
                return Explanation(pod, message=NO_NODES.status.message)
            cycle = _NotingCycle(cache, cache.real, profile, pod)
            cycle.notes = notes
            if cycle.group and (status := obstacle(cycle.group)):
                refused = self._refused(pod, cycle.group.plugin, status)
                refused.message = none_available(len(refused.rejected), status.message)
                return refused
            return self._judged(cycle)
        except PluginError as error:
            log_fault(pod.key, error, error, pod=pod.key)
            return self._refused(pod, error.plugin, Status.error(str(error)))

    def group(self, group: GroupInfo) -> GroupExplanation:
        if group not in self._groups:
            self._groups[group] = _judged_whole(self._cache, self._profiles, group)
        return self._groups[group]

    def _refused(self, pod: Pod, plugin: str, status: Status) -> Explanation:
        rejected = dict.fromkeys(self._cache.table.names(), (plugin, status))
        return Explanation(pod, rejected=rejected, message=status.message)

    def _judged(self, cycle: Cycle) -> Explanation:
        feasible, group = find_all(cycle), cycle.group
        diagnosis = feasible.diagnosis(cycle)
        explanation = Explanation(cycle.pod, rejected=diagnosis.by_node)
        if not len(feasible.nodes):
            proposal = Proposal() if group else propose(cycle, diagnosis)
            failure = failure_of(cycle, diagnosis, proposal, self._profiles)
            explanation.message, explanation.preemption = failure.status.message, failure.preemption
            if group and (plan := self.group(group).plan) and plan.victims:
                explanation.preemption = as_for(cycle.pod, plan)
            return explanation
        explanation.feasible = {name: {} for name in feasible.nodes.names}
        nodes = chosen(cycle, feasible.nodes)
        for plugin, scores in weighted_scores(cycle, nodes).items():
            listed = np.broadcast_to(scores, len(nodes)).tolist()
            for name, score in zip(nodes.names, listed, strict=True):
                explanation.feasible[name][plugin] = score
        return explanation


def _judged_whole(cache: Cache, profiles: Profiles, group: GroupInfo) -> GroupExplanation:
    if not (group.shortfall() or (group.pending and group.topology)):
        message = f"{group.title} has its quorum, so each further member goes alone"
        return GroupExplanation(group.key, True, message)
    if status := obstacle(group):
        return GroupExplanation(group.key, False, status.message)
    quorum = group.quorum
    assert isinstance(quorum, Quorum)
    members = [pod for pod in group.pending if pod.uid not in cache.ledger.placements]
    try:
        gates = {pod.uid: gate_of(profiles[profiles.name_for(pod) or ""], pod) for pod in members}
        gated = {uid for uid, gate in gates.items() if gate}
        cluster = what_if(cache, profiles, next(iter(profiles.values())))
        planner = GroupPlanner(cache, cluster, group, quorum, Candidates(members, gated))
        plan, failure, _ = planner.run()
    except PluginError as error:
        return GroupExplanation(group.key, False, str(error))
    if plan is None:
        assert failure
        unmet = in_words(planner.diagnosis.unmet)
        more = f". It lacks room for {unmet}" if unmet else ""
        return GroupExplanation(group.key, False, failure.cause + more)
    if plan.victims:
        message = f"{planner.diagnosis.why}. It would start by preempting"
        return GroupExplanation(group.key, False, message, plan)
    for pod, _ in plan.nominations:
        if gate := gates[pod.uid]:
            message = f"{group.title} waits for pod {pod.name}: {gate[1].message}"
            return GroupExplanation(group.key, False, message)
    if group.shortfall(pod for pod, _ in plan.nominations):
        return GroupExplanation(group.key, False, planner.diagnosis.why)
    nodes = some_of({node_name for _, node_name in plan.nominations})
    return GroupExplanation(group.key, True, f"{group.title} starts on {nodes}", plan)
