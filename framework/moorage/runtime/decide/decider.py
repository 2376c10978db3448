"""One pod, from PreFilter to a node or to the reason there is none."""

from collections.abc import Collection
from dataclasses import replace
from random import Random

import numpy as np

from moorage.backend.extenders import Extenders
from moorage.model.status import Status
from moorage.queue.entry import ANY_PLUGIN, Retry
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.diagnosis import Diagnosis
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.feasible import Feasible, NodeFinder, find_all
from moorage.runtime.decide.filter import without_holds
from moorage.runtime.decide.group_plan import what_if
from moorage.runtime.decide.kept_room import kept_room
from moorage.runtime.decide.post_filter import Proposal, choose_plan, propose
from moorage.runtime.decide.room import room_needed
from moorage.runtime.decide.score import best_node, best_position, chosen, totals
from moorage.runtime.profile.profile import Profiles
from moorage.table.nodes import Nodes

NO_NODES = Failure(Status.unresolvable("no nodes available to schedule pods"), Retry({ANY_PLUGIN}))
_OVERTAKEN = Failure(
    Status.unschedulable("the cluster changed while an extender was being asked"),
    Retry({ANY_PLUGIN}, at_once=True),
    keeps_nomination=True,
)
NO_EXTENDER_AGREES = Status.unschedulable("preemption: no extender accepted any candidate node")


class Decider:
    """It awaits nothing but extenders, so without them it sees a still cluster."""

    def __init__(self, profiles: Profiles, extenders: Extenders | None, random: Random) -> None:
        self._profiles = profiles
        self._extenders = extenders
        self._random = random
        self._finder = NodeFinder()

    async def decide(self, cycle: Cycle, *, nominated_first: bool = True) -> str | Failure:
        if not cycle.table.row_of:
            return NO_NODES
        extenders = self._extenders
        they_rank = bool(extenders and extenders.rank_nodes and extenders.manage(cycle.pod))
        feasible = self._finder.find(
            cycle, nominated_first=nominated_first, extenders_rank=they_rank
        )
        if not len(feasible.nodes):
            return await self._fail(cycle, feasible.diagnosis(cycle))
        if extenders and they_rank:
            return await self._decide_with(extenders, cycle, feasible)
        return best_node(cycle, feasible.nodes, self._random)

    async def _decide_with(
        self, extenders: Extenders, cycle: Cycle, feasible: Feasible
    ) -> str | Failure:
        """Rows do not outlive an await, so this goes by names."""
        table, diagnosis, candidates = cycle.table, feasible.diagnosis(cycle), list(feasible.nodes)
        refused = await extenders.filter(cycle.pod, candidates)
        if feasible.only_nominated and refused:
            cycle.start_over()
            return await self.decide(cycle, nominated_first=False)
        if feasible.only_for_extenders and len(refused) == len(candidates):
            # The pod is not to wait, nor anyone to be evicted, while another node might do.
            cycle.start_over()
            everywhere = find_all(cycle)
            if not len(everywhere.nodes):
                return _OVERTAKEN
            return await self._decide_with(extenders, cycle, everywhere)
        if len(refused) == len(candidates):
            diagnosis.add(ANY_PLUGIN, refused)
            return await self._fail(cycle, diagnosis, refused)
        rows = table.rows_named(node.name for node in candidates if node.name not in refused)
        if not len(rows):
            return _OVERTAKEN
        nodes = chosen(cycle, without_holds(cycle, Nodes(table, rows)))
        names, position = nodes.names, 0
        if len(names) > 1:
            scores = totals(cycle, nodes).copy()
            extra = await extenders.prioritize(cycle.pod, list(nodes))
            scores += np.array([extra.get(name, 0) for name in names])
            position = best_position(scores, self._random)
        cycle.start_over()
        return names[position] if len(find_all(cycle, {names[position]}).nodes) else _OVERTAKEN

    async def _fail(
        self, cycle: Cycle, diagnosis: Diagnosis, refused: Collection[str] = ()
    ) -> Failure:
        # Evictions for a group are planned for all of it, not in one member's cycle.
        proposal = Proposal(keeps_nomination=False) if cycle.group else propose(cycle, diagnosis)
        if proposal.plans and self._extenders and self._extenders.manage(cycle.pod):
            table = cycle.table
            plans = [plan for plan in proposal.plans if plan.node_name in table.row_of]
            nodes = [table.nodes[table.row_of[plan.node_name]] for plan in plans]
            proposal.plans = await self._extenders.preempt(cycle.pod, plans, nodes)
            if not proposal.plans:
                proposal.note_refusal(NO_EXTENDER_AGREES)
        return failure_of(cycle, diagnosis, proposal, self._profiles, refused)


def failure_of(
    cycle: Cycle,
    diagnosis: Diagnosis,
    proposal: Proposal,
    profiles: Profiles,
    refused: Collection[str] = (),
) -> Failure:
    plan = None
    if proposal.plans:
        plan = choose_plan(cycle, proposal, what_if(cycle.cache, profiles, cycle.profile))
    kept = kept_room(cycle, diagnosis)
    sentences = (
        diagnosis.message(),
        kept and f"{kept}.",
        "" if plan else ", ".join(proposal.reasons),
    )
    retry = diagnosis.retry()
    if not (plan or cycle.group or cycle.cache.nominations.node_of(cycle.pod.uid)):
        objections = [(plugin, status) for plugin, status, _ in diagnosis.rejected]
        retry = replace(retry, room=room_needed(cycle, [cycle.pod], 1, objections))
    return Failure(
        Status(diagnosis.code, (" ".join(filter(None, sentences)),)),
        retry,
        reasons=diagnosis.reasons(),
        keeps_nomination=bool(plan) or proposal.keeps_nomination,
        ran_post_filter=bool(cycle.hooks.post_filter) and not cycle.group,
        preemption=plan,
        refused_by_extenders=refused,
    )
