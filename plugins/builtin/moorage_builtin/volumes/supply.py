"""What unbound claims can draw on: free volumes and storage capacity, by class and by place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from moorage import (
    Column,
    Handle,
    Index,
    NodeInfo,
    Nodes,
    NodeSelector,
    Placement,
    Pod,
    Store,
    WhatIf,
)
from moorage_builtin.notes import all_give_back
from moorage_builtin.telltales import telltale_labels
from moorage_builtin.volumes import objects
from moorage_builtin.volumes.mounts import read_mounts
from moorage_builtin.volumes.objects import Capacity, Claim, Volume
from moorage_builtin.volumes.storage import Storage

T = TypeVar("T", Volume, Capacity)
_Place = tuple[str, tuple[str, str] | None]


class Shelf(Generic[T]):
    """One class's free volumes or capacities, found by the labels of a node that can reach them.

    `label_keys` are all the labels that their affinities read. The items of one of the `batches`
    differ only in name, labels, size and their route's values. Make a new shelf after any change.
    """

    def __init__(self, store: Store[T], class_name: str) -> None:
        self._class_name = class_name
        self._by_label: Index[_Place, T] = store.index(_class_and_labels)
        in_use = store.index(_class_and_label_keys)
        self.label_keys = {key for name, key in in_use if name == class_name}
        by_batch = store.index(_class_and_batch)
        self.batches: list[Collection[T]] = [by_batch[k] for k in by_batch if k[0] == class_name]

    def near(self, labels: Mapping[str, str]) -> list[T]:
        """All that such a node can reach, and perhaps more: check each one's affinity."""
        found = list(self._by_label[self._class_name, None])
        for key in self.label_keys:
            if key in labels:
                found += self._by_label[self._class_name, (key, labels[key])]
        return found


def count_within_reach(items: Sequence[Volume] | Sequence[Capacity], nodes: Nodes) -> Column | int:
    """For each node, how many of these items of one batch it can reach."""
    if not items:
        return 0
    key, _, rest = items[0].route
    by_value = Counter([value for item in items for value in item.route.values])
    values = nodes.column(_label, key, dtype=object).tolist()
    return np.fromiter(map(by_value.get, values, repeat(0)), np.int64) * nodes.matching(rest)


def _label(node: NodeInfo, key: str) -> str | None:
    return node.labels.get(key)


def _class_and_batch(item: Volume | Capacity) -> Iterator[tuple[str, Hashable]]:
    if _is_free(item):
        traits: tuple[Hashable, ...] = item.route.key, item.route.rest
        if isinstance(item, Volume):
            traits += item.access_modes, item.volume_mode, item.attributes_class, item.terminating
        yield item.class_name, traits


def _class_and_labels(item: Volume | Capacity) -> Iterator[_Place]:
    if _is_free(item):
        yield from ((item.class_name, label) for label in telltale_labels(item.affinity))


def _class_and_label_keys(item: Volume | Capacity) -> Iterator[tuple[str, str]]:
    if _is_free(item):
        yield from ((item.class_name, key) for key in label_keys(item.affinity))


def _is_free(item: Volume | Capacity) -> bool:
    return isinstance(item, Capacity) or (item.available and not item.claim_key)


def label_keys(affinity: NodeSelector) -> set[str]:
    return {requirement.key for term in affinity.terms for requirement in term.labels.requirements}


def admits(affinity: NodeSelector, labels: Mapping[str, str]) -> bool:
    for term in affinity.terms:
        if term.labels.matches(labels):
            return True
    return False


class Choice(NamedTuple):
    """How an unbound claim is to be met on a node: by `volume`, or with None by provisioning."""

    claim: Claim
    volume: Volume | None


@dataclass(slots=True)
class Promise:
    """A choice that has been reserved, for the pods with these UIDs, and may not be written yet."""

    volume_name: str
    node_name: str
    pods: set[str] = field(default_factory=set)


class Supply:
    """Free volumes, capacity and what has been promised. One for each process.

    A promise lasts until its pods are bound or rolled back. After that the API server decides:
    a write names the version that it was planned on.
    """

    def __init__(self, handle: Handle) -> None:
        self.storage = storage = handle.shared(Storage)
        self.drivers = handle.watch(objects.CSI_DRIVER, objects.tracks_capacity)
        self.capacities = handle.watch(objects.CAPACITY, objects.parse_capacity)
        self._handle = handle
        self._promised_volumes: dict[str, Promise] = {}
        self._promises: dict[str, Promise] = {}
        self._choices_of: dict[str, Sequence[Choice]] = {}
        handle.ledger.subscribe(self._placement_changed)
        self._volumes_naming = storage.volumes.index(lambda volume: [volume.claim_key])

    def promised(self, what_if: WhatIf | None) -> set[str]:
        """The names of the volumes that look free but are not."""
        names = {
            name for name, one in self._promised_volumes.items() if self._standing(one, what_if)
        }
        for pod in what_if.added.values() if what_if else ():
            names.update(claim.volume_name for claim in self._planned_for(pod, what_if))
        return names

    def reserved_for(self, claim: Claim, what_if: WhatIf | None) -> list[Volume]:
        """The volumes that name this claim, or that have been promised to it."""
        volumes = [v for v in self._volumes_naming[claim.key] if v.is_reserved_for(claim)]
        promise = self._standing(self._promises.get(claim.uid), what_if)
        promised = self.storage.volumes.get(promise.volume_name) if promise else None
        return [promised] if promised and not promised.claim_key else volumes

    def selected_node(self, claim: Claim, what_if: WhatIf | None) -> str:
        """The node for which the claim's volume is being provisioned, or ""."""
        promise = self._standing(self._promises.get(claim.uid), what_if)
        return promise.node_name if promise and not promise.volume_name else claim.selected_node

    def promise(self, pod_uid: str, node_name: str, choices: Sequence[Choice]) -> None:
        self._choices_of[pod_uid] = choices
        for claim, volume in choices:
            promise = self._promises.setdefault(claim.uid, Promise("", node_name))
            self._promised_volumes.pop(promise.volume_name, None)
            promise.volume_name, promise.node_name = volume.name if volume else "", node_name
            promise.pods.add(pod_uid)
            if volume:
                self._promised_volumes[volume.name] = promise

    def plan(self, what_if: WhatIf, pod: Pod, node_name: str, choices: Iterable[Choice]) -> None:
        """`promise`, in a what-if. The pod also joins those whose planned claims it shares."""
        claims = self._planned_for(pod, what_if)
        for claim, volume in choices:
            if volume:
                claims.append(claim._replace(volume_name=volume.name, bound=True))
            elif not claim.selected_node:
                claims.append(claim._replace(selected_node=node_name))
        for claim in claims:
            self.storage.planned.put(what_if, pod, claim.key, claim)

    def _planned_for(self, pod: Pod, what_if: WhatIf | None) -> list[Claim]:
        keys = pod.derived(read_mounts).claims
        return [claim for key in keys if (claim := self.storage.planned.get(what_if, key))]

    def _standing(self, promise: Promise | None, what_if: WhatIf | None) -> Promise | None:
        return None if promise and all_give_back(self._handle, what_if, promise.pods) else promise

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        if not self._choices_of or old is None or (new and new.assumed):
            return
        for claim, _ in self._choices_of.pop(old.pod.uid, ()):
            promise = self._promises[claim.uid]
            promise.pods.discard(old.pod.uid)
            if not promise.pods:
                self._promised_volumes.pop(promise.volume_name, None)
                del self._promises[claim.uid]
