"""A selector of pods."""

from __future__ import annotations

from typing import NamedTuple

from moorage.model.pod import Pod
from moorage.model.selectors import Selector


class PodSelector(NamedTuple):
    """Picks pods by their labels, in some `namespaces` (None for all)."""

    labels: Selector
    namespaces: frozenset[str] | None = None
    include_terminating: bool = True

    def __and__(self, other: PodSelector) -> PodSelector:
        limits = [s.namespaces for s in (self, other) if s.namespaces is not None]
        return PodSelector(
            self.labels & other.labels,
            frozenset.intersection(*limits) if limits else None,
            self.include_terminating and other.include_terminating,
        )

    def matches(self, pod: Pod) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.include_terminating or not pod.terminating)
            and self.labels.matches(pod.labels)
        )
