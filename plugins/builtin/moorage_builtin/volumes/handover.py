"""Handing chosen volumes to the PersistentVolume controller, and waiting for it to bind them."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from moorage import ApiError, Handle, Kind, Obj, Pod
from moorage_builtin.volumes.objects import (
    CLAIM,
    SELECTED_NODE,
    VOLUME,
    Claim,
    Volume,
    parse_claim,
    parse_volume,
)
from moorage_builtin.volumes.storage import Storage
from moorage_builtin.volumes.supply import Choice, admits

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
# Claims and volumes wake a waiting pod at once. This is for noticing that it or its node is gone.
_RECHECK_SECONDS = 2


class HandoverError(Exception):
    """The claims will not be bound as they were planned."""


class Handover:
    """The PreBind work of every pod with unbound claims. One for each process."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._storage = handle.shared(Storage)
        self._waiting: dict[str, dict[asyncio.Event, None]] = {}
        self._storage.claims.subscribe(self._claim_changed)
        self._storage.volumes.subscribe(self._volume_changed)

    async def bind(
        self, pod: Pod, node_name: str, choices: Sequence[Choice], timeout: float
    ) -> None:
        """Return once every claim is bound. Raises HandoverError or ApiError."""
        for claim, volume in choices:
            if volume:
                await self._point_at_claim(volume, claim)
            else:
                await self._select_node(claim, node_name)
        changed = asyncio.Event()
        claim_keys = {claim.key for claim, _ in choices}
        for key in claim_keys:
            self._waiting.setdefault(key, {})[changed] = None
        try:
            deadline = self._handle.now() + timeout
            while unbound := self._unbound(pod, node_name, choices):
                if (left := deadline - self._handle.now()) <= 0:
                    raise HandoverError(
                        f'context deadline exceeded: PVC "{unbound[0].name}" '
                        f"was not bound within {timeout} seconds"
                    )
                changed.clear()
                with contextlib.suppress(TimeoutError):
                    await self._handle.wait_for(changed.wait(), min(left, _RECHECK_SECONDS))
        finally:
            for key in claim_keys:
                del self._waiting[key][changed]
                if not self._waiting[key]:
                    del self._waiting[key]

    async def _point_at_claim(self, volume: Volume, claim: Claim) -> None:
        if volume.claim_uid == claim.uid:
            return
        reference = {"apiVersion": CLAIM.api_version, "kind": CLAIM.name, "uid": claim.uid}
        reference |= {"namespace": claim.namespace, "name": claim.name}
        metadata: Obj = {"resourceVersion": volume.version}
        if not volume.claim_key:
            metadata["annotations"] = {_BOUND_BY_CONTROLLER: "yes"}
        patch = {"metadata": metadata, "spec": {"claimRef": reference}}
        await self._write(
            VOLUME, volume.name, "", patch, lambda now: parse_volume(now).is_reserved_for(claim)
        )

    async def _select_node(self, claim: Claim, node_name: str) -> None:
        if claim.selected_node == node_name:
            return
        metadata = {"resourceVersion": claim.version, "annotations": {SELECTED_NODE: node_name}}
        await self._write(
            CLAIM,
            claim.name,
            claim.namespace,
            {"metadata": metadata},
            lambda now: parse_claim(now).selected_node == node_name,
        )

    async def _write(
        self, kind: Kind, name: str, namespace: str, patch: Obj, is_done: Callable[[Obj], bool]
    ) -> None:
        api = self._handle.api
        try:
            await api.patch(kind, name, namespace, patch=patch)
        except ApiError as error:
            # Never written again: the plan was for that version. But another pod with the same
            # claim may have made the same write.
            if error.status != 409 or not is_done(await api.get(kind, name, namespace)):
                raise

    def _unbound(self, pod: Pod, node_name: str, choices: Sequence[Choice]) -> list[Claim]:
        if pod.uid not in self._handle.pods:
            raise HandoverError("pod does not exist any more")
        return [choice.claim for choice in choices if not self._is_bound(choice, node_name)]

    def _is_bound(self, choice: Choice, node_name: str) -> bool:
        node, claim = self._handle.node(node_name), self._storage.claims.get(choice.claim.key)
        if node is None:
            raise HandoverError(f'node "{node_name}" does not exist any more')
        if claim is None or claim.uid != choice.claim.uid:
            raise HandoverError(f'PVC "{choice.claim.name}" was deleted')
        if not claim.bound:
            self._check_still_wanted(choice, claim, node_name)
            return False
        volume = self._storage.volumes.get(claim.volume_name)
        if volume and not admits(self._storage.affinity_on(volume, node_name), node.labels):
            raise HandoverError(
                f'pv "{volume.name}" node affinity doesn\'t match node "{node_name}"'
            )
        return volume is not None

    def _check_still_wanted(self, choice: Choice, claim: Claim, node_name: str) -> None:
        # While the watch shows the version that was planned on, it has yet to show our write.
        if choice.volume is None:
            if claim.version != choice.claim.version and claim.selected_node != node_name:
                raise HandoverError(f'provisioning failed for PVC "{claim.name}"')
            return
        volume = self._storage.volumes.get(choice.volume.name)
        if volume is None:
            raise HandoverError(f'pv "{choice.volume.name}" was deleted')
        if volume.version != choice.volume.version and not volume.is_reserved_for(claim):
            raise HandoverError(f'ClaimRef got reset for pv "{volume.name}"')

    def _claim_changed(self, *versions: Claim | None) -> None:
        self._wake([claim.key for claim in versions if claim])

    def _volume_changed(self, *versions: Volume | None) -> None:
        self._wake([volume.claim_key for volume in versions if volume])

    def _wake(self, claim_keys: list[str]) -> None:
        for key in claim_keys:
            for changed in self._waiting.get(key, ()):
                changed.set()
