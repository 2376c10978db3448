"""The context of one pod's scheduling cycle, real or in a what-if."""

from collections.abc import Iterable, Mapping, Sequence, Set
from copy import copy
from functools import partial
from typing import NamedTuple, Self

from moorage.cache.cache import Cache, Shown
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.state import CycleState
from moorage.plugin.topology import Topology
from moorage.runtime.profile.calls import Call
from moorage.runtime.profile.hooks import Hooks, Site, guarded
from moorage.runtime.profile.profile import Profile
from moorage.table.nodes import Nodes
from moorage.table.pods_by_node import PodsByNode
from moorage.table.rejections import Rejections
from moorage.telemetry.observer import Timings

LOWEST_PRIORITY = -(2**31)


class PreFilterResult(NamedTuple):
    """What PreFilter left: all nodes, only `names`, or none because of `rejection`."""

    names: Set[str] | None = None
    plugins: Sequence[str] = ()
    rejection: Status | None = None

    @property
    def outside(self) -> Status:
        """The status of a node that it left out."""
        listed = " ".join(sorted(self.plugins))
        return self.rejection or Status.unresolvable(f"node(s) didn't satisfy plugin(s) [{listed}]")


ALL_NODES = PreFilterResult()


def both(names: Set[str] | None, others: Set[str] | None) -> Set[str] | None:
    """The nodes that are in two sets of names, where None stands for all nodes."""
    if names is None or others is None:
        return others if names is None else names
    return names & others


class Cycle(CycleState):
    """Plugins get this as their `state`, so whatever they hand back leads to the whole context."""

    __slots__ = (
        "_offered",
        "cache",
        "group",
        "hooks",
        "narrowed",
        "pod",
        "profile",
        "shown",
        "skipped",
        "still_rejected",
        "table",
        "timings",
        "topology_filter",
    )

    def __init__(
        self,
        cache: Cache,
        shown: Shown,
        profile: Profile,
        pod: Pod,
        *,
        timed: bool = False,
        hooks: Hooks | None = None,
    ) -> None:
        super().__init__()
        self.cache = cache
        self.shown = shown
        self.table = shown.table
        self.what_if = shown.what_if
        self.profile = profile
        self.pod = pod
        self.hooks = hooks or (profile.timed_hooks if timed else profile.hooks)
        self.topology_filter: Call | None = None
        """The first filter. It goes by the name of the group's plugin, and is never skipped."""
        if (own := cache.groups.by_member.get(pod.uid)) and (topology := own.topology):
            site = Site("filter", own.plugin, profile.observer)
            self.topology_filter = guarded(site, partial(_filter, topology))
            first = own.plugin, self.topology_filter
            self.hooks = self.hooks._replace(filter=[first, *self.hooks.filter])
        self.timings = Timings() if timed else None
        self.skipped: set[str] = set()
        """The plugins whose PreFilter skipped."""
        self.still_rejected: set[tuple[str, Status]] = set()
        """What filters said of nodes from which every possible victim had been taken."""
        self.narrowed = ALL_NODES
        """The nodes that PreFilter's node sets leave."""
        self.group = cache.groups.waiting_with(pod)
        """The group with which the pod has to start, if it cannot go alone."""
        self._offered: dict[str, float] | None = None

    @property
    def offered(self) -> Mapping[str, float]:
        """By UID, the cost of each pod that may be evicted whatever its priority."""
        if self._offered is None:
            offered: dict[str, float] = {}
            for _, offer in self.hooks.offer_victims:
                offered.update(offer(self, self.pod) or ())
            self._offered = offered
        return self._offered

    def offered_pods(self) -> list[Pod]:
        return [pod for pod in map(self.table.pod, self.offered) if pod]

    def must_yield_to(self, nominee: Pod) -> bool:
        """A victim may outrank its preemptor, and its replacement must not take the room back."""
        if nominee.priority >= self.pod.priority:
            return True
        hooks = self.hooks.spare_victim if self.hooks.offer_victims else ()
        return any(spare(self, self.pod, nominee) for _, spare in hooks)

    def with_pod(self, pod: Pod) -> Self:
        """The same context, for another version of the pod."""
        other = copy(self)
        other.pod = pod
        return other

    def start_over(self) -> None:
        """Forget what PreFilter settled, so that it can run again."""
        self.skipped.clear()
        self.holds.clear()
        self.narrowed, self._offered = ALL_NODES, None

    def nominees_ahead(self) -> PodsByNode | None:
        """Those that the pod must leave room for.

        Not its siblings: they were planned one after another, and each makes sure of its own room.
        """
        pod, placed = self.pod, self.shown.placements.keys()
        siblings = self.group.members.keys() if self.group else ()
        nominations, priority = self.cache.nominations, pod.priority
        exempt: list[Iterable[str]] = [[pod.uid], siblings, placed]
        if self.hooks.offer_victims:
            passed = [uid for uid, n in nominations.by_uid.items() if not self.must_yield_to(n)]
            priority, exempt = LOWEST_PRIORITY, [*exempt, passed]
        return nominations.ahead_of(priority, *exempt)


def _filter(topology: Topology, _: Cycle, pod: Pod, nodes: Nodes) -> Rejections | None:
    """A group's rule holds wherever a config lists its plugin."""
    rejections = topology.filter_nodes(pod, nodes)
    return None if rejections.mask is None else rejections
