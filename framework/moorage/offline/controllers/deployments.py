"""Stands in for the Deployment controller, which moves replicas between ReplicaSets."""

from collections.abc import Callable

from moorage.model.objects import EMPTY, Obj, parse_time
from moorage.model.pod_defaults import copy_of, section
from moorage.offline.controllers.replica_sets import ReplicaSet, Replicated
from moorage.offline.controllers.templates import (
    HASH,
    controlled_by,
    is_same,
    labels_of,
    revision_of,
)
from moorage.offline.controllers.workload import ROLLED_OUT, share


class Deployment(Replicated):
    _new: ReplicaSet | None = None
    _old: list[ReplicaSet]
    _start: Callable[[Obj], ReplicaSet]

    def take(
        self,
        given: list[ReplicaSet],
        strays: dict[str, list[Obj]],
        start: Callable[[Obj], ReplicaSet],
    ) -> None:
        """`strays` are its pods by the name of their ReplicaSet, where the input lacks that."""
        self._start, template = start, self.spec["template"]
        sets = sorted(given, key=lambda one: one.obj["metadata"]["creationTimestamp"])
        current = [one for one in sets if is_same(template, one.spec["template"])]
        for name, pods in strays.items():
            is_current = not self.is_outdated(pods[0])
            revision = labels_of(pods[0]).get(HASH) or name.rpartition("-")[2]
            made = self._replica_set(
                name, revision, template if is_current else _as_template(pods[0])
            )
            sets.append(start(made | {"spec": made["spec"] | {"replicas": len(pods)}}))
            current += sets[-1:] * is_current
        # Templates that differ only in what a snapshot leaves out look alike.
        self._new = max(reversed(current), key=lambda one: one.replicas, default=None)
        self._old = [one for one in sets if one is not self._new]
        for one in sets:
            one.deployment = self
        in_use = [one for one in sets if one.replicas]
        self.set_size(max((one.replicas for one in in_use), default=0))
        if len(in_use) == 1 and in_use[0] in given:
            in_use[0].replicas = self.replicas  # A change of size comes before a rollout.
        if self.acts and not self.spec.get("paused") and any(one.replicas for one in self._old):
            self.note(ROLLED_OUT)
        self.wake()

    def stop(self) -> None:
        self.acts = False
        for one in self._sets():
            one.stop()

    def sync(self) -> None:
        strategy, before = self.spec.get("strategy") or EMPTY, self._sizes()
        if self.spec.get("paused"):
            pass
        elif strategy.get("type") == "Recreate" or not any(one.replicas for one in self._old):
            for one in self._old:
                one.resize(0)
            self._newest().replicas = self.replicas
        else:
            self._roll(strategy.get("rollingUpdate") or {})
        for one in self._sets():
            one.resize(one.replicas)
        if self._sizes() != before:
            self.wake()

    def _roll(self, limits: Obj) -> None:
        surge, unavailable = (
            share(
                limits.get(field, "25%"),
                self.replicas,
                self.source,
                f"spec.strategy.rollingUpdate.{field}",
                up=field == "maxSurge",
            )
            for field in ("maxSurge", "maxUnavailable")
        )
        new, total = self._newest(), sum(self._sizes())
        wanted = min(new.replicas + max(self.replicas + surge - total, 0), self.replicas)
        if wanted != new.replicas:
            new.replicas = wanted
            return
        needed = max(self.replicas - (unavailable if surge or unavailable else 1), 0)
        available = {one: min(self._available(one), one.replicas) for one in self._sets()}
        spare = total - needed - (new.replicas - available[new])
        if spare <= 0:
            return
        for one in self._old:
            unhealthy = min(spare, one.replicas - available[one])
            one.replicas, spare = one.replicas - unhealthy, spare - unhealthy
        spare = max(sum(available.values()) - needed, 0)
        for one in self._old:
            healthy = min(spare, one.replicas)
            one.replicas, spare = one.replicas - healthy, spare - healthy

    def _available(self, one: ReplicaSet) -> int:
        seconds, agenda = self.spec.get("minReadySeconds"), self.context.agenda
        if not (seconds and self.context.replay):
            return len(one.ready)
        starts = ((one.active[uid].get("status") or EMPTY).get("startTime") for uid in one.ready)
        moments = (parse_time(start) + seconds for start in starts if start)
        if later := [moment for moment in moments if moment > agenda.now()]:
            agenda.at(min(later), self.wake)
        return len(one.ready) - len(later)

    def _sets(self) -> list[ReplicaSet]:
        return [*self._old, self._new] if self._new else self._old

    def _sizes(self) -> list[int]:
        return [one.replicas for one in self._sets()]

    def _newest(self) -> ReplicaSet:
        """The ReplicaSet of the present template. Default spreading goes by it."""
        if not self._new:
            revision = revision_of(self.spec["template"])
            made = self._replica_set(f"{self.name}-{revision}", revision, self.spec["template"])
            self._new = self._start(made)
            self._new.deployment, self._new.replicas = self, 0
        return self._new

    def _replica_set(self, name: str, revision: str, template: Obj) -> Obj:
        spec = copy_of({"selector": self.spec["selector"], "template": template})
        section(section(spec["template"], "metadata"), "labels")[HASH] = revision
        section(spec["selector"], "matchLabels")[HASH] = revision
        owners = controlled_by(self.obj)
        metadata = {"name": name, "namespace": self.namespace, "ownerReferences": owners}
        spec["replicas"] = self.replicas
        return {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}


def _as_template(pod: Obj) -> Obj:
    spec = {field: value for field, value in pod["spec"].items() if field != "nodeName"}
    return {"metadata": {"labels": labels_of(pod)}, "spec": spec}
