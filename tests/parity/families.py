"""Seeded random clusters, by family.

A case is {"name", "profile", "objects"}. Every pending Pod in `objects` is a probe: it is judged
alone against the rest.
"""

from random import Random

from moorage import Obj
from tests.parity.crowded import crowded_case
from tests.parity.parts import APPS, GPU, HOST, REQUIRED, ZONE, make, node, pod, some, surroundings
from tests.parity.workloads import workloads_case

WEIGHTED = [
    {"name": "cpu", "weight": 2},
    {"name": "memory", "weight": 1},
    {"name": GPU, "weight": 5},
]
SHAPE = [
    {"utilization": 0, "score": 2},
    {"utilization": 60, "score": 10},
    {"utilization": 100, "score": 3},
]

PROFILES: list[Obj] = [
    {},
    {
        "pluginConfig": [
            {
                "name": "NodeResourcesFit",
                "args": {"scoringStrategy": {"type": "MostAllocated", "resources": WEIGHTED}},
            },
            {"name": "InterPodAffinity", "args": {"hardPodAffinityWeight": 40}},
        ]
    },
    {
        "plugins": {
            "score": {
                "disabled": [{"name": "ImageLocality"}],
                "enabled": [{"name": "NodeAffinity", "weight": 7}],
            }
        },
        "pluginConfig": [
            {
                "name": "NodeResourcesFit",
                "args": {
                    "scoringStrategy": {
                        "type": "RequestedToCapacityRatio",
                        "resources": WEIGHTED,
                        "requestedToCapacityRatio": {"shape": SHAPE},
                    }
                },
            },
            {
                "name": "NodeResourcesBalancedAllocation",
                "args": {"resources": [r | {"weight": 1} for r in WEIGHTED]},
            },
            {
                "name": "PodTopologySpread",
                "args": {
                    "defaultingType": "List",
                    "defaultConstraints": [
                        {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
                    ],
                },
            },
        ],
    },
]


def placement_case(seed: int) -> Obj:
    rng = Random(seed)
    names = [f"n{i}" for i in range(rng.randrange(4, 13))]
    objects = surroundings() + [node(rng, name) for name in names]
    objects += [pod(rng, f"old{i}", names, bound=True) for i in range(2 * len(names))]
    objects += [pod(rng, f"probe{i}", names, bound=False) for i in range(10)]
    return {
        "name": f"placement-{seed}",
        "profile": PROFILES[seed % len(PROFILES)],
        "objects": objects,
    }


def preemption_case(seed: int) -> Obj:
    """Full nodes and one urgent pod. Start times all differ, so no choice is a tie."""
    rng = Random(seed)
    room = {"cpu": "8", "memory": "32Gi", "pods": "110"}
    objects = [
        make("PriorityClass", f"p{v}", "scheduling.k8s.io/v1", value=v)
        for v in (10, 20, 30, 50, 90)
    ]
    objects.append(
        make(
            "PodDisruptionBudget",
            "db",
            "policy/v1",
            spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
            status={
                "disruptionsAllowed": rng.randrange(2),
                "currentHealthy": 2,
                "desiredHealthy": 1,
                "expectedPods": 2,
            },
        )
    )

    def sized(name: str, cpu: int, priority: int, **spec: object) -> Obj:
        containers = [{"name": "c", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}]
        return make(
            "Pod",
            name,
            meta={"labels": {"app": rng.choice(APPS)}},
            spec={"containers": containers, "priorityClassName": f"p{priority}", **spec},
        )

    minutes = iter(rng.sample(range(60), 60))
    for n in range(rng.randrange(2, 7)):
        objects.append(
            make(
                "Node",
                f"n{n}",
                meta={"labels": {HOST: f"n{n}"}},
                status={"capacity": room, "allocatable": room},
            )
        )
        for i, cpu in enumerate(rng.choice([[4, 4], [2, 2, 4], [1, 2, 2, 3], [1, 1, 2, 3], [7]])):
            victim = sized(
                f"old{n}-{i}", cpu, rng.choice([10, 20, 30, 30, 50, 90]), nodeName=f"n{n}"
            )
            objects.append(
                victim
                | {
                    "status": {
                        "phase": "Running",
                        "startTime": f"2026-01-01T00:{next(minutes):02}:00Z",
                    }
                }
            )
    apart = {
        "podAntiAffinity": {
            REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}}]
        }
    }
    objects.append(sized("probe", rng.randrange(2, 8), 50, **some(rng, {"affinity": (0.3, apart)})))
    return {"name": f"preemption-{seed}", "profile": {}, "objects": objects}


def plain_pod(name: str, **spec: object) -> Obj:
    containers = [{"name": "c", "image": "app:1", "resources": {"requests": {"cpu": "500m"}}}]
    return make("Pod", name, spec={"containers": containers, **spec})


def plain_nodes(count: int) -> list[Obj]:
    room = {"cpu": "8", "memory": "32Gi", "pods": "110"}
    return [
        make(
            "Node",
            f"n{n}",
            meta={"labels": {HOST: f"n{n}", ZONE: "abc"[n % 3]}},
            status={"capacity": room, "allocatable": room},
        )
        for n in range(count)
    ]


def storage_case(seed: int) -> Obj:
    """Bound, unbound and missing claims; zones, attach limits and ReadWriteOncePod."""
    rng, driver, size = Random(seed), "disk.example.com", {"storage": "1Gi"}
    objects = plain_nodes(6)
    for n in range(6):
        drivers = [
            {"name": driver, "nodeID": f"n{n}", "allocatable": {"count": rng.choice([1, 2, 8])}}
        ]
        objects.append(make("CSINode", f"n{n}", "storage.k8s.io/v1", spec={"drivers": drivers}))
    for i in range(8):
        modes = [rng.choice(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"])]
        near = {
            "matchExpressions": [
                {"key": ZONE, "operator": "In", "values": rng.sample("abc", rng.choice([1, 2]))}
            ]
        }
        objects.append(
            make(
                "PersistentVolume",
                f"pv{i}",
                meta={"labels": some(rng, {ZONE: (0.3, rng.choice("abc"))})},
                spec={
                    "capacity": size,
                    "accessModes": modes,
                    "csi": {"driver": driver, "volumeHandle": f"h{i}"},
                    "claimRef": {"namespace": "default", "name": f"claim{i}"},
                }
                | some(rng, {"nodeAffinity": (0.5, {"required": {"nodeSelectorTerms": [near]}})}),
                status={"phase": "Bound"},
            )
        )
        objects.append(
            make(
                "PersistentVolumeClaim",
                f"claim{i}",
                meta={"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
                spec={
                    "accessModes": modes,
                    "resources": {"requests": size},
                    "volumeName": f"pv{i}",
                },
                status={"phase": "Bound"},
            )
        )
    unbound = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}}
    objects.append(make("PersistentVolumeClaim", "claim8", spec=unbound))

    def mounts(choices: int) -> list[Obj]:
        picked = rng.sample(range(choices), rng.choice([1, 1, 2]))
        return [
            {"name": f"v{i}", "persistentVolumeClaim": {"claimName": f"claim{i}"}} for i in picked
        ]

    objects += [
        plain_pod(f"old{i}", nodeName=f"n{rng.randrange(6)}", volumes=mounts(8)) for i in range(3)
    ]
    objects += [plain_pod(f"probe{i}", volumes=mounts(10)) for i in range(6)]
    return {"name": f"storage-{seed}", "profile": {}, "objects": objects}


def device_case(seed: int) -> Obj:
    """Dynamic resource allocation: one claim with CEL selectors, and slices of unlike devices."""
    rng, api, driver = Random(seed), "resource.k8s.io/v1", "gpu.example.com"
    objects = plain_nodes(5)
    objects.append(
        make(
            "DeviceClass",
            "gpu",
            api,
            spec={"selectors": [{"cel": {"expression": f'device.driver == "{driver}"'}}]},
        )
    )
    for n in range(4):
        devices = [
            {
                "name": f"d{i}",
                "capacity": {"memory": {"value": rng.choice(["16Gi", "40Gi", "80Gi"])}},
                "attributes": {
                    "model": {"string": rng.choice(["a100", "t4"])},
                    "numa": {"int": rng.randrange(2)},
                    "firmware": {"version": rng.choice(["1.2.0", "1.10.0"])},
                },
            }
            for i in range(rng.randrange(1, 7))
        ]
        pool = {"name": f"n{n}", "generation": 1, "resourceSliceCount": 1}
        objects.append(
            make(
                "ResourceSlice",
                f"n{n}",
                api,
                spec={"driver": driver, "nodeName": f"n{n}", "pool": pool, "devices": devices},
            )
        )

    together = some(rng, {"constraints": (0.3, [{"matchAttribute": f"{driver}/numa"}])})
    # With a constraint, kube-scheduler treats an unmet "All" as an error rather than as a verdict.
    amounts = [
        {},
        {"count": 2},
        {"count": 2},
        {"count": 3},
        {} if together else {"allocationMode": "All"},
    ]

    def wish() -> Obj:
        expression = rng.choice(
            [
                f'device.attributes["{driver}"].model == "a100"',
                f'device.capacity["{driver}"].memory.compareTo(quantity("40Gi")) >= 0',
                f'device.attributes["{driver}"].firmware.isGreaterThan(semver("1.3.0"))',
                f'cel.bind(a, device.attributes["{driver}"], has(a.numa) && a.numa == 0)',
            ]
        )
        return (
            {"deviceClassName": "gpu"}
            | rng.choice(amounts)
            | some(rng, {"selectors": (0.7, [{"cel": {"expression": expression}}])})
        )

    requests = [
        {"name": f"r{i}"}
        | rng.choice(
            [
                {"exactly": wish()},
                {"exactly": wish()},
                {"firstAvailable": [{"name": f"s{j}"} | wish() for j in range(2)]},
            ]
        )
        for i in range(rng.choice([1, 1, 2]))
    ]
    objects.append(
        make("ResourceClaim", "wanted", api, spec={"devices": {"requests": requests} | together})
    )
    objects.append(
        plain_pod("probe", resourceClaims=[{"name": "gpu", "resourceClaimName": "wanted"}])
    )
    return {"name": f"devices-{seed}", "profile": {}, "objects": objects}


FAMILIES = {
    "placement": placement_case,
    "preemption": preemption_case,
    "storage": storage_case,
    "devices": device_case,
    "workloads": workloads_case,
    "crowded": crowded_case,
}
