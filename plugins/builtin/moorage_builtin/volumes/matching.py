"""Finding or provisioning a volume for each of a pod's WaitForFirstConsumer claims."""

from collections.abc import Iterable, Mapping
from enum import IntEnum

import numpy as np

from moorage import Column, NodeInfo, Nodes, WhatIf
from moorage_builtin.volumes.mounts import is_named
from moorage_builtin.volumes.objects import Claim, Volume
from moorage_builtin.volumes.supply import Choice, Shelf, Supply, admits, label_keys


class Outcome(IntEnum):
    MET = 0
    NO_VOLUME = 1
    NO_SPACE = 2


class Wish:
    """One claim, with everything about it that is the same on every node."""

    def __init__(self, claim: Claim, supply: Supply, what_if: WhatIf | None) -> None:
        self.claim = claim
        self.selected_node = supply.selected_node(claim, what_if)
        self._class = supply.storage.classes[claim.class_name]
        self._supply, self._what_if = supply, what_if
        self._reserved = next(filter(self._can_hold, supply.reserved_for(claim, what_if)), None)
        self._free = Shelf(supply.storage.volumes, claim.class_name)
        self._capacity = None
        if supply.drivers.get(self._class.provisioner):
            self._capacity = Shelf(supply.capacities, claim.class_name)

    def label_keys(self) -> set[str]:
        """Nodes that agree on these labels, and on being the selected node, get the same answer."""
        keys = label_keys(self._class.topology) | self._free.label_keys
        if self._reserved:
            keys |= label_keys(self._reserved.affinity)
        return keys | self._capacity.label_keys if self._capacity else keys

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
                and not self._supply.is_promised(volume, self._what_if)
                and volume.name not in taken
                and self._can_hold(volume)
                and claim.access_modes <= volume.access_modes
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

    def _can_hold(self, volume: Volume) -> bool:
        claim = self.claim
        return (
            volume.size >= claim.size
            and volume.class_name == claim.class_name
            and volume.volume_mode == claim.volume_mode
            and volume.attributes_class == claim.attributes_class
            and not volume.terminating
        )


class Matcher:
    """Judges nodes for one pod's unbound claims. It is good until the cluster next changes."""

    def __init__(self, claims: Iterable[Claim], supply: Supply, what_if: WhatIf | None) -> None:
        # Claims that are being provisioned come first, then the others, smallest first.
        wishes = [Wish(claim, supply, what_if) for claim in claims]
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
        for name in self._selected_nodes:
            groups = groups * 2 + is_named(nodes, name)
        for key in set().union(*(wish.label_keys() for wish in self._wishes)):
            domains = nodes.domains(key)
            groups = np.unique(
                groups * (domains.max(initial=0) + 1) + domains, return_inverse=True
            )[1]
        _, samples, groups = np.unique(groups, return_index=True, return_inverse=True)
        judged = map(self.choices, nodes.take(samples))
        return np.array([0 if isinstance(one, list) else one for one in judged], np.int8)[groups]
