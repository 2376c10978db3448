"""DynamicResources: allocate the devices that a pod's ResourceClaims ask for."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from moorage import (
    ApiError,
    Args,
    Change,
    CycleState,
    NodeInfo,
    NodeSelector,
    Obj,
    Plugin,
    Pod,
    Signature,
    Source,
    Status,
    Trigger,
    WhatIf,
    hookimpl,
    parse_duration,
)
from moorage_builtin.devices.allocator import Allocator
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import API, Claim, devices_taken
from moorage_builtin.devices.references import claims_of, read_references
from moorage_builtin.devices.search import AllocationError
from moorage_builtin.devices.stock import Stock
from moorage_builtin.devices.writer import ClaimChangedError, Writer

NOT_AVAILABLE = Status.unresolvable("resourceclaim not available on the node")
TIMED_OUT = Status.unresolvable("timed out trying to allocate devices")
NOT_SERVED = Status.unresolvable(f"pod has resourceClaims, but the cluster does not serve {API}")
IN_USE = Status.unresolvable("resourceclaim in use")
ROLLING_BACK = Status.pending("waiting for the last attempt's resource claims to be unreserved")
_SKIP, _NOTHING_TO_DO = Status.skip(), Status.unschedulable()
_MAX_CONSUMERS = 256


class DynamicResourcesArgs(Args):
    filter_timeout: str = "10s"

    def __post_init__(self) -> None:
        try:
            seconds = parse_duration(self.filter_timeout)
        except ValueError as problem:
            raise ValueError(f"filterTimeout: {problem}") from None
        if seconds < 0:
            raise ValueError("filterTimeout must be zero or positive; 0s means no limit")


@dataclass(slots=True)
class Attempt:
    """One pod's claims. `reach` has, for those that are allocated, the nodes that can use them."""

    unallocated: list[Claim]
    reach: list[tuple[Claim, NodeSelector]]
    stock: Stock
    allocator: Allocator
    verdicts: dict[Hashable, Status | None] = field(default_factory=dict)

    def clone(self) -> Attempt:
        # Nothing here depends on which pods a view has.
        return self


class DynamicResources(Plugin):
    """Place a pod where its claims are allocated or can be, and allocate them."""

    args: DynamicResourcesArgs

    def __init__(self) -> None:
        self._inventory = self.handle.shared(Inventory)
        self._writer = self.handle.shared(Writer)
        self._timeout = parse_duration(self.args.filter_timeout)
        self._timeouts = 0
        self._inventory.subscribe(self.handle.invalidate)
        self._inventory.classes.subscribe(lambda *_: self.handle.invalidate())

    @hookimpl
    def pre_enqueue(self, pod: Pod) -> Status | None:
        # Without the API the pod goes on to PreFilter, whose verdict is written on it.
        if not pod.derived(read_references) or pod.placeholder or not self._inventory.claims.served:
            return None
        claims = claims_of(pod, self._inventory)
        return claims if isinstance(claims, Status) else None

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not pod.derived(read_references):
            return _SKIP
        attempt = self._attempt(state, pod)
        return attempt if isinstance(attempt, Status) else None

    @hookimpl
    def signature(self, state: CycleState, pod: Pod) -> Signature:
        attempt = self._attempt(state, pod)
        if isinstance(attempt, Status):
            return Signature(attempt, reads_pods=False)
        demands = tuple(claim.demand for claim in attempt.unallocated)
        reach = tuple(selector for _, selector in attempt.reach)
        # Counting timeouts keeps one from being remembered as a node's answer.
        key = demands, reach, self._timeouts, attempt.stock.changes()
        return Signature(key, reads_pods=state.what_if is not None)

    @hookimpl
    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        attempt = self._attempt(state, pod)
        if isinstance(attempt, Status):
            return attempt
        if attempt.unallocated and (verdict := self._search(attempt, node)):
            return verdict
        return None if all(reach.matches(node) for _, reach in attempt.reach) else NOT_AVAILABLE

    @hookimpl
    def post_filter(self, state: CycleState, pod: Pod, rejections: Mapping[str, Status]) -> Status:
        """Free one claim that only this pod uses and that kept it off a node."""
        attempt = state.get(self)
        if not isinstance(attempt, Attempt) or pod.placeholder:
            return _NOTHING_TO_DO
        for claim, reach in attempt.reach:
            is_own = claim.allocation is not None and self._writer.is_only_user(pod, claim)
            if is_own and any(
                status == NOT_AVAILABLE
                and (node := self.handle.node(name))
                and not reach.matches(node)
                for name, status in rejections.items()
            ):
                self._writer.note_stranded(pod, claim)
                return Status.unschedulable(f"deallocating ResourceClaim {claim.key}")
        return _NOTHING_TO_DO

    @hookimpl
    def attempt_failed(self, pod: Pod) -> None:
        self._writer.free_stranded(pod)

    @hookimpl
    def reserve(self, pod: Pod, node_name: str) -> Status | None:
        if not pod.derived(read_references) or pod.placeholder:
            return None
        # Judged afresh, since the cluster may have moved while an extender was asked.
        allocations = self._allocate(self._begin(pod, None), node_name)
        if isinstance(allocations, Status):
            return allocations
        for claim, allocation in allocations:
            self._inventory.assume(claim, allocation, pod.uid)
        return None

    @hookimpl
    def try_reserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        if not pod.derived(read_references) or pod.placeholder:
            return
        attempt = self._begin(pod, state.what_if)
        allocations = self._allocate(attempt, node_name)
        if isinstance(attempt, Attempt) and not isinstance(allocations, Status):
            for claim, allocation in allocations:
                attempt.stock.plan(claim, allocation, pod, node_name)

    @hookimpl
    async def pre_bind(self, pod: Pod) -> Status | None:
        if not self._inventory.assumed_for(pod.uid):
            return None
        try:
            await self._writer.reserve(pod)
        except ClaimChangedError as problem:
            return Status.error(str(problem))
        except ApiError as problem:
            return Status.error(f"updating a ResourceClaim: {problem}")
        return None

    @hookimpl
    def triggers(self) -> list[Trigger]:
        inventory = self._inventory
        return [
            Trigger(Source.NODE, Change.ADD | Change.LABELS | Change.ALLOCATABLE),
            Trigger(Source.OWN_POD, Change.CLAIMS),
            Trigger(Source.PLACED_POD, Change.DELETE, self._may_have_assumed_devices),
            Trigger(inventory.claims, Change.ANY, _is_own_or_freed_devices),
            Trigger(inventory.classes, Change.ADD | Change.UPDATE),
            Trigger(inventory.slices),
        ]

    def _attempt(self, state: CycleState, pod: Pod) -> Attempt | Status:
        attempt: Attempt | Status | None = state.get(self)
        if attempt is None:
            attempt = state[self] = self._begin(pod, state.what_if)
        return attempt

    def _begin(self, pod: Pod, what_if: WhatIf | None) -> Attempt | Status:
        inventory = self._inventory
        if pod.derived(read_references) and not inventory.claims.served:
            return NOT_SERVED
        claims = claims_of(pod, inventory)
        if isinstance(claims, Status):
            return claims
        if claims and self._writer.is_rolling_back(pod):
            return ROLLING_BACK
        stock = Stock(self.handle, inventory, what_if)
        unallocated, reach = [], []
        for claim in claims:
            if stock.consumers(claim) >= _MAX_CONSUMERS and pod.uid not in claim.consumer_uids:
                return IN_USE
            if (allocation := stock.allocation(claim)) is not None:
                reach.append((claim, NodeSelector.parse(allocation.get("nodeSelector"))))
            elif problem := claim.unsupported or self._missing_class(claim):
                return Status.unresolvable(problem)
            else:
                unallocated.append(claim)
        allocator = Allocator(unallocated, inventory, stock, self._timeout)
        return Attempt(unallocated, reach, stock, allocator)

    def _allocate(
        self, attempt: Attempt | Status, node_name: str
    ) -> list[tuple[Claim, Obj]] | Status:
        """Each of the pod's claims, with the allocation that it has or would get on the node."""
        if isinstance(attempt, Status):
            return attempt
        node = self.handle.node(node_name)
        if node is None or not all(reach.matches(node) for _, reach in attempt.reach):
            return NOT_AVAILABLE
        try:
            new = attempt.allocator.allocate(node)
        except AllocationError as problem:
            return Status.error(str(problem))
        except TimeoutError:
            return TIMED_OUT
        if isinstance(new, Status):
            return new
        return [
            (claim, new.get(claim.key) or attempt.stock.allocation(claim) or {})
            for claim in [*attempt.unallocated, *(claim for claim, _ in attempt.reach)]
        ]

    def _missing_class(self, claim: Claim) -> str:
        classes = self._inventory.classes
        for options in claim.demand.requests:
            for option in options:
                if option.class_name not in classes:
                    flaw = classes.malformed.get(option.class_name)
                    problem = f"is malformed: {flaw}" if flaw else "does not exist"
                    return f"request {option.name}: device class {option.class_name} {problem}"
        return ""

    def _search(self, attempt: Attempt, node: NodeInfo) -> Status | None:
        """Whether the unallocated claims fit. Nodes that reach the same slices share one search."""
        slices = self._inventory.slices_for(node)
        key = (self._inventory.revision, *(one.name for one in slices))
        if key not in attempt.verdicts:
            try:
                picks = attempt.allocator.pick(slices)
            except AllocationError as problem:
                return Status.error(str(problem))
            except TimeoutError:
                self._timeouts += 1
                picks = TIMED_OUT
            attempt.verdicts[key] = picks if isinstance(picks, Status) else None
        return attempt.verdicts[key]

    def _may_have_assumed_devices(self, _: Pod, gone: Pod, __: None) -> bool:
        """A hint for rollbacks: assumed devices come free with no change to a claim."""
        claims = (self._inventory.claim(one.key) for one in gone.derived(read_references))
        return any(claim is None or claim.allocation is None for claim in claims)


def _is_own_or_freed_devices(pod: Pod, old: Claim | None, new: Claim | None) -> bool:
    if old and devices_taken(old.allocation) - devices_taken(new.allocation if new else None):
        return True
    return new is not None and any(one.key == new.key for one in pod.derived(read_references))
