"""Small values that hooks and the handle exchange."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple, cast

from moorage.model.pod import Pod
from moorage.table.arrays import Column
from moorage.table.nodes import Nodes

Origin = Literal["own", "foreign", "static", "placeholder"]


@dataclass(slots=True)
class Signature:
    """A promise that `filter`'s and `score`'s answers depend on nothing but `key`, the Node
    and, if `reads_pods`, the pods and totals on that node.

    `alike(nodes)` may give columns of hashable values. Nodes that agree in all of them must get the
    same answers, and only the first is asked about. It never gets a view.
    """

    key: Hashable
    _: KW_ONLY
    reads_pods: bool
    alike: Callable[[Nodes], Iterable[Column]] | None = field(
        default=None, compare=False, repr=False
    )


class QueuedPod(Pod):
    """A pod with its history in the queue, as `queue_sort` sees it.

    `queued_at` is when it last entered the queue, `first_queued_at` when it first did.
    """

    queued_at: float
    first_queued_at: float
    attempts: int


def queued(pod: Pod, queued_at: float, first_queued_at: float, attempts: int) -> QueuedPod:
    with_history = cast(QueuedPod, pod.__copy__())
    with_history.__class__ = QueuedPod
    with_history.queued_at, with_history.first_queued_at = queued_at, first_queued_at
    with_history.attempts = attempts
    return with_history


class Placement(NamedTuple):
    """One entry in the ledger: a pod that holds room on `pod.node_name`.

    `assumed` is True from the end of Score until the pod is seen bound or, for a placeholder,
    lands. `holds` are the offered holds whose room an assumed pod took.
    """

    pod: Pod
    origin: Origin
    assumed: bool = False
    holds: tuple[Pod, ...] = ()
