"""Binding conditions: devices that a driver must prepare before their pod is bound."""

import asyncio
import sys
from contextlib import suppress

from moorage import Handle, Obj, Status, parse_time
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import Claim, results_of


class Conditions:
    def __init__(self, handle: Handle, timeout: float) -> None:
        self._handle = handle
        self._timeout = timeout
        self._claims = handle.shared(Inventory).claims
        self._waiting: dict[asyncio.Event, dict[str, Claim]] = {}
        self._claims.subscribe(self._claim_changed)

    def failure(self, claim: Claim, since: float | None = None) -> str:
        """Why its devices will not become ready, if so. `since` stands in for a missing stamp."""
        for result in _with_conditions(claim):
            true = _true_conditions(claim, result)
            for name in result.get("bindingFailureConditions") or ():
                if name in true:
                    reason, message = true[name].get("reason"), true[name].get("message", "")
                    return (
                        f"device binding failed: claim={claim.name}, "
                        f'reason={reason}, message="{message}"'
                    )
        is_late = not _is_ready(claim) and self._seconds_left(claim, since) <= 0
        return f"device binding timeout: claim={claim.name}" if is_late else ""

    async def wait(self, written: list[Claim]) -> Status | None:
        """Return when the devices of these claims, as we wrote them, are ready or will not be."""
        changed, began = asyncio.Event(), self._handle.now()
        claims = self._waiting[changed] = {c.uid: c for c in written if not _is_ready(c)}
        for claim in list(claims.values()):
            self._claim_changed(None, self._claims.get(claim.key))
        try:
            while True:
                for claim in claims.values():
                    if claim.allocation is None:
                        return Status.error(f"claim {claim.key} got deallocated in the meantime")
                    if failure := self.failure(claim, began):
                        return Status.error(failure)
                left = [self._seconds_left(c, began) for c in claims.values() if not _is_ready(c)]
                if not left:
                    return None
                changed.clear()
                with suppress(TimeoutError):
                    await self._handle.wait_for(changed.wait(), min(left))
        finally:
            del self._waiting[changed]

    def _seconds_left(self, claim: Claim, since: float | None) -> float:
        now = self._handle.now()
        if stamp := (claim.allocation or {}).get("allocationTimestamp"):
            since = parse_time(stamp)
        return (now if since is None else since) + self._timeout - now

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        """The watch may be behind our own write, so only a later version counts."""
        if old and (new is None or new.uid != old.uid):
            new = old._replace(allocation=None, version=sys.maxsize)
        for changed, claims in self._waiting.items():
            if new and new.uid in claims and new.version > claims[new.uid].version:
                claims[new.uid] = new
                changed.set()


def _with_conditions(claim: Claim) -> list[Obj]:
    return [result for result in results_of(claim.allocation) if result.get("bindingConditions")]


def _is_ready(claim: Claim) -> bool:
    return all(
        _true_conditions(claim, result).keys() >= set(result["bindingConditions"])
        for result in _with_conditions(claim)
    )


def _true_conditions(claim: Claim, result: Obj) -> dict[str, Obj]:
    """By type, of those that the driver reports for this device or this share of it."""
    return {
        condition["type"]: condition
        for device in claim.raw["status"].get("devices") or ()
        if all(device.get(field) == result[field] for field in ("driver", "pool", "device"))
        and device.get("shareID") in (None, result.get("shareID"))
        for condition in device.get("conditions") or ()
        if condition.get("status") == "True"
    }
