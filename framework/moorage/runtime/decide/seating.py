"""One try at a quorum: members placed one after another in a what-if."""

from collections import Counter, deque
from collections.abc import Generator, Hashable, Iterator, Sequence, Set
from typing import NamedTuple

from moorage.cache.groups import GroupInfo, missing
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Code, Status
from moorage.plugin.groups import Quorum
from moorage.plugin.topology import Layout
from moorage.runtime.decide.cycle import Cycle, both
from moorage.runtime.decide.diagnosis import Diagnosis
from moorage.runtime.decide.eligibility import harm, outranked
from moorage.runtime.decide.kept_room import kept_room
from moorage.runtime.decide.post_filter import as_for, least_harmful_first, propose, review
from moorage.runtime.decide.ties import Ties
from moorage.runtime.decide.what_if import ForkedCluster

# Placing one member is one step.
_STEPS_PER_SEARCH = 32
# Where the quorum can do without some members, those like one that failed still get these tries.
_TRIES_PER_SHAPE = 8


class Miss(NamedTuple):
    """A member that found no node, and every plugin's objection, with victims or without."""

    pod: Pod
    diagnosis: Diagnosis
    objections: Set[tuple[str, Status]]
    kept_room: str


class Seating:
    """Members may use only the `usable` nodes, and the first tied one only those of `start_in`."""

    def __init__(
        self,
        group: GroupInfo,
        quorum: Quorum,
        cluster: ForkedCluster,
        ties: Ties,
        usable: Set[str] | None = None,
        layout: Layout | None = None,
    ) -> None:
        self.cluster, self.layout = cluster, layout
        self.start_in: Set[str] | None = None
        self.counts = cluster.counts_of(group, quorum)
        self.wanted = len(layout.within) if layout and layout.whole else 1
        """How many it must seat, quorum or not."""
        self.moved: list[tuple[Pod, str]] = []
        """Those that did not fit on the node that the layout had for them, and that node."""
        self.misses: list[Miss] = []
        self.unseated: list[Pod] = []
        self.domain: set[str] | None = None
        """The nodes of the domain that the tied members have settled on."""
        self._group, self._quorum, self._ties = group, quorum, ties
        self._usable = usable
        self._spare_plans: dict[Hashable, deque[Preemption]] = {}

    @property
    def missing(self) -> int:
        return max(missing(self._quorum, self.counts), self.wanted - len(self.cluster.seats))

    def fill(self, members: Sequence[Pod], *, evict: bool = False) -> Iterator[int]:
        """Seat them in order until there is a quorum. Yields the steps taken, now and then.

        One that fails is tried again once others have their nodes, since it may need their company.
        """
        left = [pod for pod in members if pod.uid not in self.cluster.seats]
        tries = _TRIES_PER_SHAPE if len(left) > self.missing - self._quorum.may_lack else 1
        is_worth_a_pass = True
        while is_worth_a_pass and self.missing > 0:
            failed: Counter[Hashable] = Counter()
            self.misses, is_worth_a_pass = [], False
            for pod in left:
                if not self._is_wanted(pod) or failed[pod.derived(shape_of)] >= tries:
                    continue
                if miss := (yield from self._seat(pod, evict=evict)):
                    failed[pod.derived(shape_of)] += 1
                    self.misses.append(miss)
                else:
                    is_worth_a_pass = bool(failed)
            left = self.unseated = [pod for pod in left if pod.uid not in self.cluster.seats]

    def _is_wanted(self, pod: Pod) -> bool:
        """Whether the member would bring the quorum nearer."""
        quorum = self._quorum
        if not quorum.min_per_task or self.wanted > 1 or missing(quorum, self.counts) <= 0:
            return self.missing > 0
        return missing(quorum, self.counts + Counter([self._group.task_of(pod)])) < self.missing

    def _seat(self, pod: Pod, *, evict: bool) -> Generator[int, None, Miss | None]:
        yield 1
        allowed = self._nodes_for(pod)
        outcome: str | Diagnosis | None = None
        first = self.layout.first.get(pod.uid) if self.layout else None
        if first and (allowed is None or first in allowed):
            outcome = self.cluster.place(pod, within=[first])
            self.moved += [] if outcome else [(pod, first)]
        if not outcome:
            cycle = self.cluster.cycle_for(pod)
            outcome = self.cluster.schedule(cycle, allowed)
        if isinstance(outcome, Diagnosis):
            made_room = evict and (yield from self._make_room(cycle, outcome))
            if not made_room:
                rejected = {(plugin, status) for plugin, status, _ in outcome.rejected}
                with cycle.cache.showing(cycle.shown):
                    kept = "" if evict else kept_room(cycle, outcome)
                return Miss(pod, outcome, rejected | cycle.still_rejected, kept)
        self.counts[self._group.task_of(pod)] += 1
        if self.domain is None and pod.uid in self._ties.tied:
            node = self.cluster.shown.table.get(self.cluster.seats[pod.uid][1])
            self.domain = self._ties.domain_of(node, self.cluster.nodes) if node else set()
        return None

    def _nodes_for(self, pod: Pod) -> Set[str] | None:
        """None stands for all."""
        usable = both(self._usable, self.layout.within[pod.uid] if self.layout else None)
        if pod.uid in self._ties.tied and self.domain is None:
            return both(usable, self.start_in)
        if pod.uid in self._ties.tied and self._ties.strict:
            return both(usable, self.domain)
        return usable

    def _make_room(self, cycle: Cycle, diagnosis: Diagnosis) -> Generator[int, None, bool]:
        """A search gives a plan for each of many nodes. Those as mild as its best serve again."""
        shape = cycle.pod.derived(shape_of)
        with cycle.cache.showing(cycle.shown):
            if self._take_first(cycle, self._spare_plans.get(shape, deque()), is_fresh=False):
                return True
            plans = least_harmful_first(cycle, propose(cycle, diagnosis).plans)
            mild = [plan for plan in plans if harm(cycle, plan)[:2] == harm(cycle, plans[0])[:2]]
            self._spare_plans[shape] = spare = deque(mild)
            harsher = deque(plans[len(mild) :])
            seated = any(self._take_first(cycle, each, is_fresh=True) for each in (spare, harsher))
        yield _STEPS_PER_SEARCH
        return seated

    def _take_first(self, cycle: Cycle, plans: deque[Preemption], *, is_fresh: bool) -> bool:
        allowed = self._nodes_for(cycle.pod)
        while plans:
            plan = as_for(cycle.pod, plans.popleft())
            if allowed is not None and plan.node_name not in allowed:
                continue
            if not (is_fresh or _still_stands(cycle, plan)):
                continue
            verdict = review(cycle, plan)
            if isinstance(verdict, Status):
                if verdict.code is not Code.UNSCHEDULABLE:
                    plans.clear()
                continue
            trial = self.cluster.fork()
            trial.remove(verdict.victims)
            if trial.place(cycle.pod, within=[verdict.node_name]):
                self.cluster = trial
                return True
        return False


def _still_stands(cycle: Cycle, plan: Preemption) -> bool:
    """Whether a plan that was made for an earlier member is this one's to use, at no more cost."""
    breaking = cycle.cache.budgets.charge(plan.victims, dict(cycle.shown.spent))
    may_preempt = cycle.pod.spec.get("preemptionPolicy") != "Never"
    return (
        may_preempt
        and len(breaking) <= plan.budget_violations
        and len(outranked(cycle, plan.victims)) == len(plan.victims)
    )


def shape_of(pod: Pod) -> Hashable:
    """Equal for pods that are likely to fit the same nodes."""
    rules = pod.node_selector, pod.tolerations, pod.affinity_terms, pod.host_ports
    return frozenset(pod.requests.items()), pod.priority, pod.scheduler_name, rules
