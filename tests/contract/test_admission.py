"""What the API server fills in, and a scheduler then relies on."""

import asyncio

import pytest

from moorage import ApiError, Kind
from moorage.model.objects import NAMESPACE, NODE, POD
from moorage.testing import make_pod

PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", namespaced=False)
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", namespaced=False)
LIMIT_RANGE = Kind("v1", "LimitRange")
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def container(name="main", **fields):
    return {"name": name, "image": "pause:3", **fields}


async def admitted(cluster, ready=lambda spec: True, **fields):
    """The stored spec. Admission's own caches lag, so try until `ready(spec)`."""
    async with asyncio.timeout(30):
        while True:
            pod = make_pod("", metadata={"generateName": "p"}, **fields)
            try:
                spec = (await cluster.create(POD, pod))["spec"]
                if ready(spec):
                    return spec
            except ApiError as error:
                if error.status != 403:
                    raise
            await asyncio.sleep(0.02)


async def test_a_bare_pod(cluster):
    pod = {"metadata": {"name": "bare"}, "spec": {"containers": [container()]}}
    pod = await cluster.create(POD, pod)

    want = {
        "schedulerName": "default-scheduler",
        "priority": 0,
        "preemptionPolicy": "PreemptLowerPriority",
        "terminationGracePeriodSeconds": 30,
    }
    assert want.items() <= pod["spec"].items()
    assert {(t["key"], t["effect"]) for t in pod["spec"]["tolerations"]} == {
        ("node.kubernetes.io/not-ready", "NoExecute"),
        ("node.kubernetes.io/unreachable", "NoExecute"),
    }
    assert (pod["metadata"]["namespace"], pod["status"]["qosClass"]) == ("default", "BestEffort")


async def test_limits_become_requests(cluster):
    resources = {"limits": {"cpu": 2, "memory": "1Gi"}, "requests": {"cpu": "500m"}}
    spec = await admitted(
        cluster,
        containers=[container(resources=resources)],
        initContainers=[container("init", resources={"limits": {"cpu": 3}})],
    )
    assert spec["containers"][0]["resources"]["requests"] == {"cpu": "500m", "memory": "1Gi"}
    assert spec["initContainers"][0]["resources"]["requests"] == {"cpu": "3"}


async def test_pod_level_limits_become_requests(cluster):
    pod = make_pod(cpu="500m")
    pod["spec"]["resources"] = {"limits": {"cpu": "2", "memory": "1Gi"}}
    spec = (await cluster.create(POD, pod))["spec"]
    assert spec["resources"]["requests"] == {"cpu": "500m", "memory": "1Gi"}


async def test_a_limit_range_gives_defaults(cluster):
    limits = [{"type": "Container", "default": {"cpu": "2"}}]
    await cluster.create(NAMESPACE, {"metadata": {"name": "limited"}})
    metadata = {"name": "r", "namespace": "limited"}
    await cluster.create(LIMIT_RANGE, {"metadata": metadata, "spec": {"limits": limits}})
    spec = await admitted(cluster, lambda s: s["containers"][0]["resources"], namespace="limited")
    assert spec["containers"][0]["resources"] == {"limits": {"cpu": "2"}, "requests": {"cpu": "2"}}


async def test_host_network_ports_become_host_ports(cluster):
    containers = [container(ports=[{"containerPort": 80}])]
    spec = await admitted(cluster, hostNetwork=True, containers=containers)
    assert spec["containers"][0]["ports"] == [
        {"containerPort": 80, "hostPort": 80, "protocol": "TCP"}
    ]


async def test_priority_classes_are_resolved(cluster):
    meek = {"metadata": {"name": "meek"}, "value": 7, "preemptionPolicy": "Never"}
    await cluster.create(PRIORITY_CLASS, meek)
    usual = {"metadata": {"name": "usual"}, "value": 3, "globalDefault": True}
    await cluster.create(PRIORITY_CLASS, usual)

    spec = await admitted(cluster, priorityClassName="meek")
    assert (spec["priority"], spec["preemptionPolicy"]) == (7, "Never")
    spec = await admitted(cluster, lambda spec: spec["priority"])
    assert (spec["priority"], spec["priorityClassName"]) == (3, "usual")
    spec = await admitted(cluster, priorityClassName="system-node-critical")
    assert spec["priority"] == 2_000_001_000
    with pytest.raises(ApiError, match="no PriorityClass with name absent"):
        await cluster.create(POD, make_pod(priorityClassName="absent"))


async def test_a_runtime_class_adds_overhead_selector_and_tolerations(cluster):
    toleration = {"key": "vm", "operator": "Exists"}
    runtime_class = {
        "metadata": {"name": "vm"},
        "handler": "vm",
        "overhead": {"podFixed": {"cpu": "250m"}},
        "scheduling": {"nodeSelector": {"vm": "yes"}, "tolerations": [toleration]},
    }
    await cluster.create(RUNTIME_CLASS, runtime_class)

    spec = await admitted(cluster, runtimeClassName="vm", nodeSelector={"pool": "a"})

    assert spec["overhead"] == {"cpu": "250m"}
    assert spec["nodeSelector"] == {"pool": "a", "vm": "yes"}
    assert toleration in spec["tolerations"]


async def test_label_keys_are_merged_into_selectors(cluster):
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["rev", "absent"]}
    spec = await admitted(
        cluster,
        labels={"rev": "2", "tenant": "a"},
        affinity={"podAntiAffinity": {REQUIRED: [{**term, "mismatchLabelKeys": ["tenant"]}]}},
        topologySpreadConstraints=[{**term, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
    )

    same = {"key": "rev", "operator": "In", "values": ["2"]}
    other = {"key": "tenant", "operator": "NotIn", "values": ["a"]}
    selector = spec["affinity"]["podAntiAffinity"][REQUIRED][0]["labelSelector"]
    assert selector == {"matchExpressions": [same, other]}
    assert spec["topologySpreadConstraints"][0]["labelSelector"] == {"matchExpressions": [same]}


async def test_a_gated_pod_gets_its_condition(cluster):
    pod = await cluster.create(POD, make_pod(schedulingGates=[{"name": "a"}]))
    assert [c["reason"] for c in pod["status"]["conditions"]] == ["SchedulingGated"]


async def test_a_namespace_gets_its_name_label(cluster):
    namespace = await cluster.create(NAMESPACE, {"metadata": {"name": "team"}})
    assert namespace["metadata"]["labels"] == {"kubernetes.io/metadata.name": "team"}


async def test_allocatable_defaults_to_capacity(cluster):
    node = {"metadata": {"name": "n1"}, "status": {"capacity": {"cpu": 4}}}
    assert (await cluster.create(NODE, node))["status"]["allocatable"] == {"cpu": "4"}
