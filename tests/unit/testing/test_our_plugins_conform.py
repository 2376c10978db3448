"""Every plugin in this repository passes the conformance check, on input that concerns it."""

from pathlib import Path

import pytest

from moorage.files import read_documents
from moorage.plugin.discovery import Registry
from moorage.testing import Harness, check_plugin, make_node, make_pod
from plugins.builtin.tests.devices import builders as devices
from plugins.builtin.tests.volumes import builders as volumes

ROOT = Path(__file__).parents[3]
ZONE = "topology.kubernetes.io/zone"
WEB = {"app": "web"}
TERM = {"labelSelector": {"matchLabels": WEB}, "topologyKey": ZONE}
IN_A = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
PORT = [{"name": "main", "image": "web:1", "ports": [{"containerPort": 80, "hostPort": 80}]}]
NODES = [
    make_node(
        "n1", labels={ZONE: "a"}, status={"images": [{"names": ["web:1"], "sizeBytes": 2**30}]}
    ),
    make_node("n2", cpu=2, labels={ZONE: "b"}),
]


def scene(*objects):
    return lambda: [*NODES, *objects]


def example(package):
    path = ROOT / "plugins" / package / "examples/cluster.yaml"
    return lambda: [document.obj for document in read_documents([path])]


def spread(when):
    return [TERM | {"maxSkew": 1, "whenUnsatisfiable": when}]


def tainted(name, effect):
    return make_node(name, taints=[{"key": "special", "effect": effect}])


RESIDENT = make_pod("resident", cpu=1, labels=WEB, containers=PORT, node="n1")
SIZED = scene(RESIDENT, make_pod(cpu=3, memory="1Gi"))
FULL = scene(*(make_pod(n, cpu=2, node=n) for n in ("n1", "n2")), make_pod(cpu=7, priority=9))
PACKAGES = {
    "Coscheduling": "gang",
    "NodeResourceTopologyMatch": "numa",
    "CapacityScheduling": "quota",
    "Backfill": "quota",
    "Reservation": "reservation",
    "BatchSandbox": "sandbox",
}
SCENES = {
    "SchedulingGates": scene(make_pod(schedulingGates=[{"name": "wait"}])),
    "PrioritySort": SIZED,
    "NodeUnschedulable": scene(make_node("n3", unschedulable=True), make_pod()),
    "NodeName": SIZED,
    "TaintToleration": scene(
        tainted("n3", "NoSchedule"), tainted("n4", "PreferNoSchedule"), make_pod()
    ),
    "NodeAffinity": scene(
        make_pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [IN_A]}}}),
        make_pod("b", affinity={"nodeAffinity": {PREFERRED: [{"weight": 5, "preference": IN_A}]}}),
    ),
    "NodePorts": scene(RESIDENT, make_pod(containers=PORT)),
    "NodeResourcesFit": SIZED,
    "VolumeRestrictions": scene(
        *volumes.bound_pair("solo", mode="ReadWriteOncePod"),
        volumes.pod_with("owner", "solo", node="n1"),
        volumes.pod_with("pod", "solo"),
    ),
    "NodeVolumeLimits": scene(
        volumes.csi_node("n1", 1),
        *volumes.bound_pair("one"),
        *volumes.bound_pair("two"),
        volumes.pod_with("owner", "one", node="n1"),
        volumes.pod_with("pod", "two"),
    ),
    "VolumeBinding": scene(
        volumes.storage_class(),
        volumes.volume("disk", on="n1"),
        *map(volumes.claim, ("one", "two")),
        volumes.pod_with("pod", "one"),
        volumes.pod_with("rival", "two"),
    ),
    "VolumeZone": scene(
        *volumes.bound_pair("data", labels={ZONE: "a"}), volumes.pod_with("pod", "data")
    ),
    "PodTopologySpread": scene(
        RESIDENT,
        make_pod(labels=WEB, topologySpreadConstraints=spread("DoNotSchedule")),
        make_pod("b", labels=WEB, topologySpreadConstraints=spread("ScheduleAnyway")),
    ),
    "InterPodAffinity": scene(
        RESIDENT,
        make_pod(labels=WEB, affinity={"podAntiAffinity": {REQUIRED: [TERM]}}),
        make_pod(
            "b", affinity={"podAffinity": {PREFERRED: [{"weight": 5, "podAffinityTerm": TERM}]}}
        ),
    ),
    "DynamicResources": scene(
        devices.device_class(),
        devices.resource_slice("n1", 1),
        *(devices.resource_claim(name, devices.wish()) for name in ("pod", "rival")),
        *map(devices.pod_claiming, ("pod", "rival")),
    ),
    "DefaultPreemption": FULL,
    "NodeResourcesBalancedAllocation": scene(make_pod(cpu=1, memory="1Gi")),
    "ImageLocality": scene(make_pod(containers=PORT)),
    "DefaultBinder": SIZED,
    "NodeDeclaredFeatures": scene(
        make_node("new", status={"declaredFeatures": ["UserNamespacesHostNetworkSupport"]}),
        make_pod(hostNetwork=True, hostUsers=False),
    ),
    **{name: example(package) for name, package in PACKAGES.items()},
}
# These never tell one node from another, or only for a pod that is already bound.
BLIND = {"PrioritySort", "NodeName", "DefaultPreemption", "DefaultBinder"}


def test_every_installed_plugin_has_a_scene():
    assert set(Registry().names()) == set(SCENES)


@pytest.mark.parametrize("name", SCENES)
def test_it_conforms(name):
    check_plugin(name, objects=SCENES[name]())


@pytest.mark.parametrize("name", sorted(SCENES.keys() - BLIND - PACKAGES.keys()))
def test_a_built_ins_scene_concerns_it(name):
    objects = SCENES[name]()
    stands_in = {"NodeDeclaredFeatures": "NodeUnschedulable"}
    harness, name = Harness(objects=objects), stands_in.get(name, name)
    pod = next(o for o in objects if o["kind"] == "Pod" and "nodeName" not in o["spec"])
    explanation = harness.explain(pod)
    rejects = any(plugin == name for plugin, _ in explanation.rejected.values())
    assert rejects or len({scores.get(name) for scores in explanation.feasible.values()}) > 1
