"""When cycles are dear, cheaper pods get as much time again, whatever their priority.

Time is read from the scheduler's clock. Offline that stands still during a cycle, so no cycle is
dear there and a seed repeats a run.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from math import fsum
from typing import NamedTuple

from cachetools import TTLCache

from moorage.backend.clock import Clock
from moorage.model.pod import Pod
from moorage.queue.entry import Entry
from moorage.queue.queue import SchedulingQueue

DEAR_SECONDS = 0.05
# Less for a cycle that finds no node and no victims: pods that go ahead take nothing from its like.
_DEAR_IN_VAIN_SECONDS = 0.005
# The order holds until dear cycles have taken this much longer than cheap ones. One cycle counts
# for half of it at most, so that a cold start or a pause changes nothing.
_PATIENCE_SECONDS = 1
# Finding the cheaper pods reads the whole active queue, which a shorter turn is not worth.
_SHORTEST_TURN_SECONDS = 0.25
_LONGEST_REST_SECONDS = 0.1
_MOST_SORTS = 256
_MEMORY_SECONDS = 30

_Traits = frozenset[Hashable]


class _Cost(NamedTuple):
    """Of the dear cycles that pods with the same traits have had in a row."""

    cycles: int = 0
    seconds: float = 0


class Turns:
    """A pod's cost is not known before its cycle, so it is guessed from pods that are like it."""

    def __init__(self, queue: SchedulingQueue, clock: Clock) -> None:
        self._queue = queue
        self._costs: TTLCache[_Traits, _Cost] = TTLCache(_MOST_SORTS, _MEMORY_SECONDS, clock.now)
        self._pressure = 0.0
        self._owed = 0.0
        self._last_dear = 0.0
        self._line: Iterator[Entry] | None = None
        self._line_was_used = False
        self._rest = 0.0

    @property
    def is_cheaper_pods_turn(self) -> bool:
        return self._line is not None

    def pop_cheaper(self) -> Entry | None:
        """The next pod to go ahead of the queue's order. None after each line of them."""
        if entry := next(self._line or iter(()), None):
            self._line_was_used = True
        elif self._line_was_used:
            # Or their Bindings would wait for the next dear cycle.
            self._rest = _rest_after(self._last_dear)
            self._start_line()
            self._spend(self._rest)
        else:
            self._spend(self._owed)
        return entry

    def take_rest(self) -> float:
        """The seconds to leave to watches and Bindings, which need many turns of the event loop."""
        rest, self._rest = self._rest, 0
        return rest

    def note(self, pod: Pod, seconds: float, *, went_ahead: bool, in_vain: bool) -> None:
        """Count a cycle, or a turn of a group's search."""
        is_dear = seconds >= (_DEAR_IN_VAIN_SECONDS if in_vain else DEAR_SECONDS)
        if is_dear:
            cost = self._costs.get(traits := pod.derived(_traits), _Cost())
            self._costs[traits] = _Cost(cost.cycles + 1, cost.seconds + seconds)
            self._rest = _rest_after(seconds)
        elif self._pressure:
            self._costs.pop(pod.derived(_traits), None)
        if went_ahead:
            self._spend(seconds)
        elif is_dear:
            weight = min(seconds, _PATIENCE_SECONDS / 2)
            self._pressure = min(self._pressure + weight, _PATIENCE_SECONDS)
            self._owed, self._last_dear = self._owed + seconds, seconds
            if self._pressure >= _PATIENCE_SECONDS and self._owed >= _SHORTEST_TURN_SECONDS:
                self._start_line()
        elif self._pressure:
            self._pressure = max(self._pressure - seconds, 0)
            self._spend(seconds)

    def idle(self) -> None:
        """Nobody is kept waiting."""
        self._pressure = self._owed = 0

    def _start_line(self) -> None:
        self._line, self._line_was_used = self._cheaper(), False

    def _spend(self, seconds: float) -> None:
        self._owed = max(self._owed - seconds, 0)
        if not self._owed:
            self._line = None

    def _cheaper(self) -> Iterator[Entry]:
        """Pops the active pods that are least like the dear ones. It looks when first asked."""
        spent: Counter[Hashable] = Counter()
        costs = {traits: cost for traits in list(self._costs) if (cost := self._costs.get(traits))}
        for traits, cost in costs.items():
            spent.update(dict.fromkeys(traits, cost.seconds))
        active = {entry: entry.pod.derived(_traits) for entry in self._queue.active()}
        likeness = {traits: fsum(spent[t] for t in traits) for traits in set(active.values())}
        middle = (min(likeness.values(), default=0) + max(likeness.values(), default=0)) / 2
        cheaper = {
            traits
            for traits, alike in likeness.items()
            if alike <= middle and not self._is_as_dear(costs.get(traits, _Cost()))
        }
        yield from self._queue.pop_each({e for e, traits in active.items() if traits in cheaper})

    def _is_as_dear(self, cost: _Cost) -> bool:
        """So that priority still decides where every cycle is slow."""
        return cost.cycles > 1 and cost.seconds / cost.cycles > self._last_dear / 2


def _rest_after(dear_seconds: float) -> float:
    return min(dear_seconds / 10, _LONGEST_REST_SECONDS)


def _traits(pod: Pod) -> _Traits:
    """What a cycle's cost tends to go with. Replicas have the same."""
    owner = pod.controller
    return frozenset(
        (
            ("origin", owner.get("uid") if owner else re.sub(r"\d+", "", pod.name)),
            ("namespace", pod.namespace),
            ("profile", pod.scheduler_name),
            ("priority", pod.priority),
            *(("label", *label) for label in pod.labels.items()),
            *(("request", *request) for request in pod.requests.items()),
            *(("annotation", key) for key in pod.annotations),
            *(("field", key) for key in pod.spec),
        )
    )
