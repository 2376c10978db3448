"""All the configured extenders, taken together as kube-scheduler takes them."""

import asyncio
import logging
from collections.abc import Sequence

from moorage.config.resolved import ExtenderConfig
from moorage.extenders.client import ExtenderError
from moorage.extenders.extender import Extender
from moorage.model.errors import NodeNotFoundError
from moorage.model.node import NodeInfo
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.net.client import Fence

_log = logging.getLogger(__name__)


class HttpExtenders:
    """The Extenders protocol. Making one reads the TLS files, and may raise InputError.

    An extender's bind is a write too, so it must pass the `fence`.
    """

    def __init__(self, configs: Sequence[ExtenderConfig], fence: Fence | None = None) -> None:
        self._fence = fence
        self._all = [Extender(c) for c in sorted(configs, key=lambda config: config.ignorable)]
        self._filters = [e for e in self._all if e.config.filter_verb]
        self._scorers = [e for e in self._all if e.config.prioritize_verb]
        self._preemptors = [e for e in self._all if e.config.preempt_verb]
        self._binders = [e for e in self._all if e.config.bind_verb]

    @property
    def rank_nodes(self) -> bool:
        return bool(self._filters or self._scorers)

    def manage(self, pod: Pod) -> bool:
        return any(extender.manages(pod) for extender in self._all)

    async def filter(self, pod: Pod, nodes: Sequence[NodeInfo]) -> dict[str, Status]:
        rejected: dict[str, Status] = {}
        for extender in self._filters:
            if nodes and extender.manages(pod):
                try:
                    rejected |= await extender.filter(pod, nodes)
                except (ExtenderError, NodeNotFoundError) as error:
                    if not extender.config.ignorable:
                        raise
                    _pass_over(pod, error)
                nodes = [node for node in nodes if node.name not in rejected]
        return rejected

    async def prioritize(self, pod: Pod, nodes: Sequence[NodeInfo]) -> dict[str, int]:
        totals = dict.fromkeys((node.name for node in nodes), 0)

        async def ask(extender: Extender) -> None:
            try:
                for name, score in await extender.prioritize(pod, nodes):
                    if name in totals:
                        totals[name] += score
            except ExtenderError as error:
                _pass_over(pod, error)

        await asyncio.gather(*(ask(e) for e in self._scorers if e.manages(pod)))
        return totals

    async def preempt(
        self, pod: Pod, plans: Sequence[Preemption], nodes: Sequence[NodeInfo]
    ) -> list[Preemption]:
        by_name = {node.name: node for node in nodes}
        # The protocol cannot express a plan that evicts nobody, and there is no harm to review.
        harmless = [plan for plan in plans if not plan.victims]
        evicting = [plan for plan in plans if plan.victims]
        for extender in self._preemptors:
            if evicting and extender.manages(pod):
                try:
                    evicting = await extender.preempt(pod, evicting, by_name)
                except ExtenderError as error:
                    if not extender.config.ignorable:
                        raise
                    _pass_over(pod, error)
        return harmless + evicting

    async def bind(self, pod: Pod, node_name: str) -> bool:
        for extender in self._binders:
            if extender.manages(pod):
                await extender.bind(pod, node_name, self._fence)
                return True
        return False

    async def close(self) -> None:
        for extender in self._all:
            await extender.client.close()


def _pass_over(pod: Pod, error: Exception) -> None:
    _log.warning("Going on without an extender for pod %s: %r", pod.key, str(error))
