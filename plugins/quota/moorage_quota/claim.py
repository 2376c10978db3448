"""The room that one waiting job has claimed, and the search for it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from math import inf

import numpy as np

from moorage import Code, Handle, NodeInfo, Pod
from moorage_quota.forecast import UNDECLARED, Forecasts, free_at, stays, whole
from moorage_quota.line import Waiter
from moorage_quota.units import Amounts, add, amounts_of, quorum_of, still_needed

_MOST_DOMAINS = 3


class Claim:
    """`room` has the amounts by node. It is empty while no room could ever seat the job."""

    def __init__(self, handle: Handle, forecasts: Forecasts, waiter: Waiter) -> None:
        self._handle, self._forecasts, self.waiter = handle, forecasts, waiter
        self.pods = still_needed(waiter.group) if waiter.group else [waiter.pod]
        self._quorum = quorum_of(waiter.group)
        self.room: Mapping[str, Amounts] = {}
        self.free_since: float | None = None
        self._moments: dict[str, float] = {}
        self._tried: list[str] = []
        self._earliest_start = inf
        largest, nodes = max(self.pods, key=lambda pod: pod.size), handle.nodes
        verdicts = handle.run_filters(largest, nodes)
        domains = waiter.group.domains(nodes) if waiter.group else np.zeros(len(nodes), int)
        usable = [status is None or status.code is Code.UNSCHEDULABLE for status in verdicts]
        self._domains = np.where(usable, domains, -1)
        alike = sum(pod.requests == largest.requests for pod in self.pods)
        self._wanted: tuple[Amounts | None, int] = amounts_of(largest), alike
        """What is forecast: so many of the largest member or, with None, of whole nodes."""

    @property
    def moment(self) -> float:
        """When the last of its room will be free. 0 is now."""
        return max(self._current_moments().values(), default=inf)

    @property
    def lent_until(self) -> float:
        """The last declared end that it waits for. A pod that got in anyway does not extend it."""
        moments = self._current_moments().values()
        return min(max(moment % UNDECLARED for moment in moments), self._earliest_start)

    @property
    def is_crowded_out(self) -> bool:
        """Whether it has no room only because of older claims and nominations."""
        if self.room or self._tried:
            return False
        return bool(self._forecasts.get(*self._wanted).sooner(inf, self._domains, set()))

    def is_outdated(self) -> bool:
        group = self.waiter.group
        has_lost_one = group and any(pod.uid not in group.members for pod in self.pods)
        return bool(has_lost_one) or quorum_of(group) != self._quorum

    def note_change(self, node_name: str) -> None:
        self._moments.pop(node_name, None)

    def is_delayed_by(self, pod: Pod, node: NodeInfo) -> bool:
        """Whether the job's room on the node, or view, would be free later with the pod there."""
        claimed, wanted = self.room[node.name], amounts_of(pod)
        both = {name: amount + wanted.get(name, 0) for name, amount in claimed.items()}
        if any(amount > node.allocatable.get(name, 0) for name, amount in both.items()):
            return True
        as_it_is = max(self._current_moments()[node.name], self.lent_until)
        return free_at(node, both, self._handle.now()) > as_it_is

    def move(self, taken: set[str], *, has_rivals: bool) -> None:
        """Take the room that will be free soonest, outside those nodes.

        Room that is free already needs no claim, unless smaller `rivals` are waiting for it too.
        """
        if not taken.isdisjoint(self.room) or self.moment == inf:
            self.room, self._moments, self._tried, self._earliest_start = {}, {}, [], inf
        forecast = self._forecasts.get(*self._wanted)
        options = forecast.sooner(self.moment, self._domains, taken)[:_MOST_DOMAINS]
        is_worth_it = options and (options[0][0] or has_rivals or not self.room)
        if is_worth_it and options[0][1] != self._tried:
            self._tried = options[0][1]
            has_moved = any(self._take(names, taken) for _, names in options)
            if not has_moved and self._quorum and self._quorum.topology:
                self._take_enough(forecast.in_order(self.moment, self._domains, taken), taken)
            if not self.room:
                self._take_whole_nodes(taken)
        if 0 < self.moment < UNDECLARED:
            self._earliest_start = min(self._earliest_start, self.moment)

    def _take_enough(self, names: list[str], taken: set[str]) -> None:
        """Wait for as few of these openings as will do. No one domain may hold slices or roles."""
        if self._take(names, taken):
            # Each success replaces the room, and is followed only by tries with fewer.
            counts = range(self._wanted[1] + 1, len(names))
            bisect_left(counts, True, key=lambda count: self._take(names[:count], taken))

    def _take(self, names: list[str], taken: set[str]) -> bool:
        """Amounts only find the candidates. Every filter has to agree."""
        forecast = self._forecasts.get(*self._wanted)
        gone = [p for n, k in Counter(names).items() for p in forecast.awaited(n, k)]
        are_enough = len(names) == len(self.pods) or self._wanted[0] is None
        return self._seat(gone, names if are_enough else self._nodes_outside(taken))

    def _take_whole_nodes(self, taken: set[str]) -> None:
        """For a job that needs more than amounts, such as a port, a NUMA zone or a slice."""
        nodes, now = self._handle.node_store, self._handle.now()
        soonest = sorted(
            (nodes[name] for name in self._nodes_outside(taken)),
            key=lambda node: free_at(node, whole(node), now),
        )
        self._wanted, count = (None, len(self.pods)), 0
        while count < len(soonest) and not self.room:
            count = max(2 * count, len(set(self._tried)))
            gone = [pod for node in soonest[:count] for pod in node.pods if not stays(pod)]
            self._seat(gone, [node.name for node in soonest[:count]])
        self._wanted = None, len(self.room) or len(self.pods)

    def _seat(self, gone: Iterable[Pod], within: Collection[str]) -> bool:
        trial, group = self._handle.what_if(), self.waiter.group
        trial.remove(gone)
        if (
            trial.place_group(group, within=within)
            if group
            else trial.place(*self.pods, within=within)
        ):
            room: dict[str, Counter[str]] = {}
            for pod, name in trial.plan().nominations:
                add(room.setdefault(name, Counter()), amounts_of(pod))
            nodes = self._handle.node_store
            self.room = {n: whole(nodes[n]) for n in room} if self._wanted[0] is None else room
            self._moments = {}
            return True
        return False

    def _nodes_outside(self, taken: set[str]) -> list[str]:
        """Members of other shapes may need nodes that the largest cannot use."""
        alike = all(pod.requests == self.pods[0].requests for pod in self.pods)
        nodes = self._handle.nodes
        names = nodes.take(self._domains >= 0).names if alike else nodes.names
        return [name for name in names if name not in taken]

    def _current_moments(self) -> Mapping[str, float]:
        if len(self._moments) < len(self.room):
            nodes, now = self._handle.node_store, self._handle.now()
            for name in self.room.keys() - self._moments.keys():
                self._moments[name] = free_at(nodes[name], self.room[name], now)
        return self._moments
