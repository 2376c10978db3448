"""One pod judged against every node, with nothing placed."""

from dataclasses import dataclass, field

from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status


@dataclass
class Explanation:
    """`feasible` has each plugin's weighted score per node; `rejected` the plugin and its status.

    `message` is empty if the pod fits somewhere.
    """

    pod: Pod
    feasible: dict[str, dict[str, int]] = field(default_factory=dict)
    rejected: dict[str, tuple[str, Status]] = field(default_factory=dict)
    message: str = ""
    preemption: Preemption | None = None
