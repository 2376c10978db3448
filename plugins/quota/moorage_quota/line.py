"""The jobs that wait, in a line for each team."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from moorage import Group, Handle, Pod
from moorage_quota.teams import Teams
from moorage_quota.units import JobKey, waiting_group

Rank = tuple[int, float, str]


@dataclass(order=True, slots=True)
class Waiter:
    """A lone pod, or a group that `pod` is a member of. The lowest `rank` is first in line."""

    rank: Rank
    pod: Pod = field(compare=False)
    group: Group | None = field(compare=False)
    team: str = field(compare=False)
    size: tuple[int, ...] = field(compare=False)
    told_place: int = field(default=0, compare=False)
    told_start: float | None = field(default=None, compare=False)
    claims_from: float = field(default=0, compare=False)
    """It is passed over until then, since its last claim came to nothing."""
    failed_claims: int = field(default=0, compare=False)

    @property
    def key(self) -> JobKey:
        return self.group or self.pod.uid

    @property
    def since(self) -> float:
        return self.rank[1]

    @property
    def pods(self) -> Collection[Pod]:
        return self.group.pending if self.group else (self.pod,)


class Lines:
    """All that they hold is in the API server, so a restart gives the same order."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._teams = handle, handle.shared(Teams)
        self.of_team: dict[str, list[Waiter]] = {}
        self.waiters: dict[JobKey, Waiter] = {}
        self.sizes: Counter[tuple[int, ...]] = Counter()

    def waiter_for(self, pod: Pod) -> Waiter:
        """The pod's job as it is, or would be, in line."""
        group, team = waiting_group(self._handle, pod), self._teams.of(pod)
        known = self.waiters.get(group or pod.uid)
        if known and known.team == team:
            known.pod = pod
            return known
        pods, now = (group.pending if group else None) or [pod], self._handle.now()
        since = min(now if each.created_at is None else each.created_at for each in pods)
        rank = -max(each.priority for each in pods), since, group.key if group else pod.key
        return Waiter(rank, pod, group, team, tuple(n * len(pods) for n in pod.size))

    def join(self, waiter: Waiter) -> bool:
        """False if it was in line already."""
        if self.waiters.get(waiter.key) is waiter:
            return False
        self.leave(waiter.key)
        self.waiters[waiter.key] = waiter
        self.sizes[waiter.size] += 1
        insort(self.of_team.setdefault(waiter.team, []), waiter)
        return True

    def leave(self, key: JobKey) -> None:
        if waiter := self.waiters.pop(key, None):
            self.sizes -= Counter([waiter.size])
            line = self.of_team[waiter.team]
            del line[self.place_of(waiter) - 1]
            if not line:
                del self.of_team[waiter.team]

    def place_of(self, waiter: Waiter) -> int:
        line = self.of_team[waiter.team]
        at = bisect_left(line, waiter)
        while line[at] is not waiter:  # A pod and a group may have one name.
            at += 1
        return at + 1
