"""What the engine needs from the configured extenders, taken together."""

from collections.abc import Sequence
from typing import Protocol

from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status


class Extenders(Protocol):
    """An exception from any call fails the attempt; ignorable failures do not get this far."""

    @property
    def rank_nodes(self) -> bool:
        """Whether any of them filters or prioritizes, so that the first fit may not be the best."""

    def manage(self, pod: Pod) -> bool:
        """Whether any of them wants to hear about this pod."""

    async def filter(self, pod: Pod, nodes: Sequence[NodeInfo]) -> dict[str, Status]:
        """The nodes that are rejected, by name."""

    async def prioritize(self, pod: Pod, nodes: Sequence[NodeInfo]) -> dict[str, int]:
        """What to add to each node's total, already weighted and scaled."""

    async def preempt(
        self, pod: Pod, plans: Sequence[Preemption], nodes: Sequence[NodeInfo]
    ) -> list[Preemption]:
        """The plans that are accepted, perhaps with other victims. `nodes` are the plans' nodes."""

    async def bind(self, pod: Pod, node_name: str) -> bool:
        """Bind the pod and return True, or return False if no extender binds this pod."""
