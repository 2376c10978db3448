"""Every group, with its members counted as they change."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np

from moorage.cache.changes import pending_pod_change
from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.groups import Group, Membership, Quorum
from moorage.plugin.store import Store, publish
from moorage.plugin.topology import Topology
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes

AskQuorum = Callable[[Group], Quorum | Status]


class GroupInfo:
    """The `Group` that plugins see. `plugin` declared it, and `ask` calls that one's `quorum`."""

    def __init__(self, kind: str, key: str, plugin: str, ask: AskQuorum) -> None:
        self.kind, self.key, self.plugin = kind, key, plugin
        self.members: dict[str, Pod] = {}
        self.message = ""
        self.misfit: tuple[Pod, str] | None = None
        self.revision = 0
        """Grows with each change that could decide whether the group can start."""
        self._ask = ask
        self._quorum: Quorum | None = None
        self._tasks: dict[str, str] = {}
        self._pending: dict[str, Pod] = {}
        self._placed: dict[str, Pod] = {}
        self._placed_by_task: Counter[str] = Counter()
        self._admitted: set[str] = set()
        """Let through by a quorum, and not yet seen bound."""

    @property
    def id(self) -> str:
        return f"{self.kind}/{self.key}"

    @property
    def pending(self) -> Collection[Pod]:
        return self._pending.values()

    @property
    def placed(self) -> Collection[Pod]:
        return self._placed.values()

    @property
    def quorum(self) -> Quorum | Status:
        answer = self._quorum or self._ask(self)
        if isinstance(answer, Quorum):
            self._quorum = answer
        return answer

    @property
    def title(self) -> str:
        return (self._quorum and self._quorum.title) or f"group {self.key}"

    @property
    def topology(self) -> Topology | None:
        quorum = self.quorum
        return quorum.topology if isinstance(quorum, Quorum) else None

    @property
    def needs_a_plan(self) -> bool:
        """Whether its pending members cannot simply go one by one."""
        return bool(self.topology or self.shortfall())

    def domains(self, nodes: Nodes) -> Column:
        topology = self.topology
        return topology.domains(nodes) if topology else np.zeros(len(nodes), np.int64)

    def task_of(self, pod: Pod) -> str:
        return self._tasks.get(pod.uid, "")

    def is_pending(self, uid: str) -> bool:
        return uid in self._pending

    def is_placed(self, uid: str) -> bool:
        return uid in self._placed

    def counts(self, quorum: Quorum, plus: Iterable[Pod] = ()) -> Counter[str]:
        """By task, the members that count towards the quorum, with these too."""
        counts = self._placed_by_task + Counter(quorum.done)
        counts.update([self._tasks[pod.uid] for pod in plus if pod.uid in self._pending])
        return counts

    def shortfall(self, plus: Iterable[Pod] = ()) -> str | None:
        quorum = self.quorum
        if isinstance(quorum, Status):
            return quorum.message or "no quorum"
        return shortfall(quorum, self.counts(quorum, plus))

    def forget_quorum(self, ask: AskQuorum | None = None) -> None:
        self._quorum, self._ask = None, ask or self._ask
        self.revision += 1

    def put(self, pod: Pod, task: str, *, ours: bool) -> None:
        old, was_pending = self.members.get(pod.uid), pod.uid in self._pending
        if old is None or task != self._tasks[pod.uid] or _was_edited(old, pod):
            self.forget_quorum()
        self._uncount(pod.uid)
        self.members[pod.uid], self._tasks[pod.uid] = pod, task
        if pod.node_name:
            self._admitted.discard(pod.uid)
        if not (pod.finished or pod.terminating):
            if pod.node_name or pod.uid in self._admitted:
                self._place(pod)
            elif ours and not pod.spec.get("schedulingGates"):
                self._pending[pod.uid] = pod
        self.revision += was_pending != (pod.uid in self._pending)

    def drop(self, uid: str) -> None:
        self._uncount(uid)
        del self.members[uid], self._tasks[uid]
        self._admitted.discard(uid)
        self.forget_quorum()

    def admit(self, uid: str) -> None:
        """Count a member as placed from now on, so that it retries alone if its Binding fails."""
        self._admitted.add(uid)
        self._place(self._pending.pop(uid))

    def _place(self, pod: Pod) -> None:
        self._placed[pod.uid] = pod
        self._placed_by_task[self._tasks[pod.uid]] += 1

    def _uncount(self, uid: str) -> None:
        self._pending.pop(uid, None)
        if self._placed.pop(uid, None):
            self._placed_by_task[self._tasks[uid]] -= 1

    def __deepcopy__(self, _: object) -> "GroupInfo":
        return self


def shortfall(quorum: Quorum, counts: Counter[str]) -> str | None:
    if (total := counts.total()) < quorum.min_members:
        return f"{total} of {quorum.min_members} members"
    for task, wanted in quorum.min_per_task.items():
        if counts[task] < wanted:
            return f"{counts[task]} of {wanted} members of task {task!r}"
    return None


def missing(quorum: Quorum, counts: Counter[str]) -> int:
    """The fewest further members that could make a quorum."""
    owed = sum(max(wanted - counts[task], 0) for task, wanted in quorum.min_per_task.items())
    return max(quorum.min_members - counts.total(), owed)


def _was_edited(old: Pod, new: Pod) -> bool:
    """Binding it is no edit, and nor is a status that we wrote."""
    if (old.finished, old.terminating) != (new.finished, new.terminating):
        return True
    return not new.node_name and bool(pending_pod_change(old, new))


class Groups:
    def __init__(self) -> None:
        self.store: Store[GroupInfo] = Store()
        self._by_member: dict[str, GroupInfo] = {}
        self.by_member: Mapping[str, GroupInfo] = self._by_member

    def waiting_with(self, pod: Pod) -> GroupInfo | None:
        """The group with which the pod has to start, if it cannot simply join it."""
        group = self._by_member.get(pod.uid)
        return group if group and not group.is_placed(pod.uid) and group.needs_a_plan else None

    def put(self, pod: Pod, joins: Membership, plugin: str, ask: AskQuorum, *, ours: bool) -> None:
        group = self.store.get(f"{joins.kind}/{joins.key}")
        if group is None:
            group = GroupInfo(joins.kind, joins.key, plugin, ask)
        if self._by_member.get(pod.uid) is not group:
            self.drop(pod.uid)
            self._by_member[pod.uid] = group
            if ours:  # A profile that places the members has the args that are meant for them.
                group.forget_quorum(ask)
        group.put(pod, joins.task, ours=ours)
        self._announce(group)

    def drop(self, uid: str) -> None:
        if group := self._by_member.pop(uid, None):
            group.drop(uid)
            self._announce(group)

    def regroup(self, group: Group) -> None:
        if known := self.store.get(f"{group.kind}/{group.key}"):
            known.forget_quorum()
            self._announce(known)

    def set_message(
        self, group: GroupInfo, message: str, misfit: tuple[Pod, str] | None = None
    ) -> None:
        group.misfit = misfit
        if group.message != message:
            group.message = message
            self._announce(group)

    def _announce(self, group: GroupInfo) -> None:
        if group.members or self.store.get(group.id) is group:
            publish(self.store, group.id, group if group.members else None)
