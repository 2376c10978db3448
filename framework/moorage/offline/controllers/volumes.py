"""Stands in for the PersistentVolume controller, and for provisioners that are told a node."""

from moorage.memory import MemoryCluster
from moorage.memory.admission import BETA_STORAGE_CLASS
from moorage.memory.patches import merged
from moorage.model.objects import EMPTY, NODE, Obj, key_of
from moorage.model.quantity import parse_resources
from moorage.model.selectors import Selector
from moorage.offline.manifests.schema import KNOWN
from moorage.wording import some_of

_VOLUME, _CLAIM = KNOWN["PersistentVolume"].kind, KNOWN["PersistentVolumeClaim"].kind
_CLASS, _CSI_NODE = KNOWN["StorageClass"].kind, KNOWN["CSINode"].kind
_COMPLETED = "pv.kubernetes.io/bind-completed"
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_ZONE = "topology.kubernetes.io/zone"


def unsettled_volumes(cluster: MemoryCluster) -> list[str]:
    """The volumes that no controller has seen yet."""
    volumes = cluster.stored(_VOLUME)
    return [name for name, volume in volumes.items() if volume["status"]["phase"] == "Pending"]


class VolumeController:
    """Completes bindings. It provisions no Immediate claim: only the driver knows where."""

    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        self._volumes, self._claims = cluster.stored(_VOLUME), cluster.stored(_CLAIM)
        self._made_elsewhere: set[str] = set()
        for name in unsettled_volumes(cluster):
            cluster.load(merged(self._volumes[name], {"status": {"phase": "Available"}}))
        cluster.follow(_VOLUME, self._volume_changed)
        cluster.follow(_CLAIM, self._claim_changed)

    def notes(self) -> list[str]:
        if not self._made_elsewhere:
            return []
        return [
            "these claims stay unbound, since only its driver knows where an Immediate class puts "
            f"a volume; add PersistentVolumes, or use WaitForFirstConsumer: "
            f"{some_of(self._made_elsewhere)}"
        ]

    def _volume_changed(self, volume: Obj) -> None:
        wanted = volume["spec"].get("claimRef")
        claim = wanted and self._claims.get(f"{wanted.get('namespace')}/{wanted['name']}")
        if claim and _awaits_volume(claim) and _is_free_for(volume, claim):
            self._bind(volume, claim)

    def _claim_changed(self, changed: Obj) -> None:
        claim = self._claims.get(key_of(changed))
        if not claim or not _awaits_volume(claim):
            return
        storage_class = self._cluster.stored(_CLASS).get(_class_name(claim)) or {}
        if name := claim["spec"].get("volumeName"):
            volume = self._volumes.get(name)
        elif storage_class.get("volumeBindingMode") != "WaitForFirstConsumer":
            fitting = [volume for volume in self._volumes.values() if _satisfies(volume, claim)]
            volume = min(
                fitting, key=lambda volume: _size(volume["spec"], "capacity"), default=None
            )
            if storage_class and not volume:
                self._made_elsewhere.add(key_of(claim))
        elif node := _annotations(claim).get(_SELECTED_NODE):
            volume = self._provisioned(claim, storage_class, node)
        else:
            return
        if volume and _is_free_for(volume, claim):
            self._bind(volume, claim)

    def _provisioned(self, claim: Obj, storage_class: Obj, node_name: str) -> Obj | None:
        driver, node = storage_class["provisioner"], self._cluster.stored(NODE).get(node_name)
        if node is None or driver == "kubernetes.io/no-provisioner":
            return None
        name, labels = f"pvc-{claim['metadata']['uid']}", node["metadata"].get("labels") or EMPTY
        spec = {
            "capacity": claim["spec"]["resources"].get("requests"),
            "accessModes": claim["spec"].get("accessModes"),
            "volumeMode": claim["spec"]["volumeMode"],
            "storageClassName": storage_class["metadata"]["name"],
            "csi": {"driver": driver, "volumeHandle": name},
        }
        if here := [
            {"key": key, "operator": "In", "values": [labels[key]]}
            for key in self._topology_keys(driver, node_name)
            if key in labels
        ]:
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": here}]}}
        return {"apiVersion": "v1", "kind": _VOLUME.name, "metadata": {"name": name}, "spec": spec}

    def _topology_keys(self, driver: str, node_name: str) -> list[str]:
        """The labels that say from where a new volume can be reached: by default, its zone."""
        csi_node = self._cluster.stored(_CSI_NODE).get(node_name) or EMPTY
        for installed in (csi_node.get("spec") or EMPTY).get("drivers") or ():
            if installed["name"] == driver:
                return installed.get("topologyKeys") or []
        return [_ZONE]

    def _bind(self, volume: Obj, claim: Obj) -> None:
        identity = {field: claim["metadata"][field] for field in ("namespace", "name", "uid")}
        reference = {"apiVersion": "v1", "kind": _CLAIM.name} | identity
        bound_volume = {"spec": {"claimRef": reference}, "status": {"phase": "Bound"}}
        bound_claim = {
            "metadata": {"annotations": {_COMPLETED: "yes"}},
            "spec": {"volumeName": volume["metadata"]["name"]},
            "status": {"phase": "Bound", "capacity": volume["spec"].get("capacity")},
        }
        self._cluster.load(merged(volume, bound_volume))
        self._cluster.load(merged(claim, bound_claim))


def _annotations(obj: Obj) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def _class_name(obj: Obj) -> str:
    return _annotations(obj).get(BETA_STORAGE_CLASS) or obj["spec"].get("storageClassName") or ""


def _size(holder: Obj, field: str) -> int:
    return parse_resources(holder.get(field)).get("storage", 0)


def _awaits_volume(claim: Obj) -> bool:
    return _COMPLETED not in _annotations(claim) and "deletionTimestamp" not in claim["metadata"]


def _is_free_for(volume: Obj, claim: Obj) -> bool:
    """Whether neither of the two is promised to another."""
    wanted, metadata = volume["spec"].get("claimRef") or EMPTY, claim["metadata"]
    return claim["spec"].get("volumeName") in (None, "", volume["metadata"]["name"]) and all(
        wanted.get(field) in (None, "", metadata[field]) for field in ("namespace", "name", "uid")
    )


def _satisfies(volume: Obj, claim: Obj) -> bool:
    offer, wish = volume["spec"], claim["spec"]
    return (
        volume["status"]["phase"] == "Available"
        and not offer.get("claimRef")
        and _class_name(volume) == _class_name(claim)
        and offer["volumeMode"] == wish["volumeMode"]
        and set(offer.get("accessModes") or ()) >= set(wish.get("accessModes") or ())
        and _size(offer, "capacity") >= _size(wish["resources"], "requests")
        and Selector.parse(wish.get("selector") or {}).matches(
            volume["metadata"].get("labels") or EMPTY
        )
    )
