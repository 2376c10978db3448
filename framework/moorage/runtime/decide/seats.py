"""The `Seats` that a topology counts with. plugin/topology.py says what each member does."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Set
from copy import copy

import numpy as np

from moorage.model.pod import Pod, amount_of
from moorage.runtime.decide.seating import shape_of
from moorage.runtime.decide.survey import Survey
from moorage.runtime.decide.what_if import ForkedCluster
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes


class CountedSeats:
    """`most` limits each shape's seats, by row. If `choosy`, only `choose_nodes`' choice counts."""

    def __init__(
        self,
        cluster: ForkedCluster,
        usable: Set[str] | None,
        most: Mapping[Hashable, Column],
        *,
        evicting: bool = False,
        choosy: bool = False,
    ) -> None:
        self.nodes, self.evicting = cluster.nodes, evicting
        self.surveys: dict[Hashable, Survey] = {}
        self._survey_of: dict[str, Survey] = {}
        self._cluster, self._usable, self._most, self._choosy = cluster, usable, most, choosy
        self.taken: dict[Hashable, tuple[Pod, Column]] = {}

    def count(self, pod: Pod) -> Column:
        survey, shape = self._survey(pod), pod.derived(shape_of)
        seats = survey.seats
        if self.taken:
            seats = survey.seats_besides({name: self._amount_taken(name) for name in survey.needs})
        if (most := self._most.get(shape, survey.most)) is not None:
            taken = self.taken[shape][1] if shape in self.taken else 0
            seats = np.minimum(seats, np.maximum(most - taken, 0))
        return seats

    def after(self, pod: Pod, taken: Column) -> CountedSeats:
        shape, left = pod.derived(shape_of), copy(self)
        before = self.taken[shape][1] if shape in self.taken else 0
        left.taken = self.taken | {shape: (pod, before + taken)}
        return left

    def harm(self, pod: Pod, rows: Column, count: int) -> tuple[float, ...]:
        if not self.evicting:
            return ()
        survey, left = self._survey(pod), self.count(pod)[rows]
        gone = survey.seats[rows] - left if self.taken else np.zeros_like(left)
        return survey.harm(rows, gone, gone + left, count)

    def _survey(self, pod: Pod) -> Survey:
        """Members of one shape share it, unless the topology bars them from different nodes."""
        if pod.uid not in self._survey_of:
            cycle = self._cluster.cycle_for(pod)
            with cycle.cache.showing(cycle.shown):
                rule = cycle.topology_filter
                barred = rule(cycle, pod, Nodes(cycle.table)) if rule else None
                key = pod.derived(shape_of), None if barred is None else barred.mask.tobytes()
                if key not in self.surveys:
                    self.surveys[key] = Survey(
                        cycle, self._usable, evicting=self.evicting, choosy=self._choosy
                    )
            self._survey_of[pod.uid] = self.surveys[key]
        return self._survey_of[pod.uid]

    def _amount_taken(self, resource: str) -> Column:
        amounts = [taken * amount_of(pod, resource) for pod, taken in self.taken.values()]
        return np.asarray(sum(amounts))
