"""Finding or provisioning a volume for each of a pod's WaitForFirstConsumer claims."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from enum import IntEnum

import numpy as np

from moorage import Column, NodeInfo, Nodes, WhatIf
from moorage_builtin.volumes.mounts import is_named
from moorage_builtin.volumes.objects import Capacity, Claim, Volume
from moorage_builtin.volumes.supply import Choice, Shelf, Supply, admits, count_within_reach

# Each batch costs a pass over the nodes.
_MOST_BATCHES = 32


class Outcome(IntEnum):
    MET = 0
    NO_VOLUME = 1
    NO_SPACE = 2


class Wish:
    """One claim, with everything about it that is the same on every node."""

    def __init__(
        self, claim: Claim, supply: Supply, what_if: WhatIf | None, promised: Set[str]
    ) -> None:
        self.claim = claim
        self.selected_node = supply.selected_node(claim, what_if)
        self._class = supply.storage.classes[claim.class_name]
        self._promised = promised
        self._reserved = next(filter(self._can_hold, supply.reserved_for(claim, what_if)), None)
        self._free = Shelf(supply.storage.volumes, claim.class_name)
        self._capacity = None
        if supply.drivers.get(self._class.provisioner):
            self._capacity = Shelf(supply.capacities, claim.class_name)

    @property
    def question(self) -> Hashable:
        """Equal for wishes with the same `traits`."""
        return self.claim.request, self.selected_node, self._reserved and self._reserved.name

    def traits(self, nodes: Nodes, rivals: "list[Wish]") -> Iterator[Column]:
        """Nodes that agree in these get the same answer. `rivals` are the class's wishes."""
        yield nodes.matching(self._class.topology)
        if self._capacity:
            yield from self._capacity_traits(self._capacity, nodes)
        if self.selected_node:
            yield is_named(nodes, self.selected_node)
        elif self._reserved:
            yield nodes.matching(self._reserved.affinity)
        else:
            yield from self._volume_traits(nodes, rivals)

    def volume(self, labels: Mapping[str, str], taken: list[str]) -> Volume | None:
        """The volume that is reserved for the claim, or else the smallest that fits."""
        if self.selected_node:
            return None
        if self._reserved:
            return self._reserved if admits(self._reserved.affinity, labels) else None
        claim, best = self.claim, None
        for volume in self._free.near(labels):
            if (
                (best is None or (volume.size, volume.name) < (best.size, best.name))
                and volume.name not in self._promised
                and volume.name not in taken
                and volume.size >= claim.size
                and self._suits(volume)
                and claim.selector.matches(volume.labels)
                and admits(volume.affinity, labels)
            ):
                best = volume
        return best

    def provision(self, labels: Mapping[str, str]) -> Outcome:
        if not (self._class.can_provision and admits(self._class.topology, labels)):
            return Outcome.NO_VOLUME
        if self._capacity is None:
            return Outcome.MET
        for capacity in self._capacity.near(labels):
            if capacity.size >= self.claim.size and admits(capacity.affinity, labels):
                return Outcome.MET
        return Outcome.NO_SPACE

    def _volume_traits(self, nodes: Nodes, rivals: "list[Wish]") -> Iterable[Column]:
        size, selector, promised = self.claim.size, self.claim.selector, self._promised
        batches = [batch for batch in self._free.batches if self._suits(next(iter(batch)))]
        # Only among claims that differ in nothing but size is it enough to count the volumes.
        shapes = {(rival.claim.access_modes, rival.claim.selector) for rival in rivals}
        if len(shapes) > 1 or len(batches) > _MOST_BATCHES:
            return map(nodes.domains, self._free.label_keys)
        count = np.zeros(len(nodes), np.int64)
        for batch in batches:
            fitting = [one for one in batch if one.size >= size and one.name not in promised]
            if not selector.is_empty:
                fitting = [one for one in fitting if selector.matches(one.labels)]
            count += count_within_reach(fitting, nodes)
        return [np.minimum(count, len(rivals))]

    def _capacity_traits(self, shelf: Shelf[Capacity], nodes: Nodes) -> Iterable[Column]:
        if len(shelf.batches) > _MOST_BATCHES:
            return map(nodes.domains, shelf.label_keys)
        size, count = self.claim.size, np.zeros(len(nodes), np.int64)
        for batch in shelf.batches:
            count += count_within_reach([one for one in batch if one.size >= size], nodes)
        return [count > 0]

    def _can_hold(self, volume: Volume) -> bool:
        return volume.size >= self.claim.size and self._is_of_its_kind(volume)

    def _suits(self, volume: Volume) -> bool:
        return self._is_of_its_kind(volume) and self.claim.access_modes <= volume.access_modes

    def _is_of_its_kind(self, volume: Volume) -> bool:
        claim = self.claim
        return (
            volume.class_name == claim.class_name
            and volume.volume_mode == claim.volume_mode
            and volume.attributes_class == claim.attributes_class
            and not volume.terminating
        )


class Matcher:
    """Judges nodes for one pod's unbound claims. It is good until the cluster next changes."""

    def __init__(self, claims: Iterable[Claim], supply: Supply, what_if: WhatIf | None) -> None:
        promised = supply.promised(what_if)
        # Claims that are being provisioned come first, then the others, smallest first.
        wishes = [Wish(claim, supply, what_if, promised) for claim in claims]
        self._wishes = sorted(wishes, key=lambda w: -1 if w.selected_node else w.claim.size)
        self._selected_nodes = {wish.selected_node for wish in wishes} - {""}

    def choices(self, node: NodeInfo) -> list[Choice] | Outcome:
        """How each claim is met on this node, or why they cannot all be."""
        if self._selected_nodes - {node.name}:
            return Outcome.NO_VOLUME
        taken: list[str] = []
        choices = []
        for wish in self._wishes:
            if volume := wish.volume(node.labels, taken):
                taken.append(volume.name)
            elif failure := wish.provision(node.labels):
                return failure
            choices.append(Choice(wish.claim, volume))
        return choices

    def outcomes(self, nodes: Nodes) -> Column:
        """An Outcome for each row. One node is judged for all that look alike to the volumes."""
        groups = np.zeros(len(nodes), np.int64)
        for wish in {wish.question: wish for wish in self._wishes}.values():
            rivals = [w for w in self._wishes if w.claim.class_name == wish.claim.class_name]
            for trait in wish.traits(nodes, rivals):
                if trait.min() != trait.max():
                    groups = np.unique(groups * (trait.max() + 1) + trait, return_inverse=True)[1]
        _, samples, groups = np.unique(groups, return_index=True, return_inverse=True)
        judged = map(self.choices, nodes.take(samples))
        return np.array([0 if isinstance(one, list) else one for one in judged], np.int8)[groups]
