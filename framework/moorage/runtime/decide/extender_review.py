"""The extenders' say in a group's plan, which no what-if can ask for."""

from moorage.backend.extenders import Extenders
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.table.table import NodeTable


async def refused_nodes(extenders: Extenders, table: NodeTable, plan: Preemption) -> set[str]:
    """The nodes on which an extender does not want a member, or wants other victims for it."""
    victims_on: dict[str, list[Pod]] = {}
    for victim in plan.victims:
        victims_on.setdefault(victim.node_name, []).append(victim)
    refused: set[str] = set()
    for pod, name in plan.nominations:
        if name in refused or not extenders.manage(pod) or (node := table.get(name)) is None:
            continue
        if victims := victims_on.get(name):
            accepted = await extenders.preempt(pod, [Preemption(name, tuple(victims))], [node])
            offered = {victim.uid for victim in victims}
            if not any({victim.uid for victim in each.victims} <= offered for each in accepted):
                refused.add(name)
        else:
            refused.update(await extenders.filter(pod, [node]))
    return refused
