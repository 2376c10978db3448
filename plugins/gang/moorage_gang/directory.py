"""Every gang, derived from the watched pods and PodGroups."""

from collections.abc import Callable

from moorage import Handle, Pod, parse_time
from moorage_gang.gang import Gang, Member
from moorage_gang.groups import Dialect, GangId, PodGroup, membership_of, parse_pod_group


class Directory:
    """One for the process: get it with `handle.shared(Directory)`."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.gangs: dict[GangId, Gang] = {}
        self.by_member: dict[str, Gang] = {}
        self._subscribers: list[Callable[[Gang, bool], None]] = []
        self._groups = {
            dialect: handle.watch(dialect.value, parse_pod_group)
            for dialect in Dialect
            if dialect.value
        }
        for store in self._groups.values():
            store.subscribe(self._on_group)
        handle.pods.subscribe(self._on_pod)

    def subscribe(self, on_change: Callable[[Gang, bool], None]) -> None:
        """Call `on_change(gang, edited)` after each change; `edited` if its needs changed."""
        self._subscribers.append(on_change)

    def malformed(self, gang: Gang) -> str | None:
        dialect, key = gang.id
        if gang.group is None and dialect in self._groups:
            error = self._groups[dialect].malformed.get(key)
            return error and f"PodGroup {key} is malformed: {error}"
        return None

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        membership = membership_of(new) if new else None
        if membership and membership.problem:
            membership = None
        left = self.by_member.get(old.uid) if old else None
        if old and left and (membership is None or membership.gang != left.id):
            was_waiting = old.uid in left.waiters
            del self.by_member[old.uid]
            left.drop(old.uid)
            if new and was_waiting:
                self._handle.reject(new, f"pod left {left.name}")
            self._changed(left, edited=True)
        if new and membership:
            gang = self.by_member[new.uid] = self._gang(membership.gang)
            ours = self._handle.profile_of(new) is not None
            gang.ours |= ours
            if gang is not left and gang.group is None:
                gang.created = min(gang.created, _created(new, gang.created))
            schedulable = ours and not new.spec.get("schedulingGates")
            gang.put(Member(new, membership, _controller(new), schedulable))
            edited = gang is not left or (old is not None and _was_edited(old, new))
            self._changed(gang, edited=edited)

    def _on_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if (group := new or old) is None:
            return
        gang = self._gang(group.gang)
        gang.group, gang.rules = new, new.rules if new else None
        edited = not (old and new and (old.uid, old.rules) == (new.uid, new.rules))
        if edited and new and new.created is not None:
            gang.created = new.created
            self._handle.resort(gang.unplaced())
        self._changed(gang, edited=edited)

    def _gang(self, gang_id: GangId) -> Gang:
        if gang_id not in self.gangs:
            self.gangs[gang_id] = Gang(gang_id, self._handle)
        return self.gangs[gang_id]

    def _changed(self, gang: Gang, *, edited: bool) -> None:
        for on_change in self._subscribers:
            on_change(gang, edited)
        if not gang.members and gang.group is None:
            self.gangs.pop(gang.id, None)


def _created(pod: Pod, default: float) -> float:
    created = pod.metadata.get("creationTimestamp")
    return parse_time(created) if created else default


def _controller(pod: Pod) -> str:
    for owner in pod.metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            return str(owner.get("uid", ""))
    return ""


def _was_edited(old: Pod, new: Pod) -> bool:
    """Whether a pending pod changed in more than its status, which we write ourselves."""
    if new.node_name:
        return False
    return (old.spec, old.labels, old.annotations) != (new.spec, new.labels, new.annotations)
