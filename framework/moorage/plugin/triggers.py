"""Queueing hints: the changes that may let a rejected pod fit."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import Any

from moorage.model.pod import Pod
from moorage.plugin.store import Store


class Source(Enum):
    """Where a change comes from, besides a watched `Store`."""

    NODE = "Node"
    NAMESPACE = "Namespace"
    """`old` and `new` are the API objects."""
    PLACED_POD = "AssignedPod"
    """Room taken or freed: bound pods, landed placeholders, rollbacks and lost nominations."""
    PENDING_POD = "UnscheduledPod"
    """Another pod that waits for this scheduler."""
    OWN_POD = "Pod"
    """The rejected pod itself."""
    WATCHED = "Watched"
    """Any store that any plugin watches."""


class Change(Flag):
    """What happened. An update is any of the finer changes that make up `UPDATE`."""

    ADD = auto()
    DELETE = auto()
    LABELS = auto()
    ANNOTATIONS = auto()
    ALLOCATABLE = auto()
    TAINTS = auto()
    """Cordoning and uncordoning too."""
    CONDITIONS = auto()
    SCALE_DOWN = auto()
    """A pod requests less of something."""
    TOLERATIONS = auto()
    GATES = auto()
    CLAIMS = auto()
    """A pod's `status.resourceClaimStatuses`."""
    PHASE = auto()
    """A placed pod's `status.phase`."""
    OTHER = auto()
    """A watched object's update, a placed pod that starts terminating, a node's declared features
    and the rest of its spec, or the rest of a pending pod's spec and metadata."""
    UPDATE = (
        LABELS
        | ANNOTATIONS
        | ALLOCATABLE
        | TAINTS
        | CONDITIONS
        | SCALE_DOWN
        | TOLERATIONS
        | GATES
        | CLAIMS
        | PHASE
        | OTHER
    )
    ANY = ADD | DELETE | UPDATE


@dataclass(frozen=True, slots=True)
class Trigger:
    """Retry a pod that this plugin turned away when `source` has one of these changes.

    A store must come from `handle.watch`. `hint(pod, old, new)` narrows the trigger to the
    changes for which it returns True. `old` and `new` are NodeInfos, Pods or a store's values;
    `old` is None for an addition, `new` for a deletion.

    `alike(pod)` may give a key for all that `hint` reads from the pod. A change that does not help
    one waiting pod then costs nothing for the others with its key.
    """

    source: Source | Store[Any]
    change: Change = Change.ANY
    hint: Callable[[Pod, Any, Any], bool] | None = None
    alike: Callable[[Pod], Hashable] | None = None
