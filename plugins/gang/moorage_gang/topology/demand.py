"""The members of a part that are to be seated now, and how many such parts a domain could take."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Set
from functools import reduce
from itertools import pairwise

import numpy as np

from moorage import Column, Pod, Seats
from moorage_gang.topology.parts import Part, grouped
from moorage_gang.topology.tree import Domain, Tree


class Demand:
    """`placed` has the position of each member that holds room, by UID."""

    def __init__(
        self,
        part: Part,
        uids: Set[str],
        tree: Tree,
        placed: Mapping[str, int],
        outer: frozenset[str] = frozenset(),
    ) -> None:
        self.part, self.tree = part, tree
        self.pods = [pod for pod in part.pods if pod.uid in uids]
        self.shapes = sorted(grouped(self.pods, shape_of).values(), key=_bulk, reverse=True)
        """The pods, with those that are alike together. The first lot is the one to go by."""
        self.like, self.size = self.shapes[0][0], len(self.shapes[0])
        self.depth = tree.depth(part.levels.required)
        self.ideal = max(tree.depth(part.levels.preferred), self.depth)
        self._required = required = outer | part.levels.required
        self.beside = [placed[pod.uid] for pod in part.pods if pod.uid in placed]
        """Where its placed members are."""
        self.neighbours = _neighbours(part, uids, placed) if self.beside else []
        self.fixed = fixed_domain(tree, part.levels.required, self.beside)
        inner = [
            Demand(each, uids, tree, placed, required)
            for each in part.parts
            if any(pod.uid in uids for pod in each.pods)
        ]
        lots = grouped(inner, lambda each: each.likeness).values()
        self.lots = sorted(
            lots, key=lambda lot: (bool(lot[0].fixed), _bulk(lot[0].shapes[0])), reverse=True
        )
        """Its parts, with those that are alike together, in the order in which to seat them."""
        self.likeness: Hashable = (
            self if self.beside else part.levels,
            tuple((shape_of(pods[0]), len(pods)) for pods in self.shapes),
            tuple((lot[0].likeness, len(lot)) for lot in self.lots),
        )

    def seats(self, seats: Seats, like: Pod | None = None) -> Column:
        """By position, for pods of that shape in any of its parts."""
        tree, like = self.tree, like or self.like
        if not self.lots:
            counts: Column = seats.count(like)[tree.rows] * tree.having(self._required)
            return counts
        alike = [
            lot[0].seats(seats, pods[0])
            for lot in self.lots
            for pods in lot[0].shapes
            if shape_of(pods[0]) == shape_of(like)
        ]
        return reduce(np.maximum, alike)

    def room(self, seats: Column, depth: int) -> Column:
        """By domain at a depth, how many of those seats can be used, given its slices."""
        if len(self.lots) != 1 or self.lots[0][0].beside:
            return self.tree.sums(seats, depth)
        inner = self.lots[0][0]
        below = max(inner.depth, depth)
        return self.tree.sums(inner.room(seats, below) // inner.size * inner.size, depth, below)

    def codes(self, domain: Domain, depth: int) -> Column:
        """The domains at a depth that it may have, within one."""
        if self.fixed and self.fixed.depth > domain.depth:
            if not domain.holds(self.fixed.start):
                return np.zeros(0, np.intp)
            domain = self.fixed
        tree, span = self.tree, self.tree.within(domain, depth)
        codes = np.arange(span.start, span.stop)
        if depth > domain.depth:
            codes = codes[~tree.valueless[depth][codes]]
            for code in {tree.codes[depth].item(at) for at in self.beside if depth > self.depth}:
                codes = codes[codes == code]
        return codes


def fixed_domain(tree: Tree, required: frozenset[str], placed: Iterable[int]) -> Domain | None:
    """The domain that the first of the placed members who is in one has picked for the rest."""
    for position in placed if required else ():
        if tree.having(required)[position]:
            return tree.around(position, tree.depth(required))
    return None


def _bulk(pods: list[Pod]) -> tuple[int, ...]:
    return tuple(len(pods) * amount for amount in pods[0].size)


def shape_of(pod: Pod) -> Hashable:
    return pod.derived(_shape)


def _shape(pod: Pod) -> Hashable:
    rules = pod.node_selector, pod.tolerations, pod.affinity_terms
    return frozenset(pod.requests.items()), pod.priority, rules


def _neighbours(part: Part, uids: Set[str], placed: Mapping[str, int]) -> list[int]:
    """Where the placed members are that come just before or after one to be seated."""
    return [
        placed[one.uid]
        for pair in pairwise(part.pods)
        for one, other in (pair, pair[::-1])
        if one.uid in placed and other.uid in uids
    ]
