"""Coscheduling: it says who is in a gang and what that needs. The framework does the rest."""

from collections import Counter
from collections.abc import Collection
from itertools import chain

from moorage import (
    Change,
    Column,
    Group,
    Membership,
    Nodes,
    Plugin,
    Pod,
    QueuedPod,
    Quorum,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_gang.annotations import wish_of
from moorage_gang.args import CoschedulingArgs
from moorage_gang.declarations import (
    ANNOTATED,
    LONE_POD,
    MALFORMED,
    MIN_MEMBERS,
    POD_SET,
    VOLCANO,
    Rules,
    created_at,
    declared_size,
    membership_of,
    topology_membership,
)
from moorage_gang.status import StatusWriter
from moorage_gang.topology.gang import GangTopology
from moorage_gang.topology.packing import devices_of, fullness
from moorage_gang.topology.selection import Gang
from moorage_gang.topology.tree import Tree
from moorage_gang.topology.trees import Choice, Trees
from moorage_gang.watched import Watched
from moorage_gang.wishes import Wish

_DEFAULT_TIMEOUT = 60
_TITLES = {POD_SET: "workload", LONE_POD: "pod"}


class Coscheduling(Plugin):
    """Bind the pods of a gang together or not at all."""

    args: CoschedulingArgs
    also_listed_at = ("preEnqueue", "preFilter", "postFilter", "reserve", "permit", "postBind")

    def __init__(self) -> None:
        self._watched = self.handle.shared(Watched)
        self._trees = self.handle.shared(Trees)
        self._trees.learn(self.args.topology_levels)
        status = self.handle.shared(StatusWriter)
        if self.args.write_status:
            status.enable()
        status.enqueue_volcano_groups |= self.args.enqueue_volcano_groups

    @hookimpl
    def membership(self, pod: Pod) -> Membership | None:
        wish = pod.derived(wish_of)
        if isinstance(wish, Wish):
            self._trees.learn(wish.named)
        return membership_of(pod) or (topology_membership(pod) if wish else None)

    @hookimpl
    def quorum(self, group: Group) -> Quorum | Status:
        rules, args = self._rules(group), self.args
        if isinstance(rules, str):
            return Status.pending(rules)
        title = f"{_TITLES.get(group.kind, 'gang')} {group.key}"
        done = _done(group)
        topology = self._topology(group, rules, done, title)
        if isinstance(topology, Status):
            return topology
        return Quorum(
            rules.min_members,
            min_per_task=rules.min_per_task,
            done=done,
            min_resources=rules.min_resources,
            timeout=rules.timeout or args.permit_waiting_time_seconds or _DEFAULT_TIMEOUT,
            backoff=args.pod_group_backoff_seconds or args.denied_seconds,
            may_lack=rules.min_members * args.pod_group_reject_percentage // 100,
            disruption=rules.disruption or ("quorum" if args.evict_whole_gangs else "single"),
            title=title,
            queue=rules.queue,
            topology=topology,
        )

    @hookimpl
    def group_topology(self, group: Group, quorum: Quorum) -> GangTopology | Status | None:
        """The annotations hold in any group, such as a Reservation's replicas."""
        rules = Rules(quorum.min_members, quorum.min_per_task)
        title = quorum.title or f"group {group.key}"
        return self._topology(group, rules, Counter(quorum.done), title, quorum.landed)

    @hookimpl
    def queue_sort(self, pod: QueuedPod) -> tuple[int, bool, float, str]:
        """By priority; then a running gang that lost a member; then by age or last failure."""
        group = self.handle.group_of(pod)
        if group is None or pod.placeholder:
            return -pod.priority, True, pod.first_queued_at, ""
        is_broken = bool(group.placed and group.shortfall())
        since = pod.queued_at if pod.attempts else self._created(group, pod)
        return -pod.priority, not is_broken, since, group.key

    @hookimpl
    def pre_score(self, pod: Pod) -> Status | None:
        return None if self._tree_to_pack(pod) else Status.skip()

    @hookimpl
    def score_nodes(self, pod: Pod, nodes: Nodes) -> Column | int:
        tree = self._tree_to_pack(pod)
        return fullness(tree, pod, nodes) if tree else 0

    @hookimpl
    def triggers(self) -> list[Trigger]:
        """A change to a PodGroup or to a member reaches its own gang directly."""
        return [
            Trigger(Source.NODE, Change.ADD | Change.DELETE | Change.LABELS, self._minds_domains)
        ]

    def _tree_to_pack(self, pod: Pod) -> Tree | None:
        if not (self._trees.are_in_use and pod.derived(devices_of)):
            return None
        tree = self._trees.of(Choice(configured=self.args.topology_levels))
        return tree if tree.shared_depths else None

    def _minds_domains(self, pod: Pod, _: object, __: object) -> bool:
        group = self.handle.group_of(pod)
        return bool(group and isinstance(quorum := group.quorum, Quorum) and quorum.topology)

    def _topology(
        self,
        group: Group,
        rules: Rules,
        done: Counter[str],
        title: str,
        landed: Collection[Pod] = (),
    ) -> GangTopology | Status | None:
        """None if the gang asks for none; a Status says what is wrong with a member."""
        wishes = set()
        for pod in chain(group.members.values(), landed):
            if not (pod.finished or pod.terminating) and (wish := pod.derived(wish_of)):
                if isinstance(wish, Wish):
                    wishes.add(wish)
                elif not pod.node_name:
                    whose = "its template" if pod.placeholder else f"pod {pod.key}"
                    return Status.pending(f"{whose}: {wish}")
        if not (wishes or rules.levels.named or rules.sub_groups):
            return None
        self._trees.learn(sorted(rules.levels.named))
        # Those that have landed count as members that hold room, and so not as done too.
        done -= Counter(map(group.task_of, landed))
        gang = Gang(group, title, rules, wishes, done, {pod.uid: pod for pod in landed})
        return GangTopology(self.handle, gang, self.args.topology_levels)

    def _rules(self, group: Group) -> Rules | str:
        """What the gang needs, or why that is not known."""
        if group.kind in _TITLES:
            return Rules(0, disruption="single")
        if group.kind in (ANNOTATED, MALFORMED):
            members = [pod for pod in group.members.values() if not pod.finished]
            sizes = [pod.derived(declared_size) for pod in members or group.members.values()]
            if group.kind == MALFORMED:
                return str(sizes[0])
            # Where members disagree, the largest size is the one that is safe for all.
            if largest := int(max(sizes, default=0)):
                return Rules(largest)
            return f"gang {group.key} has no size; add the annotation {MIN_MEMBERS} to its pods"
        return self._watched.rules(group)

    def _created(self, group: Group, pod: QueuedPod) -> float:
        created = self._watched.created(group) or created_at(pod.raw)
        return pod.first_queued_at if created is None else created


def _done(group: Group) -> Counter[str]:
    """The succeeded members that count towards a quorum, by task."""
    succeeded = [pod for pod in group.members.values() if pod.phase == "Succeeded"]
    if succeeded and group.kind != VOLCANO:
        # A Job's last pods must still start, but an earlier run's pods vouch for nobody.
        running = {pod.derived(_controller) for pod in group.members.values() if not pod.finished}
        running.discard("")
        succeeded = [pod for pod in succeeded if pod.derived(_controller) in running]
    return Counter(map(group.task_of, succeeded))


def _controller(pod: Pod) -> str:
    return str((pod.controller or {}).get("uid", ""))
