"""NodeDeclaredFeatures."""

from moorage import (
    Change,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Rejections,
    Source,
    Status,
    Trigger,
    hookimpl,
)
from moorage_builtin.hints import now_passes

UNDECLARED = Status.unresolvable("node(s) didn't match Pod's required features")


class NodeDeclaredFeatures(Plugin):
    """Keep a pod off nodes whose `status.declaredFeatures` lack something that its spec needs.

    A node that declares nothing has an older kubelet, and lacks them all. Kubernetes 1.34 admits
    no pod that needs any.
    """

    also_listed_at = ("preFilter",)

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections | None:
        if not (needed := pod.derived(_needed)):
            return None
        return Rejections.where(nodes.column(_lacks, needed, dtype=bool), UNDECLARED)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        has_them = now_passes(lambda pod, node: not _lacks(node, pod.derived(_needed)))
        return [Trigger(Source.NODE, Change.ADD | Change.OTHER, has_them)]


def _lacks(node: NodeInfo, needed: frozenset[str]) -> bool:
    return not needed.issubset(node.status.get("declaredFeatures") or ())


def _needed(pod: Pod) -> frozenset[str]:
    spec, needed = pod.spec, []
    if spec.get("hostNetwork") and spec.get("hostUsers") is False:
        needed.append("UserNamespacesHostNetworkSupport")
    for field in ("initContainers", "containers"):
        for container in spec.get(field) or ():
            for rule in container.get("restartPolicyRules") or ():
                if rule.get("action") == "RestartAllContainers":
                    needed.append("RestartAllContainersOnContainerExits")
            for mount in container.get("volumeMounts") or ():
                if mount.get("bindMountOptions"):
                    needed.append("VolumeBindMountOptions")
    return frozenset(needed)
