"""One gang: its members, counted as they change, and where it stands."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from moorage import CycleState, Handle, Pod, Timer
from moorage_gang.args import CoschedulingArgs
from moorage_gang.groups import MIN_MEMBERS, Dialect, GangId, Membership, PodGroup, Rules

Shape = tuple[object, ...]


class Standing(IntEnum):
    IDLE = 0
    """Gated, terminating, or waiting for another scheduler."""
    PENDING = 1
    MISFIT = 2
    """Pending, and found no node in this round."""
    WAITING = 3
    """Holds room at Permit."""
    PLACED = 4
    """Bound, or let through by a quorum."""
    SUCCEEDED = 5
    FAILED = 6


class Member(NamedTuple):
    pod: Pod
    membership: Membership
    controller: str
    schedulable: bool
    standing: Standing = Standing.IDLE


@dataclass(slots=True)
class Round:
    """One pass over the pending members."""

    called: bool = False
    planned: bool = False
    """A preemption was considered."""
    hopeful: bool = False
    """A misfit might do better once other members have their nodes."""
    progressed: bool = False
    """A member found room after another had found none."""
    failed_shapes: set[Shape] = field(default_factory=set)
    swept_shapes: int = 0


@dataclass(slots=True)
class Attempt:
    """A gang's try at a quorum, from its first member's cycle until it starts or gives up."""

    args: CoschedulingArgs
    deadline: float
    timer: Timer
    round: Round = field(default_factory=Round)
    cause: str = ""
    """Why the latest misfit found no node."""
    tried: set[str] = field(default_factory=set)
    """The misfits that had a cycle, and so wait for the triggers of the plugins they failed."""
    admitting: bool = False


@dataclass(slots=True)
class Stall:
    """A gang gave up, and its members are turned away until something changes."""

    message: str
    since: float
    not_before: float
    awaited: set[str]
    """Members whose return to the queue is itself such a change."""
    timer: Timer | None = None


class Gang:
    def __init__(self, gang_id: GangId, handle: Handle) -> None:
        self._handle = handle
        self.id = gang_id
        self.name = f"gang {gang_id.key}"
        self.group: PodGroup | None = None
        self.rules: Rules | None = None
        self.created = handle.now()
        self.ours = False
        """Whether this scheduler was ever asked to place a member."""

        self.members: dict[str, Member] = {}
        self.running = 0
        self._standing: list[dict[str, Member]] = [{} for _ in Standing]
        self._tasks: list[Counter[str]] = [Counter() for _ in Standing]
        self._declared_sizes: Counter[int] = Counter()
        self._unfinished_of: Counter[str] = Counter()
        self._succeeded_of: Counter[str] = Counter()

        self.waiters: dict[str, CycleState] = {}
        self.misfits: set[str] = set()
        self.admitted: set[str] = set()

        self.attempt: Attempt | None = None
        self.stall: Stall | None = None
        self.stirred = False
        self.parked = False
        """Whether some member waits for us to wake it."""
        self.failures = 0
        self.failed_at: float | None = None
        self.awkward_shape: Shape | None = None
        """That of the member which last found no node. Such members choose first."""
        self.homes: dict[str, str] = {}
        """The node kept for each member while `victims` leave."""
        self.victims: set[str] = set()

    def having(self, *standings: Standing) -> list[Member]:
        return [member for standing in standings for member in self._standing[standing].values()]

    def count(self, standing: Standing) -> int:
        return len(self._standing[standing])

    def unplaced(self) -> list[Pod]:
        return [member.pod for member in self.having(Standing.PENDING, Standing.MISFIT)]

    def by_task(self, *standings: Standing) -> Counter[str]:
        """The members that count towards a quorum already, and those of these standings."""
        counts = self._tasks[Standing.PLACED].copy()
        if self.id.dialect is Dialect.VOLCANO:
            counts.update(self._tasks[Standing.SUCCEEDED])
        else:
            # A Job's last pods must still start, but an earlier run's pods vouch for nobody.
            for controller, count in self._succeeded_of.items():
                if controller and controller in self._unfinished_of:
                    counts[""] += count
        for standing in standings:
            for task, count in self._tasks[standing].items():
                counts[task] += count
        return counts

    def has_quorum(self, *standings: Standing, plus: str | None = None) -> bool:
        """Whether it has a quorum with these members too, and one more of the task `plus`."""
        if self.rules is None or self.rules.unsupported:
            return False
        counts = self.by_task(*standings)
        if plus is not None:
            counts[plus] += 1
        return self.rules.shortfall(counts) is None

    def obstacle(self) -> str | None:
        """Why the gang could not start even in an empty cluster."""
        dialect, key = self.id
        if self.rules is None:
            if dialect.value is None:
                return f"{self.name} has no size; add the annotation {MIN_MEMBERS} to its pods"
            return f"PodGroup {key} ({dialect.value.group}) not found"
        if self.rules.unsupported:
            return f"PodGroup {key} has {self.rules.unsupported}, which cannot be enforced"
        counts = self.by_task(Standing.WAITING, Standing.PENDING, Standing.MISFIT)
        shortfall = self.rules.shortfall(counts)
        return shortfall and f"{self.name} has {shortfall}"

    def put(self, member: Member) -> None:
        uid = member.pod.uid
        if old := self.members.get(uid):
            self._tally(old, -1)
        member = self.members[uid] = member._replace(standing=self._standing_of(member))
        self._tally(member, 1)

    def recount(self, uid: str) -> None:
        """Call after a change to `waiters`, `misfits` or `admitted`."""
        self.put(self.members[uid])

    def drop(self, uid: str) -> None:
        self._tally(self.members.pop(uid), -1)
        self.waiters.pop(uid, None)
        self.homes.pop(uid, None)
        self.misfits.discard(uid)
        self.admitted.discard(uid)

    def _standing_of(self, member: Member) -> Standing:
        pod = member.pod
        if pod.finished:
            return Standing.SUCCEEDED if pod.phase == "Succeeded" else Standing.FAILED
        if pod.terminating:
            return Standing.IDLE
        if pod.node_name or pod.uid in self.admitted:
            return Standing.PLACED
        if pod.uid in self.waiters and pod.uid in self._handle.ledger:
            return Standing.WAITING
        if not member.schedulable:
            return Standing.IDLE
        return Standing.MISFIT if pod.uid in self.misfits else Standing.PENDING

    def _tally(self, member: Member, sign: int) -> None:
        pod, standing = member.pod, member.standing
        if sign > 0:
            self._standing[standing][pod.uid] = member
        else:
            del self._standing[standing][pod.uid]
        _add(self._tasks[standing], member.membership.task, sign)
        self.running += sign * (pod.phase == "Running")
        if standing is Standing.SUCCEEDED:
            _add(self._succeeded_of, member.controller, sign)
        elif not pod.finished:
            _add(self._unfinished_of, member.controller, sign)
            if size := member.membership.min_members:
                _add(self._declared_sizes, size, sign)
                # Where members disagree, the largest size is the one that is safe for all.
                largest = max(self._declared_sizes, default=0)
                if self.rules is None or self.rules.min_members != largest:
                    self.rules = Rules(largest) if largest else None


def shape_of(pod: Pod) -> Shape:
    """Equal for pods that are likely to fit the same nodes."""
    return frozenset(pod.requests.items()), pod.priority, pod.node_selector, pod.affinity_terms


def _add(counts: Counter[Any], key: object, amount: int) -> None:
    counts[key] += amount
    if not counts[key]:
        del counts[key]
