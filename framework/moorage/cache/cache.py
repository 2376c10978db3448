"""Everything that the scheduler knows of the cluster, and which version of it hooks see."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from moorage.cache.budgets import Budget, Budgets
from moorage.cache.groups import GroupInfo, Groups
from moorage.cache.ledger import Ledger
from moorage.cache.nominations import Nominations
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.plugin.records import Placement
from moorage.plugin.store import Store, overlaid
from moorage.plugin.what_if import WhatIf
from moorage.table.fork import Table
from moorage.table.offers import OfferedHolds
from moorage.table.table import NodeTable


class Shown(NamedTuple):
    """What hooks see through the handle: the real cluster, or a what-if and its changes."""

    table: Table
    placements: Mapping[str, Placement | None]
    """How the ledger differs. None stands for a pod that is gone."""
    spent: Mapping[Budget, int]
    lost: Mapping[GroupInfo, tuple[str, ...]]
    """The tasks of the members that each group has lost."""
    what_if: WhatIf | None


class Cache:
    def __init__(self) -> None:
        self.table = NodeTable()
        self.nodes: Store[NodeInfo] = Store()
        self.pods: Store[Pod] = Store()
        self.ledger = Ledger(self.table)
        self.offered_holds = OfferedHolds(self.table)
        self.nominations = Nominations()
        self.groups = Groups()
        self.waiting: dict[str, Pod] = {}
        """By UID, the pods that wait at Permit."""
        self.evicting: dict[str, Pod] = {}
        """By UID, the victims of plans under way, until they are seen leaving."""
        self.budgets = Budgets(Store())
        """Empty unless some plugin can preempt, since nothing else reads them."""
        self.real = self.shown = Shown(self.table, {}, {}, {}, None)

    @contextmanager
    def showing(self, shown: Shown) -> Iterator[None]:
        before, self.shown = self.shown, shown
        try:
            with overlaid(self.ledger.placements, shown.placements):
                yield
        finally:
            self.shown = before
