"""Keeps the status of PodGroups current, with at most one write a second for each."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from moorage import ApiError, Handle, Obj, format_time
from moorage_gang.directory import Directory
from moorage_gang.gang import Gang, Standing
from moorage_gang.groups import Dialect, PodGroup

log = logging.getLogger("moorage.gang")

_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60


class StatusWriter:
    """One for the process. It leaves alone the groups of other schedulers' pods."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._stale: dict[Gang, None] = {}
        self._writing = False
        self._pause = _PAUSE_SECONDS
        self.enabled = False
        self.enqueue_volcano_groups = False
        handle.shared(Directory).subscribe(lambda gang, _: self.update(gang))

    def update(self, gang: Gang) -> None:
        if self.enabled and gang.group:
            self._stale[gang] = None
            if not self._writing:
                self._write_if_stale()

    def _write_if_stale(self) -> None:
        self._writing = bool(self._stale)
        if self._writing:
            self._handle.spawn(self._write_all)

    async def _write_all(self) -> None:
        gangs, self._stale = self._stale, {}
        failed = list(gangs)
        try:
            failed = [gang for gang in gangs if not await self._write(gang)]
        finally:
            self._stale.update(dict.fromkeys(failed))
            self._pause = min(self._pause * 2, _LONGEST_PAUSE_SECONDS) if failed else _PAUSE_SECONDS
            self._handle.call_later(self._pause, self._write_if_stale)

    async def _write(self, gang: Gang) -> bool:
        group, (dialect, key) = gang.group, gang.id
        if group is None or dialect.value is None:
            return True
        is_sig = dialect is Dialect.SIG
        wanted = self._sig_status(gang, group) if is_sig else self._volcano_status(gang, group)
        if _holds(group.status, wanted):
            return True
        namespace, _, name = key.rpartition("/")
        change = {"metadata": {"uid": group.uid}, "status": wanted}
        patch = partial(self._handle.api.patch, dialect.value, name, namespace, patch=change)
        try:
            # Volcano's CRD has no status subresource, but where it has one this would be lost.
            if is_sig or not _holds((await patch()).get("status") or {}, wanted):
                await patch(subresource="status")
        except ApiError as error:
            if error.status != 404:
                log.warning("could not write the status of PodGroup %s: %s", key, error)
                return False
        return True

    def _sig_status(self, gang: Gang, group: PodGroup) -> Obj:
        phase = group.status.get("phase")
        if not gang.ours:
            return {} if phase or gang.members else {"phase": "Pending"}
        if phase in ("Finished", "Failed"):
            return {}
        status = _counts(gang)
        running, succeeded, failed = status["running"], status["succeeded"], status["failed"]
        wanted = group.rules.min_members
        if succeeded >= wanted:
            status["phase"] = "Finished"
        elif failed and failed + running + succeeded >= wanted:
            status["phase"] = "Failed"
        elif running + succeeded >= wanted:
            status["phase"] = "Running"
        else:
            status["phase"] = "Scheduling" if len(gang.members) >= wanted else "Pending"
        if status["phase"] != "Pending" and not group.status.get("scheduleStartTime"):
            status["scheduleStartTime"] = format_time(self._handle.now())
        return status

    def _volcano_status(self, gang: Gang, group: PodGroup) -> Obj:
        phase = group.status.get("phase") or "Pending"
        if not gang.ours:
            enqueue = self.enqueue_volcano_groups and phase == "Pending" and not gang.members
            return {"phase": "Inqueue"} if enqueue else {}
        status = _counts(gang)
        obstacle = gang.obstacle()
        if gang.members and gang.has_quorum():
            done = status["succeeded"] + status["failed"] == len(gang.members)
            status["phase"] = "Completed" if done and status["succeeded"] else "Running"
            condition = {"type": "Scheduled", "reason": "tasks in gang are ready to be scheduled"}
        elif phase == "Completed":
            return {}
        else:
            # Never back to Pending: operators create a group's pods only once it has left that.
            enqueued = not obstacle or phase != "Pending" or self.enqueue_volcano_groups
            status["phase"] = "Unknown" if gang.running else "Inqueue" if enqueued else "Pending"
            if not (message := obstacle or (gang.stall and gang.stall.message)):
                return status
            condition = {"type": "Unschedulable", "reason": _reason(gang), "message": message}
        status["conditions"] = [self._dated(condition | {"status": "True"}, group.status)]
        return status

    def _dated(self, condition: Obj, status: Mapping[str, Any]) -> Obj:
        since = format_time(self._handle.now())
        for old in status.get("conditions") or ():
            if (old.get("type"), old.get("status")) == (condition["type"], "True"):
                since = old.get("lastTransitionTime") or since
        return condition | {"lastTransitionTime": since}


def _holds(status: Mapping[str, Any], wanted: Obj) -> bool:
    return all((status.get(field) or 0) == value for field, value in wanted.items())


def _counts(gang: Gang) -> Obj:
    return {
        "running": gang.running,
        "succeeded": gang.count(Standing.SUCCEEDED),
        "failed": gang.count(Standing.FAILED),
    }


def _reason(gang: Gang) -> str:
    if gang.rules and gang.rules.unsupported:
        return "Unsupported"
    if not gang.obstacle():
        return "NotEnoughResources"
    present = gang.by_task(Standing.WAITING, Standing.PENDING, Standing.MISFIT).total()
    enough_in_all = gang.rules and present >= gang.rules.min_members
    return "NotEnoughPodsOfTask" if enough_in_all else "NotEnoughTasks"
