"""Coscheduling: it says who is in a gang and what that needs. The framework does the rest."""

from collections import Counter

from moorage import (
    Group,
    Membership,
    Plugin,
    Pod,
    QueuedPod,
    Quorum,
    Status,
    Trigger,
    hookimpl,
)
from moorage_gang.args import CoschedulingArgs
from moorage_gang.declarations import (
    ANNOTATED,
    MALFORMED,
    MIN_MEMBERS,
    VOLCANO,
    Rules,
    created_at,
    declared_size,
    membership_of,
)
from moorage_gang.status import StatusWriter
from moorage_gang.watched import Watched

_DEFAULT_TIMEOUT = 60


class Coscheduling(Plugin):
    """Bind the pods of a gang together or not at all."""

    args: CoschedulingArgs
    also_listed_at = ("preEnqueue", "preFilter", "postFilter", "reserve", "permit", "postBind")

    def __init__(self) -> None:
        self._watched = self.handle.shared(Watched)
        status = self.handle.shared(StatusWriter)
        if self.args.write_status:
            status.enable()
        status.enqueue_volcano_groups |= self.args.enqueue_volcano_groups

    @hookimpl
    def membership(self, pod: Pod) -> Membership | None:
        return membership_of(pod)

    @hookimpl
    def quorum(self, group: Group) -> Quorum | Status:
        rules, args = self._rules(group), self.args
        if isinstance(rules, str):
            return Status.pending(rules)
        return Quorum(
            rules.min_members,
            min_per_task=rules.min_per_task,
            done=_done(group),
            min_resources=rules.min_resources,
            timeout=rules.timeout or args.permit_waiting_time_seconds or _DEFAULT_TIMEOUT,
            backoff=args.pod_group_backoff_seconds or args.denied_seconds,
            may_lack=rules.min_members * args.pod_group_reject_percentage // 100,
            disruption=rules.disruption or ("quorum" if args.evict_whole_gangs else "single"),
            title=f"gang {group.key}",
        )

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
    def triggers(self) -> list[Trigger]:
        """None: a change to a PodGroup or to a member reaches its own gang directly."""
        return []

    def _rules(self, group: Group) -> Rules | str:
        """What the gang needs, or why that is not known."""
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
