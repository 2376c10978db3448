"""DynamicResources: allocate the devices that a pod's claims and extended resources ask for."""

from collections.abc import Mapping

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
from moorage_builtin.devices.allocator import UNSUPPORTED, Allocator
from moorage_builtin.devices.attempt import NOT_AVAILABLE, TIMED_OUT, Attempt
from moorage_builtin.devices.conditions import Conditions
from moorage_builtin.devices.extended import ExtendedResources
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import API, Claim, uses_of
from moorage_builtin.devices.references import claims_of, read_references
from moorage_builtin.devices.stock import Stock
from moorage_builtin.devices.writer import ClaimChangedError, Writer
from moorage_builtin.left_to_devices import LEFT_TO_DEVICES

NOT_SERVED = Status.unresolvable(f"pod has resourceClaims, but the cluster does not serve {API}")
IN_USE = Status.unresolvable("resourceclaim in use")
ROLLING_BACK = Status.pending("waiting for the last attempt's resource claims to be unreserved")
LEFT_OVER = Status.unresolvable("an earlier attempt's claim for extended resources is in the way")
_SKIP, _NOTHING_TO_DO = Status.skip(), Status.unschedulable()
_NO_NODE = NodeSelector.parse({})
_MAX_CONSUMERS = 256


class DynamicResourcesArgs(Args):
    filter_timeout: str = "10s"
    binding_timeout: str = "10m"

    def __post_init__(self) -> None:
        if _seconds("filterTimeout", self.filter_timeout) < 0:
            raise ValueError("filterTimeout must be zero or positive; 0s means no limit")
        if _seconds("bindingTimeout", self.binding_timeout) < 1:
            raise ValueError("bindingTimeout must be at least 1s")


def _seconds(name: str, duration: str) -> float:
    try:
        return parse_duration(duration)
    except ValueError as problem:
        raise ValueError(f"{name}: {problem}") from None


class DynamicResources(Plugin):
    """Place a pod where its claims are allocated or can be, and allocate them."""

    args: DynamicResourcesArgs

    def __init__(self) -> None:
        self._inventory = self.handle.shared(Inventory)
        self._extended = self.handle.shared(ExtendedResources)
        self._writer = self.handle.shared(Writer)
        self._conditions = Conditions(self.handle, parse_duration(self.args.binding_timeout))
        self._timeout = parse_duration(self.args.filter_timeout)
        self._timeouts = 0
        self._inventory.subscribe(self.handle.invalidate)

    @hookimpl
    def pre_enqueue(self, pod: Pod) -> Status | None:
        # Without the API the pod goes on to PreFilter, whose verdict is written on it.
        if not pod.derived(read_references) or pod.placeholder or not self._inventory.claims.served:
            return None
        claims = claims_of(pod, self._inventory)
        return claims if isinstance(claims, Status) else None

    @hookimpl
    def pre_filter(self, state: CycleState, pod: Pod) -> Status | None:
        if not self._wants_devices(pod):
            return _SKIP
        attempt = self._attempt(state, pod)
        if isinstance(attempt, Status):
            return attempt
        state[LEFT_TO_DEVICES] = frozenset(attempt.extended)
        return None

    @hookimpl
    def signature(self, state: CycleState, pod: Pod) -> Signature:
        attempt = self._attempt(state, pod)
        if isinstance(attempt, Status):
            return Signature(attempt, reads_pods=False)
        # Counting timeouts keeps one from being remembered as a node's answer.
        key = attempt.question(), self._timeouts, attempt.stock.changes()
        return Signature(key, reads_pods=state.what_if is not None, alike=attempt.alike)

    @hookimpl
    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        attempt = self._attempt(state, pod)
        picks = attempt if isinstance(attempt, Status) else attempt.picks(node)
        self._timeouts += picks is TIMED_OUT
        return picks if isinstance(picks, Status) else None

    @hookimpl
    def post_filter(self, state: CycleState, pod: Pod, rejections: Mapping[str, Status]) -> Status:
        """Free one claim that only this pod uses and that kept it off a node."""
        attempt = state.get(self)
        if attempt == LEFT_OVER and (claim := self._inventory.made_for(pod.uid)):
            self._writer.note_stranded(pod, claim)
            return Status.unschedulable(f"deleting ResourceClaim {claim.key}")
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
    def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if pod.placeholder or not (self in state or self._wants_devices(pod)):
            return None
        # Judged afresh, since the cluster may have moved while an extender was asked.
        attempt = self._begin(pod, None)
        if isinstance(attempt, Status):
            return attempt
        if not state.get(LEFT_TO_DEVICES, frozenset()) <= attempt.extended.keys():
            return Status.unresolvable("the device class of an extended resource is gone")
        allocations = attempt.allocate(self.handle.node(node_name))
        if isinstance(allocations, Status):
            return allocations
        for claim, allocation in allocations:
            self._inventory.assume(claim, allocation, pod.uid)
        return None

    @hookimpl
    def try_reserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        if pod.placeholder or not self._wants_devices(pod):
            return
        attempt = self._begin(pod, state.what_if)
        if isinstance(attempt, Attempt):
            allocations = attempt.allocate(self.handle.node(node_name))
            for claim, allocation in () if isinstance(allocations, Status) else allocations:
                attempt.stock.plan(claim, allocation, pod, node_name)

    @hookimpl
    async def pre_bind(self, pod: Pod) -> Status | None:
        if not self._inventory.assumed_for(pod.uid):
            return None
        try:
            written = await self._writer.reserve(pod)
        except ClaimChangedError as problem:
            return Status.error(str(problem))
        except ApiError as problem:
            return Status.error(f"updating a ResourceClaim: {problem}")
        return await self._conditions.wait(written)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        pools = self._inventory.pools
        return [
            Trigger(Source.NODE, Change.ADD | Change.LABELS | Change.ALLOCATABLE),
            Trigger(Source.OWN_POD, Change.CLAIMS),
            Trigger(Source.PLACED_POD, Change.DELETE, self._may_have_assumed_devices),
            Trigger(self._inventory.claims, Change.ANY, _is_own_or_freed_devices),
            Trigger(pools.classes),
            Trigger(pools.slices),
            *(Trigger(rules, Change.UPDATE | Change.DELETE) for rules in pools.rules),
        ]

    def _wants_devices(self, pod: Pod) -> bool:
        return bool(pod.derived(read_references) or self._extended.wanted_by(pod))

    def _attempt(self, state: CycleState, pod: Pod) -> Attempt | Status:
        attempt: Attempt | Status | None = state.get(self)
        if attempt is None:
            attempt = state[self] = self._begin(pod, state.what_if)
        return attempt

    def _begin(self, pod: Pod, what_if: WhatIf | None) -> Attempt | Status:
        inventory = self._inventory
        if pod.derived(read_references) and not inventory.claims.served:
            return NOT_SERVED
        claims, extended = claims_of(pod, inventory), self._extended.wanted_by(pod)
        if isinstance(claims, Status):
            return claims
        if (claims or extended) and self._writer.is_rolling_back(pod):
            return ROLLING_BACK
        if inventory.made_for(pod.uid) and not pod.node_name:
            return LEFT_OVER
        stock = Stock(self.handle, inventory, what_if)
        unallocated, reach = [], []
        for claim in claims:
            if stock.consumers(claim) >= _MAX_CONSUMERS and pod.uid not in claim.consumer_uids:
                return IN_USE
            if (allocation := stock.allocation(claim)) is None:
                unallocated.append(claim)
                problem = claim.unsupported or self._missing_class(claim)
            else:
                nodes = NodeSelector.parse(allocation.get("nodeSelector"))
                # If no node can use it, PostFilter frees it for other devices.
                reach.append((claim, _NO_NODE if self._conditions.failure(claim) else nodes))
                problem = self._unsupported_device(allocation)
            if problem:
                return Status.unresolvable(problem)
        allocator = Allocator(inventory.pools, stock, self._timeout)
        return Attempt(pod, unallocated, reach, extended, inventory, stock, allocator)

    def _missing_class(self, claim: Claim) -> str:
        classes = self._inventory.pools.classes
        for options in claim.demand.requests:
            for option in options:
                if option.class_name not in classes:
                    flaw = classes.malformed.get(option.class_name)
                    problem = f"is malformed: {flaw}" if flaw else "does not exist"
                    return f"request {option.name}: device class {option.class_name} {problem}"
        return ""

    def _unsupported_device(self, allocation: Obj) -> str:
        """Another scheduler may have allocated one that, say, takes a node's CPUs."""
        fields = (self._inventory.pools.unsupported(use.device) for use in uses_of(allocation))
        return min((UNSUPPORTED.format(field) for field in fields if field), default="")

    def _may_have_assumed_devices(self, _: Pod, gone: Pod, __: None) -> bool:
        """A hint for rollbacks: assumed devices come free with no change to a claim."""
        claims = (self._inventory.claim(one.key) for one in gone.derived(read_references))
        if self._extended.wanted_by(gone) and not self._inventory.made_for(gone.uid):
            return True
        return any(claim is None or claim.allocation is None for claim in claims)


def _is_own_or_freed_devices(pod: Pod, old: Claim | None, new: Claim | None) -> bool:
    if old and uses_of(old.allocation) - uses_of(new.allocation if new else None):
        return True
    if new is None:
        return old is not None and old.owner_uid == pod.uid
    return any(one.key == new.key for one in pod.derived(read_references))
