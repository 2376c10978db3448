"""Writing allocations and reservations to ResourceClaims, and taking them back."""

import asyncio
import logging
from collections.abc import Callable
from weakref import WeakValueDictionary

from moorage import ApiError, Handle, Obj, Placement, Pod
from moorage_builtin.devices.finalizer import add_finalizer
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import CLAIM, Claim, devices_taken

log = logging.getLogger("moorage")

_FINALIZER = "resource.kubernetes.io/delete-protection"
_CONFLICT_RETRIES = 8
_MAX_RETRY_SECONDS = 30


class ClaimChangedError(Exception):
    """The claim is no longer what the pod's node was chosen for."""


class Writer:
    """Every write to a claim. One for each process.

    Each write names the version that it was planned on, and each reply goes to the inventory.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._inventory = handle.shared(Inventory)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._began_writing: set[str] = set()
        self._rolling_back: set[str] = set()
        self._held_up: dict[str, Pod] = {}
        handle.ledger.subscribe(self._placement_changed)

    async def reserve(self, pod: Pod) -> None:
        """Write the allocations held for the pod, and reserve their claims for it."""
        self._began_writing.add(pod.uid)
        for claim in self._inventory.held_for(pod.uid):
            allocation = self._inventory.holds[claim.uid].allocation
            # If the attempt is cancelled, its rollback must still learn how the write ended.
            await asyncio.shield(self._reserve(pod, claim, allocation))

    def is_rolling_back(self, pod: Pod) -> bool:
        """Whether the pod must wait for its last attempt to be undone.

        Any pod that asks during a rollback is retried after it, since devices may come free.
        """
        if self._rolling_back:
            self._held_up[pod.uid] = pod
        return pod.uid in self._rolling_back

    async def deallocate(self, pod: Pod, planned: Claim) -> None:
        """Free the claim's devices, unless another pod has come to use them."""

        def free(claim: Claim) -> Obj | None:
            if claim.allocation != planned.allocation or not self.is_only_user(pod, claim):
                return None
            return _with_status(claim, allocation=None, reservedFor=None, devices=None)

        await self._edit(self._newest(planned), free, "status")

    def is_only_user(self, pod: Pod, claim: Claim) -> bool:
        return not _others(claim, pod) and claim.uid not in self._inventory.holds

    async def _reserve(self, pod: Pod, planned: Claim, allocation: Obj) -> None:
        def protect(claim: Claim) -> Obj | None:
            if claim.terminating:
                raise ClaimChangedError(f"claim {claim.key} got deleted in the meantime")
            metadata = claim.raw["metadata"]
            finalizers = metadata.get("finalizers") or []
            if claim.allocation is not None or _FINALIZER in finalizers:
                return None
            return claim.raw | {"metadata": metadata | {"finalizers": [*finalizers, _FINALIZER]}}

        def allocate(claim: Claim) -> Obj | None:
            if protect(claim):
                raise ClaimChangedError(f"claim {claim.key} got deallocated in the meantime")
            current = allocation if claim.allocation is None else claim.allocation
            if _essence(current) != _essence(allocation):
                raise ClaimChangedError(
                    f"claim {claim.key} got allocated elsewhere in the meantime"
                )
            if pod.uid in claim.consumer_uids:
                return None
            consumer = {"resource": "pods", "name": pod.name, "uid": pod.uid}
            return _with_status(
                claim, allocation=current, reservedFor=[*_others(claim, pod), consumer]
            )

        async with self._turn(planned):
            try:
                claim = await self._edit(self._newest(planned), protect)
            except ApiError as error:
                if error.status != 422 or not (client := self._handle.kubernetes_client()):
                    raise
                await asyncio.to_thread(add_finalizer, client, planned.key, _FINALIZER)
                claim = await self._read(planned)
            await self._edit(claim, allocate, "status")

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        if not self._inventory.holds or old is None or (new and new.assumed):
            return
        uid = old.pod.uid
        if new is None and uid in self._began_writing:
            self._roll_back(old.pod)
        elif uid not in self._rolling_back:
            self._inventory.release(uid)
        self._began_writing.discard(uid)

    def _roll_back(self, pod: Pod) -> None:
        """Take back the pod's reservations, then its holds. A written allocation stays.

        A write that failed may still have taken effect, so the holds last until the API server
        has said what each claim has.
        """

        async def work() -> None:
            try:
                for claim in self._inventory.held_for(pod.uid):
                    await self._unreserve(pod, claim)
            finally:
                self._inventory.release(pod.uid)
                self._rolling_back.discard(pod.uid)
                held_up, self._held_up = self._held_up, {}
                self._handle.activate(held_up.values())

        self._rolling_back.add(pod.uid)
        self._handle.spawn(work)

    async def _unreserve(self, pod: Pod, planned: Claim) -> None:
        def withdraw(claim: Claim) -> Obj | None:
            watched = self._handle.pods.get(pod.uid)
            if pod.uid not in claim.consumer_uids or (watched and watched.node_name):
                return None
            return _with_status(claim, reservedFor=_others(claim, pod) or None)

        delay = 1
        while True:
            try:
                async with self._turn(planned):
                    await self._edit(await self._read(planned), withdraw, "status")
            except ClaimChangedError:
                return
            except ApiError as error:
                if error.status != 404:
                    log.warning("cannot unreserve ResourceClaim %s: %s", planned.key, error)
                if 400 <= error.status < 500 and error.status not in (408, 409, 429):
                    return
                await self._handle.sleep(delay)
                delay = min(2 * delay, _MAX_RETRY_SECONDS)
            else:
                return

    async def _edit(
        self, claim: Claim, change: Callable[[Claim], Obj | None], subresource: str = ""
    ) -> Claim:
        """Write `change(claim)` unless that is None; on a conflict, read the claim and redo it."""
        conflicts = 0
        while (changed := change(claim)) is not None:
            try:
                written = await self._handle.api.update(CLAIM, changed, subresource=subresource)
            except ApiError as error:
                conflicts += 1
                if error.status != 409 or conflicts > _CONFLICT_RETRIES:
                    raise
                claim = await self._read(claim)
            else:
                return self._inventory.learn(written)
        return claim

    async def _read(self, planned: Claim) -> Claim:
        namespace, _, name = planned.key.partition("/")
        claim = self._inventory.learn(await self._handle.api.get(CLAIM, name, namespace))
        if claim.uid != planned.uid:
            raise ClaimChangedError(f"claim {claim.key} got replaced in the meantime")
        return claim

    def _turn(self, claim: Claim) -> asyncio.Lock:
        """Writes to one claim take turns, or the pods that share it would spoil each other's."""
        return self._locks.setdefault(claim.uid, asyncio.Lock())

    def _newest(self, planned: Claim) -> Claim:
        newest = self._inventory.claim(planned.key)
        return newest if newest and newest.uid == planned.uid else planned


def _essence(allocation: Obj) -> object:
    return devices_taken(allocation), allocation.get("nodeSelector")


def _others(claim: Claim, pod: Pod) -> list[Obj]:
    consumers = (claim.raw.get("status") or {}).get("reservedFor") or ()
    return [consumer for consumer in consumers if consumer.get("uid") != pod.uid]


def _with_status(claim: Claim, **fields: object) -> Obj:
    status = (claim.raw.get("status") or {}) | fields
    return claim.raw | {"status": {name: one for name, one in status.items() if one is not None}}
