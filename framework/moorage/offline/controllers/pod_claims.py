"""Stands in for what makes claims from a pod's templates, and attaches and releases devices."""

from moorage.memory import MemoryCluster
from moorage.model.objects import EMPTY, POD, Obj, key_of
from moorage.model.pod import is_finished
from moorage.offline.controllers.templates import controlled_by, from_template
from moorage.offline.manifests.schema import KNOWN

_CLAIM, _TEMPLATE = KNOWN["ResourceClaim"].kind, KNOWN["ResourceClaimTemplate"].kind
_DEVICE_KEY = ("driver", "pool", "device", "shareID")
_VOLUME_CLAIM = KNOWN["PersistentVolumeClaim"].kind


class ClaimController:
    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        cluster.follow(POD, self._pod_changed, self._release)
        cluster.follow(_CLAIM, self._attach)

    def _pod_changed(self, pod: Obj) -> None:
        spec = pod["spec"]
        if is_finished(pod):
            self._release(pod)
        elif not spec.get("nodeName"):
            if spec.get("volumes"):
                self._make_volume_claims(pod)
            if spec.get("resourceClaims"):
                self._make_resource_claims(pod)

    def _release(self, pod: Obj) -> None:
        extended = (pod.get("status") or EMPTY).get("extendedResourceClaimStatus")
        if not (extended or pod["spec"].get("resourceClaims")):
            return
        uid = pod["metadata"]["uid"]
        for claim in list(self._cluster.stored(_CLAIM).values()):
            users = claim["status"].get("reservedFor") or ()
            others = [user for user in users if user.get("uid") != uid]
            if len(others) < len(users):
                status = claim["status"] | {"reservedFor": others} if others else {}
                self._cluster.load(claim | {"status": status})

    def _attach(self, claim: Obj) -> None:
        """A driver that meets every binding condition at once."""
        status = claim["status"]
        results = status.get("allocation", EMPTY).get("devices", EMPTY).get("results", ())
        devices = [
            {field: result[field] for field in _DEVICE_KEY if field in result}
            | {"conditions": [{"type": name, "status": "True"} for name in conditions]}
            for result in results
            if (conditions := result.get("bindingConditions"))
        ]
        if devices and not status.get("devices"):
            self._cluster.load(claim | {"status": status | {"devices": devices}})

    def _make_volume_claims(self, pod: Obj) -> None:
        for volume in pod["spec"]["volumes"]:
            if template := (volume.get("ephemeral") or EMPTY).get("volumeClaimTemplate"):
                name = f"{pod['metadata']['name']}-{volume['name']}"
                claim = _owned_claim(template, "PersistentVolumeClaim", name, pod)
                if key_of(claim) not in self._cluster.stored(_VOLUME_CLAIM):
                    self._cluster.load(claim)

    def _make_resource_claims(self, pod: Obj) -> None:
        status = pod.get("status") or {}
        statuses = status.get("resourceClaimStatuses") or []
        settled, made = {entry["name"] for entry in statuses}, []
        for wanted in pod["spec"]["resourceClaims"]:
            key = f"{pod['metadata']['namespace']}/{wanted.get('resourceClaimTemplateName')}"
            template = self._cluster.stored(_TEMPLATE).get(key)
            if template and wanted["name"] not in settled:
                name = f"{pod['metadata']['name']}-{wanted['name']}"
                claim = _owned_claim(template["spec"], "ResourceClaim", name, pod)
                metadata = claim["metadata"]
                metadata["annotations"]["resource.kubernetes.io/pod-claim-name"] = wanted["name"]
                if key_of(claim) in self._cluster.stored(_CLAIM):
                    metadata["generateName"] = f"{metadata.pop('name')}-"
                name = self._cluster.load(claim)["metadata"]["name"]
                made.append({"name": wanted["name"], "resourceClaimName": name})
        if made:
            self._cluster.load(
                pod | {"status": status | {"resourceClaimStatuses": statuses + made}}
            )


def _owned_claim(template: Obj, kind: str, name: str, pod: Obj) -> Obj:
    claim = from_template(template, kind, name, pod)
    claim["metadata"]["ownerReferences"] = controlled_by(pod)
    return claim
