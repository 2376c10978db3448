"""A private fork of the cluster, for questions that span nodes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Protocol

from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.plugin.groups import Group
from moorage.table.nodes import Nodes


class WhatIf(Protocol):
    """The cluster with some pods gone and others placed. Get one from `handle.what_if`.

    It costs only its changes, and no subscriber, trigger, metric or write sees them.
    """

    @property
    def nodes(self) -> Nodes:
        """Every node, as it is in this what-if."""

    @property
    def added(self) -> Mapping[str, Pod]:
        """By UID, the pods that are here and not in the real cluster, each with its node."""

    @property
    def removed(self) -> Mapping[str, Pod]:
        """By UID, the real pods that are not here."""

    @property
    def notes(self) -> dict[Hashable, Any]:
        """For `try_reserve`, keyed by the plugin. Forks share the values: replace, never change."""

    @property
    def why_not(self) -> str:
        """Why the last `place` or `place_group` that failed found no room."""

    @property
    def budget_violations(self) -> int:
        """How many of the pods that `remove` has taken break a disruption budget."""

    def fork(self) -> WhatIf:
        """A copy that can be changed by itself."""

    def remove(self, pods: Iterable[Pod]) -> None:
        """Take placed pods off their nodes."""

    def add(self, pod: Pod) -> None:
        """Put a pod on its `node_name`, in place of any with its UID, and ask no plugin."""

    def place(self, pod: Pod, *, within: Iterable[str] | None = None) -> str | None:
        """Schedule a pending pod here, by its profile's PreFilter, Filter and Score.

        Returns its node, which is one of those named `within`, or None if it fits nowhere.
        """

    def place_group(self, group: Group, *, within: Iterable[str] | None = None) -> bool:
        """Seat the group's pending quorum here, as the scheduler would if it could evict nobody.

        It uses only the nodes named `within`. If it cannot, it changes nothing and returns False.
        """

    def plan(self) -> Preemption:
        """For `post_filter`: evict the removed pods, and nominate those that were placed."""
