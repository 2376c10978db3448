"""The stand-ins for the controllers that volumes and devices wait for."""

import pytest

from moorage.testing import make_node, make_pod
from plugins.builtin.tests.devices import builders as dra
from tests.unit.offline.support import (
    ZONE,
    answer,
    bound,
    make,
    pending,
    refusal,
    run,
    simulated,
    workload,
)

NODES = [make_node("n1", labels={ZONE: "a"}), make_node("n2", labels={ZONE: "b"})]
WISH = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
CLAIM = make("v1", "PersistentVolumeClaim", "data", spec=WISH)
MOUNT = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
DRA = "resource.k8s.io/v1"


def default_class(mode="WaitForFirstConsumer", provisioner="disk.example.com"):
    marked = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    fields = {"provisioner": provisioner, "volumeBindingMode": mode}
    return make("storage.k8s.io/v1", "StorageClass", "disk", marked, **fields)


def volume(name, zone, size="1Gi"):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    spec = {
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "disk",
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return make("v1", "PersistentVolume", name, spec=spec)


@pytest.mark.parametrize("mode", ["WaitForFirstConsumer", "Immediate"])
def test_a_claim_binds_to_the_volume_that_fits(mode):
    volumes = [volume("small", "a", "1Mi"), volume("right", "b")]
    storage = default_class(mode, "kubernetes.io/no-provisioner")
    objects = [*NODES, make_pod(volumes=MOUNT), CLAIM, *volumes, storage]
    assert bound(simulated(objects)) == {"pod": "n2"}


def test_a_provisioned_volume_stays_in_its_zone():
    pods = [make_pod(name, cpu="5", volumes=MOUNT) for name in ("first", "second")]
    outcome = simulated([*NODES, default_class(), CLAIM, *pods])
    assert list(bound(outcome)) == ["first"]
    assert "PersistentVolume's node affinity" in pending(outcome)["second"]


def test_an_immediate_claim_is_not_provisioned_on_a_guess():
    result = run("simulate", [*NODES, default_class("Immediate"), CLAIM, make_pod(volumes=MOUNT)])
    assert "unbound immediate PersistentVolumeClaims" in result.stdout
    assert "only its driver knows" in result.stderr


def test_claim_templates_of_stateful_sets_and_ephemeral_volumes():
    templates = [{"metadata": {"name": "data"}, "spec": WISH}]
    scratch = [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": WISH}}}]
    volumes = [volume(name, "b") for name in "abc"]
    objects = [
        *NODES,
        *volumes,
        default_class(provisioner="kubernetes.io/no-provisioner"),
        make_pod("job", volumes=scratch),
        workload("StatefulSet", replicas=3, volumeClaimTemplates=templates),
    ]
    outcome = simulated(objects)
    assert bound(outcome) == {"job": "n2", "web-0": "n2", "web-1": "n2"}
    assert list(pending(outcome)) == ["web-2"]


def devices(*pods):
    pool = {"name": "n2", "generation": 1, "resourceSliceCount": 1}
    offered = {
        "driver": "gpu.example.com",
        "nodeName": "n2",
        "pool": pool,
        "devices": [{"name": "d"}],
    }
    wish = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}}
    claims = [{"name": "gpu", "resourceClaimTemplateName": "one"}]
    return [
        *NODES,
        make(DRA, "DeviceClass", "gpu", spec={}),
        make(DRA, "ResourceSlice", "n2", spec=offered),
        make(DRA, "ResourceClaimTemplate", "one", spec={"spec": wish}),
        *(make_pod(resourceClaims=claims, **pod) for pod in pods),
    ]


def test_each_pod_gets_its_own_claim_from_a_template():
    objects = devices({"name": "a"}, {"name": "b"})
    outcome = simulated(objects)
    assert (bound(outcome), list(pending(outcome))) == ({"a": "n2"}, ["b"])
    assert [list(pod["feasible"]) for pod in answer("explain", objects)["pods"]] == [["n2"]] * 2


def test_a_finished_pod_gives_its_device_back():
    outcome = simulated(
        devices({"name": "a", "activeDeadlineSeconds": 600}, {"name": "b"}), "--replay"
    )
    assert [entry["boundAt"] for entry in outcome["bound"]] == [0, 600]


def test_a_device_for_an_extended_resource_is_attached_and_passed_on():
    devices = [dra.device("drained"), dra.device("far") | dra.MUST_ATTACH]
    objects = [
        *NODES,
        dra.device_class(**dra.SERVES_GPU),
        dra.resource_slice("n2", devices),
        dra.taint_rule("drain", "v1beta2", device="drained"),
        dra.pod_wanting("a", activeDeadlineSeconds=600),
        dra.pod_wanting("b"),
    ]
    assert [entry["boundAt"] for entry in simulated(objects, "--replay")["bound"]] == [0, 600]


def test_a_slip_in_a_taint_rule_is_refused():
    said = refusal([*NODES, dra.taint_rule("drain", "v1alpha3", effect="NoSchedul")])
    assert "spec.taint.effect: 'NoSchedul' is not one of" in said
