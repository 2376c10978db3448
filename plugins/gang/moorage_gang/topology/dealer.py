"""Dealing members out to domains and nodes, by counts alone. The rules are Kueue's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from moorage import Column, Pod, Seats
from moorage_gang.topology.demand import Demand
from moorage_gang.topology.tree import Domain, Tree

# Counts can be wrong, and a mere preference must not use up the search.
_TRIES_PER_PREFERRED_LEVEL = 8


class Deal(NamedTuple):
    """The seats that are `left` once these `pods`, and those of the deal `before`, have theirs."""

    left: Seats
    before: Deal | None = None
    domain: Domain = Domain(0, 0, 0)
    pods: Sequence[Pod] = ()
    positions: Sequence[tuple[Pod, int]] = ()

    def steps(self) -> list[Deal]:
        """From the first deal to this one."""
        steps = [self]
        while before := steps[-1].before:
            steps.append(before)
        return steps[::-1]


class Dealer:
    """It takes the tightest domains, unless `roomiest` or `filling_gaps`.

    If `forced`, it makes one deal, in the best domains, however few seats they have.
    """

    def __init__(
        self,
        tree: Tree,
        *,
        roomiest: bool = False,
        filling_gaps: bool = False,
        forced: bool = False,
    ) -> None:
        self._tree = tree
        self._roomiest, self._filling_gaps, self._forced = roomiest or forced, filling_gaps, forced

    def deals(self, lot: Sequence[Demand], domain: Domain, deal: Deal) -> Iterator[Deal]:
        """The ways to give each of some like parts a domain within this one, the best first."""
        if len(lot) == 1:
            for own in self._domains_for(lot[0], domain, deal.left):
                yield from self._fill(lot, own, deal)
            return
        one = lot[0]
        for depth in self._depths(one, domain):
            shares = self._share(one, len(lot), domain, depth, deal.left)
            if len(shares) < len(lot) and not self._forced:
                continue
            rest, dealt = iter(lot), list[Deal]([deal])
            for code, run in groupby(sorted(shares)):
                parts, own = list(islice(rest, len(list(run)))), self._tree.domain(depth, code)
                dealt = list(islice(self._fill(parts, own, dealt[0]), 1)) if dealt else []
            if dealt:
                yield Deal(dealt[0].left, dealt[0], domain, [p for part in rest for p in part.pods])

    def _fill(self, lot: Sequence[Demand], domain: Domain, deal: Deal) -> Iterator[Deal]:
        """The ways to seat some like parts, for which this domain will do."""
        if not lot[0].lots:
            yield from self._seat(lot, domain, deal)
            return
        inner = zip(*(part.lots for part in lot), strict=True)
        lots = [[each for own in alike for each in own] for alike in inner]
        is_dealt = False
        for dealt in self._in_turn(lots, domain, deal):
            is_dealt = True
            yield dealt
        if not is_dealt and len(lots) > 1:  # The bulkiest may have taken what another must have.
            yield from self._in_turn(lots[::-1], domain, deal)

    def _in_turn(self, lots: list[list[Demand]], domain: Domain, deal: Deal) -> Iterator[Deal]:
        """Each way to seat the first lot, with the best way to seat each of the others."""
        first, *others = lots
        for dealt in self.deals(first, domain, deal):
            for other in others:
                if not (more := next(self.deals(other, domain, dealt), None)):
                    break
                dealt = more
            else:
                yield dealt

    def _seat(self, lot: Sequence[Demand], domain: Domain, deal: Deal) -> Iterator[Deal]:
        tree, one, left, positions = self._tree, lot[0], deal.left, list[tuple[Pod, int]]()
        # A launcher that asks for nothing is left to the scores.
        is_free = domain.depth == 0 and not (one.part.levels.named or self._filling_gaps)
        for at in range(0 if is_free and len(one.pods) == 1 else len(one.shapes)):
            pods = [pod for part in lot for pod in part.shapes[at]]
            seats = one.seats(left, pods[0])
            found = self._spread(one, seats, seats, len(pods), domain, tree.deepest)
            if len(found) < len(pods) and not (at or self._forced):
                return
            positions += zip(pods, sorted(found), strict=False)
            taken = np.bincount(tree.rows[found], minlength=len(tree.rows))
            left = left.after(pods[0], taken)
        yield Deal(left, deal, domain, [pod for part in lot for pod in part.pods], positions)

    def _depths(self, part: Demand, domain: Domain) -> range:
        widest = max(part.depth, domain.depth)
        return range(widest if self._forced else max(part.ideal, widest), widest - 1, -1)

    def _domains_for(self, part: Demand, domain: Domain, seats: Seats) -> Iterator[Domain]:
        tree, counts, depths = self._tree, part.seats(seats), self._depths(part, domain)
        by_harm = []
        for depth in depths:
            room, codes = part.room(counts, depth), part.codes(domain, depth)
            codes = codes if self._forced else codes[room[codes] >= part.size]
            # Of two that are equally tight, the one in the fuller block leaves more blocks whole.
            parents = tree.codes[max(depth - 1, 0)][tree.starts[depth][codes]]
            keys = np.array([tree.sums(counts, max(depth - 1, 0))[parents], room[codes]])
            codes = codes[np.lexsort(-keys if self._roomiest else keys)]
            found = (tree.domain(depth, code) for code in codes.tolist())
            if self._forced:
                yield next(found, domain)
            elif seats.evicting:
                harms = ((self._harm(part, each, part.size, seats), each) for each in found)
                by_harm += [((harm[:-1], -depth, harm[-1]), each) for harm, each in harms]
            else:
                yield from islice(
                    found, None if depth == depths[-1] else _TRIES_PER_PREFERRED_LEVEL
                )
        yield from (found for _, found in sorted(by_harm, key=lambda each: each[0]))

    def _share(
        self, part: Demand, count: int, domain: Domain, depth: int, seats: Seats
    ) -> list[int]:
        """The codes of the domains at a depth that take up to `count` such parts, one for each."""
        tree, counts = self._tree, part.seats(seats)
        codes, units = part.codes(domain, depth), np.zeros(len(tree.starts[depth]) - 1, np.int64)
        units[codes] = part.room(counts, depth)[codes] // part.size
        if not seats.evicting:
            return self._spread(part, units, counts, count, domain, depth)

        def offer(code: int, nth: int) -> tuple[tuple[float, ...], int, int]:
            return self._harm(part, tree.domain(depth, code), nth * part.size, seats), code, nth

        offers, shares = [offer(code, 1) for code in units.nonzero()[0].tolist()], list[int]()
        heapify(offers)
        while offers and len(shares) < count:
            _, code, nth = heappop(offers)
            shares.append(code)
            if nth < units[code]:
                heappush(offers, offer(code, nth + 1))
        return shares

    def _spread(
        self, part: Demand, units: Column, seats: Column, count: int, domain: Domain, depth: int
    ) -> list[int]:
        """Go down from a domain to a depth, in as few domains as will do at each step.

        `units` is what each domain at that depth can take. Returns a code for each unit taken.
        """
        tree, chosen = self._tree, [domain]
        taken = Counter({tree.codes[depth].item(domain.start): 0})
        for step in range(depth if self._filling_gaps else min(domain.depth + 1, depth), depth + 1):
            sums, spare = tree.sums(units, step, depth), tree.sums(seats, step)
            pool = np.array([code for each in chosen for code in tree.within(each, step)], np.intp)
            for near in (part.neighbours, part.beside) if part.beside else ():
                if sums[close := np.intersect1d(pool, tree.codes[step][near])].sum() >= count:
                    pool = close
                    break
            offers = zip(sums[pool].tolist(), spare[pool].tolist(), pool.tolist(), strict=True)
            taken = self._take([offer for offer in offers if offer[0]], count)
            chosen = [tree.domain(step, code) for code in taken] if step < depth else []
        return list(taken.elements())

    def _take(self, offers: list[tuple[int, int, int]], count: int) -> Counter[int]:
        """Whole domains until one could hold the rest, which go to the smallest that can."""
        taken: Counter[int] = Counter()
        offers.sort(key=None if self._filling_gaps else lambda offer: (-offer[0], *offer[1:]))
        if self._filling_gaps:
            offers = [offer for offer in offers if offer[0] >= count] or offers
        for at, (units, _, code) in enumerate(offers):
            if units >= count:
                taken[min(offer for offer in offers[at:] if offer[0] >= count)[2]] = count
                break
            taken[code], count = units, count - units
        return taken

    def _harm(self, part: Demand, domain: Domain, count: int, seats: Seats) -> tuple[float, ...]:
        return seats.harm(part.like, self._tree.rows[domain.start : domain.stop], count)
