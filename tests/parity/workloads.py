"""Placement with what real workloads add: controllers, resizes, pod-level resources, odd nodes."""

from random import Random

from moorage import Obj
from tests.parity.parts import (
    APPS,
    GPU,
    HOST,
    IMAGES,
    ZONE,
    make,
    node,
    node_terms,
    pod,
    some,
    surroundings,
)

HUGE, FPGA = "hugepages-2Mi", "example.com/fpga"
CONTROLLERS = {"web": "ReplicaSet", "db": "StatefulSet", "cache": "ReplicationController"}


def api_of(kind):
    return "v1" if kind == "ReplicationController" else "apps/v1"


def controller(rng, app):
    kind, labels = CONTROLLERS[app], {"app": app}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "c", "image": "app:1"}]},
    }
    selector = labels
    if kind != "ReplicationController":
        no_tier = [{"key": "tier", "operator": "DoesNotExist"}]
        selector = {"matchLabels": labels} | some(rng, {"matchExpressions": (0.4, no_tier)})
    return make(
        kind, app, api_of(kind), spec={"replicas": 0, "selector": selector, "template": template}
    )


def odd_node(rng, name):
    made = node(rng, name)
    labels, status = made["metadata"]["labels"], made["status"]
    room = status["allocatable"] | some(rng, {HUGE: (0.5, "1Gi"), FPGA: (0.3, rng.choice("01"))})
    if rng.random() < 0.2:
        del room[rng.choice(["ephemeral-storage", "ephemeral-storage", "memory"])]
    status |= {"capacity": room, "allocatable": room}
    labels |= some(rng, {HOST: (0.1, "shared"), ZONE: (0.1, ""), "rack": (0.8, rng.choice("1234"))})
    if rng.random() < 0.07:
        del labels[HOST]
    # One name can be a different size on each architecture.
    status["images"] = [
        {"names": [f"registry.example/{image}", image], "sizeBytes": size * rng.choice([1, 1, 2])}
        for image, size in IMAGES.items()
        if rng.random() < 0.4
    ]
    return made


def sized_at_pod_level(rng, spec):
    def small(name):
        asked = some(rng, {"cpu": (0.5, rng.choice(["0", "200m"])), "memory": (0.5, "256Mi")})
        return {"name": name, "image": "app:1", "resources": {"requests": asked}}

    spec["containers"] = [small(f"c{i}") for i in range(rng.choice([1, 2]))]
    spec["initContainers"] = [small("i0") | some(rng, {"restartPolicy": (0.5, "Always")})]
    whole = some(rng, {"cpu": (0.7, rng.choice(["1", "2500m"])), "memory": (0.7, "2Gi")})
    spec["resources"] = {rng.choice(["requests", "requests", "limits"]): whole}


def resizing(rng, made):
    def amounts():
        return some(
            rng,
            {"cpu": (0.8, rng.choice(["50m", "3"])), "memory": (0.6, rng.choice(["64Mi", "4Gi"]))},
        )

    def report(container):
        known = {
            "name": container["name"],
            "image": "app:1",
            "imageID": "",
            "ready": True,
            "restartCount": 0,
        }
        return known | some(
            rng,
            {"resources": (0.8, {"requests": amounts()}), "allocatedResources": (0.6, amounts())},
        )

    spec, status = made["spec"], made["status"]
    status["containerStatuses"] = [report(c) for c in spec["containers"]]
    status["initContainerStatuses"] = [report(c) for c in spec.get("initContainers", [])]
    if reason := rng.choice(["Infeasible", "Deferred", None]):
        status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]


def workload_pod(rng, name, nodes, *, bound):
    made = pod(rng, name, nodes, bound=bound)
    metadata, spec = made["metadata"], made["spec"]
    if rng.random() < 0.6:
        app = metadata["labels"]["app"]
        kind = CONTROLLERS[app]
        owner = {"apiVersion": api_of(kind), "kind": kind, "name": app, "uid": app}
        metadata["ownerReferences"] = [owner | {"controller": rng.random() < 0.9}]
        metadata["namespace"] = "default"
        spec.pop("topologySpreadConstraints", None)
    if rng.random() < 0.5:
        spec.pop("affinity", None)
    if rng.random() < 0.25:
        sized_at_pod_level(rng, spec)
    elif rng.random() < 0.3:
        limits = spec["containers"][0]["resources"].setdefault("limits", {})
        limits |= rng.choice([{HUGE: "256Mi", "cpu": "2"}, {FPGA: 1}, {FPGA: 0}])
    if rng.random() < 0.1:
        spec["containers"][0]["ports"] = [{"containerPort": rng.choice([80, 141])}]
        spec["hostNetwork"] = True
    spec |= some(rng, {"runtimeClassName": (0.15, "sandboxed")})
    if bound and made["status"]["phase"] == "Running" and rng.random() < 0.3:
        resizing(rng, made)
    return made


def profile(rng, nodes):
    def resources(weights):
        names = rng.sample(
            ["cpu", "memory", "ephemeral-storage", GPU, HUGE, "pods"], rng.randrange(1, 6)
        )
        return [{"name": name, "weight": rng.choice(weights)} for name in names]

    utilizations = sorted(rng.sample(range(101), rng.randrange(1, 5)))
    shape = [{"utilization": u, "score": rng.randrange(11)} for u in utilizations]
    strategy = rng.choice(
        [
            {"type": "LeastAllocated"},
            {"type": "MostAllocated"},
            {"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}},
        ]
    )
    defaults = [
        {
            "maxSkew": rng.choice([1, 3]),
            "topologyKey": key,
            "whenUnsatisfiable": rng.choice(["DoNotSchedule", "ScheduleAnyway", "ScheduleAnyway"]),
        }
        | some(
            rng,
            {
                "nodeTaintsPolicy": (0.3, "Honor"),
                "nodeAffinityPolicy": (0.3, "Ignore"),
                "matchLabelKeys": (0.3, ["rev"]),
            },
        )
        for key in rng.sample([HOST, ZONE, "rack"], rng.randrange(4))
    ]
    added = node_terms(rng, nodes)
    args = some(
        rng,
        {
            "NodeResourcesFit": (
                0.7,
                {
                    "scoringStrategy": strategy
                    | some(rng, {"resources": (0.8, resources([0, 1, 3, 100]))})
                }
                | some(
                    rng,
                    {
                        "ignoredResources": (0.3, [GPU, HUGE, "cpu"]),
                        "ignoredResourceGroups": (0.3, ["example.com"]),
                    },
                ),
            ),
            "NodeResourcesBalancedAllocation": (0.6, {"resources": resources([0, 1])}),
            "NodeAffinity": (0.4, {"addedAffinity": added}),
            "PodTopologySpread": (0.4, {"defaultingType": "List", "defaultConstraints": defaults}),
            "InterPodAffinity": (
                0.5,
                {
                    "hardPodAffinityWeight": rng.choice([0, 1, 100]),
                    "ignorePreferredTermsOfExistingPods": rng.random() < 0.5,
                },
            ),
        },
    )
    return {"pluginConfig": [{"name": name, "args": each} for name, each in args.items()]}


def workloads_case(seed: int) -> Obj:
    rng = Random(seed)
    names = [f"n{i}" for i in range(rng.randrange(5, 14))]
    overhead = {"podFixed": {"cpu": "250m", "memory": "120Mi"}}
    objects = [
        *surroundings(),
        make("RuntimeClass", "sandboxed", "node.k8s.io/v1", handler="sandboxed", overhead=overhead),
        make("Service", "front", spec={"selector": {"tier": "front"}, "clusterIP": "None"}),
        make("Service", "external", spec={"clusterIP": "None"}),
        *[controller(rng, app) for app in APPS],
        *[odd_node(rng, name) for name in names],
        *[workload_pod(rng, f"old{i}", names, bound=True) for i in range(2 * len(names))],
        *[workload_pod(rng, f"probe{i}", names, bound=False) for i in range(12)],
    ]
    return {"name": f"workloads-{seed}", "profile": profile(rng, names), "objects": objects}
