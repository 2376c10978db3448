"""Storage objects, and two small plugins, for tests."""

from moorage import Plugin, Status, hookimpl
from moorage.testing import make_node, make_pod

DRIVER = "disk.example.com"
HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
TWO_PROFILES = {"profiles": [{"schedulerName": "moorage"}, {"schedulerName": "other"}]}


class Hold(Plugin):
    """Keeps pods with the label `hold` at Permit for a minute."""

    @hookimpl
    def permit(self, pod):
        return Status.wait(60) if "hold" in pod.labels else None


class Land(Plugin):
    """Lets placeholders land."""

    @hookimpl
    def pre_bind(self):
        return Status.skip_bind()


def make(kind, name, api="storage.k8s.io/v1", metadata=None, **fields):
    return {
        "apiVersion": api,
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
    } | fields


def zoned_nodes():
    return [make_node("n1", labels={ZONE: "a"}), make_node("n2", labels={ZONE: "b"})]


def storage_class(name="local", provisioner="kubernetes.io/no-provisioner", **fields):
    fields = {"volumeBindingMode": "WaitForFirstConsumer"} | fields
    return make("StorageClass", name, provisioner=provisioner, **fields)


def volume(name, *, on=None, size="1Gi", labels=None, phase="Available", **spec):
    """A PersistentVolume of the class `local`, tied to the node `on` if one is given."""
    spec = {
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "local",
        **({} if "local" in spec else {"csi": {"driver": DRIVER, "volumeHandle": name}}),
        **spec,
    }
    if on:
        term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [on]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    metadata = {"labels": labels or {}}
    return make("PersistentVolume", name, "v1", metadata, spec=spec, status={"phase": phase})


def claim(name="data", *, size="1Gi", metadata=None, **spec):
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
        "storageClassName": "local",
        **spec,
    }
    metadata = {"namespace": "default", **(metadata or {})}
    return make("PersistentVolumeClaim", name, "v1", metadata, spec=spec)


def bound_pair(name, *, mode="ReadWriteOnce", **volume_fields):
    """A claim and its volume, both with this name."""
    reference = {"namespace": "default", "name": name}
    return [
        volume(name, phase="Bound", claimRef=reference, accessModes=[mode], **volume_fields),
        claim(name, volumeName=name, accessModes=[mode], metadata={"annotations": BOUND}),
    ]


def csi_node(name, count):
    drivers = [{"name": DRIVER, "nodeID": name, "allocatable": {"count": count}}]
    return make("CSINode", name, spec={"drivers": drivers})


def pod_with(name, *claims, **fields):
    volumes = [{"name": one, "persistentVolumeClaim": {"claimName": one}} for one in claims]
    return make_pod(name, volumes=volumes, **fields)


def pod_with_scratch(name, **fields):
    """A pod with the generic ephemeral volume `scratch`."""
    template = {"volumeClaimTemplate": {"spec": claim()["spec"]}}
    return make_pod(name, volumes=[{"name": "scratch", "ephemeral": template}], **fields)


def owned_by(pod):
    owner = {"apiVersion": "v1", "kind": "Pod", "controller": True}
    return {"ownerReferences": [owner | {key: pod["metadata"][key] for key in ("name", "uid")}]}
