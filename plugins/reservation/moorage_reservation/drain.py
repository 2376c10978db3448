"""Draining nodes for a timed Reservation, when too few will be free by its start.

Nothing is promised there, since a pod with no declared end may never leave. But no more such pods
are let in, and the placeholders, which stay in the queue, take whichever nodes empty first.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from heapq import heapify, heappop, heappush
from itertools import groupby

from moorage import Group, Handle, NodeInfo, Pod, Quorum, WorkQueue
from moorage_reservation.hold import Hold
from moorage_reservation.lending import Lending
from moorage_reservation.room import Amounts
from moorage_reservation.stored import Slot

# The least and the most time between two choices of the nodes.
_INTERVAL_SECONDS, _REVIEW_SECONDS = 60, 300
_STEPS_PER_TURN = 32

_Entry = tuple[float, bool, str]
"""The share of a node that is taken, whether it has yet to be drained, and its name."""


def drain_queue(handle: Handle) -> WorkQueue[Drain]:
    """One for all Reservations, so that two never choose the same room."""
    return WorkQueue(handle, Drain.choose, interval=_INTERVAL_SECONDS)


class Drain:
    """`holds` is a live view of the Reservation's. `on_change` hears of each choice."""

    def __init__(
        self,
        handle: Handle,
        holds: Mapping[Slot, Hold],
        lending: Lending,
        queue: WorkQueue[Drain],
        on_change: Callable[[], None],
    ) -> None:
        self._handle, self._holds, self._lending = handle, holds, lending
        self._queue, self._on_change = queue, on_change
        self._quorum = 0

    def restore(self, nodes: Mapping[Slot, str]) -> None:
        for slot, hold in self._holds.items():
            hold.note_draining(nodes.get(slot, ""))
            self._lending.note(hold)

    def allow(self, quorum: int) -> None:
        """Nodes are drained only if this many replicas would then have one."""
        self._quorum = quorum

    def stop(self) -> None:
        self._quorum = 0
        self._queue.discard(self)
        self.restore({})

    def review(self) -> None:
        if self._quorum:
            self._queue.add(self)

    async def choose(self) -> None:
        unplaced = {slot: hold for slot, hold in self._holds.items() if not hold.node}
        if not (unplaced and self._quorum):
            return
        self._queue.add(self, after=_REVIEW_SECONDS)
        nodes = await self._least_taken(list(unplaced.values()))
        if nodes is not None and self._quorum:
            is_enough = len(self._holds) - len(unplaced) + len(nodes) >= self._quorum
            self.restore(nodes if is_enough else {})
            self._on_change()

    async def _least_taken(self, holds: list[Hold]) -> dict[Slot, str] | None:
        """For each, the node where least has to leave. None if they are being placed meanwhile."""
        handle, chosen, steps = self._handle, dict[Slot, str](), 0
        trial, drained = handle.what_if(), {hold.draining for hold in holds}
        needed = {node.name: self._lending.needed(node, holds[0]) for node in handle.nodes}
        pods = {hold: Pod(hold.queued(), placeholder=True) for hold in holds}

        def entry(node: NodeInfo, room: Amounts) -> _Entry:
            return _share_taken(node, needed[node.name], room), node.name not in drained, node.name

        holds.sort(key=lambda hold: (-sum(hold.whole.left.values()), hold.task))
        group = handle.group_of(pods[holds[0]])
        if group and isinstance(quorum := group.quorum, Quorum) and quorum.topology:
            entries = [entry(node, holds[0].whole.left) for node in handle.nodes]
            return await _by_topology(handle, group, holds, entries)
        for _, alike in groupby(holds, key=lambda hold: hold.task):
            left = list(alike)
            room = left[0].whole.left
            heap = [entry(node, room) for node in handle.nodes if node.name in needed]
            heapify(heap)
            while left and heap:
                if (steps := steps + 1) % _STEPS_PER_TURN == 0:
                    await handle.sleep(0)
                hold, node = left[-1], handle.node(heappop(heap)[-1])
                if hold.uid in handle.ledger:
                    return None
                if node is None:
                    continue
                trial.remove(_leaving(node))
                if trial.place(pods[hold], within=[node.name]):
                    chosen[hold.task, left.pop().index] = node.name
                    needed[node.name].update(room)
                    heappush(heap, entry(node, room))
        return chosen


async def _by_topology(
    handle: Handle, group: Group, holds: list[Hold], entries: list[_Entry]
) -> dict[Slot, str] | None:
    """Empty the fewest nodes that seat the group, in the least taken domains first."""
    domains = defaultdict(list)
    for code, entry in zip(group.domains(handle.nodes).tolist(), entries, strict=True):
        if code >= 0:
            domains[code].append(entry)
    ranked = sorted(
        map(sorted, domains.values()),
        key=lambda own: (sum(e[0] for e in own[: len(holds)]), min(e[1] for e in own)),
    )
    names, slots = [e[-1] for own in ranked for e in own], {h.uid: (h.task, h.index) for h in holds}
    best, too_few, enough, count = dict[Slot, str](), 0, len(names), len(names)
    while count > too_few:
        trial, nodes = handle.what_if(), filter(None, map(handle.node, names[:count]))
        trial.remove(pod for node in nodes for pod in _leaving(node))
        trial.place_group(group, within=names[:count])
        seats = {slots[uid]: pod.node_name for uid, pod in trial.added.items() if uid in slots}
        if seats and len(seats) >= len(best):
            best, enough = seats, count
        else:
            too_few = count
        count = (too_few + enough) // 2
        await handle.sleep(0)
        if any(hold.uid in handle.ledger for hold in holds):
            return None
    return best


def _leaving(node: NodeInfo) -> list[Pod]:
    return [pod for pod in node.pods if not (pod.is_hold or pod.stays_with_node)]


def _share_taken(node: NodeInfo, needed: Counter[str], room: Amounts) -> float:
    """How much of this room others have on the node, as shares of each resource, summed."""
    free = {name: node.allocatable.get(name, 0) - needed[name] for name in room}
    return sum(max(amount - free[name], 0) / amount for name, amount in room.items())
