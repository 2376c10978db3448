"""Writing allocations and reservations to ResourceClaims, and taking them back."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

from moorage import (
    ApiError,
    Handle,
    Kind,
    Obj,
    Placement,
    Pod,
    WorkQueue,
    format_time,
    update_on_conflict,
)
from moorage_builtin.devices.extended import STATUS_FIELD
from moorage_builtin.devices.finalizer import add_finalizer
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import CLAIM, Claim, parse_claim, results_of, uses_of

log = logging.getLogger("moorage")

_POD = Kind("v1", "Pod")
_FINALIZER = "resource.kubernetes.io/delete-protection"
_ROLLBACKS_AT_ONCE = 16
_MAX_RETRY_SECONDS = 30
_MAX_WATCH_LAG_SECONDS = 60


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
        self._rolling_back: dict[str, Pod] = {}
        self._rollbacks = WorkQueue(
            handle, self._roll_back, workers=_ROLLBACKS_AT_ONCE, longest_backoff=_MAX_RETRY_SECONDS
        )
        self._awaiting_rollback: dict[str, Pod] = {}
        self._stranded: tuple[Pod, Claim] | None = None
        self._unseen: dict[str, asyncio.Event] = {}
        handle.ledger.subscribe(self._placement_changed)
        self._inventory.claims.subscribe(self._claim_changed)

    async def reserve(self, pod: Pod) -> list[Claim]:
        """Write the allocations assumed for the pod, and return their claims, reserved for it."""
        written = []
        self._began_writing.add(pod.uid)
        for claim in self._inventory.assumed_for(pod.uid):
            allocation = self._inventory.in_flight[claim.uid].allocation
            # If the attempt is cancelled, its rollback must still learn how the write ended.
            write = self._create if claim.pod_status else self._reserve
            written.append(await asyncio.shield(write(pod, claim, allocation)))
        return written

    def is_rolling_back(self, pod: Pod) -> bool:
        """Whether the pod must wait for its last attempt to be undone.

        Any pod that asks during a rollback is retried after it, since devices may come free.
        """
        if self._rolling_back:
            self._awaiting_rollback[pod.uid] = pod
        return pod.uid in self._rolling_back

    def note_stranded(self, pod: Pod, claim: Claim) -> None:
        """PostFilter also runs for `explain` and for plans, so it only says what would help."""
        self._stranded = pod, claim

    def free_stranded(self, failed: Pod) -> None:
        """Free the noted claim, if its pod or that pod's group has now really failed."""
        if self._stranded is None:
            return
        (pod, claim), handle = self._stranded, self._handle
        group = handle.group_of(failed)
        if pod.uid == failed.uid or (group and pod.uid in group.members):
            self._stranded = None
            # A group may have found a plan after all, which counts on the allocation.
            if not (group and group.shortfall() and handle.nominated_node(pod)):
                handle.spawn(partial(self._free, pod, claim))

    async def _free(self, pod: Pod, claim: Claim) -> None:
        """One try, so it must not raise: by a restart, the pod may count on the claim again."""
        free = self._delete if claim.is_for_extended_resources else self._deallocate
        try:
            await free(pod, claim)
        except (ApiError, ClaimChangedError) as error:
            log.warning("cannot free ResourceClaim %s: %s", claim.key, error)

    async def _deallocate(self, pod: Pod, planned: Claim) -> None:
        """Free the claim's devices, unless another pod has come to use them."""

        def free(claim: Claim) -> Obj | None:
            if claim.allocation != planned.allocation or not self.is_only_user(pod, claim):
                return None
            return _with_status(claim, allocation=None, reservedFor=None, devices=None)

        await self._edit(self._newest(planned), free, "status")

    def is_only_user(self, pod: Pod, claim: Claim) -> bool:
        return not _others(claim, pod.uid) and claim.uid not in self._inventory.in_flight

    async def _reserve(self, pod: Pod, planned: Claim, allocation: Obj) -> Claim:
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
            if any(result.get("bindingConditions") for result in results_of(current)):
                current = {"allocationTimestamp": format_time(self._handle.now())} | current
            consumer = {"resource": "pods", "name": pod.name, "uid": pod.uid}
            return _with_status(
                claim, allocation=current, reservedFor=[*_others(claim, pod.uid), consumer]
            )

        async with self._turn(planned):
            try:
                claim = await self._edit(self._newest(planned), protect)
            except ApiError as error:
                if error.status != 422 or not (client := self._handle.kubernetes_client()):
                    raise
                await asyncio.to_thread(add_finalizer, client, planned.key, _FINALIZER)
                claim = await self._read(planned)
            return await self._edit(claim, allocate, "status")

    async def _create(self, pod: Pod, planned: Claim, allocation: Obj) -> Claim:
        """`_reserve`, for the claim for a pod's extended resources."""
        metadata = planned.raw["metadata"] | {"finalizers": [_FINALIZER]}
        async with self._turn(planned):
            made = await self._handle.api.create(CLAIM, planned.raw | {"metadata": metadata})
            claim = await self._reserve(pod, await self._watched(parse_claim(made)), allocation)
            if not (await self._tell_kubelet(pod, planned.pod_status))["status"].get(STATUS_FIELD):
                raise ClaimChangedError("the API server has DRAExtendedResource turned off")
            return claim

    async def _watched(self, claim: Claim) -> Claim:
        """Wait for the watch to show a new claim: only then are its devices counted."""
        seen = self._unseen[claim.uid] = asyncio.Event()
        self._claim_changed(None, self._inventory.claims.get(claim.key))
        try:
            await self._handle.wait_for(seen.wait(), _MAX_WATCH_LAG_SECONDS)
        except TimeoutError:
            raise ClaimChangedError(f"the watch has not shown the new claim {claim.key}") from None
        finally:
            del self._unseen[claim.uid]
        return claim

    def _claim_changed(self, _: Claim | None, new: Claim | None) -> None:
        if new and new.uid in self._unseen:
            self._unseen[new.uid].set()

    async def _delete(self, pod: Pod, planned: Claim) -> None:
        """Undo `_create`, however far that got, unless the pod was bound after all."""

        def unprotect(claim: Claim) -> Obj | None:
            metadata = claim.raw["metadata"]
            others = [one for one in metadata.get("finalizers") or () if one != _FINALIZER]
            return claim.raw | {"metadata": metadata | {"finalizers": others}}

        api, watched = self._handle.api, self._handle.pods.get(pod.uid)
        if watched and watched.node_name:
            return
        try:
            claim = self._inventory.learn(await api.get(CLAIM, planned.name, pod.namespace))
            # A later attempt's claim has the same name. None starts during a rollback.
            if claim.uid == planned.uid or (planned.pod_status and claim.owner_uid == pod.uid):
                if watched:
                    await self._tell_kubelet(pod, None)
                await self._edit(claim, unprotect)
                await api.delete(CLAIM, claim.name, pod.namespace, uid=claim.uid)
        except ApiError as error:
            if error.status != 404:
                raise

    async def _tell_kubelet(self, pod: Pod, status: Obj | None) -> Obj:
        patch = {"metadata": {"uid": pod.uid}, "status": {STATUS_FIELD: status}}
        return await self._handle.api.patch(
            _POD, pod.name, pod.namespace, patch=patch, subresource="status"
        )

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        if not self._inventory.in_flight or old is None or (new and new.assumed):
            return
        uid = old.pod.uid
        if new is None and uid in self._began_writing:
            self._rolling_back[uid] = old.pod
            self._rollbacks.add(uid)
        elif uid not in self._rolling_back:
            self._inventory.forget(uid)
        self._began_writing.discard(uid)

    async def _roll_back(self, pod_uid: str) -> None:
        """Take back the pod's reservations, then forget what was assumed for it.

        A written allocation stays. A write that failed may still have taken effect, so the
        devices stay taken until the API server has said what each claim has.
        """
        for claim in self._inventory.assumed_for(pod_uid):
            await self._unreserve(pod_uid, claim)
        self._inventory.forget(pod_uid)
        del self._rolling_back[pod_uid]
        waiting, self._awaiting_rollback = self._awaiting_rollback, {}
        self._handle.activate(waiting.values())

    async def _unreserve(self, pod_uid: str, planned: Claim) -> None:
        """Raises if it is worth trying again."""

        def withdraw(claim: Claim) -> Obj | None:
            watched = self._handle.pods.get(pod_uid)
            if pod_uid not in claim.consumer_uids or (watched and watched.node_name):
                return None
            return _with_status(claim, reservedFor=_others(claim, pod_uid) or None)

        try:
            async with self._turn(planned):
                if planned.pod_status:
                    await self._delete(self._rolling_back[pod_uid], planned)
                else:
                    await self._edit(await self._read(planned), withdraw, "status")
        except ClaimChangedError:
            return
        except ApiError as error:
            if error.is_transient or error.status == 409:
                raise
            if error.status != 404:
                log.warning("cannot unreserve ResourceClaim %s: %s", planned.key, error)

    async def _edit(
        self, claim: Claim, change: Callable[[Claim], Obj | None], subresource: str = ""
    ) -> Claim:
        """Write `change(claim)` unless that is None. The inventory learns of each version seen."""

        def learn(obj: Obj) -> Claim:
            return claim if obj is claim.raw else self._inventory.learn(obj)

        namespace, _, name = claim.key.partition("/")
        latest = await update_on_conflict(
            self._handle.api,
            CLAIM,
            name,
            namespace,
            lambda obj: change(learn(obj)),
            subresource=subresource,
            known=claim.raw,
        )
        return learn(latest)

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
    return uses_of(allocation), allocation.get("nodeSelector")


def _others(claim: Claim, pod_uid: str) -> list[Obj]:
    consumers = (claim.raw.get("status") or {}).get("reservedFor") or ()
    return [consumer for consumer in consumers if consumer.get("uid") != pod_uid]


def _with_status(claim: Claim, **fields: object) -> Obj:
    status = (claim.raw.get("status") or {}) | fields
    return claim.raw | {"status": {name: one for name, one in status.items() if one is not None}}
