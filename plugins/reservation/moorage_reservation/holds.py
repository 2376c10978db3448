"""The holds of all Reservations, found by name, by node or by consumer."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from moorage import Handle, Placement, Pod
from moorage_reservation.hold import Hold
from moorage_reservation.names import TOOK

_CHANGES_KEPT = 256


class Holds:
    def __init__(self, handle: Handle) -> None:
        self._ledger = handle.ledger
        self._by_hold_taken = handle.ledger.index(_hold_taken)
        self._by_key: dict[str, Hold] = {}
        self._by_node: dict[str, dict[Hold, None]] = {}
        self._changes: deque[str] = deque(maxlen=_CHANGES_KEPT)
        """The nodes of the holds that changed last."""
        self.change_count = 0

    def __bool__(self) -> bool:
        return bool(self._by_key)

    def add(self, hold: Hold) -> None:
        self._by_key[hold.key] = hold

    def remove(self, hold: Hold) -> None:
        del self._by_key[hold.key]

    def moved(self, hold: Hold, former_node: str) -> None:
        if neighbours := self._by_node.get(former_node):
            self.changed_on(former_node)
            del neighbours[hold]
            if not neighbours:
                del self._by_node[former_node]
        if hold.node:
            self._by_node.setdefault(hold.node, {})[hold] = None

    def changed_on(self, node: str) -> None:
        self._changes.appendleft(node)
        self.change_count += 1

    def nodes_changed_since(self, change_count: int) -> set[str] | None:
        """None if that is too long ago to say."""
        count = self.change_count - change_count
        return set(islice(self._changes, count)) if count <= _CHANGES_KEPT else None

    def named(self, key: str) -> Hold | None:
        return self._by_key.get(key)

    def on_node(self, name: str) -> list[Hold]:
        return list(self._by_node.get(name, ()))

    def of_placeholder(self, pod: Pod) -> Hold | None:
        hold = self._by_key.get(pod.key) if pod.placeholder else None
        return hold if hold and hold.uid == pod.uid else None

    def used_by(self, pod: Pod) -> Hold | None:
        for hold in self._by_node.get(pod.node_name, ()):
            if pod.uid in hold.consumers:
                return hold
        return None

    def takers_of(self, hold: Hold) -> Iterator[Placement]:
        """The pods that took the hold and still run, on its node or on one that it has left."""
        yield from filter(None, map(self._ledger.get, sorted(hold.listed)))
        yield from (each for each in self._by_hold_taken[hold.key] if hold.was_taken_by(each.pod))


def key_of_hold_taken(pod: Pod) -> str | None:
    name = pod.annotations.get(TOOK)
    return f"{pod.namespace}/{name}" if name else None


def _hold_taken(placement: Placement) -> list[str]:
    is_bound = not (placement.assumed or placement.pod.placeholder)
    return [key] if is_bound and (key := key_of_hold_taken(placement.pod)) else []
