"""What unbound claims can draw on: free volumes and storage capacity, by class and by place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from moorage import Handle, Index, NodeSelector, Placement, Store
from moorage_builtin.volumes import objects
from moorage_builtin.volumes.objects import Capacity, Claim, Volume
from moorage_builtin.volumes.storage import Storage

T = TypeVar("T", Volume, Capacity)
_Place = tuple[str, tuple[str, str] | None]


class Shelf(Generic[T]):
    """One class's free volumes or capacities, found by the labels of a node that can reach them.

    `label_keys` are all the labels that their affinities read. Make a new one after any change.
    """

    def __init__(self, store: Store[T], class_name: str) -> None:
        self._class_name = class_name
        self._by_label: Index[_Place, T] = store.index(_class_and_labels)
        in_use = store.index(_class_and_label_keys)
        self.label_keys = {key for name, key in in_use if name == class_name}

    def near(self, labels: Mapping[str, str]) -> list[T]:
        """All that such a node can reach, and perhaps more: check each one's affinity."""
        found = list(self._by_label[self._class_name, None])
        for key in self.label_keys:
            if key in labels:
                found += self._by_label[self._class_name, (key, labels[key])]
        return found


def _class_and_labels(item: Volume | Capacity) -> Iterator[_Place]:
    if _is_free(item):
        yield from ((item.class_name, label) for label in _telltale_labels(item.affinity))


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


def _telltale_labels(affinity: NodeSelector) -> Iterable[tuple[str, str] | None]:
    """Labels of which a matching node has at least one. None is for a term that names none."""
    for term in affinity.terms:
        listed = [r for r in term.labels.requirements if r.operator == "In"]
        if not listed:
            yield None
            continue
        narrowest = min(listed, key=lambda r: (r.key != "kubernetes.io/hostname", r.key))
        yield from ((narrowest.key, value) for value in narrowest.values)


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
        self.promised_volumes: set[str] = set()
        self._promises: dict[str, Promise] = {}
        self._choices_of: dict[str, Sequence[Choice]] = {}
        handle.ledger.subscribe(self._placement_changed)
        self._volumes_naming = storage.volumes.index(lambda volume: [volume.claim_key])

    def reserved_for(self, claim: Claim) -> list[Volume]:
        """The volumes that name this claim, or that have been promised to it."""
        volumes = [v for v in self._volumes_naming[claim.key] if v.is_reserved_for(claim)]
        promise = self._promises.get(claim.uid)
        promised = self.storage.volumes.get(promise.volume_name) if promise else None
        return [promised] if promised and not promised.claim_key else volumes

    def selected_node(self, claim: Claim) -> str:
        """The node for which the claim's volume is being provisioned, or ""."""
        promise = self._promises.get(claim.uid)
        return promise.node_name if promise and not promise.volume_name else claim.selected_node

    def promise(self, pod_uid: str, node_name: str, choices: Sequence[Choice]) -> None:
        self._choices_of[pod_uid] = choices
        for claim, volume in choices:
            promise = self._promises.setdefault(claim.uid, Promise("", node_name))
            self.promised_volumes.discard(promise.volume_name)
            promise.volume_name, promise.node_name = volume.name if volume else "", node_name
            promise.pods.add(pod_uid)
            if volume:
                self.promised_volumes.add(volume.name)

    def _placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        if not self._choices_of or old is None or (new and new.assumed):
            return
        for claim, _ in self._choices_of.pop(old.pod.uid, ()):
            promise = self._promises[claim.uid]
            promise.pods.discard(old.pod.uid)
            if not promise.pods:
                self.promised_volumes.discard(promise.volume_name)
                del self._promises[claim.uid]
