"""Who may be evicted for a pod, who first, and who goes with whom."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf

from moorage.cache.groups import GroupInfo, missing, shortfall
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.plugin.groups import Quorum
from moorage.runtime.decide.cycle import LOWEST_PRIORITY, Cycle


def evictable(cycle: Cycle, pods: Iterable[Pod]) -> list[Pod]:
    """Those that nothing protects from the cycle's pod, whatever their priority."""
    cache, changes = cycle.cache, cycle.shown.placements
    left = [pod for pod in pods if not pod.static and (not pod.placeholder or _waits(cycle, pod))]
    if changes:
        left = [pod for pod in left if pod.uid not in changes]
    if group := cache.groups.by_member.get(cycle.pod.uid):
        left = [pod for pod in left if pod.uid not in group.members]
    for _, spare in cycle.hooks.spare_victim:
        left = [pod for pod in left if not spare(cycle, cycle.pod, pod)]
    return left


def _waits(cycle: Cycle, placeholder: Pod) -> bool:
    return placeholder.uid in cycle.cache.waiting


def priority_of(cycle: Cycle, victim: Pod) -> int:
    """The priority that a pod counts as having against the cycle's pod."""
    if victim.uid in cycle.offered:
        return LOWEST_PRIORITY
    for _, rank in cycle.hooks.rank_victim:
        if (priority := rank(cycle, cycle.pod, victim)) is not None:
            return int(priority)
    return victim.priority


def outranked(cycle: Cycle, pods: Iterable[Pod]) -> list[Pod]:
    """The possible victims among `pods`."""
    priority = cycle.pod.priority
    if cycle.hooks.rank_victim:
        return evictable(cycle, [pod for pod in pods if priority_of(cycle, pod) < priority])
    offered = cycle.offered
    return evictable(cycle, [pod for pod in pods if pod.priority < priority or pod.uid in offered])


def importance(cycle: Cycle, pod: Pod) -> tuple[int, bool, float, float, str]:
    """The most important first: by priority, then one that others depend on, cost, and age."""
    group = cycle.cache.groups.by_member.get(pod.uid)
    goes_alone = group is None or not _breaks(cycle, group, [pod])
    cost = cycle.offered.get(pod.uid, 0)
    return -priority_of(cycle, pod), goes_alone, -cost, _started(pod), pod.key


def ranks_plainly(cycle: Cycle) -> bool:
    """Whether no plugin or group has a say, so that `importance` orders as `by_importance`."""
    return not (cycle.hooks.rank_victim or cycle.offered or cycle.cache.groups.by_member)


def by_importance(node: NodeInfo) -> list[Pod]:
    """The node's pods by priority and age, an order that can be kept from cycle to cycle."""
    return sorted(node.pods, key=lambda pod: (-pod.priority, _started(pod), pod.key))


def harm(cycle: Cycle, plan: Preemption) -> tuple[float, ...]:
    """Orders plans as kube-scheduler does, but for offered victims: the least harmful first."""
    if not plan.victims:
        return (plan.budget_violations, -inf)
    offered, is_ranked = cycle.offered, cycle.offered or cycle.hooks.rank_victim
    top, shifted_sum, cost, earliest_start = -inf, 0, 0.0, inf
    for victim in plan.victims:
        priority = priority_of(cycle, victim) if is_ranked else victim.priority
        # Shifted to be positive, so that one more victim is always worse.
        shifted_sum += priority - LOWEST_PRIORITY
        if offered:
            cost += offered.get(victim.uid, 0)
        if priority >= top:
            started = _started(victim)
            if priority > top or started < earliest_start:
                top, earliest_start = priority, started
    return (plan.budget_violations, top, shifted_sum, cost, len(plan.victims), -earliest_start)


def with_whole_groups(cycle: Cycle, plan: Preemption) -> Preemption:
    """The plan, with the rest of each group that it would leave without a quorum.

    The rest stays if any of it may not be evicted or, unless the group is indivisible, would
    break a budget.
    """
    budgets = cycle.cache.budgets
    for rest, is_indivisible in _broken_groups(cycle, plan):
        if len(outranked(cycle, rest)) == len(rest):
            spent = dict(cycle.shown.spent)
            budgets.charge(plan.victims, spent)
            violations = len(budgets.charge(rest, spent))
            if not violations or is_indivisible:
                violations += plan.budget_violations
                plan = replace(plan, victims=(*plan.victims, *rest), budget_violations=violations)
    return plan


def divides_a_group(cycle: Cycle, plan: Preemption) -> bool:
    """Whether the plan evicts only a part of an indivisible group."""
    return any(rest and is_indivisible for rest, is_indivisible in _broken_groups(cycle, plan))


def _broken_groups(cycle: Cycle, plan: Preemption) -> Iterator[tuple[list[Pod], bool]]:
    """Of each group that the victims take down, the other members, and whether they have to go."""
    groups, losses = cycle.cache.groups.by_member, dict[GroupInfo, list[Pod]]()
    for victim in plan.victims if groups else ():
        if group := groups.get(victim.uid):
            losses.setdefault(group, []).append(victim)
    for group, lost in losses.items():
        if _breaks(cycle, group, lost):
            gone = {victim.uid for victim in lost}
            staying = (cycle.table.pod(pod.uid) for pod in group.placed if pod.uid not in gone)
            is_indivisible = _is_indivisible(group) or lost[0].uid in cycle.offered
            yield list(filter(None, staying)), is_indivisible


def _is_indivisible(group: GroupInfo) -> bool:
    return isinstance(quorum := group.quorum, Quorum) and quorum.disruption == "all"


def _breaks(cycle: Cycle, group: GroupInfo, lost: Sequence[Pod]) -> bool:
    """Whether the group goes whole, and has a quorum but for these members."""
    quorum = group.quorum
    if _is_indivisible(group):
        return any(group.is_placed(pod.uid) for pod in lost)
    is_offered = lost[0].uid in cycle.offered
    if not (isinstance(quorum, Quorum) and (quorum.disruption == "quorum" or is_offered)):
        return False
    counts = group.counts(quorum)
    if earlier := cycle.shown.lost.get(group):
        counts -= Counter(earlier)
    if evicting := cycle.cache.evicting:  # The watch has yet to show that these are leaving.
        doomed = (pod for pod in group.placed if pod.uid in evicting and cycle.table.pod(pod.uid))
        gone = {pod.uid for pod in lost}
        counts -= Counter(group.task_of(pod) for pod in doomed if pod.uid not in gone)
    losses = Counter(group.task_of(pod) for pod in lost if group.is_placed(pod.uid))
    if is_offered:
        return missing(quorum, counts - losses) > max(missing(quorum, counts), 0)
    return not shortfall(quorum, counts) and bool(shortfall(quorum, counts - losses))


def _started(pod: Pod) -> float:
    return inf if (started := pod.started_at) is None else started
