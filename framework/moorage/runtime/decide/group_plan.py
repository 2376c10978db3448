"""Planning a group's whole quorum, before any member takes room and anyone is evicted."""

from collections.abc import Collection, Generator, Set
from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

from moorage.cache.cache import Cache
from moorage.cache.groups import GroupInfo, shortfall
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.plugin.groups import Quorum
from moorage.queue.entry import ANY_PLUGIN, Retry
from moorage.runtime.decide.failure import Failure
from moorage.runtime.decide.group_diagnosis import group_failure, in_words, obstacle
from moorage.runtime.decide.layouts import LayoutSearch
from moorage.runtime.decide.min_resources import shortage
from moorage.runtime.decide.packing import Candidates, Packer
from moorage.runtime.decide.room import Prospect, room_needed
from moorage.runtime.decide.what_if import ForkedCluster
from moorage.runtime.profile.profile import Profile, Profiles

T = TypeVar("T")

# Members that still have their nominations are tried in at most this many orders.
_MAX_ORDERS = 4


class Verdict(NamedTuple):
    """Without a `failure`, the `plan` can start now. With one, a plan has victims."""

    plan: Preemption | None
    failure: Failure | None = None
    leaving: Collection[Pod] = ()
    """The pods that must go before the nominations which the members have come true."""


class GroupPlanner:
    """Its search yields the steps that it takes, and the cluster may move whenever it does."""

    def __init__(
        self,
        cache: Cache,
        cluster: ForkedCluster,
        group: GroupInfo,
        quorum: Quorum,
        candidates: Candidates,
    ) -> None:
        self._cache, self._cluster = cache, cluster
        self._group, self._quorum, self._members = group, quorum, candidates.members
        self._packer = Packer(cluster, group, quorum, candidates)
        self.diagnosis = self._packer.diagnosis
        self._short = shortage(group, quorum, self._members, cluster) if group.shortfall() else {}

    def run(self) -> Verdict:
        """The whole search at once."""
        return _at_once(self.search())

    def in_free_room(self) -> Generator[int, None, ForkedCluster | None]:
        if self._short:
            short, title = in_words(self._short), self._group.title
            self.diagnosis.why = f"the cluster is short of the minResources of {title} by {short}"
            return None
        return (yield from self._as_nominated(())) or (yield from self._pack(evict=False))

    def search(self) -> Generator[int, None, Verdict]:
        """Free room first; then room that earlier victims are leaving; only then new victims."""
        if seated := (yield from self.in_free_room()):
            return Verdict(seated.plan())
        if self._short:
            retry = Retry(pending_plugins={ANY_PLUGIN}, lacks={ANY_PLUGIN: set(self._short)})
            return Verdict(None, group_failure(self._cache, self.diagnosis.why, retry))
        awaited = self._failure(f"{self._group.title} waits for preempted pods to leave")
        if leaving := (yield from self._awaited_victims()):
            return Verdict(None, awaited, leaving)
        if seated := (yield from self._pack(evict=True)):
            return Verdict(seated.plan(), awaited if seated.plan().victims else None)
        if plan := self.diagnosis.partial_plan:
            return Verdict(plan)
        no_room = self._failure(self.diagnosis.why)
        retry = replace(no_room.retry, room=self._room_needed())
        return Verdict(None, replace(no_room, retry=retry, misfit=self.diagnosis.misfit))

    def _room_needed(self) -> Prospect | None:
        members, objections = self._members, self.diagnosis.objections
        if len({pod.scheduler_name for pod in members}) != 1:
            return None
        count = self._packer.needed - self._quorum.may_lack
        return room_needed(self._cluster.cycle_for(members[0]), members, count, objections)

    def _failure(self, why: str) -> Failure:
        return group_failure(self._cache, why, self.diagnosis.retry())

    def _as_nominated(self, gone: Collection[Pod]) -> Generator[int, None, ForkedCluster | None]:
        """The plan that the members' nominations stand for, if it still works."""
        node_of = self._cache.nominations.node_of
        nodes = {pod: node for pod in self._members if (node := node_of(pod.uid))}
        refused = self._packer.candidates.refused_nodes
        if not (self._packer.would_do(list(nodes)) and refused.isdisjoint(nodes.values())):
            return None
        # A restart loses the plan's order, and one member may shut out another that comes later.
        order = list(nodes)
        tried: list[list[Pod]] = []
        while order not in tried and len(tried) < _MAX_ORDERS:
            tried.append(order)
            cluster = self._cluster.fork()
            cluster.remove(gone)
            left = yield from _seat_as_told(cluster, {pod: nodes[pod] for pod in order})
            if not left:
                return cluster
            order = sorted(order, key=lambda pod: pod not in left)
        return None

    def _awaited_victims(self) -> Generator[int, None, list[Pod]]:
        """The leaving pods, if their going is all that the members' nominations wait for."""
        if not any(self._cache.nominations.node_of(pod.uid) for pod in self._members):
            return []
        placed = self._cache.ledger.placements.values()
        leaving = [placement.pod for placement in placed if placement.pod.terminating]
        return leaving if leaving and (yield from self._as_nominated(leaving)) else []

    def _pack(self, *, evict: bool) -> Generator[int, None, ForkedCluster | None]:
        if topology := self._quorum.topology:
            return LayoutSearch(self._packer, topology).search(evict=evict)
        return self._packer.pack(evict=evict)


def what_if(cache: Cache, profiles: Profiles, fallback: Profile) -> ForkedCluster:
    """A fork of the real cluster, in which groups can be placed too."""
    return ForkedCluster(cache, profiles, fallback, _seat_group)


def _seat_group(
    cache: Cache, cluster: ForkedCluster, group: GroupInfo, within: Set[str] | None
) -> ForkedCluster | str:
    if status := obstacle(group):
        return status.message
    quorum, table = group.quorum, cluster.shown.table
    assert isinstance(quorum, Quorum)
    members = [pod for pod in group.pending if not table.pod(pod.uid)]
    if not (short := shortfall(quorum, cluster.counts_of(group, quorum))) and not (
        members and quorum.topology and not group.shortfall()
    ):
        return cluster
    if not members:
        return f"{group.title} has {short}"
    refused = frozenset() if within is None else table.row_of.keys() - within
    planner = GroupPlanner(
        cache, cluster, group, quorum, Candidates(members, refused_nodes=refused)
    )
    return _at_once(planner.in_free_room()) or planner.diagnosis.why


def _at_once(search: Generator[int, None, T]) -> T:
    try:
        while True:
            next(search)
    except StopIteration as end:
        return cast(T, end.value)


def _seat_as_told(
    cluster: ForkedCluster, left: dict[Pod, str]
) -> Generator[int, None, Collection[Pod]]:
    """Returns those that do not fit on their nodes, even in the company of the others."""
    while True:
        for pod, node_name in left.items():
            yield 1
            cluster.place(pod, within=[node_name])
        tried, left = left, {pod: n for pod, n in left.items() if pod.uid not in cluster.seats}
        if len(left) == len(tried):
            return left
