"""Stands in for the DaemonSet controller."""

import itertools
from collections.abc import Iterator

from moorage.model.affinity import REQUIRED
from moorage.model.node import NodeInfo
from moorage.model.objects import EMPTY, NODE, Obj
from moorage.model.pod import Pod
from moorage.model.pod_defaults import copy_of, section
from moorage.offline.controllers.templates import revision_of
from moorage.offline.controllers.workload import Workload, is_active, share

_TOLERATED = {
    "NoExecute": "not-ready unreachable",
    "NoSchedule": "disk-pressure memory-pressure pid-pressure unschedulable",
}


class DaemonSet(Workload):
    """`_current` and `_outdated` have its pods by node, and `_due` the nodes to look at."""

    def begin(self, pods: list[Obj]) -> None:
        super().begin(pods)
        spec = self._pod_spec = copy_of(self.spec["template"]["spec"])
        spec["tolerations"] = [*(spec.get("tolerations") or ()), *_tolerations(spec)]
        self._only_on = spec.pop("nodeName", None)
        self._sample = Pod({"metadata": {"name": ""}, "spec": spec})
        self._labels = {"controller-revision-hash": revision_of(self.spec["template"])}
        strategy = self.spec.get("updateStrategy") or EMPTY
        self._limits = strategy.get("rollingUpdate") or EMPTY
        self._current: dict[str, Obj] = {}
        self._outdated: dict[str, Obj] = {}
        self._surging: dict[str, Obj] = {}
        self._due: dict[str, None] = {}
        for pod in filter(is_active, pods):
            rolls = strategy.get("type") != "OnDelete" and self._is_outdated_daemon(pod)
            (self._outdated if rolls else self._current)[_target_node(pod)] = pod
        self.context.cluster.follow(NODE, self._node_changed, self._node_changed)

    def ended(self, pod: Obj) -> None:
        if self.replaces(pod):
            node = _target_node(pod)
            for pods in (self._current, self._outdated):
                if node in pods and pods[node]["metadata"]["uid"] == pod["metadata"]["uid"]:
                    del pods[node]
            self._due[node] = None

    def sync(self) -> None:
        due, self._due = self._due, {}
        for node in due:
            if node not in self.context.cluster.stored(NODE):
                for pods in (self._current, self._outdated, self._surging):
                    if (pod := pods.pop(node, None)) and not pod["spec"].get("nodeName"):
                        self.delete(pod)
            elif node not in self._current and node not in self._outdated:
                self._make(node)
        if self._outdated or self._surging:
            self._roll()

    def _roll(self) -> None:
        nodes, path = len(self._current) + len(self._outdated), "spec.updateStrategy.rollingUpdate"
        surge, unavailable = (
            share(self._limits.get(field, default), nodes, self.source, f"{path}.{field}")
            for field, default in (("maxSurge", 0), ("maxUnavailable", 1))
        )
        for node in list(self._surging):
            if node not in self._current or self._is_ready(self._current[node]):
                self.delete(self._surging.pop(node))
        while self._outdated:
            node = next(iter(self._outdated))
            down = len(self.active) - len(self.ready)
            is_full = len(self._surging) >= surge if surge else down >= max(unavailable, 1)
            if is_full:
                # One that is not ready is no loss.
                idle = (name for name, pod in self._outdated.items() if not self._is_ready(pod))
                if not (node := next(idle, "")):
                    return
            old = self._outdated.pop(node)
            if self._make(node) and surge and self._is_ready(old):
                self._surging[node] = old
            else:
                self.delete(old)

    def _is_ready(self, pod: Obj) -> bool:
        return pod["metadata"]["uid"] in self.ready

    def _is_outdated_daemon(self, pod: Obj) -> bool:
        """A daemon's pod has a pin to its node where the template has its node affinity."""
        affinity = dict(pod["spec"].get("affinity") or ())
        affinity["nodeAffinity"] = (self._pod_spec.get("affinity") or EMPTY).get("nodeAffinity")
        return self.is_outdated(pod | {"spec": pod["spec"] | {"affinity": affinity}})

    def _node_changed(self, node: Obj) -> None:
        self._due[node["metadata"]["name"]] = None
        self.wake()

    def _make(self, name: str) -> bool:
        """False if the node would not take a pod."""
        found, sample = self.context.cluster.stored(NODE).get(name), self._sample
        if not found or self._only_on not in (None, "", name):
            return False
        node = NodeInfo(found)
        if node.is_closed_to(sample.tolerations) or not sample.node_selector.matches(node):
            return False
        pinned = copy_of(self._pod_spec)
        by_name = {"key": "metadata.name", "operator": "In", "values": [name]}
        affinity = section(section(pinned, "affinity"), "nodeAffinity")
        affinity[REQUIRED] = {"nodeSelectorTerms": [{"matchFields": [by_name]}]}
        pod = self.new_pod(self.free_name(f"{self.name}-{name}"), self._labels)
        self._current[name] = self.create(pod | {"spec": pinned})
        return True


def _tolerations(spec: Obj) -> Iterator[Obj]:
    for effect, names in _TOLERATED.items():
        also = ["network-unavailable"] if spec.get("hostNetwork") and effect == "NoSchedule" else []
        for name in [*names.split(), *also]:
            yield {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}


def _target_node(raw: Obj) -> str:
    """The node that a daemon's pod is on or, while it is pending, is pinned to."""
    pod = Pod(raw)
    pins = (pin.values for term in pod.node_selector.terms for pin in term.fields.requirements)
    return pod.node_name or next(itertools.chain.from_iterable(pins), "")
