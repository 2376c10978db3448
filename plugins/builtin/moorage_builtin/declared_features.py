"""NodeDeclaredFeatures."""

from moorage import (
    Change,
    Mask,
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
    no pod that needs any. The default profile lacks this plugin, and NodeUnschedulable stands in.
    """

    also_listed_at = ("preFilter",)

    @hookimpl
    def filter_nodes(self, pod: Pod, nodes: Nodes) -> Rejections | None:
        lacking = lacking_features(pod, nodes)
        return None if lacking is None else Rejections.where(lacking, UNDECLARED)

    @hookimpl
    def triggers(self) -> list[Trigger]:
        return [Trigger(Source.NODE, Change.ADD | Change.OTHER, now_passes(has_features))]


def lacking_features(pod: Pod, nodes: Nodes) -> Mask | None:
    """None if the pod needs none."""
    needed = pod.derived(_needed)
    return nodes.column(_lacks, needed, dtype=bool) if needed else None


def has_features(pod: Pod, node: NodeInfo) -> bool:
    return not _lacks(node, pod.derived(_needed))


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
