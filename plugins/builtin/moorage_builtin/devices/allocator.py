"""Allocating a pod's claims from the devices that one node can reach."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from moorage import NodeInfo, Obj, Status
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.objects import Claim, Device, DeviceId, Option, Slice
from moorage_builtin.devices.search import (
    MAX_DEVICES_PER_CLAIM,
    AllocationError,
    Budget,
    Candidate,
    Need,
    Pick,
    Search,
    Way,
)

CANNOT_ALLOCATE = Status.unresolvable("cannot allocate all claims")
_EXPRESSIONS_KEPT_PER_SLICE = 64


class Pool(NamedTuple):
    """The newest generation of one pool, as far as a node sees it."""

    name: str
    slices: list[Slice]
    duplicate: str

    @property
    def is_complete(self) -> bool:
        return len(self.slices) == self.slices[0].slice_count


class Allocator:
    """Allocates some claims together. It is good until the cluster next changes."""

    def __init__(
        self,
        claims: Sequence[Claim],
        inventory: Inventory,
        taken: Container[DeviceId],
        timeout: float,
    ) -> None:
        self._claims = claims
        self._inventory = inventory
        self._taken = taken
        # Apart, so that one node's hard search leaves time to evaluate the next node's selectors.
        self._search_time, self._selector_time = Budget(timeout), Budget(timeout)

    def pick(self, slices: Sequence[Slice]) -> list[Pick] | Status:
        """Devices from these slices, or a rejection. Raises AllocationError or TimeoutError."""
        pools = _pools(slices)
        unsupported: set[str] = set()
        needs = [need for claim in self._claims for need in self._needs(claim, pools, unsupported)]
        taken, narrowed = self._taken, [_as_upstream_reads(need) for need in needs]
        if narrowed == needs or Search(narrowed, taken, self._search_time).run() is not None:
            picks = Search(needs, taken, self._search_time).run()
            if picks is not None:
                return picks
        reasons = [f"device(s) use the unsupported alpha field {f}" for f in sorted(unsupported)]
        return Status.unresolvable(*CANNOT_ALLOCATE.reasons, *reasons)

    def allocate(self, node: NodeInfo) -> dict[str, Obj] | Status:
        """By claim key, the `status.allocation` to write."""
        picks = self.pick(self._inventory.slices_for(node))
        if isinstance(picks, Status):
            return picks
        return {
            claim.key: self._allocation(claim, [pick for pick in picks if pick.claim == claim.key])
            for claim in self._claims
        }

    def _needs(self, claim: Claim, pools: list[Pool], unsupported: set[str]) -> list[Need]:
        needs = [
            Need(claim.key, [self._way(claim, option, pools, unsupported) for option in options])
            for options in claim.demand.requests
        ]
        least = sum(min(way.size for way in need.ways) for need in needs)
        if least > MAX_DEVICES_PER_CLAIM:
            raise AllocationError(
                f"claim {claim.key}: number of requested devices {least} "
                f"exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
            )
        return needs

    def _way(self, claim: Claim, option: Option, pools: list[Pool], unsupported: set[str]) -> Way:
        wants_all = option.amount is None
        candidates = []
        for pool in pools:
            if wants_all and (pool.duplicate or not pool.is_complete):
                raise AllocationError(
                    f"claim {claim.key}, request {option.name.rpartition('/')[2]}: asks for all "
                    f"devices, but resource pool {pool.name} is currently "
                    + ("invalid" if pool.is_complete else "being updated")
                )
            for candidate in self._selected(claim, option, pool):
                if wants_all and candidate.fault:
                    raise AllocationError(candidate.fault)
                if candidate.device.unsupported:
                    unsupported.add(candidate.device.unsupported)
                if wants_all or not candidate.device.unsupported:
                    candidates.append(candidate)
        attributes = {
            number: constraint.attribute
            for number, constraint in enumerate(claim.demand.constraints)
            if option.is_among(constraint.requests)
        }
        return Way(option, candidates, attributes)

    def _selected(self, claim: Claim, option: Option, pool: Pool) -> Iterable[Candidate]:
        owners = (
            (f"class {option.class_name}", self._inventory.classes[option.class_name].selectors),
            (f"claim {claim.key}", option.selectors),
        )
        selectors = [
            (owner, *one) for owner, expressions in owners for one in enumerate(expressions)
        ]
        invalid = pool.duplicate and (
            f"pool {pool.slices[0].pool[1]} is invalid: duplicate device name {pool.duplicate}"
        )
        for source in pool.slices:
            for at, device in enumerate(source.devices):
                for owner, number, expression in selectors:
                    verdict = self._verdict(expression, source, at)
                    if verdict is not True:
                        if verdict:
                            yield Candidate(
                                device, source, f"{owner}: selector #{number}: {verdict}"
                            )
                        break
                else:
                    yield Candidate(device, source, invalid)

    def _verdict(self, expression: str, source: Slice, at: int) -> bool | str:
        verdicts = source.verdicts.get(expression)
        if verdicts is None:
            if len(source.verdicts) >= _EXPRESSIONS_KEPT_PER_SLICE:
                source.verdicts.clear()
            verdicts = source.verdicts[expression] = [None] * len(source.devices)
        verdict = verdicts[at]
        if verdict is None:
            evaluate = _evaluator()
            with self._selector_time:
                self._selector_time.check()
                verdict = verdicts[at] = evaluate(expression, source.devices[at])
        return verdict

    def _allocation(self, claim: Claim, picks: list[Pick]) -> Obj:
        results = []
        for _, option, candidate in picks:
            driver, pool, name = candidate.device.id
            result: Obj = {"request": option.name, "driver": driver, "pool": pool, "device": name}
            results.append(result | {"adminAccess": True} if option.admin_access else result)
        chosen = list(dict.fromkeys(pick.option for pick in picks))
        requests_by_class: dict[str, list[str]] = {}
        for option in chosen:
            requests_by_class.setdefault(option.class_name, []).append(option.name)
        config: list[Obj] = [
            {"source": "FromClass", "requests": requests, **entry}
            for class_name, requests in requests_by_class.items()
            for entry in self._inventory.classes[class_name].config
        ]
        for entry in ((claim.raw.get("spec") or {}).get("devices") or {}).get("config") or ():
            names = entry.get("requests")
            if not names or any(option.is_among(names) for option in chosen):
                config.append({"source": "FromClaim", **entry})
        allocation: Obj = {"devices": {"results": results} | ({"config": config} if config else {})}
        if term := _node_term([pick.candidate.source for pick in picks]):
            allocation["nodeSelector"] = {"nodeSelectorTerms": [term]}
        return allocation


@cache
def _evaluator() -> Callable[[str, Device], bool | str]:
    from moorage_builtin.devices.cel_selectors import evaluate

    return evaluate


def _as_upstream_reads(need: Need) -> Need:
    """The request as kube-scheduler 1.34 judges it when a fallback subrequest is for All.

    After that subrequest's first device it loses its place, and carries on from the second device
    of the first subrequest. A node must pass this reading too, so that both schedulers turn the
    same nodes away. The devices themselves always come from the request as it is written.
    """
    first = need.ways[0]
    if all(way.option.amount is not None for way in need.ways[1:]):
        return need
    others = first.candidates[1:] if first.option.amount is None else first.candidates
    rest = _exactly(first.size - 1, others, first) if first.size != 1 else None
    fallbacks = [
        way if way.option.amount else _exactly(1, way.candidates[:1], way)._replace(then=rest)
        for way in need.ways[1:]
    ]
    return need._replace(ways=[first, *fallbacks])


def _exactly(amount: int, candidates: list[Candidate], way: Way) -> Way:
    return way._replace(option=way.option._replace(amount=amount), candidates=candidates)


def _pools(slices: Sequence[Slice]) -> list[Pool]:
    newest: dict[tuple[str, str], list[Slice]] = {}
    for one in slices:
        known = newest.get(one.pool)
        if known is None or known[0].generation < one.generation:
            newest[one.pool] = [one]
        elif known[0].generation == one.generation:
            known.append(one)
    return [Pool("/".join(key), members, _duplicate(members)) for key, members in newest.items()]


def _duplicate(slices: list[Slice]) -> str:
    names = [device.id.name for one in slices for device in one.devices]
    return "" if len(set(names)) == len(names) else Counter(names).most_common(1)[0][0]


def _node_term(slices: list[Slice]) -> Obj:
    """The node selector term for the nodes that reach all of these slices; empty for any node."""
    term: Obj = {}
    for one in slices:
        if one.node_name:
            name = {"key": "metadata.name", "operator": "In", "values": [one.node_name]}
            return {"matchFields": [name]}
        for only_term in (one.selector or {}).get("nodeSelectorTerms") or ():
            for field, requirements in only_term.items():
                known = term.setdefault(field, [])
                known += [requirement for requirement in requirements if requirement not in known]
    return term
