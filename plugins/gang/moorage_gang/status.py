"""Keeps the status of PodGroups current, with at most one write a second for each."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

from moorage import ApiError, Group, Handle, Kind, Obj, Quorum, WorkQueue, format_time
from moorage_gang.declarations import NATIVE, POD_GROUPS, SIG, VOLCANO, PodGroup
from moorage_gang.native import POD_GROUP_APIS
from moorage_gang.watched import Watched


class StatusWriter:
    """One for the process. It leaves alone the groups of other schedulers' pods."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._watched = handle.shared(Watched)
        self._status_of = {
            SIG: self._sig_status,
            VOLCANO: self._volcano_status,
            NATIVE: self._native_status,
        }
        self._queue: WorkQueue[str] = WorkQueue(handle, self._write, interval=1)
        self._ours: set[str] = set()
        """The UIDs of the PodGroups for which this scheduler was ever asked to place a member."""
        self._enabled = False
        self.enqueue_volcano_groups = False
        self._watched.subscribe(self._on_pod_group)
        handle.groups.subscribe(self._on_group)

    def enable(self) -> None:
        self._enabled = True
        for api in (*POD_GROUPS.values(), *POD_GROUP_APIS):
            self._handle.needs(api, "patch", subresource="status")
        self._handle.needs(POD_GROUPS[VOLCANO], "patch")

    def _on_pod_group(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if new:
            self._queue.add(new.id)
        elif old:
            self._ours.discard(old.uid)

    def _on_group(self, old: Group | None, new: Group | None) -> None:
        if (group := new or old) and group.kind in self._status_of:
            self._queue.add(f"{group.kind}/{group.key}")

    async def _write(self, group_id: str) -> None:
        kind, _, key = group_id.partition("/")
        declared, group = self._watched.pod_group(kind, key), self._handle.groups.get(group_id)
        if declared is None or not self._enabled:
            return
        if group and any(map(self._handle.profile_of, group.members.values())):
            self._ours.add(declared.uid)
        wanted = self._status_of[kind](declared, group)
        if _has(declared.status, wanted):
            return
        namespace, _, name = key.rpartition("/")
        change = {"metadata": {"uid": declared.uid}, "status": wanted}
        api = Kind(declared.api_version, "PodGroup")
        patch = partial(self._handle.api.patch, api, name, namespace, patch=change)
        try:
            # Volcano's CRD has no status subresource, but where it has one this would be lost.
            if kind != VOLCANO or not _has((await patch()).get("status") or {}, wanted):
                await patch(subresource="status")
        except ApiError as error:
            if error.status != 404:
                raise

    def _sig_status(self, declared: PodGroup, group: Group | None) -> Obj:
        phase, size = declared.status.get("phase"), len(group.members) if group else 0
        if declared.uid not in self._ours:
            return {} if phase or size else {"phase": "Pending"}
        if phase in ("Finished", "Failed"):
            return {}
        status = _counts(group)
        running, succeeded, failed = status["running"], status["succeeded"], status["failed"]
        wanted = declared.rules.min_members
        if succeeded >= wanted:
            status["phase"] = "Finished"
        elif failed and failed + running + succeeded >= wanted:
            status["phase"] = "Failed"
        elif running + succeeded >= wanted:
            status["phase"] = "Running"
        else:
            status["phase"] = "Scheduling" if size >= wanted else "Pending"
        if status["phase"] != "Pending" and not declared.status.get("scheduleStartTime"):
            status["scheduleStartTime"] = format_time(self._handle.now())
        return status

    def _volcano_status(self, declared: PodGroup, group: Group | None) -> Obj:
        phase = declared.status.get("phase") or "Pending"
        if declared.uid not in self._ours:
            enqueue = self.enqueue_volcano_groups and phase == "Pending" and not group
            return {"phase": "Inqueue"} if enqueue else {}
        status = _counts(group)
        ended = status["succeeded"] + status["failed"]
        has_ended = group and declared.rules.min_members <= ended == len(group.members)
        if has_ended or (group and not group.shortfall()):
            status["phase"] = "Completed" if has_ended else "Running"
            condition = {"type": "Scheduled", "reason": "tasks in gang are ready to be scheduled"}
        elif phase == "Completed":
            return {}
        else:
            reason, message = _why_not(declared, group)
            # Never back to Pending: operators create a group's pods only once it has left that.
            is_whole = reason == "NotEnoughResources"
            enqueued = is_whole or phase != "Pending" or self.enqueue_volcano_groups
            status["phase"] = (
                "Unknown" if status["running"] else "Inqueue" if enqueued else "Pending"
            )
            if not message:
                return status
            condition = {"type": "Unschedulable", "reason": reason, "message": message}
        status["conditions"] = [self._dated(condition | {"status": "True"}, declared.status)]
        return status

    def _native_status(self, declared: PodGroup, group: Group | None) -> Obj:
        is_1_36 = declared.api_version.endswith("/v1alpha2")
        name = "PodGroupScheduled" if is_1_36 else "PodGroupInitiallyScheduled"
        before = declared.status.get("conditions") or ()
        has_started = any((c.get("type"), c.get("status")) == (name, "True") for c in before)
        if has_started or group is None or declared.uid not in self._ours:
            return {}
        condition: Obj = {"type": name, "observedGeneration": declared.generation}
        if not group.shortfall():
            if not group.placed:
                return {}
            condition |= {
                "status": "True",
                "reason": "Scheduled",
                "message": "the group has started",
            }
        elif message := _why_not(declared, group)[1]:
            condition |= {"status": "False", "reason": "Unschedulable", "message": message}
        else:
            return {}
        others = [c for c in before if c.get("type") != name]
        return {"conditions": [*others, self._dated(condition, declared.status)]}

    def _dated(self, condition: Obj, status: Mapping[str, Any]) -> Obj:
        since = format_time(self._handle.now())
        for old in status.get("conditions") or ():
            if (old.get("type"), old.get("status")) == (condition["type"], condition["status"]):
                since = old.get("lastTransitionTime") or since
        return condition | {"lastTransitionTime": since}


def _has(status: Mapping[str, Any], wanted: Obj) -> bool:
    return all((status.get(field) or 0) == value for field, value in wanted.items())


def _counts(group: Group | None) -> Obj:
    phases = Counter(pod.phase for pod in group.members.values()) if group else Counter[str]()
    return {phase.lower(): phases[phase] for phase in ("Running", "Succeeded", "Failed")}


def _why_not(declared: PodGroup, group: Group | None) -> tuple[str, str]:
    """Volcano's reason for a group without a quorum, and our message."""
    name, wanted = f"gang {declared.id.partition('/')[2]}", declared.rules.min_members
    if group is None:
        return "NotEnoughTasks", f"{name} has 0 of {wanted} members"
    if not isinstance(quorum := group.quorum, Quorum):
        return "Unsupported", quorum.message
    if not (too_few := group.shortfall(group.pending)):
        return "NotEnoughResources", group.message
    present = len(group.placed) + len(group.pending) + sum(quorum.done.values())
    return "NotEnoughPodsOfTask" if present >= wanted else "NotEnoughTasks", f"{name} has {too_few}"
