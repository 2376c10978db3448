"""Stands in for the ReplicaSet and ReplicationController controllers."""

import itertools
from collections import Counter
from typing import Any

from moorage.model.objects import EMPTY, Obj
from moorage.offline.controllers.templates import annotations_of
from moorage.offline.controllers.workload import SCALED_DOWN, Context, Workload
from moorage.offline.manifests import Manifest

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


class Replicated(Workload):
    """`size` is what it declares, and `replicas` leaves out the pods that are not made again."""

    size = replicas = 0

    @property
    def scale(self) -> tuple[Workload, int]:
        return self, self.size

    def set_size(self, running: int) -> None:
        """As with kubectl apply, a manifest with no `replicas` leaves an autoscaler's count be."""
        declared = self.spec.get("replicas")
        self.size = self.replicas = (running or 1) if declared is None else declared
        if self.acts and running > self.size:
            self.note(SCALED_DOWN)


class ReplicaSet(Replicated):
    def __init__(self, obj: Obj, source: Manifest, context: Context) -> None:
        super().__init__(obj, source, context)
        self.deployment: Replicated | None = None
        self._serials = itertools.count()

    @property
    def scale(self) -> tuple[Workload, int]:
        return self.deployment.scale if self.deployment else (self, self.size)

    def begin(self, pods: list[Obj]) -> None:
        super().begin(pods)
        self.set_size(len(self.active))

    def wake(self) -> None:
        if self.deployment:
            self.deployment.wake()
        else:
            super().wake()

    def ended(self, pod: Obj) -> None:
        if not self.replaces(pod):
            for owner in filter(None, (self, self.deployment)):
                owner.replicas = max(owner.replicas - 1, 0)

    def sync(self) -> None:
        if not self.deployment:
            self.resize(self.replicas)

    def resize(self, replicas: int) -> None:
        self.replicas, missing = replicas, replicas - len(self.active)
        for serial in itertools.islice(self._serials, max(missing, 0)):
            self.create(self.new_pod(self.free_name(f"{(self.deployment or self).name}-{serial}")))
        if missing < 0:
            for pod in self._least_missed_first()[:-missing]:
                self.delete(pod)

    def _least_missed_first(self) -> list[Obj]:
        crowds = Counter(pod["spec"].get("nodeName") for pod in self.active.values())

        def worth(pod: Obj) -> tuple[Any, ...]:
            node, cost = pod["spec"].get("nodeName"), annotations_of(pod).get(_DELETION_COST, "")
            return (
                bool(node),
                (pod.get("status") or EMPTY).get("phase") == "Running",
                pod["metadata"]["uid"] in self.ready,
                int(cost) if cost.removeprefix("-").isdecimal() else 0,
                -crowds[node],
            )

        by_age = sorted(self.active.values(), key=lambda pod: pod["metadata"]["creationTimestamp"])
        by_age.reverse()
        return sorted(by_age, key=worth)
