"""Stands in for the pod garbage collector, which ends the pods of a node that has gone."""

from collections import defaultdict

from moorage.memory import MemoryCluster
from moorage.model.objects import EMPTY, NODE, POD, Obj, key_of
from moorage.model.pod import is_finished

_LOST = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByPodGC"}


class LostPodCollector:
    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        self.gone: set[str] = set()
        self._by_node: dict[str, dict[str, Obj]] = defaultdict(dict)
        cluster.follow(POD, self._pod_changed, self._forget)
        cluster.follow(NODE, lambda _: None, self._node_gone)

    def _pod_changed(self, pod: Obj) -> None:
        if node := pod["spec"].get("nodeName"):
            if is_finished(pod):
                self._forget(pod)
            else:
                self._by_node[node][key_of(pod)] = pod

    def _forget(self, pod: Obj) -> None:
        self._by_node[pod["spec"].get("nodeName")].pop(key_of(pod), None)

    def _node_gone(self, node: Obj) -> None:
        self.gone.add(node["metadata"]["name"])
        for pod in self._by_node.pop(node["metadata"]["name"], {}).values():
            conditions = [*((pod.get("status") or EMPTY).get("conditions") or ()), _LOST]
            self._cluster.set_status(pod, {"phase": "Failed", "conditions": conditions})
            self._cluster.remove(pod)
