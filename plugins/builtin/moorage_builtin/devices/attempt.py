"""One pod's claims, judged against one node after another."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from moorage import Column, NodeInfo, Nodes, NodeSelector, Obj, Pod, Status
from moorage_builtin.devices.allocator import Allocator
from moorage_builtin.devices.extended import claim_for
from moorage_builtin.devices.inventory import Inventory
from moorage_builtin.devices.likeness import Likeness
from moorage_builtin.devices.objects import Claim, Demand
from moorage_builtin.devices.results import allocation_of
from moorage_builtin.devices.search import AllocationError, Pick
from moorage_builtin.devices.stock import Stock

NOT_AVAILABLE = Status.unresolvable("resourceclaim not available on the node")
TIMED_OUT = Status.unresolvable("timed out trying to allocate devices")
RULES_UNKNOWN = Status.unresolvable(
    "cannot tell which devices are tainted; let the scheduler list and watch devicetaintrules"
)


@dataclass(slots=True)
class Attempt:
    """`reach` has, for the claims that are allocated, the nodes that can use them.

    `extended` has the class for each of the pod's extended resources that one serves.
    """

    pod: Pod
    unallocated: list[Claim]
    reach: list[tuple[Claim, NodeSelector]]
    extended: dict[str, str]
    inventory: Inventory
    stock: Stock
    allocator: Allocator
    _searches: dict[Hashable, list[Pick] | Status] = field(default_factory=dict)
    _extended_claims: dict[tuple[str, ...], Claim] = field(default_factory=dict)

    def clone(self) -> Attempt:
        # Nothing here depends on which pods a view has.
        return self

    def question(self) -> Hashable:
        """Equal for pods that get the same verdict on any node."""
        demands = tuple(claim.demand for claim in self.unallocated)
        extended: list[tuple[str, Demand]] = [
            (name, self._extended_claim((name,)).demand) for name in self.extended
        ]
        return (
            demands,
            tuple(nodes for _, nodes in self.reach),
            self._rules_are_unknown(),
            *extended,
        )

    def alike(self, nodes: Nodes) -> Iterator[Column]:
        """All that decides whether `picks` gives devices, or else which status."""
        yield from (nodes.matching(reach) for _, reach in self.reach)
        yield from (nodes.allocatable(name) != 0 for name in self.extended)
        claims = [*self.unallocated, *(self._extended_claim((name,)) for name in self.extended)]
        if claims and not self._rules_are_unknown():
            pools = self.inventory.pools
            likeness = cache(Likeness(claims, pools.classes, self.stock).of)
            yield np.fromiter(map(likeness, map(pools.offered_to, nodes)), np.int64)

    def picks(self, node: NodeInfo) -> list[Pick] | Status:
        """Nodes that reach the same devices and lack the same resources share one search."""
        picks: list[Pick] | Status = []
        if claims := self._to_allocate(node):
            if self._rules_are_unknown():
                return RULES_UNKNOWN
            offers = self.inventory.pools.offered_to(node)
            key = self.inventory.revision, offers, claims[-1].demand, len(claims)
            if key not in self._searches:
                try:
                    self._searches[key] = self.allocator.pick(claims, offers)
                except AllocationError as problem:
                    return Status.error(str(problem))
                except TimeoutError:
                    self._searches[key] = TIMED_OUT
            picks = self._searches[key]
        if isinstance(picks, Status) or all(reach.matches(node) for _, reach in self.reach):
            return picks
        return NOT_AVAILABLE

    def allocate(self, node: NodeInfo | None) -> list[tuple[Claim, Obj]] | Status:
        """Each of the pod's claims, with the allocation that it has or would get on the node."""
        if node is None:
            return NOT_AVAILABLE
        if isinstance(picks := self.picks(node), Status):
            return picks
        classes = self.inventory.pools.classes
        return [
            *((c, allocation_of(c, picks, classes, node.name)) for c in self._to_allocate(node)),
            *((claim, self.stock.allocation(claim) or {}) for claim, _ in self.reach),
        ]

    def _rules_are_unknown(self) -> bool:
        return any(rules.forbidden for rules in self.inventory.pools.rules)

    def _to_allocate(self, node: NodeInfo) -> list[Claim]:
        lacking = tuple(name for name in self.extended if not node.allocatable.get(name))
        return [*self.unallocated, self._extended_claim(lacking)] if lacking else self.unallocated

    def _extended_claim(self, resources: tuple[str, ...]) -> Claim:
        if resources not in self._extended_claims:
            classes = {name: self.extended[name] for name in resources}
            self._extended_claims[resources] = claim_for(self.pod, classes)
        return self._extended_claims[resources]
