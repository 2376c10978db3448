"""One gang's `Topology`: its hard rule, and the layouts that the planner is to try."""

from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import cached_property, partial
from itertools import chain, islice

import numpy as np

from moorage import Column, Handle, Layout, Nodes, Pod, Rejections, Seats, Status
from moorage_gang.declarations import POD_SET
from moorage_gang.topology.dealer import Deal, Dealer
from moorage_gang.topology.demand import Demand, fixed_domain
from moorage_gang.topology.parts import Divider, Part
from moorage_gang.topology.selection import Gang, Selection
from moorage_gang.topology.tree import Domain, Tree
from moorage_gang.topology.trees import AnyDomain, Choice, Trees
from moorage_gang.wishes import Levels


class GangTopology:
    def __init__(self, handle: Handle, gang: Gang, configured: tuple[str, ...]) -> None:
        self._handle, self._trees, self._gang = handle, handle.shared(Trees), gang
        rules, wishes = gang.rules, gang.wishes
        layers = sorted(
            [(0, rules.levels), *((1, policy.levels) for policy in rules.sub_groups)]
            + [each for wish in wishes for each in enumerate(wish.every_level)],
            key=lambda each: (each[0], sorted(each[1].named)),
        )
        self._choice = Choice(
            tuple(dict.fromkeys(level for _, each in layers for level in sorted(each.required))),
            tuple(dict.fromkeys(level for _, each in layers for level in sorted(each.preferred))),
            configured,
            max((wish.topology for wish in wishes), default=None),
        )

    @property
    def domains(self) -> Callable[[Nodes], Column]:
        free = AnyDomain(self._trees, self._choice, self._root.levels.required)
        return partial(self._in_fixed, free) if self._fixed(self._root) else free

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections:
        rejections, tree = Rejections(), self._tree
        positions = tree.positions(nodes)
        for part in self._root.down_to(pod):
            if not (required := part.levels.required):
                continue
            level, allowed = self._level(part), tree.having(required)[positions]
            if not allowed.all():
                rejections.otherwise(~allowed, Status.unresolvable(f"node(s) were in no {level}"))
            if fixed := self._fixed(part):
                outside = (positions < fixed.start) | (positions >= fixed.stop)
                if outside.any():
                    whose = "slice's" if part.size and not part.policy else "group's"
                    value = tree.value(level, fixed.start)
                    why = f"node(s) were outside the {whose} {level}, {value}"
                    rejections.otherwise(outside, Status.unresolvable(why))
        return rejections

    def layouts(self, members: Sequence[Pod], seats: Seats) -> Iterable[Layout] | Status:
        tree, root, title = self._tree, self._root, self._gang.title
        name = self._choice.topology
        if name and self._choice.required and (fault := self._trees.fault_of(name)):
            return Status.pending(f"{title} names Topology {name}, which is malformed: {fault}")
        for level in self._choice.required:
            if not tree.having(frozenset([level])).any():
                why = self._trees.why_none(level)
                return Status.pending(f"{title} needs one {level}, and {why}")
        if not tree.names:
            return Status.pending("there are no nodes")
        placed = {pod.uid: at for pod in root.pods if (at := self._position(pod)) is not None}
        holding = {pod.uid for pod in root.pods if self._node_of(pod)}
        selection = Selection(self._gang, root, members, holding, seats)
        if selection.obstacle:
            return Status.pending(f"{title} has {selection.obstacle}")
        return self._layouts(selection, partial(Demand, root, tree=tree, placed=placed), seats)

    def _layouts(
        self, selection: Selection, demand_of: Callable[[Set[str]], Demand], seats: Seats
    ) -> Iterator[Layout]:
        """For as many as the counts allow; then for just enough; then the nearest miss."""
        tree, gang, fewest = self._tree, self._gang, list(selection.fewest())
        dealer = Dealer(
            tree,
            # Nobody knows how many pods a workload that is no gang will have.
            roomiest=gang.group.kind == POD_SET and not seats.evicting,
            filling_gaps=any(wish.fills_gaps for wish in gang.wishes),
        )

        def layouts_for(uids: Set[str], dealer: Dealer = dealer) -> Iterator[Layout]:
            demand = demand_of(uids)
            may_swap = selection.are_loose and uids == fewest[0]
            for deal in dealer.deals([demand], tree.root, Deal(seats)):
                yield self._layout(demand, deal, selection.ready - uids if may_swap else set())

        # Nobody is evicted for members that the gang can start without.
        extras = [] if seats.evicting else selection.extras

        def with_extras(count: int) -> Iterator[Layout]:
            return layouts_for(fewest[0].union(pod.uid for pods in extras[:count] for pod in pods))

        most = len(extras)
        if most and not any(with_extras(most)):
            most = bisect(range(1, most), False, key=lambda count: not any(with_extras(count)))
        yield from with_extras(most) if most else ()
        last = None
        for last in chain.from_iterable(map(layouts_for, fewest)):
            yield last
        if not (last or seats.evicting):
            yield from islice(layouts_for(fewest[0], Dealer(tree, forced=True)), 1)
        elif not (last or self._choice.required) and selection.are_loose:
            # Counts miss what victims on one node do for another, and a preference must not block.
            yield Layout(
                "", dict.fromkeys(sorted(selection.ready), tree.names_in(tree.root)), whole=False
            )

    def _layout(self, demand: Demand, deal: Deal, stand_ins: Set[str]) -> Layout:
        tree, steps = demand.tree, deal.steps()
        domains = {pod.uid: step.domain for step in steps for pod in step.pods}
        within = {pod.uid: tree.names_in(domains[pod.uid]) for pod in demand.pods}
        for part in self._root.walk() if stand_ins else ():
            own = next((domains[pod.uid] for pod in part.pods if pod.uid in domains), tree.root)
            within |= {pod.uid: tree.names_in(own) for pod in part.pods if pod.uid in stand_ins}
        first = {pod.uid: tree.names[at] for step in steps for pod, at in step.positions}
        title = self._title(demand, domains[demand.like.uid])
        return Layout(title, within, first, whole=not stand_ins)

    def _title(self, demand: Demand, domain: Domain) -> str:
        words = []
        for part in self._root.down_to(demand.like):
            if not part.levels.required:
                continue
            level = self._level(part)
            if part.size:
                kind = "sub-groups" if part.policy else "slices"
                words.append(f"{kind} of {len(part.pods)} that each need one {level}")
            else:
                which = "its" if self._fixed(part) else "the best"
                words.append(f"{which} {level}, {demand.tree.value(level, domain.start)}")
        return ", in ".join(words)

    @property
    def _tree(self) -> Tree:
        return self._trees.of(self._choice)

    @cached_property
    def _root(self) -> Part:
        group, _, rules, _, done, landed = self._gang
        members = [
            pod
            for pod in {**group.members, **landed}.values()
            if (done and pod.phase == "Succeeded") or not (pod.finished or pod.terminating)
        ]
        divider = Divider(members, rules.min_members, self._domain_of)
        return divider.divide(rules.levels, rules.sub_groups)

    def _node_of(self, pod: Pod) -> str:
        """Where the member holds room, if it does."""
        if placement := self._handle.ledger.get(pod.uid):
            return placement.pod.node_name
        return pod.node_name if pod.uid in self._gang.landed else ""

    def _position(self, pod: Pod) -> int | None:
        return self._tree.position_of.get(name) if (name := self._node_of(pod)) else None

    def _domain_of(self, pod: Pod, levels: Levels) -> int | None:
        # Slices outlast the what-if that may be showing, so the pod's own word comes first.
        tree = self._tree
        position = tree.position_of.get(pod.node_name, self._position(pod))
        depth = tree.depth(levels.required or levels.preferred)
        return None if position is None else tree.codes[depth].item(position)

    def _fixed(self, part: Part) -> Domain | None:
        placed = (at for pod in part.pods if (at := self._position(pod)) is not None)
        return fixed_domain(self._tree, part.levels.required, placed)

    def _level(self, part: Part) -> str:
        return max(part.levels.required, key=self._tree.depth_of.__getitem__)

    def _in_fixed(self, free: AnyDomain, nodes: Nodes) -> Column:
        codes, fixed = free(nodes), self._fixed(self._root)
        own = fixed and self._tree.codes[fixed.depth][fixed.start]
        return np.where(codes == own, codes, -1) if fixed else codes
