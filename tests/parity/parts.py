"""Random nodes and pods, written as users write them: nothing is defaulted here."""

from random import Random

from moorage import Obj

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
GPU = "nvidia.com/gpu"
APPS, SPACES = ["web", "db", "cache"], ["default", "team-a", "team-b"]
IMAGES = {"app:1": 90_000_000, "ml:2": 1_800_000_000, "tool:latest": 400_000_000}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def some(rng: Random, options: dict[str, tuple[float, object]]) -> Obj:
    """Each key with its own probability."""
    return {key: value for key, (chance, value) in options.items() if rng.random() < chance}


def make(kind: str, name: str, api: str = "v1", meta: Obj | None = None, **rest: object) -> Obj:
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name} | (meta or {}), **rest}


def node(rng: Random, name: str) -> Obj:
    room = {
        "cpu": rng.choice(["4", "7910m", "16"]),
        "memory": rng.choice(["8Gi", "16e9", "32500Mi"]),
        "pods": rng.choice(["3", "110", "110", "110"]),
        "ephemeral-storage": "50Gi",
    }
    room |= some(rng, {GPU: (0.5, rng.choice(["2", "8"]))})
    labels = {HOST: name} | some(
        rng,
        {
            ZONE: (0.9, rng.choice("abc")),
            "disk": (0.7, rng.choice(["ssd", "hdd"])),
            "gen": (0.7, str(rng.randrange(1, 12))),
        },
    )
    taints = [
        {
            "key": key,
            "value": rng.choice(["x", "y"]),
            "effect": rng.choice(["NoSchedule", "NoExecute", *["PreferNoSchedule"] * 2]),
        }
        for key in ("dedicated", "spot")
        if rng.random() < 0.2
    ]
    images = [
        {"names": [image], "sizeBytes": size}
        for image, size in IMAGES.items()
        if rng.random() < 0.3
    ]
    spec = {"taints": taints} | some(rng, {"unschedulable": (0.07, True)})
    return make(
        "Node",
        name,
        meta={"labels": labels},
        spec=spec,
        status={"capacity": room, "allocatable": room, "images": images},
    )


def container(rng: Random, name: str) -> Obj:
    amounts = some(
        rng,
        {
            "cpu": (0.8, rng.choice(["100m", "0.25", "500m", 1, "1500m", "2"])),
            "memory": (0.8, rng.choice(["128Mi", "500M", "1.5Gi", "2e9", "3Gi"])),
            "ephemeral-storage": (0.1, "20Gi"),
        },
    )
    resources = {rng.choice(["requests", "requests", "limits"]): amounts}
    if rng.random() < 0.12:
        resources.setdefault("limits", {})[GPU] = rng.choice([1, 2])
    return {"name": name, "image": rng.choice([*IMAGES, "tool"]), "resources": resources}


def selector(rng: Random) -> Obj:
    return rng.choice(
        [
            {"matchLabels": {"app": rng.choice(APPS)}},
            {"matchLabels": {"app": rng.choice(APPS)}},
            {
                "matchExpressions": [
                    {
                        "key": "app",
                        "operator": rng.choice(["In", "NotIn"]),
                        "values": rng.sample(APPS, 2),
                    }
                ]
            },
            {
                "matchExpressions": [
                    {"key": "tier", "operator": rng.choice(["Exists", "DoesNotExist"])}
                ]
            },
            {},
        ]
    )


def pod_terms(rng: Random, hard: float) -> Obj:
    def term() -> Obj:
        return {
            "topologyKey": rng.choice([HOST, HOST, ZONE]),
            "labelSelector": selector(rng),
        } | some(
            rng,
            {
                "namespaces": (0.15, rng.sample(SPACES, 2)),
                "namespaceSelector": (0.2, rng.choice([{}, {"matchLabels": {"env": "prod"}}])),
                rng.choice(["matchLabelKeys", "mismatchLabelKeys"]): (0.15, ["rev"]),
            },
        )

    soft = [
        {"weight": rng.randrange(1, 101), "podAffinityTerm": term()}
        for _ in range(rng.randrange(1, 3))
    ]
    return some(
        rng,
        {REQUIRED: (hard, [term() for _ in range(rng.choice([1, 1, 2]))]), PREFERRED: (0.6, soft)},
    )


def node_terms(rng: Random, nodes: list[str]) -> Obj:
    def term() -> Obj:
        if rng.random() < 0.15:
            return {
                "matchFields": [
                    {
                        "key": "metadata.name",
                        "operator": rng.choice(["In", "NotIn"]),
                        "values": [rng.choice(nodes)],
                    }
                ]
            }
        return {
            "matchExpressions": rng.sample(
                [
                    {
                        "key": ZONE,
                        "operator": rng.choice(["In", "NotIn"]),
                        "values": rng.sample("abc", rng.choice([1, 2])),
                    },
                    {"key": "disk", "operator": rng.choice(["Exists", "DoesNotExist"])},
                    {
                        "key": "gen",
                        "operator": rng.choice(["Gt", "Lt"]),
                        "values": [str(rng.randrange(3, 10))],
                    },
                ],
                rng.choice([1, 1, 2]),
            )
        }

    return some(
        rng,
        {
            REQUIRED: (0.5, {"nodeSelectorTerms": [term() for _ in range(rng.choice([1, 2]))]}),
            PREFERRED: (
                0.6,
                [{"weight": rng.randrange(1, 101), "preference": term()} for _ in range(2)],
            ),
        },
    )


def spread(rng: Random, key: str) -> Obj:
    hard = rng.random() < 0.5
    return {
        "maxSkew": rng.choice([1, 1, 2]),
        "topologyKey": key,
        "labelSelector": selector(rng),
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
    } | some(
        rng,
        {
            "minDomains": (0.2 * hard, rng.choice([2, 4])),
            "matchLabelKeys": (0.2, ["rev"]),
            "nodeAffinityPolicy": (0.2, "Ignore"),
            "nodeTaintsPolicy": (0.2, "Honor"),
        },
    )


def pod(rng: Random, name: str, nodes: list[str], *, bound: bool) -> Obj:
    containers = [container(rng, f"c{i}") for i in range(rng.choice([1, 1, 2]))]
    if rng.random() < 0.2:
        containers[0]["ports"] = [
            {"containerPort": 80, "hostPort": rng.choice([80, 443])}
            | some(
                rng,
                {"protocol": (0.2, "UDP"), "hostIP": (0.3, rng.choice(["127.0.0.1", "0.0.0.0"]))},
            )
        ]
    inits = [
        container(rng, f"i{i}") | some(rng, {"restartPolicy": (0.5, "Always")}) for i in range(2)
    ]
    hard = 0.15 if bound else 0.4
    spec = {"containers": containers} | some(
        rng,
        {
            "initContainers": (0.25, inits),
            "nodeSelector": (0.1, {"disk": "ssd"}),
            "tolerations": (
                0.5,
                rng.sample(
                    [
                        {"operator": "Exists"},
                        {"key": "spot", "operator": "Exists"},
                        {"key": "dedicated", "value": "x"},
                        {"key": "dedicated", "operator": "Exists", "effect": "NoSchedule"},
                        {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
                    ],
                    2,
                ),
            ),
            "topologySpreadConstraints": (
                0.35,
                [spread(rng, k) for k in rng.sample([HOST, ZONE], rng.choice([1, 2]))],
            ),
            "affinity": (
                0.8,
                some(
                    rng,
                    {
                        "nodeAffinity": (0.4, node_terms(rng, nodes)),
                        "podAffinity": (0.3, pod_terms(rng, hard)),
                        "podAntiAffinity": (0.3, pod_terms(rng, hard)),
                    },
                ),
            ),
        },
    )
    labels = {"app": rng.choice(APPS)} | some(
        rng, {"tier": (0.4, "front"), "rev": (0.7, rng.choice("12"))}
    )
    made = make(
        "Pod",
        name,
        meta={"namespace": rng.choice(["default", *SPACES]), "labels": labels},
        spec=spec,
    )
    if bound:
        spec |= {"nodeName": rng.choice(nodes)} | some(rng, {"schedulerName": (0.3, "another")})
        made["status"] = {"phase": rng.choice([*["Running"] * 8, "Succeeded", "Failed"])}
        if made["status"]["phase"] == "Running" and rng.random() < 0.1:
            made["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    return made


def surroundings() -> list[Obj]:
    return [
        make("Namespace", "team-a", meta={"labels": {"env": "prod"}}),
        make("Namespace", "team-b", meta={"labels": {"env": "dev"}}),
        make("Service", "web", spec={"selector": {"app": "web"}, "clusterIP": "None"}),
    ]
