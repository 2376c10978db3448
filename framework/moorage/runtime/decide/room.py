"""The least room that a rejected pod or group needs before another try could succeed."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from moorage.cache.cache import Cache
from moorage.config.defaults import DEFAULT_NAMES, RESOURCE_FIT
from moorage.model.errors import PLUGIN_FAULTS
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod, amount_of
from moorage.model.status import Status
from moorage.runtime.decide.cycle import Cycle
from moorage.runtime.decide.filter import pre_filter
from moorage.runtime.profile.faults import log_fault
from moorage.runtime.profile.profile import Profile
from moorage.table.arrays import Column, Mask
from moorage.table.nodes import Nodes
from moorage.table.table import NodeTable

_MOST = 2**63 - 1


class Room(NamedTuple):
    """Places for this many `pods`, each of these `amounts`, among what they could not evict."""

    table: NodeTable
    pods: int
    amounts: tuple[tuple[str, int], ...]
    priority: int
    domains: Callable[[Nodes], Column] | None
    """`Group.domains`, if the places must all be in one."""

    def is_met(self, usable: Mask | bool, offered: Collection[Pod] = ()) -> bool:
        if offered:
            places = places_for(Nodes(self.table), self.amounts, self.priority, self.pods, offered)
        else:
            places, in_all = self.table.remembered(_places, self)
            if in_all < self.pods or (usable is True and not self.domains):
                return in_all >= self.pods
        if self.domains:
            codes = np.maximum(self.domains(Nodes(self.table)), -1) + 1
            return bool(np.bincount(codes, places * usable)[1:].max(initial=0) >= self.pods)
        return bool((places * usable).sum() >= self.pods)


class Prospect(NamedTuple):
    """What a pod waits for: the `room`, if some resource was short, and every plugin's test.

    Where plugins are asked, only pods that are `alike` may share an answer.
    """

    cache: Cache
    profile: Profile
    room: Room | None
    tests: frozenset[Callable[[Pod], Mask | bool]]
    alike: Hashable

    @property
    def asks_plugins(self) -> bool:
        return self.alike is not None

    def is_met(self, pod: Pod) -> bool:
        try:
            return self._is_met(pod)
        except PLUGIN_FAULTS as fault:
            log_fault(pod.key, "a plugin could not say if it is worth a try", fault, pod=pod.key)
            return True

    def _is_met(self, pod: Pod) -> bool:
        """The cheapest questions first."""
        room, offered = self.room, None
        if room and not room.is_met(True):
            offered = self._offered(pod)
            if not (offered and room.is_met(True, offered)):
                return False
        usable: Mask | bool = True
        for test in self.tests:
            if not np.any(usable := usable & test(pod)):
                return False
        if not room or usable is True or (not offered and room.is_met(usable)):
            return True
        return bool(offered := offered or self._offered(pod)) and room.is_met(usable, offered)

    def _offered(self, pod: Pod) -> set[Pod]:
        if not (self.profile.hooks.offer_victims or pod.placeholder):
            return set()
        cycle = Cycle(self.cache, self.cache.real, self.profile, pod)
        if pod.placeholder:  # It does not run, so it may be offered the room of pods that do.
            pre_filter(cycle)
        return set(cycle.offered_pods()).union(*cycle.holds.values())


def room_needed(
    cycle: Cycle, pods: Collection[Pod], count: int, objections: Collection[tuple[str, Status]]
) -> Prospect | None:
    """For any `count` of `pods`. None if nothing is known, or a plugin may evict by other rules."""
    hooks, pod = cycle.hooks, cycle.pod
    predictable = {*DEFAULT_NAMES, *(plugin for plugin, _ in hooks.offer_victims)}
    if hooks.rank_victim or any(plugin not in predictable for plugin, _ in hooks.post_filter):
        return None
    enforced = [why for plugin, why in objections if plugin == RESOURCE_FIT or why.until]
    short = {name for why in enforced for name in why.lacks}
    least = ((name, min(amount_of(pod, name) for pod in pods)) for name in sorted(short))
    amounts = tuple((name, amount) for name, amount in least if amount)
    priority = max(pod.priority for pod in pods)
    domains = topology.domains if (topology := cycle.group and cycle.group.topology) else None
    is_short = amounts and count > 0
    room = Room(cycle.cache.table, count, amounts, priority, domains) if is_short else None
    tests = frozenset(why.until for _, why in objections if why.until)
    if not (room or tests):
        return None
    alike: Hashable = None
    if tests or hooks.offer_victims or pod.placeholder:
        group = cycle.cache.groups.by_member.get(pod.uid) if tests or pod.placeholder else None
        never = pod.spec.get("preemptionPolicy") == "Never"
        alike = (
            frozenset(pod.requests.items()),
            priority,
            never,
            group,
            tests and pod.declared_end(0),
        )
    return Prospect(cycle.cache, cycle.profile, room, tests, alike)


def places_for(
    nodes: Nodes,
    amounts: Iterable[tuple[str, int]],
    floor: float,
    most: int,
    offered: Collection[Pod] = (),
) -> Column:
    """How many pods each node could take without holds, `offered` and priorities below `floor`."""
    places = np.full(len(nodes), most)
    for resource, amount in amounts:
        left = nodes.column(_left, resource, floor, reads_pods=True)
        if offered:
            freed: Counter[str] = Counter()
            for pod in offered:
                freed[pod.node_name] += amount_of(pod, resource) if _stays(pod, floor) else 0
            left = left + np.array([freed.get(name, 0) for name in nodes.names])
        places = np.minimum(places, left // min(amount, _MOST))
    return places


def _places(room: Room) -> tuple[Column, int]:
    """By node, and in all. The lines of many queues wait for the same room."""
    places = places_for(Nodes(room.table), room.amounts, room.priority, room.pods)
    return places, int(places.sum())


def _stays(pod: Pod, floor: float) -> bool:
    return pod.priority >= floor and not pod.is_hold


def _left(node: NodeInfo, resource: str, floor: float) -> int:
    kept = [amount_of(p, resource) for p in node.pods if _stays(p, floor)]
    return min(max(node.allocatable.get(resource, 0) - sum(kept), 0), _MOST)
