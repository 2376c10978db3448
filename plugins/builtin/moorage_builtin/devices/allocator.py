"""Choosing devices for a pod's claims from those that one node can reach."""

from collections.abc import Iterator, Sequence

from moorage import Status
from moorage_builtin.devices.capacity import consumption
from moorage_builtin.devices.needs import Candidate, Need, Way, in_search_order
from moorage_builtin.devices.objects import Claim, Option
from moorage_builtin.devices.pools import Offer, Pools, evaluator
from moorage_builtin.devices.search import (
    MAX_DEVICES_PER_CLAIM,
    AllocationError,
    Budget,
    Pick,
    Search,
)
from moorage_builtin.devices.slices import Device
from moorage_builtin.devices.stock import Stock
from moorage_builtin.devices.supply import Supply

CANNOT_ALLOCATE = "cannot allocate all claims"
UNSUPPORTED = "device(s) have the unsupported field {}"
_EXPRESSIONS_KEPT_PER_OFFER = 64
_FEW_REQUESTS = 32


class Allocator:
    """One attempt's searches, which share its time."""

    def __init__(self, pools: Pools, stock: Stock, timeout: float) -> None:
        self._classes = pools.classes
        self._stock = stock
        # Apart, so that one node's hard search leaves time to evaluate the next node's selectors.
        self._search_time, self._selector_time = Budget(timeout), Budget(timeout)

    def pick(self, claims: Sequence[Claim], offers: Sequence[Offer]) -> list[Pick] | Status:
        """The devices, or a rejection. Raises AllocationError or TimeoutError."""
        requests = [options for claim in claims for options in claim.demand.requests]
        for pool in (offer.pool for offer in offers if offer.pool.flaw):
            for option in (one for options in requests for one in options if one.amount is None):
                return Status.unresolvable(
                    f"request {option.name}: asks for all devices, "
                    f"but resource pool {pool.name} is currently {pool.flaw}"
                )
        most = sum(max(o.amount or MAX_DEVICES_PER_CLAIM for o in options) for options in requests)
        supply, needs = Supply(self._stock.uses), []
        reasons: set[str] = set()
        for claim in claims:
            with self._selector_time:
                # Otherwise only a selector's evaluation looks at the clock.
                if len(requests) > _FEW_REQUESTS:
                    self._selector_time.check()
                own = [
                    Need(
                        claim.key,
                        [self._way(claim, o, offers, supply, most, reasons) for o in options],
                    )
                    for options in claim.demand.requests
                ]
            if (least := sum(min(way.size for way in n.ways) for n in own)) > MAX_DEVICES_PER_CLAIM:
                raise AllocationError(
                    f"claim {claim.key}: number of requested devices {least} "
                    f"exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
                )
            needs += own
        picks = Search(in_search_order(needs), supply, self._search_time).run()
        return Status.unresolvable(CANNOT_ALLOCATE, *sorted(reasons)) if picks is None else picks

    def _way(
        self,
        claim: Claim,
        option: Option,
        offers: Sequence[Offer],
        supply: Supply,
        most: int,
        reasons: set[str],
    ) -> Way:
        """`most` is how many devices the pod can end up with. Adds to `reasons` for a rejection."""
        constraints = {
            number: constraint
            for number, constraint in enumerate(claim.demand.constraints)
            if option.is_among(constraint.requests)
        }
        wants_all, candidates = option.amount is None, []
        for candidate in self._selected(claim, option, offers):
            device = candidate.device
            if wants_all and candidate.fault:
                raise AllocationError(candidate.fault)
            if candidate.pool.flaw:
                reasons.add(
                    f"resource pool {candidate.pool.name} is currently {candidate.pool.flaw}"
                )
                continue
            if device.unsupported:
                reasons.add(UNSUPPORTED.format(device.unsupported))
            if device.is_shared and not supply.has_room(candidate):
                continue
            if wants_all or not candidate.is_barred:
                candidates.append(candidate)
                # One of `most` such devices is always left, so later ones need no selector run.
                most -= not (wants_all or constraints or device.counters or device.is_shared)
                if not most:
                    break
        return Way(option, candidates, constraints)

    def _selected(
        self, claim: Claim, option: Option, offers: Sequence[Offer]
    ) -> Iterator[Candidate]:
        of_class = self._classes[option.class_name].selectors
        expressions = (*of_class, *option.selectors)
        for offer in offers:
            verdicts = [_verdicts(offer, expression) for expression in expressions]
            if verdicts and verdicts[0].count(False) == len(offer.devices):
                continue
            for at, device in enumerate(offer.devices):
                is_taken = not option.admin_access and self._stock.is_taken(device)
                if is_taken and option.amount:
                    continue
                for number, known in enumerate(verdicts):
                    if known[at] is None:
                        known[at] = self._evaluate(expressions[number], device)
                    if known[at] is True:
                        continue
                    if known[at]:
                        own = number - len(of_class)
                        owner = f"class {option.class_name}" if own < 0 else f"claim {claim.key}"
                        fault = f"{owner}: selector #{number if own < 0 else own}: {known[at]}"
                        yield Candidate(device, offer.pool, (), fault, False)
                    break
                else:
                    consumed = consumption(device.capacity.values(), option.capacity)
                    if consumed is not None:
                        barred = is_taken or bool(device.unsupported) or _repels(device, option)
                        share = consumed if device.is_shared else ()
                        yield Candidate(device, offer.pool, share, "", barred)

    def _evaluate(self, expression: str, device: Device) -> bool | str:
        self._selector_time.check()
        return evaluator()(expression, device)


def _verdicts(offer: Offer, expression: str) -> list[bool | str | None]:
    if expression not in offer.verdicts:
        if len(offer.verdicts) >= _EXPRESSIONS_KEPT_PER_OFFER:
            offer.verdicts.clear()
        offer.verdicts[expression] = [None] * len(offer.devices)
    return offer.verdicts[expression]


def _repels(device: Device, option: Option) -> bool:
    return not all(any(one.tolerates(t) for one in option.tolerations) for t in device.taints)
