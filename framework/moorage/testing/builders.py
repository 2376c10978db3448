"""Pods and nodes for tests. Each builder defaults whatever a case is not about."""

from collections.abc import Mapping
from typing import Any

from moorage.model.objects import Obj

Quantity = str | int


def make_node(
    name: str = "n1",
    *,
    cpu: Quantity = "8",
    memory: Quantity = "32Gi",
    pods: Quantity = 110,
    resources: Mapping[str, Quantity] | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    status: Obj | None = None,
    **spec: Any,
) -> Obj:
    """A Node with its hostname label. Other keywords, such as `taints`, go into its spec."""
    room = _quantities({"cpu": cpu, "memory": memory, "pods": pods, **(resources or {})})
    labels = {"kubernetes.io/hostname": name, **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": dict(annotations or {})},
        "spec": spec,
        "status": {"capacity": room, "allocatable": dict(room), **(status or {})},
    }


def make_pod(
    name: str = "pod",
    *,
    namespace: str = "default",
    cpu: Quantity | None = None,
    memory: Quantity | None = None,
    resources: Mapping[str, Quantity] | None = None,
    node: str | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    metadata: Obj | None = None,
    status: Obj | None = None,
    **spec: Any,
) -> Obj:
    """A Pod for the profile `moorage`, with one container; already bound if `node` is given.

    `resources` become both requests and limits. Other keywords, such as `priority` or
    `nodeSelector`, go into its spec.
    """
    limits = _quantities(resources or {})
    requests = _quantities({"cpu": cpu, "memory": memory}) | limits
    container = {
        "name": "main",
        "image": "pause:3",
        "resources": {"requests": requests, "limits": limits},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": dict(labels or {}),
            "annotations": dict(annotations or {}),
            **(metadata or {}),
        },
        "spec": {
            "schedulerName": "moorage",
            "containers": [container],
            **({"nodeName": node} if node else {}),
            **spec,
        },
        **({"status": status} if status else {}),
    }


def _quantities(amounts: Mapping[str, Quantity | None]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items() if amount is not None}
