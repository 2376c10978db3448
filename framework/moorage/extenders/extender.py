"""The four verbs of one extender."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

import msgspec

from moorage.config.resolved import ExtenderConfig
from moorage.extenders.client import Client
from moorage.extenders.replies import (
    BindReply,
    FilterReply,
    HostScore,
    PreemptReply,
    Victims,
    read_reply,
)
from moorage.model.errors import NodeNotFoundError
from moorage.model.node import NodeInfo
from moorage.model.objects import EMPTY, Obj
from moorage.model.pod import Pod
from moorage.model.preemption import Preemption
from moorage.model.status import Status
from moorage.net.client import Fence
from moorage.plugin.specs import MAX_SCORE

T = TypeVar("T")

_MAX_EXTENDER_SCORE = 10
# How the API server and client-go's listers put it.
_NODE_NOT_FOUND = re.compile(r'\bnodes? "([^"]+)" not found')
_LEFT_OUT = Status.unresolvable("node(s) were left out by an extender")


class Extender:
    """Each verb raises ExtenderError when it fails."""

    def __init__(self, config: ExtenderConfig) -> None:
        self.config = config
        self.client = Client(config)

    def manages(self, pod: Pod) -> bool:
        managed = self.config.managed_resources
        return not managed or not managed.isdisjoint(pod.derived(_resource_names))

    async def filter(self, pod: Pod, nodes: Sequence[NodeInfo]) -> dict[str, Status]:
        verb, offered = self.config.filter_verb, {node.name for node in nodes}
        reply = await self._call(verb, self._about(pod, nodes), FilterReply)
        self._raise_reported(verb, reply.error, offered)
        if self.config.node_cache_capable and reply.node_names is not None:
            passed = set(reply.node_names)
        else:
            passed = {node.metadata.name for node in reply.nodes.items}
        if strangers := passed - offered:
            raise self.client.error(verb, f"it passed {min(strangers)!r}, which was not offered")
        return {n.name: _rejection(n.name, reply) for n in nodes if n.name not in passed}

    async def prioritize(self, pod: Pod, nodes: Sequence[NodeInfo]) -> list[tuple[str, int]]:
        verb = self.config.prioritize_verb
        reply = await self._call(verb, self._about(pod, nodes), list[HostScore])
        factor = self.config.weight * (MAX_SCORE // _MAX_EXTENDER_SCORE)
        return [(entry.host, entry.score * factor) for entry in reply]

    async def preempt(
        self, pod: Pod, plans: Sequence[Preemption], nodes: Mapping[str, NodeInfo]
    ) -> list[Preemption]:
        verb, by_uid = self.config.preempt_verb, self.config.node_cache_capable
        offered = {plan.node_name: plan for plan in plans}
        victims = {
            name: {
                "Pods": [{"UID": victim.uid} if by_uid else victim.raw for victim in plan.victims],
                "NumPDBViolations": plan.budget_violations,
            }
            for name, plan in offered.items()
        }
        request = {
            "Pod": pod.raw,
            "NodeNameToVictims": None if by_uid else victims,
            "NodeNameToMetaVictims": victims if by_uid else None,
        }
        chosen = (await self._call(verb, request, PreemptReply)).node_name_to_meta_victims
        if strangers := chosen.keys() - offered.keys():
            raise self.client.error(verb, f"it chose {min(strangers)!r}, which was not offered")
        revised = [
            self._revise(plan, chosen[name], nodes[name])
            for name, plan in offered.items()
            if name in chosen
        ]
        return [
            plan for plan in revised if plan.victims and not any(v.static for v in plan.victims)
        ]

    async def bind(self, pod: Pod, node_name: str, fence: Fence | None) -> None:
        verb = self.config.bind_verb
        request = {
            "PodName": pod.name,
            "PodNamespace": pod.namespace,
            "PodUID": pod.uid,
            "Node": node_name,
        }
        reply = await self._call(verb, request, BindReply, fence)
        self._raise_reported(verb, reply.error, [node_name])

    def _revise(self, plan: Preemption, victims: Victims, node: NodeInfo) -> Preemption:
        verb, uids = self.config.preempt_verb, dict.fromkeys(pod.uid for pod in victims.pods)
        known = {pod.uid: pod for pod in (*node.pods, *plan.victims)}
        if strangers := uids.keys() - known.keys():
            raise self.client.error(verb, f"no pod on {node.name} has the UID {min(strangers)!r}")
        if not uids and not self.config.ignorable:
            raise self.client.error(verb, f"expected at least one victim pod on {node.name}")
        return Preemption(node.name, tuple(known[uid] for uid in uids), victims.num_pdb_violations)

    def _about(self, pod: Pod, nodes: Sequence[NodeInfo]) -> Obj:
        if self.config.node_cache_capable:
            return {"Pod": pod.raw, "Nodes": None, "NodeNames": [node.name for node in nodes]}
        listed = {"metadata": {}, "items": [node.raw for node in nodes]}
        return {"Pod": pod.raw, "Nodes": listed, "NodeNames": None}

    async def _call(
        self, verb: str, request: Obj, reply_type: type[T], fence: Fence | None = None
    ) -> T:
        reply = await self.client.post(verb, request, fence)
        try:
            return read_reply(reply, reply_type)
        except msgspec.ValidationError as error:
            raise self.client.error(verb, f"the reply has the wrong shape: {error}") from None

    def _raise_reported(self, verb: str, error: str, node_names: Collection[str]) -> None:
        if not error:
            return
        if (missing := _NODE_NOT_FOUND.search(error)) and missing[1] in node_names:
            raise NodeNotFoundError(missing[1])
        raise self.client.error(verb, error)


def _rejection(node_name: str, reply: FilterReply) -> Status:
    if node_name in reply.failed_and_unresolvable_nodes:
        return Status.unresolvable(reply.failed_and_unresolvable_nodes[node_name])
    if node_name in reply.failed_nodes:
        return Status.unschedulable(reply.failed_nodes[node_name])
    return _LEFT_OUT


def _resource_names(pod: Pod) -> frozenset[str]:
    return frozenset(
        name
        for field in ("containers", "initContainers")
        for container in pod.spec.get(field) or ()
        for amounts in ("requests", "limits")
        for name in (container.get("resources") or EMPTY).get(amounts) or ()
    )
