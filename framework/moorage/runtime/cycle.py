"""The scheduling cycle: one pod, from PreFilter to a node or to the reason there is none."""

from collections.abc import Iterable

import numpy as np

from moorage.backend.extenders import Extenders
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.state import CycleState
from moorage.queue.entry import ANY_PLUGIN, Entry, Place, Setback
from moorage.runtime.admission import gate_of
from moorage.runtime.attempt import Attempt
from moorage.runtime.claims import Claims
from moorage.runtime.diagnosis import Diagnosis
from moorage.runtime.eviction import Evictor
from moorage.runtime.explanation import Explanation
from moorage.runtime.failures import Failure, PluginError
from moorage.runtime.filtering import without_holds
from moorage.runtime.post_filter import Proposal, propose, settle_on_plan
from moorage.runtime.profile import Profile, Steps
from moorage.runtime.scoring import best_position, chosen, ranking, weighted_scores
from moorage.runtime.search import Found, Search
from moorage.runtime.world import World
from moorage.table.nodes import Nodes

_NO_NODES = Status.unresolvable("no nodes available to schedule pods")
_OVERTAKEN = Status.unschedulable("the cluster changed while an extender was being asked")


class Cycle:
    """A cycle awaits nothing but extenders, so without them it sees a still cluster."""

    def __init__(
        self, world: World, claims: Claims, evictor: Evictor, extenders: Extenders | None
    ) -> None:
        self._world = world
        self._claims = claims
        self._evictor = evictor
        self._extenders = extenders
        ranked = bool(extenders and extenders.rank_nodes)
        self.search = Search(world.table, world.nominations, extenders_rank=ranked)

    async def run(self, entry: Entry) -> None:
        attempt = Attempt(self._world, entry)
        try:
            outcome = await self._decide(attempt)
        except Exception as error:
            outcome = Failure.from_error(error)
        if isinstance(outcome, Failure):
            attempt.fail(outcome)
        elif entry.place is not Place.IN_FLIGHT:
            attempt.fail(Failure(Status.unschedulable("removed")))
        else:
            self._claims.claim(attempt, outcome)

    def explain(self, profile: Profile, pod: Pod) -> Explanation:
        explanation = Explanation(pod)
        try:
            refusal = gate_of(profile, pod)
            if refusal is None:
                self._explain(profile, pod, explanation)
        except PluginError as error:
            refusal = error.plugin, Status.error(str(error))
        if refusal:
            rejected = dict.fromkeys(self._world.table.names(), refusal)
            return Explanation(pod, rejected=rejected, message=refusal[1].message)
        return explanation

    async def _decide(self, attempt: Attempt) -> str | Failure:
        profile, steps, state, pod = attempt.profile, attempt.steps, attempt.state, attempt.pod
        if not self._world.table.nodes:
            return Failure(_NO_NODES, Setback({ANY_PLUGIN}))
        found = self.search.for_attempt(profile, steps, state, pod)
        if not len(found.feasible):
            return await self._fail(attempt, found.diagnosis())
        if self._extenders and self._extenders.rank_nodes and self._extenders.manage(pod):
            return await self._decide_with(self._extenders, attempt, found)
        nodes = chosen(profile, state, pod, found.feasible)
        if len(nodes) == 1:
            return nodes[0].name
        totals = ranking(weighted_scores(profile, steps, state, pod, nodes), len(nodes))
        return nodes[best_position(totals, self._world.random)].name

    async def _decide_with(
        self, extenders: Extenders, attempt: Attempt, found: Found
    ) -> str | Failure:
        """Rows do not outlive an await, so this goes by names."""
        profile, steps, state, pod = attempt.profile, attempt.steps, attempt.state, attempt.pod
        diagnosis, candidates = found.diagnosis(), list(found.feasible)
        refused = await extenders.filter(pod, candidates)
        if found.only_nominated and refused:
            self._world.nominate(pod, None)
            return await self._decide(attempt)
        if len(refused) == len(candidates):
            diagnosis.add(ANY_PLUGIN, refused)
            return await self._fail(attempt, diagnosis)
        nodes = self._named(state, (node.name for node in candidates if node.name not in refused))
        if not len(nodes):
            return self._overtaken(attempt)
        nodes = chosen(profile, state, pod, nodes)
        names, position = nodes.names, 0
        if len(names) > 1:
            totals = ranking(weighted_scores(profile, steps, state, pod, nodes), len(names)).copy()
            extra = await extenders.prioritize(pod, list(nodes))
            totals += np.array([extra.get(name, 0) for name in names])
            position = best_position(totals, self._world.random)
        if not len(self.search.everywhere(profile, state, pod, only=names[position]).feasible):
            return self._overtaken(attempt)
        return names[position]

    async def _fail(self, attempt: Attempt, diagnosis: Diagnosis) -> Failure:
        profile, state, pod = attempt.profile, attempt.state, attempt.pod
        table, extenders = self._world.table, self._extenders
        proposal = self._propose(attempt.steps, state, pod, diagnosis)
        if proposal.plans and extenders and extenders.manage(pod):
            plans = [plan for plan in proposal.plans if plan.node_name in table.row_of]
            nodes = [table.nodes[table.row_of[plan.node_name]] for plan in plans]
            proposal.plans = await extenders.preempt(pod, plans, nodes)
            if not proposal.plans:
                proposal.reasons.append("preemption: no extender accepted any candidate node")
                proposal.keeps_nomination = False
        plan = settle_on_plan(profile, state, pod, proposal)
        if attempt.steps.post_filter:
            self._world.observer.preemption_attempted(len(plan.victims) if plan else None)
        if plan and attempt.entry.place is Place.IN_FLIGHT:
            self._evictor.carry_out(attempt.entry, plan)
        status = Status(diagnosis.code, (_message(diagnosis, None if plan else proposal),))
        keeps_nomination = bool(plan) or proposal.keeps_nomination
        return Failure(status, diagnosis.setback(), keeps_nomination=keeps_nomination)

    def _propose(self, steps: Steps, state: CycleState, pod: Pod, diagnosis: Diagnosis) -> Proposal:
        table, rows = self._world.table, diagnosis.open_to_preemption()
        if diagnosis.names is not table.names():
            rows = table.rows_named(diagnosis.names[row] for row in rows.tolist())
        nodes = without_holds(state, Nodes(table, rows))
        return propose(steps.post_filter, state, pod, nodes, diagnosis)

    def _named(self, state: CycleState, names: Iterable[str]) -> Nodes:
        table = self._world.table
        return without_holds(state, Nodes(table, table.rows_named(names)))

    def _overtaken(self, attempt: Attempt) -> Failure:
        attempt.entry.activated = True
        return Failure(_OVERTAKEN, Setback({ANY_PLUGIN}), keeps_nomination=True)

    def _explain(self, profile: Profile, pod: Pod, explanation: Explanation) -> None:
        if not self._world.table.nodes:
            explanation.message = _NO_NODES.message
            return
        state = CycleState()
        found = self.search.everywhere(profile, state, pod)
        diagnosis = found.diagnosis()
        explanation.rejected = diagnosis.by_node
        if not len(found.feasible):
            proposal = self._propose(profile.steps, state, pod, diagnosis)
            explanation.preemption = settle_on_plan(profile, state, pod, proposal)
            explanation.message = _message(diagnosis, None if explanation.preemption else proposal)
            return
        explanation.feasible = {name: {} for name in found.feasible.names}
        nodes = chosen(profile, state, pod, found.feasible)
        names = nodes.names
        for plugin, scores in weighted_scores(profile, profile.steps, state, pod, nodes).items():
            for name, score in zip(
                names, np.broadcast_to(scores, len(names)).tolist(), strict=True
            ):
                explanation.feasible[name][plugin] = score


def _message(diagnosis: Diagnosis, proposal: Proposal | None) -> str:
    suffix = ", ".join(proposal.reasons) if proposal else ""
    return f"{diagnosis.message()} {suffix}".rstrip()
