"""Which members to seat: all that could start, or the fewest that would do."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import islice
from typing import NamedTuple

from moorage import Group, Pod, Seats
from moorage_gang.declarations import Rules
from moorage_gang.topology.demand import shape_of
from moorage_gang.topology.parts import Part, grouped
from moorage_gang.wishes import SubGroups, Wish

# For a gang that runs, this many of its further slices are tried, each by itself.
_MOST_TRIES = 8


class Gang(NamedTuple):
    """A gang as it was when its quorum was asked for."""

    group: Group
    title: str
    rules: Rules
    wishes: Set[Wish]
    done: Counter[str]
    landed: Mapping[str, Pod]
    """By UID, `Quorum.landed`."""


class Selection:
    """A slice or sub-group that has yet to start goes whole. Any other member may go by itself.

    `placed` are the UIDs of those that hold room.
    """

    def __init__(
        self, gang: Gang, root: Part, members: Sequence[Pod], placed: Set[str], seats: Seats
    ) -> None:
        self._group, self._rules = gang.group, gang.rules
        self._uids, self._placed = {pod.uid for pod in members}, placed
        self._have = gang.done + Counter(
            self._group.task_of(p) for p in root.pods if p.uid in placed
        )
        self._started: Counter[SubGroups | None] = Counter()
        self._incomplete = ""
        self._units = list(self._units_of(root))
        if len(members) > gang.rules.min_members - self._have.total():
            # Some can be left out: those that fit nowhere, and then the largest.
            shapes = grouped(members, shape_of).values()
            fitting = {pod.uid for pods in shapes if seats.count(pods[0]).any() for pod in pods}
            self._units.sort(key=lambda unit: (unit[1][0].uid not in fitting, unit[1][0].size))
        self.ready = frozenset(pod.uid for _, pods in self._units for pod in pods)
        self.are_loose = not any(part.size for part in root.walk())
        self._quorum, self.obstacle = self._least()

    def fewest(self) -> Iterator[frozenset[str]]:
        if self._quorum:
            yield frozenset(pod.uid for pod in self._quorum)
            return
        for _, pods in islice(self._units, 1 if self.are_loose else _MOST_TRIES):
            yield frozenset(pod.uid for pod in pods)

    @property
    def extras(self) -> list[list[Pod]]:
        """What is ready besides the first of `fewest`, in the order in which to add it."""
        least = next(self.fewest())
        return [pods for _, pods in self._units if pods[0].uid not in least]

    def _units_of(self, part: Part) -> Iterator[tuple[SubGroups | None, list[Pod]]]:
        pods = [pod for pod in part.pods if pod.uid in self._uids]
        if part.size and not any(pod.uid in self._placed for pod in part.pods):
            if len(pods) < part.size:
                lack = f"{len(pods)} of {part.size} members in {part.name}"
                self._incomplete = self._incomplete or (lack if pods else "")
            elif pods:
                yield part.policy, pods
            return
        self._started[part.policy] += 1
        if part.parts:
            for inner in part.parts:
                yield from self._units_of(inner)
        else:
            yield from ((None, [pod]) for pod in pods)

    def _least(self) -> tuple[list[Pod], str]:
        """The members that make a quorum, the smallest first; and what they lack, if anything."""
        rules, have, started = self._rules, self._have.copy(), self._started.copy()
        task_of, total, chosen = self._group.task_of, self._have.total(), dict[int, list[Pod]]()
        for is_owed in (True, False):
            for at, (policy, pods) in enumerate(self._units):
                owed = (policy and started[policy] < policy.at_least) or any(
                    have[task] < rules.min_per_task.get(task, 0) for task in map(task_of, pods)
                )
                if at not in chosen and (owed if is_owed else total < rules.min_members):
                    chosen[at], total = pods, total + len(pods)
                    started[policy] += 1
                    have.update(map(task_of, pods))
        lacks = [
            f"{started[policy]} of {policy.at_least} sub-groups of policy {policy.name!r}"
            for policy in rules.sub_groups
            if started[policy] < policy.at_least
        ]
        is_short = total < rules.min_members or Counter(rules.min_per_task) - have
        if is_short or not self._units:
            lacks.append(self._incomplete or f"{total} of {rules.min_members} members")
        return [pod for pods in chosen.values() for pod in pods], next(iter(lacks), "")
