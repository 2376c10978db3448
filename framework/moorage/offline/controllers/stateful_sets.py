"""Stands in for the StatefulSet controller. It makes all missing ordinals at once."""

from moorage.model.objects import EMPTY, POD, Obj, key_of
from moorage.model.pod import is_finished
from moorage.offline.controllers.replica_sets import Replicated
from moorage.offline.controllers.templates import from_template, revision_of
from moorage.offline.manifests.schema import KNOWN

_CLAIM = KNOWN["PersistentVolumeClaim"].kind


class StatefulSet(Replicated):
    def begin(self, pods: list[Obj]) -> None:
        super().begin(pods)
        self.set_size(len(self.active))
        first = (self.spec.get("ordinals") or EMPTY).get("start") or 0
        wanted = range(first, first + self.size)
        self._ordinals = {f"{self.name}-{ordinal}": ordinal for ordinal in wanted}
        self._revision = f"{self.name}-{revision_of(self.spec['template'])}"
        own = {pod["metadata"]["name"]: pod for pod in pods}
        self._excess = [
            pod
            for name, pod in own.items()
            if name not in self._ordinals and name.removeprefix(f"{self.name}-").isdecimal()
        ]
        self._own = set(own)
        # Another's pod that has an ordinal's name stands in the way too.
        given = self.context.cluster.stored(POD)
        self._missing = [
            name
            for name in self._ordinals
            if (is_finished(own[name]) if name in own else f"{self.namespace}/{name}" not in given)
        ]
        strategy = self.spec.get("updateStrategy") or EMPTY
        partition = (strategy.get("rollingUpdate") or EMPTY).get("partition") or 0
        rolled = [] if strategy.get("type") == "OnDelete" else list(self._ordinals)[partition:]
        self._outdated = [own[n] for n in rolled if n in own and self.is_outdated(own[n])]

    def ended(self, pod: Obj) -> None:
        if self.replaces(pod) and pod["metadata"]["name"] in self._ordinals:
            self._missing.append(pod["metadata"]["name"])

    def sync(self) -> None:
        while self._excess:
            self.delete(self._excess.pop())
        missing, self._missing = self._missing, []
        for name in missing:
            self._make(name)
        # From the highest ordinal down, each once all are ready.
        while self._outdated and len(self.ready) == len(self.active):
            pod = self._outdated.pop()
            if pod["metadata"]["uid"] in self.active:
                self.delete(pod)
                self._make(pod["metadata"]["name"])

    def _make(self, name: str) -> None:
        cluster, ordinal = self.context.cluster, self._ordinals[name]
        labels = {
            "statefulset.kubernetes.io/pod-name": name,
            "apps.kubernetes.io/pod-index": str(ordinal),
            "controller-revision-hash": self._revision,
        }
        pod = self.new_pod(name if name in self._own else self.free_name(name), labels)
        self._own.add(pod["metadata"]["name"])
        self._ordinals[pod["metadata"]["name"]] = ordinal
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes") or ()}
        for template in self.spec.get("volumeClaimTemplates") or ():
            if not (volume := template["metadata"].get("name")):
                raise self.source.error("spec.volumeClaimTemplates: metadata.name is required")
            claim_name = f"{volume}-{self.name}-{ordinal}"
            volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": claim_name}}
            claim = from_template(template, _CLAIM.name, claim_name, pod)
            if key_of(claim) not in cluster.stored(_CLAIM):
                self.create(claim)
        if key_of(pod) in cluster.stored(POD):
            cluster.remove(pod)
        self.create(pod | {"spec": pod["spec"] | {"volumes": list(volumes.values())}})
