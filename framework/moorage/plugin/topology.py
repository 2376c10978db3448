"""Where a group's members may go, as seen from each other."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import NamedTuple, Protocol

from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes
from moorage.table.rejections import Rejections


class Layout(NamedTuple):
    """One way to seat a group, for the planner to try. Members are named by their UIDs."""

    title: str
    """Ends the sentence "found room for 3 of 4 members in ...", unless it is empty."""
    within: Mapping[str, Set[str]]
    """The members to seat, in order, and the nodes that each may use."""
    first: Mapping[str, str] = {}
    """The node that a member takes, unscored, if it fits there."""
    whole: bool = True
    """All must be seated. Else a quorum will do, or one more member if there is one already."""


class Seats(Protocol):
    """How many members the nodes have room for, by counts alone. Rows are those of `nodes`."""

    @property
    def nodes(self) -> Nodes: ...

    @property
    def evicting(self) -> bool:
        """Whether the room of possible victims is counted."""

    def count(self, pod: Pod) -> Column:
        """How many pods like this one each node could take; 0 where a filter rejects it."""

    def after(self, pod: Pod, taken: Column) -> Seats:
        """What is left once each node has taken so many pods like this one."""

    def harm(self, pod: Pod, rows: Column, count: int) -> tuple[float, ...]:
        """A sort key: what the evictions would cost that seat `count` such pods on these rows.

        Its last item only breaks ties.
        """


class Topology(Protocol):
    """A plugin's rule for one group, given as `Quorum.topology`.

    No member of such a group goes alone: those that come after the quorum are planned too. The
    handle shows the what-if in which they are being placed, if any.
    """

    @property
    def domains(self) -> Callable[[Nodes], Column]:
        """`Group.domains`; a method will do. Groups with equal ones wait for room in one line."""

    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections:
        """Where the member may not go, given those in the ledger. It is the first filter."""

    def layouts(self, members: Sequence[Pod], seats: Seats) -> Iterable[Layout] | Status:
        """Ways to seat some or all of these members, the best first; or why there is none.

        The first that works is taken or, with evictions, the least harmful of the first few.
        Without evictions, end with the one that comes nearest even if the counts rule it out:
        the group's message comes from a real try.
        """
