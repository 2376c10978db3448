"""Groups: pods that start together or not at all."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple, Protocol

from moorage.model.pod import Pod
from moorage.model.status import Status
from moorage.plugin.topology import Topology
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes


class Membership(NamedTuple):
    """A pod's place in a group.

    `kind` is a name of the plugin's own for this sort of group, `key` the group's
    `namespace/name`, and `task` the pod's role in it.
    """

    kind: str
    key: str
    task: str = ""


@dataclass(frozen=True, slots=True)
class Quorum:
    """What a group needs before any member may bind, and how it is treated."""

    min_members: int
    _: KW_ONLY
    min_per_task: Mapping[str, int] = field(default_factory=dict)
    done: Mapping[str, int] = field(default_factory=dict)
    """By task, members that have done their part and count without holding room."""
    min_resources: Mapping[str, int] = field(default_factory=dict)
    """What the whole cluster must have room for, counting all that the group could get."""
    timeout: float = 60
    """For how many seconds members may hold room without a quorum; 15 minutes at most."""
    backoff: float = 0
    """The fewest seconds between two tries that fail."""
    may_lack: int = 0
    """With room for all but this many members, the others take theirs until the timeout."""
    disruption: Literal["single", "quorum", "all"] = "quorum"
    """What an eviction takes: just its victims; the whole group if it would lose its quorum; or
    always the whole group, and else nobody."""
    title: str = ""
    """What messages call the group."""
    queue: str = ""
    """The queue that the group is declared to be in, for a plugin that has queues."""
    topology: Topology | None = field(default=None, compare=False)
    """Where its members may go, as seen from each other."""
    landed: Collection[Pod] = field(default=(), compare=False)
    """For a topology: those of `done` that are members no more and still keep a node, each as a
    pod with its `node_name`."""


class Group(Protocol):
    """A group as it is now. The same object stands for it while it has members."""

    @property
    def kind(self) -> str: ...

    @property
    def key(self) -> str: ...

    @property
    def members(self) -> Mapping[str, Pod]:
        """By UID, all of its pods, finished ones too."""

    @property
    def pending(self) -> Collection[Pod]:
        """The members that this scheduler has yet to place, less those with scheduling gates."""

    @property
    def placed(self) -> Collection[Pod]:
        """The members that are bound, or that a quorum let through, and are not leaving."""

    @property
    def quorum(self) -> Quorum | Status:
        """What its plugin's `quorum` hook says."""

    @property
    def message(self) -> str:
        """Why it last failed to start; empty once it has started."""

    @property
    def misfit(self) -> tuple[Pod, str] | None:
        """The member that `message` blames, if any, and what a lone pod would have been told."""

    def task_of(self, pod: Pod) -> str: ...

    def domains(self, nodes: Nodes) -> Column:
        """A small code for each row. The members yet to be placed must all go to rows of one code.

        It is negative where they may not go, and 0 everywhere if no one domain is required.
        """

    def shortfall(self, plus: Iterable[Pod] = ()) -> str | None:
        """What it lacks of a quorum, with these pending members placed too: "2 of 3 members".

        Without a `Quorum`, the message of the Status.
        """
