"""Small values that hooks and the handle exchange."""

from collections.abc import Hashable
from copy import copy
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, cast

from moorage.model.pod import Pod

Origin = Literal["own", "foreign", "static", "placeholder"]


@dataclass(slots=True)
class Signature:
    """A promise that `filter`'s and `score`'s answers depend on nothing but `key`, the Node
    and, if `reads_pods`, the pods and totals on that node."""

    key: Hashable
    _: KW_ONLY
    reads_pods: bool


class QueuedPod(Pod):
    """A pod with its history in the queue, as `queue_sort` sees it.

    `queued_at` is when it last entered the queue, `first_queued_at` when it first did.
    """

    queued_at: float
    first_queued_at: float
    attempts: int


def queued(pod: Pod, queued_at: float, first_queued_at: float, attempts: int) -> QueuedPod:
    with_history = cast(QueuedPod, copy(pod))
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
