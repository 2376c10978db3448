"""A group's `min_resources`, against all the room that it could get."""

from collections import Counter
from collections.abc import Iterator, Sequence

from moorage.cache.groups import GroupInfo
from moorage.model.pod import Pod, amount_of
from moorage.plugin.groups import Quorum
from moorage.runtime.decide.eligibility import outranked
from moorage.runtime.decide.filter import pre_filter
from moorage.runtime.decide.what_if import ForkedCluster


def shortage(
    group: GroupInfo, quorum: Quorum, members: Sequence[Pod], cluster: ForkedCluster
) -> Counter[str]:
    """By resource, what the whole cluster lacks. Each required member needs a pod slot too."""
    short: Counter[str] = Counter()
    if not quorum.min_resources:
        return short
    short.update(quorum.min_resources)
    short["pods"] = max(short["pods"], quorum.min_members)
    nodes = cluster.nodes
    for name in short:
        short[name] -= sum((nodes.allocatable(name) - nodes.requested(name)).clip(0).tolist())
    counted: set[str] = set()
    holders = _holders(group, members, cluster)
    while +short and (holder := next(holders, None)):
        if holder.uid not in counted:
            counted.add(holder.uid)
            short.subtract({name: amount_of(holder, name) for name in short})
    return +short


def _holders(group: GroupInfo, members: Sequence[Pod], cluster: ForkedCluster) -> Iterator[Pod]:
    """The pods whose room the group has, could preempt, or owns a hold on."""
    yield from group.placed
    if preemptors := [pod for pod in members if pod.spec.get("preemptionPolicy") != "Never"]:
        cycle = cluster.cycle_for(max(preemptors, key=lambda pod: pod.priority))
        for node in cluster.nodes:
            yield from outranked(cycle, node.pods)
    seen: set[str] = set()
    for pod in members:
        cycle = cluster.cycle_for(pod)
        pre_filter(cycle)
        # A pod is offered one hold on a node, and the group may own the others there too.
        for name in cycle.holds.keys() - seen:
            seen.add(name)
            if held := cycle.table.get(name):
                yield from (other for other in held.pods if other.placeholder)
