"""VolumeBinding: place a pod where its claims are bound, or can be."""

from typing import Any, NamedTuple

import numpy as np

from moorage import (
    ApiError,
    Args,
    Change,
    CycleState,
    Mask,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    WhatIf,
    hookimpl,
)
from moorage_builtin.size_limits import UNBOUND_CLAIMS
from moorage_builtin.volumes.handover import Handover, HandoverError
from moorage_builtin.volumes.matching import Matcher, Outcome
from moorage_builtin.volumes.mounts import read_mounts
from moorage_builtin.volumes.objects import Capacity, Claim, CsiNode, Volume
from moorage_builtin.volumes.storage import UnusableError, check_owner, is_own_claim
from moorage_builtin.volumes.supply import Choice, Supply, admits

OUT_OF_REACH = Status.unresolvable("node(s) didn't match PersistentVolume's node affinity")
NO_VOLUME = Status.unresolvable("node(s) didn't find available persistent volumes to bind")
NO_SPACE = Status.unresolvable("node(s) did not have enough free storage")
VOLUME_MISSING = Status.unresolvable(
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
)
_FAILURES = {Outcome.NO_VOLUME: NO_VOLUME, Outcome.NO_SPACE: NO_SPACE}
_SKIP = Status.skip()


class VolumeBindingArgs(Args):
    bind_timeout_seconds: int = 600
    shape: list[Any] | None = None

    def __post_init__(self) -> None:
        if self.bind_timeout_seconds < 0:
            raise ValueError(
                "bindTimeoutSeconds should not be a negative value; 0 means not to wait"
            )
        if self.shape is not None:
            raise ValueError(
                "shape belongs to StorageCapacityScoring, which moorage does not have; remove it"
            )


class Claims(NamedTuple):
    """A pod's claims: those with a volume, and those that wait for the pod's node."""

    bound: list[Claim]
    unbound: list[Claim]


class VolumeBinding(Plugin):
    """Filter by volumes' node affinity, and bind or provision WaitForFirstConsumer claims."""

    args: VolumeBindingArgs
    also_listed_at = ("preScore", "score")

    def __init__(self) -> None:
        self._supply = self.handle.shared(Supply)
        self._handover = self.handle.shared(Handover)
        self._storage = self._supply.storage

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.derived(read_mounts).claims:
            return _SKIP
        claims = self._claims(pod, state.what_if)
        return claims if isinstance(claims, Status) else None

    @hookimpl
    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections | Status:
        claims = self._claims(pod, state.what_if)
        if isinstance(claims, Status):
            return claims
        reachable, complete = np.ones(len(nodes), bool), True
        for claim in claims.bound:
            volume = self._storage.volumes.get(claim.volume_name)
            if volume is None:
                complete = False
                break
            reachable &= self._reach(volume, nodes)
        rejections = Rejections.where(~reachable, OUT_OF_REACH)
        if claims.unbound:
            outcomes = Matcher(claims.unbound, self._supply, state.what_if).outcomes(nodes)
            for failure, status in _FAILURES.items():
                rejections.also(outcomes == failure, status)
        return rejections if complete else rejections.also(reachable, VOLUME_MISSING)

    @hookimpl
    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        choices = self._choose(pod, node_name, None)
        if isinstance(choices, Status):
            return choices
        if choices:
            self._supply.promise(pod.uid, node_name, choices)
            state[self] = choices
        return None

    @hookimpl
    def try_reserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        choices = self._choose(pod, node_name, state.what_if)
        if state.what_if and not isinstance(choices, Status):
            self._supply.plan(state.what_if, pod, node_name, choices)

    @hookimpl
    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if self not in state:
            return None
        try:
            await self._handover.bind(pod, node_name, state[self], self.args.bind_timeout_seconds)
        except (ApiError, HandoverError) as problem:
            return Status.error(f"binding volumes: {problem}")
        return None

    @hookimpl
    def triggers(self) -> list[Trigger]:
        storage, appears = self._storage, Change.ADD | Change.UPDATE
        return [
            Trigger(Source.NODE, Change.ADD | Change.LABELS),
            Trigger(Source.PLACED_POD, Change.DELETE, self._may_have_broken_a_promise),
            Trigger(storage.classes, appears, storage.involves_class),
            Trigger(storage.claims, appears, is_own_claim),
            Trigger(storage.volumes, appears, storage.involves_volume),
            Trigger(storage.csi_nodes, appears, _migration_changed),
            Trigger(self._supply.capacities, appears, self._involves_capacity),
            Trigger(self._supply.drivers, Change.UPDATE | Change.DELETE),
        ]

    def _choose(self, pod: Pod, node_name: str, what_if: WhatIf | None) -> list[Choice] | Status:
        if not pod.derived(read_mounts).claims or pod.placeholder:
            return []
        claims, node = self._claims(pod, what_if), self.handle.node(node_name)
        if isinstance(claims, Status):
            return claims
        if not (claims.unbound and node):
            return []
        choices = Matcher(claims.unbound, self._supply, what_if).choices(node)
        return _FAILURES[choices] if isinstance(choices, Outcome) else choices

    def _claims(self, pod: Pod, what_if: WhatIf | None) -> Claims | Status:
        keys = pod.derived(read_mounts).claims
        try:
            claims = [self._usable_claim(pod, key, what_if) for key in keys]
        except UnusableError as problem:
            return Status.unresolvable(str(problem))
        unbound = [claim for claim in claims if not claim.bound]
        for claim in unbound:
            storage_class = self._storage.classes.get(claim.class_name)
            if claim.volume_name or not (storage_class and storage_class.waits_for_consumer):
                return Status.unresolvable("pod has unbound immediate PersistentVolumeClaims")
        if refusal := UNBOUND_CLAIMS.refusal(len({claim.request for claim in unbound})):
            return refusal
        return Claims([claim for claim in claims if claim.bound], unbound)

    def _usable_claim(self, pod: Pod, key: str, what_if: WhatIf | None) -> Claim:
        if key not in self._storage.claims and key in pod.derived(read_mounts).generated:
            raise UnusableError(
                "waiting for ephemeral volume controller to create the persistentvolumeclaim "
                f'"{key.partition("/")[2]}"'
            )
        claim = self._storage.claim(key, what_if)
        if claim.lost:
            raise UnusableError(
                f'persistentvolumeclaim "{claim.name}" bound to non-existent '
                f'persistentvolume "{claim.volume_name}"'
            )
        if claim.terminating:
            raise UnusableError(f'persistentvolumeclaim "{claim.name}" is being deleted')
        check_owner(pod, claim)
        return claim

    def _reach(self, volume: Volume, nodes: Nodes) -> Mask:
        reach = nodes.matching(volume.affinity)
        if volume.csi_affinity != volume.affinity:
            in_doubt, affinity_on = (
                reach != nodes.matching(volume.csi_affinity),
                self._storage.affinity_on,
            )
            reach[in_doubt] = [
                admits(affinity_on(volume, n.name), n.labels) for n in nodes.take(in_doubt)
            ]
        return reach

    def _may_have_broken_a_promise(self, _: Pod, gone: Pod, __: None) -> bool:
        return any(not claim.bound for claim in self._storage.claims_of(gone))

    def _involves_capacity(self, pod: Pod, _: Capacity | None, new: Capacity) -> bool:
        return self._storage.awaits_class(pod, new.class_name)


def _migration_changed(_: Pod, old: CsiNode | None, new: CsiNode) -> bool:
    return new.migrated_plugins != (old.migrated_plugins if old else ())
