"""The victims of one plan, and what more of them would cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from moorage import CycleState, Handle, Kind, Obj, Pod, Preemption, Selector, Store
from moorage_gang.directory import Directory
from moorage_gang.gang import Gang, Standing

Harm = tuple[int, float, int]
"""Broken disruption budgets, the highest priority evicted, and the number of pods."""

NO_HARM: Harm = (0, float("-inf"), 0)


class Budget(NamedTuple):
    name: str
    namespace: str
    selector: Selector
    allowed: int


def watch_budgets(handle: Handle) -> Store[Budget]:
    return handle.watch(Kind("policy/v1", "PodDisruptionBudget"), _parse_budget)


def _parse_budget(obj: Obj) -> Budget:
    return Budget(
        obj["metadata"]["name"],
        obj["metadata"].get("namespace") or "default",
        Selector.parse((obj.get("spec") or {}).get("selector") or None),
        (obj.get("status") or {}).get("disruptionsAllowed") or 0,
    )


class Evictions:
    """With `whole_gangs`, a gang that would lose its quorum loses every member."""

    def __init__(self, handle: Handle, state: CycleState, pod: Pod, *, whole_gangs: bool) -> None:
        self._handle, self._state, self._preemptor = handle, state, pod
        self._gang_of = handle.shared(Directory).by_member if whole_gangs else {}
        self._budgets: defaultdict[str, list[Budget]] = defaultdict(list)
        for budget in handle.shared(watch_budgets).values():
            self._budgets[budget.namespace].append(budget)
        self._spent: Counter[Budget] = Counter()
        self._lost: defaultdict[Gang, Counter[str]] = defaultdict(Counter)
        self._violations = 0
        self.victims: dict[str, Pod] = {}

    def plan(self, node_name: str) -> Preemption:
        return Preemption(node_name, tuple(self.victims.values()), self._violations)

    def permitted(self, victims: Iterable[Pod]) -> list[Pod]:
        return self._handle.evictable(self._state, self._preemptor, victims)

    def cheapest_first(self, pods: Iterable[Pod]) -> list[Pod]:
        youngest_first = sorted(pods, key=lambda pod: pod.start_time or "~", reverse=True)
        return sorted(youngest_first, key=lambda pod: self.harm([pod]))

    def harm(self, victims: Sequence[Pod]) -> Harm:
        """What it would cost to add these. A pod that is leaving anyway costs nothing."""
        victims = [victim for victim in victims if not victim.terminating]
        if not victims:
            return NO_HARM
        count = len(victims)
        for gang, lost in self._broken_by(victims).items():
            count += gang.count(Standing.PLACED) - lost.total()
        return self._overspent(victims), max([victim.priority for victim in victims]), count

    def add(self, victims: Sequence[Pod]) -> list[Pod]:
        """Add victims. Returns the further ones that go with them."""
        broken = self._broken_by(victims)
        self._note(victims)
        companions: list[Pod] = []
        for gang in broken:
            rest = [
                placement.pod
                for member in gang.having(Standing.PLACED)
                if member.pod.uid not in self.victims
                and (placement := self._handle.ledger.get(member.pod.uid))
            ]
            lower = [pod for pod in rest if pod.priority < self._preemptor.priority]
            if len(self.permitted(lower)) == len(rest) and not self._overspent(rest):
                self._note(rest)
                companions += rest
        return companions

    def _note(self, victims: Sequence[Pod]) -> None:
        self.victims.update((victim.uid, victim) for victim in victims)
        staying = [victim for victim in victims if not victim.terminating]
        self._violations += self._overspent(staying)
        self._spent += self._charges(staying)
        for gang, lost in self._losses(staying).items():
            self._lost[gang] += lost

    def _overspent(self, victims: Sequence[Pod]) -> int:
        if not self._budgets:
            return 0
        return sum(
            min(count, max(self._spent[budget] + count - budget.allowed, 0))
            for budget, count in self._charges(victims).items()
        )

    def _charges(self, victims: Sequence[Pod]) -> Counter[Budget]:
        return Counter(
            budget
            for victim in victims
            for budget in self._budgets.get(victim.namespace, ())
            if budget.selector.matches(victim.labels)
        )

    def _losses(self, victims: Sequence[Pod]) -> dict[Gang, Counter[str]]:
        losses: dict[Gang, Counter[str]] = {}
        for victim in victims:
            if gang := self._gang_of.get(victim.uid):
                member = gang.members[victim.uid]
                if member.standing is Standing.PLACED:
                    losses.setdefault(gang, Counter())[member.membership.task] += 1
        return losses

    def _broken_by(self, victims: Sequence[Pod]) -> dict[Gang, Counter[str]]:
        """The gangs that have a quorum but for these victims, with all that each would lose."""
        broken = {}
        for gang, losses in self._losses(victims).items():
            before, rules = gang.by_task() - self._lost[gang], gang.rules
            if rules and not rules.shortfall(before) and rules.shortfall(before - losses):
                broken[gang] = self._lost[gang] + losses
        return broken
